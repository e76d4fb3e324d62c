"""The JSON routes under /api/v1, one module for each subject.

The OpenAPI document publishes the docstrings of routes, and the names and docstrings of their input and
output classes. Notes for maintainers on those are therefore comments.
"""
