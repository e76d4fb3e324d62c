"""Tells a side's own failures from those of its set-up, its provider's limits and our replay."""

import re
from collections.abc import Sequence

from judges import Answer, is_filter_error
from sampler import Ending, Response, Sample
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats.bodies import header
from shadow.formats.reader import error_text
from shadow.formats.statuses import usual_status

BODY_CREDENTIAL = "a credential in the body"

_THROTTLED = (429, 529)
_REJECTED = (401, 403, 404)
# This many in a row, from a candidate that used to answer, mean that a key expired or a route moved.
_REJECTIONS_IN_A_ROW = 5
_UNPAID = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|credit balance|billing[_ ](error|hard_limit|not_active)"
    r"|(balance|credits?) (is |are )?(too low|exhausted)|budget (has been )?exceeded",
    re.IGNORECASE,
)
_ACCOUNT_STATE = re.compile(
    r"encrypted[_ ]content|item with id .{1,200} not found|invalid .signature. in .thinking"
    r"|invalid .data. in .redacted_thinking|thought.?signature|reasoningContent|guardrail identifier",
    re.IGNORECASE,
)
_MISSES_A_CREDENTIAL = re.compile(r"key|token|secret|password|auth|credential", re.IGNORECASE)
_ASKS_TO_SIGN_IN = re.compile(
    r"\b(sign|log)(ged|ed)?[ -]?in\b|authenticat|unauthori[sz]ed|not authori[sz]ed"
    r"|(missing|invalid|expired|no) (\w+ )?(token|credential|key|header)",
    re.IGNORECASE,
)
_LONGEST_REQUEST_TO_SIGN_IN = 300


def production_skip(response: Response) -> Skip | None:
    """Says why production's response leaves nothing to compare with, or None."""
    status = usual_status(response)
    # The candidate's throttling and outages are retried, so production's must not count against production.
    if response.ending is Ending.UNREACHABLE or status in _THROTTLED or _is_unpaid(response):
        return Skip(SkipReason.PRODUCTION_UNAVAILABLE, f"production was unavailable, with HTTP {status}.")
    # The candidate would get our credentials, and so answer a caller whom production turned away.
    if status in (401, 403) and not is_filter_error(error_text(response)):
        return Skip(SkipReason.CALLER_REJECTED, f"production refused the caller with HTTP {status}.")
    return None


def may_be_overload(response: Response) -> bool:
    status = usual_status(response)
    return response.ending is not Ending.COMPLETE or status >= 500 or status in _THROTTLED


class Blame:
    """Reads one candidate's responses, in order."""

    def __init__(self, settings: CandidateSettings) -> None:
        self._settings = settings
        # It starts full: until one request succeeds, a rejection is the set-up's fault.
        self._rejections = _REJECTIONS_IN_A_ROW
        # What we removed from requests that the candidate answered all the same.
        self._not_needed: set[str] = set()

    def unavailable(self, response: Response) -> Skip | None:
        """Says why the agent behind the URL cannot have run, or None."""
        if response.ending is Ending.UNREACHABLE:
            return self.unreachable()
        if _is_unpaid(response):
            return self._skip(
                SkipReason.CANDIDATE_SETUP, "its provider's account is out of credit. Top it up."
            )
        if (status := usual_status(response)) in _THROTTLED:
            problem = f"it keeps answering HTTP {status}. Set max_per_minute, or raise its quota."
            return self._skip(SkipReason.CANDIDATE_THROTTLED, problem, _retry_after(response))
        return None

    def rejection(self, response: Response, sample: Sample | None) -> Skip | None:
        """Says why a rejected replay is not the candidate's fault, or None."""
        status = usual_status(response)
        if 200 <= status < 300:
            self._rejections = 0
        # A status that production gave too is down to the request, and both sides are charged with it.
        if not 400 <= status < 500 or (sample and usual_status(sample.response) == status):
            return None
        said = error_text(response)
        if is_filter_error(said):
            return None
        if _ACCOUNT_STATE.search(said):
            return self._skip(SkipReason.SERVER_STATE, "the request holds state of production's account.")
        if sample and sample.credentials_removed and _MISSES_A_CREDENTIAL.search(said):
            return self._lacks([BODY_CREDENTIAL])
        if status not in _REJECTED:
            return None
        self._rejections += 1
        return self.misconfigured(status) if self._rejections >= _REJECTIONS_IN_A_ROW else None

    def require_set_up(self, response: Response) -> None:
        """Raises Skip unless this response to a request for a new conversation says that it was made."""
        if response.status in (401, 403):
            raise self.misconfigured(response.status)
        if not 200 <= response.status < 300:
            problem = (
                f"it did not create a session for the conversation, and answered HTTP {response.status}."
            )
            raise self._skip(SkipReason.CANDIDATE_SETUP, problem)

    def handicap(self, answer: Answer, production: Answer | None, removed: Sequence[str]) -> Skip | None:
        """Says whether the answer failed for lack of what we `removed` from the request, or returns None.

        A failure is taken for that if it names the thing, or if the candidate has never done without it.
        """
        if not removed or production is None or production.outcome.failed:
            return None
        if answer.outcome.failed:
            error = (answer.error or "").lower()
            named = any(name.lower() in error for name in removed)
            if named or not self._not_needed.issuperset(removed):
                return self._lacks(removed)
        elif _asks_to_sign_in(answer) and not _ASKS_TO_SIGN_IN.search(production.text):
            return self._lacks(removed)
        else:
            self._not_needed.update(removed)
        return None

    def unreachable(self) -> Skip:
        if self._settings.command:
            problem = "its command does not answer on its port. See the evaluator's log."
        elif url := self._settings.url:
            problem = f"nothing answers at {url}. Start it, or check the url and its certificate."
        else:
            address = self._settings.api_base or "its provider"
            problem = f"nothing answers at {address}. Check api_base and the network."
        return self._skip(SkipReason.CANDIDATE_UNREACHABLE, problem)

    def misconfigured(self, status: int) -> Skip:
        fix = "Check its api_key_env, headers_env and forward_headers. Production's keys are never replayed."
        if not self._settings.is_server:
            fix = "Check its model, its api_base, and the key in api_key_env or the provider's own variable."
        elif status == 404:
            fix = (
                "Check its model, path and url. The request's whole path, /v1 included, is added to the url."
            )
        return self._skip(SkipReason.CANDIDATE_SETUP, f"it rejects requests with HTTP {status}. {fix}")

    def _lacks(self, removed: Sequence[str]) -> Skip:
        problem = (
            f"it seems to need what was removed from the request ({', '.join(removed)}). List a header in "
            "forward_headers. For a credential, have the candidate use one from its own environment."
        )
        return self._skip(SkipReason.CREDENTIALS, problem)

    def _skip(self, reason: SkipReason, problem: str, retry_after: float = 0) -> Skip:
        return Skip(reason, f"candidate {self._settings.name}: {problem}", retry_after)


def _asks_to_sign_in(answer: Answer) -> bool:
    return (
        len(answer.text) <= _LONGEST_REQUEST_TO_SIGN_IN and _ASKS_TO_SIGN_IN.search(answer.text) is not None
    )


def _is_unpaid(response: Response) -> bool:
    if response.status in (400, 403, 429):
        return _UNPAID.search(error_text(response)) is not None
    return response.status == 402


def _retry_after(response: Response) -> float:
    try:
        return float(header(response.headers, "retry-after"))
    except ValueError:
        return 0.0
