"""Reads requests and responses, in any wire format, as tasks and answers."""
