"""Runs a command where its only way out is the gateway. See docs/sealing.md."""
