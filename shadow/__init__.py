"""The Shadow application. Its public surface is the command, the config and the routes."""
