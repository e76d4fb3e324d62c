from shadow.cli.options import ConfigPath


def evaluate(config: ConfigPath = None) -> None:
    """Replay, score and store samples from the queue."""
    from shadow import services
    from shadow.config import load

    services.run(lambda: load(config), evaluate=True, serve=False)
