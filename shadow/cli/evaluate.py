"""`shadow evaluate`: run the evaluator without the server."""

from shadow.cli.options import ConfigPath
from shadow.core.imports import uncollected


def evaluate(config: ConfigPath = None) -> None:
    """Replay, score and store samples from the queue."""
    with uncollected():
        from shadow.config import load
        from shadow.runtime import services

    services.run(lambda: load(config), evaluate=True, serve=False)
