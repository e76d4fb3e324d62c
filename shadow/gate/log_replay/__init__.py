"""Replays a log to a candidate until the verdict is in."""
