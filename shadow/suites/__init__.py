"""Offline suites: tasks from a file, run against one agent, and drafted from live pairs."""
