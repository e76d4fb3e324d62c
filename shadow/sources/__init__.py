"""Turns samples, exports and files into cases."""
