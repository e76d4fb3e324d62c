"""The state that the server's routes and background loops share."""

from aiohttp import web

from shadow.alerts import rules
from shadow.alerts.service import AlertService
from shadow.config import Config
from shadow.gate.gates import Gates
from shadow.labels.pair_review import PairReview
from stats.store import Store


class Backend:
    """The store, the gates, the alert service and the review, with the current config and its panel."""

    def __init__(self, config: Config, store: Store) -> None:
        self.store = store
        self.gates = Gates(store, config)
        self.alerts = AlertService(store, self.gates, config)
        self.pair_review = PairReview(store, self.gates)
        self.reload(config)

    def reload(self, config: Config) -> None:
        """Switch to a new config.

        Raises UserError, and changes nothing, if its rubric, graders or rules cannot be used.
        """
        panel = config.build_panel()
        rules.check(config.alerts.rules, panel.rubric.names)
        self.panel, self.alerts.dimensions = panel, panel.dimensions
        self.config = self.gates.config = self.alerts.config = config


BACKEND = web.AppKey("backend", Backend)
