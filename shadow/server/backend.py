"""What every route and loop of the server works with."""

from aiohttp import web

from shadow.config import Config
from shadow.server.gates import Gates
from stats.store.client import Store


class Backend:
    def __init__(self, config: Config, store: Store) -> None:
        self.store = store
        self.gates = Gates(store, config)
        self.reload(config)

    def reload(self, config: Config) -> None:
        """Raises UserError, and changes nothing, if the config's rubric or graders cannot be read."""
        self.panel = config.build_panel()
        self.config = self.gates.config = config


BACKEND = web.AppKey("backend", Backend)
