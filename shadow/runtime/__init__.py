"""Starts Shadow's processes, checks their connections, and calls a running server."""
