"""The docs' examples, links and generated pages agree with the code."""

import re
import shlex

import pytest
import typer.main

from docs import generate
from shadow import cli, config
from tests.absent import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs" / "README.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def links(page):
    """Yields the file and the anchor of each link within the repository."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_config_examples_load(page, tmp_path):
    for example in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL):
        (tmp_path / "example.toml").write_text(example)
        assert config.load(tmp_path / "example.toml").model_fields_set


@each_page
def test_commands_and_their_flags_exist(page):
    root = typer.main.get_command(cli.build())
    for line in re.findall(r"(?:^|`|bin/|\$ )shadow ([a-z][^`\n#|>\\]*)", page.read_text(), re.MULTILINE):
        words, command = shlex.split(line.replace("[", "").replace("]", "")), root
        assert words[0] in root.commands, line
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        used = {word.partition("=")[0] for word in words if re.match(r"--\w", word)}
        assert used <= flags | {"--help"}, line


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_index_lists_every_page():
    listed = {target for target, _ in links(INDEX)}
    assert {page.resolve() for page in PAGES if page.name != "README.md"} - listed == set()


def test_every_config_key_has_a_description():
    described = {path for path, description in generate.descriptions().items() if description}
    assert generate.config_paths() - described == set(), f"Describe these in {generate.DESCRIPTIONS.name}"


def test_every_description_has_a_config_key():
    assert generate.descriptions().keys() - generate.config_paths() == set()


def test_the_generated_pages_are_current():
    for page, text in generate.pages().items():
        assert page.read_text() == text, f"{page.name} is out of date. Run `make docs`"


def test_a_first_verdict_takes_under_2000_words():
    for guide in ("replay-a-log.md", "first-verdict.md"):
        path = (ROOT / "README.md", ROOT / "docs" / "guides" / guide)
        assert sum(len(page.read_text().split()) for page in path) < 2000
