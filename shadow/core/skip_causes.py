"""Says in words why a sample gave no pair, and what to do about it."""

from sampler import Drop
from shadow.core.skips import SkipReason

_EXPLANATIONS: dict[str, str] = {
    SkipReason.CANDIDATE_UNREACHABLE: "No connection could be made to the candidate. Check that it is "
    "running, and that the evaluator can reach its address. `shadow check` tries it.",
    SkipReason.CANDIDATE_THROTTLED: "The candidate answered 429 or 529. Raise its rate limit, or lower "
    "sampling.rate.",
    SkipReason.CANDIDATE_BUSY: "The candidate could not keep up. Give it more capacity, or lower "
    "sampling.rate.",
    SkipReason.CANDIDATE_SETUP: "The candidate's key, billing, path or model is wrong, or a variable is "
    "missing. `shadow check` says which.",
    SkipReason.CANDIDATE_UNREADABLE: "The candidate's response fits no format, or is past a limit. The "
    "evaluator's log has the cause.",
    SkipReason.CANDIDATE_UNTIED: "A tool call named no replay. Have the candidate pass the baggage on.",
    SkipReason.CANDIDATE_CONVERSATION: "The candidate keeps losing its conversations. Have it keep them "
    "between turns.",
    SkipReason.CANDIDATE_UNCONFIRMED: "The conversation may have begun before Shadow did, which would "
    "explain a different answer. This ends once Shadow has watched for gate.session_idle.",
    SkipReason.CANDIDATE_UNDECLARED_HOST: "The candidate's seal refused a call. Name the host in allow, "
    "[[tools]] or stand_ins.",
    SkipReason.BUDGET: "The day's budget was spent. Raise it under [budget] to get a verdict sooner.",
    SkipReason.THINNED: "The verdict was in, so only a tenth of the samples was replayed.",
    SkipReason.CALLER_REJECTED: "Production turned the caller away with 401 or 403.",
    SkipReason.PRODUCTION_UNAVAILABLE: "Production was unreachable, throttled or out of credit.",
    SkipReason.AGENT_RUN: "The sample is the trace of a whole run, which is scored and cannot be replayed.",
    SkipReason.CACHE_HIT: "Production answered from a cache, and asked no model.",
    SkipReason.OTHER_CALL: "The call asks for no answer, such as one that polls or manages a task.",
    SkipReason.REPEAT: "The same exchange had already arrived.",
    SkipReason.CONVERSATION_BEGAN_EARLIER: "Shadow does not have the conversation's first turns.",
    SkipReason.CONVERSATION_GAP: "An earlier turn was dropped, or set state that cannot be copied.",
    SkipReason.SERVER_STATE: "The request depends on state that production's server holds. Set "
    "allow_server_state if the candidate keeps a copy of its own.",
    SkipReason.HOSTED_TOOLS: "A replay would have the provider run a tool again. Set allow_hosted_tools if "
    "that is harmless.",
    SkipReason.CREDENTIALS: "The candidate needs a credential or a user's header that Shadow removed. List "
    "such a header in forward_headers.",
    SkipReason.TOO_LARGE: "The exchange is past a limit of size, such as max_sample_size.",
    SkipReason.UNTRANSLATABLE: "The request cannot be put to this model or prompt. The evaluator's log names "
    "what it lacks.",
    SkipReason.PASSAGE_NOT_FOUND: "The system prompt lacks the text of replaces_file. Copy the passage again "
    "from production's prompt.",
    SkipReason.CONVERSATION_DIVERGED: "The user answered something that only production had asked.",
    SkipReason.HISTORY_NOT_KEPT: "The earlier turns had expired or were forgotten, or are past a limit.",
    SkipReason.UNKNOWN_FORMAT: "No format covers the route. Describe it in the config, or stop sampling it.",
    SkipReason.UNKNOWN_ENCODING: "The body is not in gzip, deflate, br or zstd, or fails its checksum.",
    SkipReason.UNREADABLE_REQUEST: "The request is not valid JSON with messages in it, or cannot be sent.",
    SkipReason.PATH_MISMATCH: "The format's paths match nothing in the exchange. Correct them.",
    SkipReason.NO_CONTENT: "The trace or log has no input or no output. Turn on the recording of messages.",
    SkipReason.INCOMPLETE_SPAN: "The span was cut short or redacted. Raise the exporter's limits.",
    SkipReason.TOO_OLD: "The sample was unfinished at evaluator.max_age. Add evaluators, or lower "
    "sampling.rate.",
    SkipReason.DEAD_LETTER: "The sample's message was set aside. The evaluator's log has the cause.",
    SkipReason.RECORDING_INCOMPLETE: "Some of production's tool calls may not have been recorded. Check that "
    "every proxy that records tools is running.",
    SkipReason.GATEWAY_FAULT: "The store or an evaluator failed while the candidate needed its tools.",
    SkipReason.PROXY_KILLED: "A proxy died with the sample open or unsent.",
    SkipReason.EXPIRED: "Kafka deleted the sample unread. Keep the evaluators running, or raise "
    "queue.retention.",
    Drop.CEILING: "The proxy had reached max_per_minute.",
    Drop.CLIENT_LEFT: "The client left before the answer ended.",
    Drop.REQUEST_INCOMPLETE: "Production answered early, and the client never sent the rest of its request.",
    Drop.OPEN_TOO_LONG: "The exchange was still open after max_sample_age. Raise that.",
    Drop.CAPTURE_FULL: "Open samples filled the proxy's capture_size. Raise that, or lower sampling.rate.",
    Drop.BUFFER_FULL: "The queue was away or slow until the proxy's buffer_size filled.",
    Drop.QUEUE_FULL: "The embedded queue reached queue.max_size. Check that an evaluator is running.",
    Drop.SHUTDOWN: "The sample was open or unsent when its proxy shut down.",
    Drop.UNCHECKED: "The sample could not be searched for credentials, so it was not kept.",
    Drop.CONVERSATION_LOST: "A turn of a sampled conversation could not be placed in time.",
}


def explain(reason: str) -> str:
    """Gives the cause of a SkipReason or a Drop, and any fix. It is empty for another release's reason."""
    return _EXPLANATIONS.get(reason, "")
