"""Every duration in the config is written in one way, whichever library reads its section."""

from typing import get_args

import pytest
from pydantic import BaseModel, TypeAdapter

from shadow.config import Config
from shadow.suites.suite import Suite

SPELLINGS = {"500ms": 0.5, "30s": 30, "1.5 M": 90, "1h": 3600, "2d": 172_800, "45": 45, 45: 45}
DURATIONS = (
    "timeout",
    "_for",
    "_age",
    "_idle",
    "_after",
    "interval",
    "expiry",
    "window",
    "retention",
    "delay",
)


def duration_fields(annotation, seen):
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        for inner in get_args(annotation):
            yield from duration_fields(inner, seen)
    elif annotation not in seen:
        seen.add(annotation)
        for name, field in annotation.model_fields.items():
            if name.endswith((*DURATIONS, "cycle", "heartbeat", "latency_cap", "latency_floor")):
                yield pytest.param(field.rebuild_annotation(), id=f"{annotation.__name__}.{name}")
            yield from duration_fields(field.annotation, seen)


FIELDS = list(duration_fields(Config | Suite, set()))


def test_the_sections_of_all_four_packages_are_among_them():
    sections = {field.id.partition(".")[0] for field in FIELDS}
    assert {"JudgeSettings", "StoreSettings", "QueueSettings", "GateSettings", "Rule", "Suite"} <= sections


@pytest.mark.parametrize("annotation", FIELDS)
def test_every_duration_takes_every_spelling(annotation):
    read = TypeAdapter(annotation).validate_python
    assert {written: read(written) for written in SPELLINGS} == SPELLINGS
    with pytest.raises(ValueError, match="is not a duration"):
        read("soon")
