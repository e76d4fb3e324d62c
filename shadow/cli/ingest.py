"""`shadow ingest`"""

from shadow.cli.options import ConfigPath


def ingest(config: ConfigPath = None) -> None:
    """Take exchanges, LiteLLM's logs and traces over HTTP, and queue a sample of them."""
    from shadow.config import load
    from shadow.runtime.ingest import run_listener

    run_listener(lambda: load(config))
