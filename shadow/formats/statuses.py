"""Translates the failures that a provider reports under an unusual HTTP status."""

import re

from sampler import Response
from shadow.formats.reader import error_text

_BAD_GEMINI_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")
_UNKNOWN_BEDROCK_MODEL = re.compile(r"model identifier is invalid|on-demand throughput isn.{1,6}t supported")
# The header of a frame in Bedrock's stream. Its control characters cannot occur in an answer's JSON.
_THROTTLED_FRAME = b":exception-type\x07\x00\x13throttlingException"


def usual_status(response: Response) -> int:
    """Returns the status that most providers give for what happened, which is nearly always its own."""
    if response.status == 200 and _THROTTLED_FRAME in response.body:
        return 429
    if response.status == 400:
        error = error_text(response)
        if _BAD_GEMINI_KEY.search(error):
            return 401
        if _UNKNOWN_BEDROCK_MODEL.search(error):
            return 404
    return response.status
