"""`shadow serve`: run the server without the evaluator."""

from shadow.cli.options import ConfigPath


def serve(config: ConfigPath = None) -> None:
    """Serve the dashboard and the API, and watch for drift."""
    from shadow.config import load
    from shadow.runtime import services

    services.run(lambda: load(config), evaluate=False, serve=True)
