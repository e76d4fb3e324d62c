import json
import os

import pytest
import yaml
from typer.testing import CliRunner

from judges.catalog import load_litellm
from shadow.cli.suite import app
from shadow.core.errors import UserError
from shadow.suites import runs
from tests.judges.scripted import serving


class Bench:
    """`shadow suite`, called in this process from a folder with a config of its own."""

    def __init__(self, shadow):
        self.shadow, self.folder = shadow, shadow.folder

    def write(self, *tasks, **settings):
        tasks = [{"id": f"t{number}", "input": "Hello", **task} for number, task in enumerate(tasks)]
        (self.folder / "suite.yaml").write_text(yaml.safe_dump({**settings, "tasks": tasks}))
        return self

    def call(self, *arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    def json(self, *arguments):
        result = self.call(*arguments, "--json")
        self.status = result.exit_code
        return json.loads(result.stdout)

    def run(self, *options, out="run.jsonl"):
        """The summary. The trials are left in `self.trials`, by task."""
        summary = self.json("run", "suite.yaml", "--no-store", "--out", out, *options)
        self.trials = runs.read(self.folder / out).by_task()
        return summary

    def refusal(self, *arguments):
        with pytest.raises(UserError) as caught:
            self.call(*arguments or ("run", "suite.yaml", "--no-store"))
        return str(caught.value)


@pytest.fixture
def bench(shadow, monkeypatch):
    monkeypatch.chdir(shadow.folder)
    for name in [name for name in os.environ if name.startswith("SHADOW_") and name != "SHADOW_TEST_DATA"]:
        monkeypatch.delenv(name)
    return Bench(shadow)


@pytest.fixture
def provider():
    load_litellm()
    with serving() as provider:
        yield provider
