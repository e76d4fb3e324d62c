"""Judges against people's labels: how well they agree, and what weight each has earned."""
