"""The flags that describe a candidate without a config, on `run` and `replay`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shadow.core.errors import UserError

if TYPE_CHECKING:
    from shadow.config import Config
    from shadow.config.candidates import CandidateSettings

# Someone is waiting for a replay, so a mistyped URL should not take a minute to show.
_PATIENCE = 5.0

CandidateModel = Annotated[
    str | None, typer.Option(metavar="MODEL", help="Try this litellm model, with nothing deployed.")
]
CandidatePrompt = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Try this system prompt, with nothing deployed.")
]
CandidateReplaces = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The passage that the prompt replaces.", show_default="all of it"),
]
CandidateApiBase = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Where the model is served.", show_default="its provider"),
]
CandidateWithout = Annotated[
    list[str] | None,
    typer.Option(metavar="OPTION", help="Leave out an option that the model lacks. Repeatable."),
]
CandidateCommand = Annotated[
    str | None, typer.Option(metavar="CMD", help="Start this agent, sealed so that it cannot act.")
]
CandidatePort = Annotated[
    int | None,
    typer.Option(
        metavar="PORT", help="Where the command listens.", show_default="the first port that it opens"
    ),
]
CandidateAllow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOST", help="A host that a sealed candidate may call, such as its model's. Repeatable."
    ),
]
CandidateEnv = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME[=VALUE]", help="Give the command a variable, such as its model's key. Repeatable."
    ),
]
CandidateVersion = Annotated[
    str | None, typer.Option(metavar="VERSION", help="Names the candidate's build, such as a commit.")
]
NoSideEffects = Annotated[
    bool, typer.Option("--no-side-effects", help="Declare that the candidate at a URL cannot act.")
]


@dataclass(frozen=True, slots=True, kw_only=True)
class CandidateFlags:
    model: str | None = None
    prompt: Path | None = None
    replaces: Path | None = None
    api_base: str | None = None
    without: list[str] | None = None
    command: str | None = None
    port: int | None = None
    allow: list[str] | None = None
    env: list[str] | None = None
    version: str | None = None
    no_side_effects: bool = False

    def entries(self, urls: list[str]) -> list[dict[str, Any]]:
        """Returns [[candidates]] for each `[NAME=]URL`, or one for the other flags. Raises UserError."""
        entries: list[dict[str, Any]] = []
        for position, flag in enumerate(urls, 1):
            named = re.fullmatch(r"([\w.-]+)=(.*)", flag)
            name, url = named.groups() if named else (_name_at(position), flag)
            entries.append({"name": name, "url": url})
        if keys := self._model_keys():
            if urls:
                raise UserError(
                    "--candidate names one candidate, and --candidate-model or --candidate-prompt another. "
                    "Give one, or put both in a config. For a model's address, use --candidate-api-base."
                )
            entries.append({"name": _name_at(1), **keys})
        if keys := self._command_keys():
            if entries:
                raise UserError(
                    "--candidate-command names one candidate, and another flag a second. "
                    "Give one, or put both in a config."
                )
            entries.append({"name": _name_at(1), **keys})
        return [entry | self._common_keys() for entry in entries]

    def choose(self, config: "Config", named: str | None) -> "CandidateSettings":
        """Returns the one candidate that the flags and `--candidate NAME|URL` mean. Raises UserError."""
        from pydantic import ValidationError

        from judges import first_problem
        from shadow.config.candidates import CandidateSettings

        if self._model_keys() or self._command_keys():
            keys = self.entries([named] if named else [])[0]
        else:
            keys = _named(config, named).model_dump(exclude_unset=True) | self._common_keys()
        try:
            return CandidateSettings(**keys)
        except ValidationError as error:
            raise UserError(f"candidate: {first_problem(error)}.") from None

    def _common_keys(self) -> dict[str, object]:
        """Returns the keys that the flags set on a candidate of any kind."""
        keys = {
            "version": self.version,
            "side_effects": "none" if self.no_side_effects else None,
            "allow": self.allow,
        }
        return {key: value for key, value in keys.items() if value}

    def _command_keys(self) -> dict[str, object]:
        if self.command is None:
            if self.port is not None or self.env:
                flag = "--candidate-env" if self.env else "--candidate-port"
                raise UserError(f"{flag} goes with --candidate-command.")
            return {}
        if not self.command.strip():
            raise UserError("--candidate-command: it is empty. Give a command, such as 'python agent.py'.")
        return {"command": self.command, "port": self.port, **variable_keys(self.env)}

    def _model_keys(self) -> dict[str, object]:
        if self.model == "":
            raise UserError("--candidate-model: it is empty. Name a model, such as openai/gpt-6-sol.")
        if self.replaces and not self.prompt:
            raise UserError("--candidate-replaces needs --candidate-prompt, the text to put in its place.")
        if (self.api_base or self.without) and not (self.model or self.prompt):
            flag = "--candidate-api-base" if self.api_base else "--candidate-without"
            raise UserError(f"{flag} goes with --candidate-model or --candidate-prompt.")
        keys = {
            "model": self.model,
            "system_prompt_file": self.prompt and str(self.prompt),
            "replaces_file": self.replaces and str(self.replaces),
            "api_base": self.api_base,
            "strip_fields": self.without,
        }
        return {key: value for key, value in keys.items() if value}


def variable_keys(flags: list[str] | None) -> dict[str, object]:
    """Returns a candidate's `env` for each `NAME=VALUE`, and its `pass_env` for each `NAME`."""
    return {
        "env": dict(flag.split("=", 1) for flag in flags or () if "=" in flag),
        "pass_env": [flag for flag in flags or () if "=" not in flag],
    }


def _name_at(position: int) -> str:
    return "candidate" if position == 1 else f"candidate-{position}"


def _named(config: "Config", named: str | None) -> "CandidateSettings":
    from shadow.config.candidates import CandidateSettings

    known = {candidate.name: candidate for candidate in config.candidates}
    if named is None and len(known) == 1:
        return config.candidates[0]
    if named in known:
        return known[named]
    try:
        return CandidateSettings(name="candidate", url=named or "", retry_for=_PATIENCE)
    except ValueError:
        others = f", or one of {', '.join(known)}" if known else ""
        raise UserError(
            f"--candidate: give a URL like http://127.0.0.1:8001{others}. "
            "To try a model or a prompt, give --candidate-model or --candidate-prompt. "
            "To start an agent, give --candidate-command."
        ) from None
