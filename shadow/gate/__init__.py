"""Gathers evidence from live traffic, files and replays, and gives the verdict on it."""
