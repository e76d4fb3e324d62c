"""Serves the scripted model and judge of the LangGraph guide: `python -m tests.frameworks.serve PORT`."""

import sys

from aiohttp import web

from tests.frameworks import script
from tests.frameworks.judge import judge_app
from tests.frameworks.model import Model

if __name__ == "__main__":
    app = Model(script.sound).app()
    app.add_subapp("/judge", judge_app())
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
