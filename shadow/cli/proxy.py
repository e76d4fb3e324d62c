"""`shadow proxy`: run the proxy alone."""

from shadow.cli.options import ConfigPath


def proxy(config: ConfigPath = None) -> None:
    """Relay traffic to production, and queue a sample of it."""
    from shadow.config import load
    from shadow.runtime.proxy import run_proxy

    run_proxy(lambda: load(config))
