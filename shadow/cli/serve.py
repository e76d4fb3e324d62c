"""`shadow serve`: run the server without the evaluator."""

from shadow.cli.options import ConfigPath
from shadow.core.imports import uncollected


def serve(config: ConfigPath = None) -> None:
    """Serve the dashboard and the API, and watch for drift."""
    with uncollected():
        from shadow.config import load
        from shadow.runtime import services

    services.run(lambda: load(config), evaluate=False, serve=True)
