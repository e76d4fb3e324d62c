"""The judges and graders together."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from judges import preference, voting
from judges.excerpt import Excerpt, excerpt
from judges.families import family
from judges.graders import Grader, grade
from judges.judge import Judge, require_a_judge
from judges.models import OnCall, Reply
from judges.questions import PROMPT
from judges.rubric import load_rubric
from judges.scorecard import Judgement, Preference, Scorecard
from judges.settings import GraderSettings, JudgeSettings, PanelSettings
from judges.transcript import Answer, Task, Turn
from judges.weights import length_of, load_weights

_DEFAULTS = PanelSettings()


class Panel:
    """Scores answers. Building one reads its files, raising ValueError for a bad one, and calls no model.

    `on_call` is told of every request to a model: the judge's name, its usage, and whether it served.
    """

    def __init__(
        self,
        judges: Sequence[JudgeSettings],
        settings: PanelSettings = _DEFAULTS,
        graders: Sequence[GraderSettings] = (),
        *,
        on_call: OnCall | None = None,
    ) -> None:
        _require_unique("judge", [judge.name for judge in judges])
        _require_unique("grader", [grader.name for grader in graders])
        self.rubric = load_rubric(settings.rubric)
        self.dimensions = self.rubric.names if judges else ()
        self.weights = load_weights(judges, settings.calibration)
        self._settings = settings
        self._graders = [Grader(each) for each in graders]
        self._judges = {
            each.name: Judge(each, self.rubric, settings.per_dimension, on_call) for each in judges
        }
        # What one judge is shown, and then all that decides a scorecard.
        self.prompt_fingerprint = _digest(
            PROMPT, self.rubric.model_dump(), settings.per_dimension, settings.transcript_limit
        )
        self.fingerprint = _digest(
            sorted(grader.identity for grader in self._graders),
            sorted((judge.model, judge.screen, judge.scripted, self._shares(judge)) for judge in judges),
            {name: each.model_dump() for name, each in self.weights.length.items()},
            [self.prompt_fingerprint, settings.mode] if judges else None,
        )

    def warnings(self, agent_model: str | None) -> list[str]:
        """Reasons to trust this panel less, as sentences."""
        found = []
        if agent_model and {family(each.settings.model) for each in self._judges.values()} == {
            family(agent_model)
        }:
            found.append(
                f"Every judge is from the same model family as the agent ({family(agent_model)}), and judges "
                "tend to favour their own. Add a judge from another family."
            )
        if self.weights.prompt not in ("", self.prompt_fingerprint):
            found.append(
                "The judges' weights were fitted under another prompt or rubric. Run `shadow calibrate`."
            )
        return found

    async def score(
        self, task: Task, answer: Answer, *, key: str = "", reference: Answer | None = None
    ) -> Scorecard:
        """Runs the graders and then the judges on the same text. Raises JudgesUnavailable as `judge` does."""
        graded = await self.grade(task, answer, reference=reference)
        return await self.judge(task, answer, graded, key=key)

    async def grade(self, task: Task, answer: Answer, *, reference: Answer | None = None) -> Scorecard:
        """Runs the graders alone. `reference` is production's answer, which the agreement grader needs."""
        return await grade(self._graders, task, answer, reference)

    async def judge(self, task: Task, answer: Answer, graded: Scorecard, *, key: str = "") -> Scorecard:
        """Adds the judges' scores to the graders' scorecard. Raises JudgesUnavailable if all are down.

        Answers judged under one `key` meet the same judges in the same order, and are audited together.
        """
        if answer.outcome.failed or not self._judges:
            return graded
        transcript = excerpt(task, answer, self._settings.transcript_limit)
        audited = voting.draw("audit", key or transcript.text) < self._settings.audit_share
        judgements = await self._hear(transcript, key, audited)
        voters = self._voters(judgements)
        scores = {
            name: voting.panel_score(voting.scores_on(voters, name), name, self.weights, length_of(answer))
            for name in self.dimensions
        }
        review = voting.review_reasons(voters, judgements, self.dimensions)
        return replace(
            graded,
            scores=scores,
            judgements=judgements,
            review=review,
            audited=audited,
            shortened=transcript.shortened,
        )

    async def compare(self, task: Task, answers: Sequence[Answer], *, key: str = "") -> Preference | None:
        """Each answer against the first, or None in rubric mode. Raises JudgesUnavailable as `score` does."""
        if self._settings.mode == "rubric" or not self._judges or len(answers) < 2:
            return None
        limit = self._settings.transcript_limit
        if self._settings.mode == "ranking":
            judges = self._in_order(self.weights.overall(self.dimensions), key)
            judges.sort(key=lambda judge: (judge.model.resting, judge.settings.screen))
            return await preference.ranking(judges, task, answers, limit, key)
        weights = self.weights.pairwise or self.weights.judges
        audited = voting.draw("audit", key) < self._settings.audit_share
        return await preference.pairwise(self._in_order(weights, key), weights, task, answers, limit, audited)

    async def check(self) -> list[tuple[str, str | None]]:
        """Has each judge score a tiny answer. Gives each name with its problem and the fix, or None."""
        transcript = excerpt(
            Task((Turn("user", "What is 2 + 2?"),)), Answer("4"), self._settings.transcript_limit
        )
        replies = await asyncio.gather(*(judge.score(transcript) for judge in self._judges.values()))
        return [(name, _problem(reply)) for name, reply in zip(self._judges, replies, strict=True)]

    def _voters(self, judgements: Sequence[Judgement]) -> list[Judgement]:
        """A screen that passed an answer on has no vote, unless nobody else spoke."""
        spoke = [each for each in judgements if each.abstention is None]
        return [each for each in spoke if not self._passed_on(each)] or spoke

    def _passed_on(self, judgement: Judgement) -> bool:
        judge = self._judges.get(judgement.judge)
        return judge is not None and judge.settings.screen and not voting.is_clear(judgement)

    async def _hear(self, transcript: Excerpt, key: str, audited: bool) -> tuple[Judgement, ...]:
        """Asks one judge after another until the matter is settled, or all of them in an audit."""
        judges = self._in_order(self.weights.overall(self.dimensions), key)
        judges.sort(key=lambda judge: (judge.model.resting, not judge.settings.screen))
        replies: list[tuple[Judge, Reply[Judgement]]] = []
        for judge in judges:
            counted = [
                reply.value for _, reply in replies if reply.value and not self._passed_on(reply.value)
            ]
            if not audited and voting.is_settled(counted, self.dimensions, self.weights):
                break
            if not judge.model.resting or all(reply.down for _, reply in replies):
                replies.append((judge, await judge.score(transcript)))
        require_a_judge(replies)
        return tuple(
            reply.value or Judgement(judge.name, abstention=reply.problem, usage=reply.usage)
            for judge, reply in replies
        )

    def _in_order(self, weights: Mapping[str, float], key: str) -> list[Judge]:
        judges = [self._judges[name] for name in voting.by_influence(weights, key) if name in self._judges]
        return sorted(judges, key=lambda judge: judge.model.resting)

    def _shares(self, judge: JudgeSettings) -> list[float]:
        """A judge's part of each vote, which neither renaming it nor scaling all weights changes."""
        tables = [self.weights.dimensions.get(name, self.weights.judges) for name in self.dimensions]
        tables.append(self.weights.pairwise or self.weights.judges)
        return [round(each.get(judge.name, 0) / (sum(map(abs, each.values())) or 1), 9) for each in tables]


def _problem(reply: Reply[Judgement]) -> str | None:
    """What is wrong with a judge that gave this reply to a test, and the fix."""
    if reply.problem is None or reply.down:
        return reply.problem
    return f"{reply.problem} Raise its max_tokens if that is set, or use a model that can write JSON."


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _require_unique(what: str, names: Sequence[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{what} {twice[0]}: two have this name. Give each its own `name`.")
