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
    version: str | None = None
    no_side_effects: bool = False

    def entries(self, urls: list[str]) -> list[dict[str, Any]]:
        """Returns [[candidates]] for each `[NAME=]URL`, or one for the model or prompt. Raises UserError."""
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
        return [entry | self._common_keys() for entry in entries]

    def choose(self, config: "Config", named: str | None) -> "CandidateSettings":
        """Returns the one candidate that the flags and `--candidate NAME|URL` mean. Raises UserError."""
        from pydantic import ValidationError

        from judges import first_problem
        from shadow.config.candidates import CandidateSettings

        if not self._model_keys():
            return _named(config, named).model_copy(update=self._common_keys())
        try:
            return CandidateSettings(**self.entries([named] if named else [])[0])
        except ValidationError as error:
            raise UserError(f"candidate: {first_problem(error)}.") from None

    def _common_keys(self) -> dict[str, str]:
        """Returns the keys that the flags set on a candidate of any kind."""
        keys = {"version": self.version, "side_effects": "none" if self.no_side_effects else None}
        return {key: value for key, value in keys.items() if value}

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
            "To try a model or a prompt, give --candidate-model or --candidate-prompt."
        ) from None
