"""Gives a candidate's comparison its identity, so that a change to either side begins a new one."""

import hashlib

import orjson

from judges import Panel
from shadow.config import Config
from shadow.config.candidates import CandidateSettings, Prompt
from shadow.formats.redaction.redactor import Redactor
from shadow.storage.comparisons import Comparison


def define_comparison(
    config: Config, panel: Panel, candidate: CandidateSettings, production_version: str
) -> Comparison:
    versions = [candidate.name, candidate.version, candidate.model, production_version]
    if candidate.build:
        versions.append(candidate.build)
    gate = config.gate
    identity = orjson.dumps([*versions, panel.fingerprint, gate.fingerprint])
    return Comparison(
        id=hashlib.sha256(identity).hexdigest()[:16],
        candidate=candidate.name,
        version=candidate.version,
        production_version=production_version,
        panel=panel.fingerprint,
        gate=gate,
        dimensions=panel.dimensions,
        judges=tuple(judge.name for judge in config.judges),
        scripted=config.has_scripted_judge,
        control=candidate.control,
        build=candidate.build,
        zero_tolerance=config.zero_tolerance,
        prompt=candidate.prompt and _redacted(candidate.prompt, config),
    )


def _redacted(prompt: Prompt, config: Config) -> Prompt:
    redaction = Redactor(config.redaction, config.candidate_secrets).begin()
    return Prompt(redaction.text(prompt.text), prompt.replaces and redaction.text(prompt.replaces))
