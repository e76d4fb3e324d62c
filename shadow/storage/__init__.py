"""Typed queries with their SQL, one module for each subject. No other package writes SQL."""
