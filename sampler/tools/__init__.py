"""The recording side of the tool gateway."""
