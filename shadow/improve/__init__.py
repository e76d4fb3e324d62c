"""Searches for a better system prompt, and tests the winner on conversations that the search never saw."""
