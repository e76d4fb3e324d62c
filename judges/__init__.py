"""Scores an answer to a task with graders and a panel of judges."""
