"""Gives a candidate's comparison its identity, so that a change to either side begins a new one."""

import hashlib
import json

import orjson

from judges import Panel
from shadow.candidates.clearance import needs_seal
from shadow.config import Config
from shadow.config.candidates import CandidateSettings, Prompt
from shadow.formats.redaction.redactor import Redactor
from shadow.gate.writes import checks_writes, stand_in_hosts
from shadow.storage.comparisons import Comparison


def define_comparison(
    config: Config, panel: Panel, candidate: CandidateSettings, production_version: str
) -> Comparison:
    versions = [candidate.name, candidate.version, candidate.model, production_version]
    if candidate.build:
        versions.append(candidate.build)
    gate = config.gate
    if reach := _reach(config, candidate):
        versions.append(reach)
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
        probed_setup=panel.setup if panel.is_probed else None,
        control=candidate.control,
        build=candidate.build,
        zero_tolerance=config.zero_tolerance,
        prompt=candidate.prompt and _redacted(candidate.prompt, config),
        checks_writes=checks_writes(config),
        stand_in_hosts=stand_in_hosts(candidate),
    )


def _reach(config: Config, candidate: CandidateSettings) -> str:
    """Describes what a sealed candidate may call, so that declaring a host leaves spoiled pairs behind."""
    has_gateway = candidate.command or candidate.gateway_listen or needs_seal(candidate)
    has_reach = candidate.allow or candidate.stand_ins or config.tools
    if not (has_gateway and has_reach):
        return ""
    tools = sorted((tool.url, tool.record_listen, tool.replay_listen) for tool in config.tools)
    reach = [sorted(candidate.allow), candidate.stand_ins, candidate.allow_hosted_tools, tools]
    return json.dumps(reach, sort_keys=True)


def _redacted(prompt: Prompt, config: Config) -> Prompt:
    redaction = Redactor(config.redaction, config.candidate_secrets).begin()
    return Prompt(redaction.text(prompt.text), prompt.replaces and redaction.text(prompt.replaces))
