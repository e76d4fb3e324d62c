"""The history that a server holds: Shadow's record of it, and each candidate's own conversation."""
