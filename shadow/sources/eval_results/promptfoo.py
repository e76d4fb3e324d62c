"""Reads promptfoo's results, in which each provider and prompt is a run."""

from collections.abc import Iterable

from pydantic import JsonValue

from shadow.formats.values import Object, count, fields, objects, rendered, string
from shadow.sources.eval_results.runs import Run, Trial, amounts, digest

# The `failureReason` of a result whose provider failed, as opposed to one of its assertions.
_PROVIDER_ERROR = 2


def is_result(record: JsonValue) -> bool:
    """Returns whether this is one result, as each line of promptfoo's JSON Lines is."""
    return fields(record).keys() >= {"promptIdx", "testIdx", "success"}


def results_in(document: Object) -> list[dict[str, JsonValue]]:
    """Returns the results in promptfoo's JSON, or an empty list if the document is something else."""
    results = objects(fields(document.get("results")).get("results"))
    return results if results and is_result(results[0]) else []


def read_runs(results: Iterable[Object]) -> list[Run]:
    """Groups results into runs, in the order of promptfoo's columns."""
    names: dict[int, str] = {}
    numbered_trials: dict[int, list[tuple[int, Trial]]] = {}
    for result in results:
        column = count(result.get("promptIdx")) or 0
        names.setdefault(column, _name(result))
        numbered_trials.setdefault(column, []).append((count(result.get("testIdx")) or 0, _trial(result)))
    runs = []
    for column in sorted(names):
        in_order = sorted(numbered_trials[column], key=lambda numbered: numbered[0])
        runs.append(Run(names[column], [trial for _, trial in in_order]))
    return runs


def _name(result: Object) -> str:
    provider = fields(result.get("provider"))
    prompt = " ".join(string(fields(result.get("prompt")).get("label")).split())
    return f"[{string(provider.get('label') or provider.get('id'))}] {prompt[:40]}"


def _trial(result: Object) -> Trial:
    test, response = fields(result.get("testCase")), fields(result.get("response"))
    # promptfoo's own variables begin with an underscore, and differ from run to run.
    variables: JsonValue = {
        name: value for name, value in fields(test.get("vars")).items() if not name.startswith("_")
    }
    conversation = fields(test.get("metadata")).get("conversationId")
    return Trial(
        case=digest(variables, test.get("assert"), conversation),
        unit=digest(conversation or variables),
        input=rendered(fields(result.get("prompt")).get("raw")),
        output=rendered(response.get("output")),
        metrics=_metrics(result, response),
    )


def _metrics(result: Object, response: Object) -> dict[str, float]:
    grading = fields(result.get("gradingResult"))
    if result.get("failureReason") == _PROVIDER_ERROR or (result.get("error") and not grading):
        return {"error": 1.0}
    metrics = {"error": 0.0}
    # A test without assertions passes whatever was answered.
    if grading.get("componentResults") or result.get("success") is False:
        metrics["success"] = float(result.get("success") is True)
    metrics |= amounts(cost=result.get("cost"), tokens=fields(response.get("tokenUsage")).get("total"))
    milliseconds = count(result.get("latencyMs"))
    if milliseconds is not None and not response.get("cached"):
        metrics["latency"] = milliseconds / 1000
    return metrics
