"""Recognises a provider's content filter in the errors and finish reasons that it gives."""

import re

FILTERED_FINISHES = frozenset(
    {"content_filter", "content_filtered", "refusal", "sensitive", "safety", "guardrail_intervened"}
    | {"recitation", "blocklist", "prohibited_content", "spii", "image_safety", "error_toxic"}
)

_FILTER_ERROR = re.compile(
    r"content[_ ]?(?:filter|policy|management policy|moderation)|ResponsibleAIPolicyViolation"
    r"|data_?inspection_?failed|content exists risk|prohibited_content|moderation_blocked|cyber_policy"
    r"|requires moderation"
    r"|(?:violat\w+|flagged|rejected|blocked)\b.{0,60}\b(?:usage polic|safety system|guardrail)",
    re.IGNORECASE,
)


def is_filter_error(error: str) -> bool:
    """Says whether the text of a provider's error reports that its filter stopped the content."""
    return _FILTER_ERROR.search(error) is not None
