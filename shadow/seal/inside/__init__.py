"""The first process inside a seal. It uses only the standard library, so that it starts at once."""
