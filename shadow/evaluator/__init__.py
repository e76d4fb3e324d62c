"""Replays samples to candidates, scores the answers and stores the pairs."""
