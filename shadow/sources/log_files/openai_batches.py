"""Joins a line of an OpenAI batch's input with the line of its output that has the same `custom_id`."""

from collections.abc import Sequence

from sampler import Sample
from shadow.core.skips import Skip, SkipReason
from shadow.formats import values
from shadow.formats.values import Object
from shadow.sources.exchanges import read_exchange


def is_batch_line(record: Object) -> bool:
    return "custom_id" in record and "request" not in record


def read_batch_lines(lines: Sequence[Object]) -> Sample:
    """Reads the distinct lines that share one `custom_id` as an exchange. Raises Skip."""
    inputs = [line for line in lines if "body" in line]
    outputs = [line for line in lines if "body" not in line]
    if len(inputs) > 1 or len(outputs) > 1:
        raise Skip(
            SkipReason.UNREADABLE_REQUEST, "different lines share a custom_id. Replay one batch at a time."
        )
    if not (inputs and outputs):
        raise Skip(
            SkipReason.UNREADABLE_REQUEST,
            f"a batch's line has no {'output' if inputs else 'input'} with its custom_id. "
            "Give the input file, the output file and any error file.",
        )
    request, response = inputs[0], values.fields(outputs[0].get("response"))
    if not response:
        raise Skip(SkipReason.PRODUCTION_UNAVAILABLE, "the batch ended before this request was run.")
    return read_exchange(
        {
            "id": request["custom_id"],
            "request": {"method": request.get("method"), "path": request.get("url"), "body": request["body"]},
            "response": {"status": response.get("status_code", 200), "body": response.get("body")},
        }
    )
