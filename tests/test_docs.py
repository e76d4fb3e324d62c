"""The docs' examples and links are as real as the code."""

import re
import shlex

import pytest
import typer.main
from pydantic import BaseModel

from shadow import cli
from shadow.config import model
from tests.absent import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_config_examples_load(page, tmp_path):
    for example in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL):
        (tmp_path / "example.toml").write_text(example)
        assert model.load(tmp_path / "example.toml").model_fields_set


@each_page
def test_commands_and_their_flags_exist(page):
    root = typer.main.get_command(cli.build())
    for line in re.findall(r"(?:^|`|bin/)shadow ([a-z][^`\n#|>\\]*)", page.read_text(), re.MULTILINE):
        words, command = shlex.split(line.replace("[", "").replace("]", "")), root
        assert words[0] in root.commands, line
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)} | {"--help"}
        assert {word.partition("=")[0] for word in words if re.match(r"--\w", word)} <= flags, line


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def keys(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {
            key for name, field in annotation.model_fields.items() for key in (name, *keys(field.annotation))
        }
    return {key for inner in getattr(annotation, "__args__", ()) for key in keys(inner)}


def test_every_config_key_is_documented():
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in PAGES)))
    assert keys(model.Config) - words == set()
