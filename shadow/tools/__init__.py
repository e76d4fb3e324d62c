"""The replaying side of the tool gateway."""
