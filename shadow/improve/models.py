"""Calls the agent's model, the proposer and the judges, each within the allowance."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus

from judges import Answer, JudgeSettings, Panel, Task, Turn, Usage
from sampler import Ending, Request
from shadow.candidates.blame import may_be_overload
from shadow.candidates.case import Case
from shadow.candidates.model import ModelCandidate
from shadow.candidates.paced import Played, Reply
from shadow.candidates.prompting import put_prompt
from shadow.candidates.replay_rules import with_json_body
from shadow.config import Config
from shadow.config.candidates import CandidateSettings, Prompt
from shadow.conversations.case import SkippedCase
from shadow.core.errors import Unavailable, UserError
from shadow.core.skips import Skip, SkipReason
from shadow.evaluation.batch import CONCURRENCY
from shadow.evaluation.evaluator import Evaluator
from shadow.formats import writer
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor
from shadow.improve.allowance import AGENT, Allowance, Calls
from shadow.improve.estimates import Estimator
from shadow.improve.examples import Example
from shadow.improve.objective import Attempt
from shadow.storage.transcripts import Transcript
from stats import Probing

# The pauses, in seconds, before each try of a request that the provider fails.
_PAUSES = (0, 0.5, 2)
# The further pauses while a provider that used to answer fails every request.
_OUTAGE_PAUSES = (5, 20)
_MOST_OUTAGES_IN_A_ROW = 8
# Someone is waiting, so a mistyped address should not take a minute to show.
_FIRST_PATIENCE = 5.0
_SET_UP_FAULTS = (SkipReason.CANDIDATE_UNREACHABLE, SkipReason.CANDIDATE_SETUP)


class CountedModel(ModelCandidate):
    """A model that is sent each request as it is given, and whose every call is counted under `role`."""

    allowance: Allowance

    def __init__(self, settings: CandidateSettings, role: str, config: Config) -> None:
        super().__init__(settings, Reader(config.formats), Prices(config.prices))
        self._prompt = None
        self._role, self._config = role, config
        self._outages_in_a_row, self._is_worth_waiting = 0, True
        self._has_answered = self._has_written = False

    def prompted(self, case: Case, prompt: Prompt) -> Case:
        """Returns the case with this prompt in its request. Raises Skip if it could not be sent."""
        if isinstance(case, SkippedCase):
            raise case.skip
        assert case.request is not None
        self._prepare(case)
        format_, body = self._parse(case.request)
        put_prompt(body, format_, prompt)
        return replace(case, request=with_json_body(case.request, body))

    async def answer_patiently(self, case: Case) -> Answer | Skip:
        """Tries again while the provider fails, which says nothing of the prompt and so is no answer.

        Raises UserError if the model is wrongly set up, or fails too many requests in a row.
        """
        for pause in self._pauses():
            await asyncio.sleep(pause)
            reply = await self.reply(case, retry_for=None if self._has_answered else _FIRST_PATIENCE)
            if isinstance(reply.result, Skip) and reply.result.reason in _SET_UP_FAULTS:
                raise UserError(reply.result.message)
            if not _is_outage(reply):
                self._outages_in_a_row, self._has_answered = 0, True
                return reply.result
        assert reply.response is not None
        self._outages_in_a_row += 1
        problem = f"{self._role} keeps failing, last with HTTP {reply.response.status}."
        if self._outages_in_a_row >= _MOST_OUTAGES_IN_A_ROW:
            raise Unavailable(f"{problem} Try again once its provider is back.")
        return Skip(SkipReason.CANDIDATE_BUSY, problem)

    async def write(self, request: str, max_tokens: int | None) -> Answer | Skip:
        """Sends one message. Raises UserError if there is no answer, and there has never been one."""
        # OpenAI's reasoning models reject the older name, and some servers that imitate it ignore the newer.
        limit = "max_tokens" if self.settings.api_base else "max_completion_tokens"
        options = {} if max_tokens is None else {limit: max_tokens}
        task = Task((Turn("user", request),), model=self.settings.model)
        case = Case("proposal", task, None, writer.request(task, "/v1/chat/completions", options, ()))
        answer = await self.answer_patiently(case)
        if isinstance(answer, Answer) and not answer.outcome.failed:
            self._has_written = True
        elif not self._has_written:
            problem = answer.message if isinstance(answer, Skip) else "it rejects the request."
            raise UserError(f"--proposer: {problem} Check the model, its key and the size of its context.")
        return answer

    def _pauses(self) -> Iterator[float]:
        yield from _PAUSES
        for pause in _OUTAGE_PAUSES:
            if not (self._has_answered and self._is_worth_waiting and self.allowance.is_down(self._role)):
                return
            yield pause
        # The outage is a long one, or else the provider fails just these requests.
        self._is_worth_waiting = False

    async def _play(self, case: Case, request: Request, timeout: float) -> Played:
        # A call that is cancelled may still be billed, so it stays in flight for the allowance.
        self.allowance.begin(self._role)
        try:
            played = await super()._play(case, request, timeout)
            answer = await self._read(case, request, played) if 200 <= played[0].status < 300 else None
        except Skip:
            self.allowance.end(self._role, 0)
            raise
        dollars = 0.0 if answer is None else _dollars(_usage(answer), self._config)
        if played[0].ending not in (Ending.COMPLETE, Ending.UNREACHABLE):
            # A call that timed out or broke off reports no usage, but its provider may still bill it.
            dollars = self.allowance.price(Calls([self._role]))
        self.allowance.end(self._role, dollars, failed=answer is None or answer.outcome.failed)
        return played


class PanelScorer:
    """Has the agent's model answer under each prompt, and scores the answers with some of the judges."""

    def __init__(
        self,
        agent: CountedModel,
        judges: Sequence[JudgeSettings],
        config: Config,
        redactor: Redactor,
        estimator: Estimator,
    ) -> None:
        self._agent, self._estimator = agent, estimator
        self._first_turn, self._has_begun = asyncio.Lock(), False
        self.panel = _panel_of(judges, config, agent.allowance)
        self.dimensions = self.panel.dimensions
        self._evaluator = Evaluator(self.panel, redactor)
        # The panel stops at the first judge that is sure, so one judge is the usual cost of an answer.
        each = len(self.dimensions) if config.panel.per_dimension else 1
        self.calls_per_answer = Calls({AGENT: 1} | {judge.name: each for judge in judges[:1]})

    async def attempts(self, example: Example, prompts: Sequence[str]) -> list[Attempt]:
        """Asks afresh under each prompt. Production's own answer is only the graders' reference."""
        self._agent.allowance.foresee(self._estimator.dollars_per_call([example]))
        # A model that reasons may cost many times its estimate, so the first example goes alone.
        async with self._first_turn:
            if not self._has_begun:
                self._has_begun = True
                return await self._attempts(example, prompts)
        return await self._attempts(example, prompts)

    async def _attempts(self, example: Example, prompts: Sequence[str]) -> list[Attempt]:
        cases = [self._agent.prompted(example.case, example.slot.holding(prompt)) for prompt in prompts]
        answers = await asyncio.gather(*map(self._agent.answer_patiently, cases))
        named = {str(position): answer for position, answer in enumerate(answers)}
        scored = await self._evaluator.score(example.case, named, judge_production=False)
        return [
            scored.pairs[name].candidate if name in scored.pairs else scored.skips[name] for name in named
        ]

    async def probe(self, answers: Mapping[str, Transcript]) -> None:
        await self._evaluator.prober.exhaust(answers, CONCURRENCY)

    async def probing(self) -> Probing | None:
        return await self._evaluator.prober.result()


def part_judges(config: Config) -> tuple[Sequence[JudgeSettings], Sequence[JudgeSettings]]:
    """Returns the search's judges, and the test's. Of several, the weightiest is kept for the test alone."""
    if len(config.judges) < 2:
        return config.judges, config.judges
    panel = config.build_panel()
    weights = panel.weights.overall(panel.dimensions)
    *others, kept_out = sorted(config.judges, key=lambda judge: (not judge.screen, weights[judge.name]))
    return others, [kept_out]


def _panel_of(judges: Sequence[JudgeSettings], config: Config, allowance: Allowance) -> Panel:
    def charge(judge: str, usage: Usage, is_usable: bool) -> None:
        allowance.end(judge, _dollars(usage, config), failed=not is_usable)

    settings = config.panel.model_copy(update={"mode": "rubric", "calibration": None})
    panel = Panel(judges, settings, config.graders, on_call=charge, before_call=allowance.begin)
    # Fitted weights belong to the whole panel. The correction for length stays: a search finds that bias.
    panel.weights = panel.weights.model_copy(update={"length": config.build_panel().weights.length})
    return panel


def _is_outage(reply: Reply) -> bool:
    """Says whether the provider failed. It may report that under HTTP 200, as in the middle of a stream."""
    if reply.response is None:
        return False
    status = reply.response.status
    has_failed = isinstance(reply.result, Answer) and reply.result.outcome.failed
    return may_be_overload(reply.response) or (
        has_failed and status in (HTTPStatus.OK, HTTPStatus.REQUEST_TIMEOUT)
    )


def _usage(answer: Answer) -> Usage:
    if answer.estimate is None:
        return Usage(1, 0, answer.cost)
    return Usage(1, answer.estimate.tokens, answer.estimate.cost if answer.cost is None else answer.cost)


def _dollars(usage: Usage, config: Config) -> float:
    return usage.tokens * config.budget.unpriced / 1e6 if usage.cost is None else usage.cost
