"""Asks a candidate for its answer to a case."""
