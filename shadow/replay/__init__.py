"""`shadow replay`: stored samples, sent with their recorded tools to a new candidate."""
