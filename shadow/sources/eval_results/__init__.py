"""Reads the result files of promptfoo and Inspect as recorded pairs."""
