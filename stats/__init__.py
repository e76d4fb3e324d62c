"""Verdicts, drift detection and sample sizes that stay valid whenever you look."""
