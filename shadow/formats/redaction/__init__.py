"""Finds personal data and secrets in text, and replaces them with placeholders."""
