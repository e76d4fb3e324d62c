"""Rewrites a request in the Chat Completions form that litellm takes.

Each reader copies only what it knows, and raises Skip at anything else that could change the answer.
"""
