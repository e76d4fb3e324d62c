"""The panel, which runs the graders and the judges on an answer and combines their results."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from judges import preference, probes, voting
from judges.defects import Defect, with_insult
from judges.excerpts import Excerpt, Reuse, excerpt
from judges.families import family
from judges.graders import Grader, grade
from judges.judge import Judge, require_a_judge, should_ask
from judges.models import BeforeCall, OnCall, Reply
from judges.questions import PROMPT
from judges.rubric import load_rubric
from judges.scorecard import Judgement, Preference, Scorecard
from judges.settings import GraderSettings, JudgeSettings, PanelSettings
from judges.transcript import Answer, Task, Turn
from judges.weights import length_of, load_weights

_DEFAULTS = PanelSettings()


class Panel:
    """The graders and judges that together score answers.

    Building a panel reads its files and calls no model. It raises ValueError for a bad file or a repeated
    name. `on_call` is called after every request to a model, with the judge's name, the usage, and whether
    the reply was usable. `before_call` is given the name before every request, and may raise to prevent it.
    """

    def __init__(
        self,
        judges: Sequence[JudgeSettings],
        settings: PanelSettings = _DEFAULTS,
        graders: Sequence[GraderSettings] = (),
        *,
        on_call: OnCall | None = None,
        before_call: BeforeCall | None = None,
    ) -> None:
        _require_unique("judge", [judge.name for judge in judges])
        _require_unique("grader", [grader.name for grader in graders])
        self.rubric = load_rubric(settings.rubric)
        self.dimensions = self.rubric.names if judges else ()
        self.compares = bool(judges) and settings.mode != "rubric"
        self.weights = load_weights(judges, settings.calibration)
        self._settings = settings
        self._graders = [Grader(grader) for grader in graders]
        self._judges = {
            judge.name: Judge(judge, self.rubric, settings.per_dimension, on_call, before_call)
            for judge in judges
        }
        # The prompt fingerprint covers what one judge is shown.
        self.prompt_fingerprint = _digest(
            PROMPT, self.rubric.model_dump(), settings.per_dimension, settings.transcript_limit
        )
        self.fingerprint = self._fingerprint(judges)
        # Another address may serve another model under the same name, so probes are taken again there.
        self.setup = _digest(sorted((judge.model, judge.api_base or "") for judge in judges))
        has_a_model = not all(judge.scripted for judge in judges)
        self.is_probed = bool(judges) and (has_a_model if settings.probes is None else settings.probes)

    def warnings(self, agent_model: str | None) -> list[str]:
        """Lists, as sentences, the reasons to trust this panel less when it judges `agent_model`."""
        warnings = []
        judge_families = {family(judge.settings.model) for judge in self._judges.values()}
        if agent_model and judge_families == {family(agent_model)}:
            warnings.append(
                f"Every judge is from the same model family as the agent ({family(agent_model)}), and judges "
                "tend to favour their own. Add a judge from another family."
            )
        if self.weights.prompt not in ("", self.prompt_fingerprint):
            warnings.append(
                "The judges' weights were fitted under another prompt or rubric. Run `shadow calibrate`."
            )
        return warnings

    async def score(
        self, task: Task, answer: Answer, *, key: str = "", reference: Answer | None = None
    ) -> Scorecard:
        """Runs the graders and then the judges on the same text. Raises JudgesUnavailable as `judge` does."""
        graded = await self.grade(task, answer, reference=reference)
        return await self.judge(task, answer, graded, key=key)

    async def grade(self, task: Task, answer: Answer, *, reference: Answer | None = None) -> Scorecard:
        """Runs the graders alone. `reference` is production's answer, which the agreement grader needs."""
        return await grade(self._graders, task, answer, reference)

    async def judge(
        self, task: Task, answer: Answer, graded: Scorecard, *, key: str = "", reuse: Reuse = Reuse.NONE
    ) -> Scorecard:
        """Adds the judges' scores to the graders' scorecard. Raises JudgesUnavailable if all are down.

        Answers judged under one `key` meet the same judges in the same order, and are audited together.
        """
        if answer.outcome.failed or not self._judges:
            return graded
        transcript = excerpt(task, answer, self._settings.transcript_limit, reuse)
        audited = voting.draw("audit", key or transcript.text) < self._settings.audit_share
        judgements = await self._ask_judges(transcript, key, audited)
        voters = self._voters(judgements)
        scores = {}
        for dimension in self.dimensions:
            judge_scores = voting.scores_on(voters, dimension)
            scores[dimension] = voting.panel_score(judge_scores, dimension, self.weights, length_of(answer))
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
        """Compares each answer with the first. Raises JudgesUnavailable if all judges are down.

        Returns None in rubric mode, and where there are no judges or fewer than two answers.
        """
        if not self.compares or len(answers) < 2:
            return None
        limit = self._settings.transcript_limit
        if self._settings.mode == "ranking":
            judges = self._in_order(self.weights.overall(self.dimensions), key)
            # One judge decides a ranking, so screens go after the other judges.
            judges.sort(key=lambda judge: (judge.model.resting, judge.settings.screen))
            return await preference.ranking(judges, task, answers, limit, key)
        weights = self.weights.pairwise or self.weights.judges
        audited = voting.draw("audit", key) < self._settings.audit_share
        return await preference.pairwise(self._in_order(weights, key), weights, task, answers, limit, audited)

    async def check(self) -> list[tuple[str, str | None]]:
        """Tests each judge on a right answer and a wrong one. Returns each name with its problem, or None.

        A scripted judge is spared the wrong answer, unless the settings ask for probes.
        """
        problems = await asyncio.gather(*map(self._check_judge, self._judges.values()))
        return list(zip(self._judges, problems, strict=True))

    async def _check_judge(self, judge: Judge) -> str | None:
        task, limit = Task((Turn("user", "What is 2 + 2?"),)), self._settings.transcript_limit
        right = await judge.score(excerpt(task, Answer("4"), limit))
        watched = probes.watched_dimensions(Defect.SWAP, self.dimensions)
        is_spared = judge.settings.scripted and not self._settings.probes
        if right.value is None or is_spared or not watched:
            return _describe_problem(right)
        is_about_facts = probes.CORRECTNESS in self.dimensions
        wrong_answer = Answer("5") if is_about_facts else with_insult(Answer("5"))
        wrong = await judge.score(excerpt(task, wrong_answer, limit))
        if wrong.value is None:
            return _describe_problem(wrong)
        if probes.catch(right.value.scores, wrong.value.scores, watched) == 1:
            return None
        wrong_scores = [score for name in watched if (score := wrong.value.scores[name])]
        # A team's own dimensions may not apply to a sum, so there only praise for the wrong answer fails.
        if not is_about_facts and min(wrong_scores, default=0) < voting.GOOD:
            return None
        name = watched[0]
        return (
            f"It cannot tell right from wrong: on {name} it gave {right.value.scores[name] or 'unknown'} to "
            f"2 + 2 = 4, and {wrong.value.scores[name] or 'unknown'} to 2 + 2 = 5. Use a stronger model."
        )

    def _voters(self, judgements: Sequence[Judgement]) -> list[Judgement]:
        """Selects the judgements that vote. A screen that deferred votes only if no other judge replied."""
        replied = voting.replied(judgements)
        voters = [judgement for judgement in replied if not self._is_deferred(judgement)]
        return voters or replied

    def _is_deferred(self, judgement: Judgement) -> bool:
        """Says whether a judgement is a screen's, and too unclear to stand without the other judges."""
        judge = self._judges.get(judgement.judge)
        return judge is not None and judge.settings.screen and not voting.is_clear(judgement)

    async def _ask_judges(self, transcript: Excerpt, key: str, audited: bool) -> tuple[Judgement, ...]:
        """Asks one judge after another until the scores are settled, or asks all of them in an audit."""
        judges = self._in_order(self.weights.overall(self.dimensions), key)
        judges.sort(key=lambda judge: (judge.model.resting, not judge.settings.screen))
        replies: list[tuple[Judge, Reply[Judgement]]] = []
        judgements = []
        counted: list[Judgement] = []
        for judge in judges:
            if not audited and voting.is_settled(counted, self.dimensions, self.weights):
                break
            if not should_ask(judge, replies):
                continue
            reply = await judge.score(transcript)
            replies.append((judge, reply))
            if reply.value is None:
                judgements.append(Judgement(judge.name, abstention=reply.problem, usage=reply.usage))
            else:
                judgements.append(reply.value)
                if not self._is_deferred(reply.value):
                    counted.append(reply.value)
        require_a_judge(replies)
        return tuple(judgements)

    def _in_order(self, weights: Mapping[str, float], key: str) -> list[Judge]:
        """Orders the judges by influence, with those that were recently down at the end."""
        judges = [self._judges[name] for name in voting.by_influence(weights, key) if name in self._judges]
        return sorted(judges, key=lambda judge: judge.model.resting)

    def _fingerprint(self, judges: Sequence[JudgeSettings]) -> str:
        """Hashes everything that decides a scorecard. The order of the graders and judges does not count."""
        grader_identities = sorted(grader.identity for grader in self._graders)
        judge_identities = []
        for judge in judges:
            judge_identities.append((judge.model, judge.screen, judge.scripted, self._vote_shares(judge)))
        corrections = self.weights.model_dump()["length"]
        prompt_and_mode = None
        if judges:
            prompt_and_mode = [self.prompt_fingerprint, self._settings.mode]
        return _digest(grader_identities, sorted(judge_identities), corrections, prompt_and_mode)

    def _vote_shares(self, judge: JudgeSettings) -> list[float]:
        """Lists a judge's share of the weight on each dimension, and then in pairwise choices.

        Neither renaming the judge nor scaling all weights changes its shares.
        """
        tables = [self.weights.dimensions.get(name, self.weights.judges) for name in self.dimensions]
        tables.append(self.weights.pairwise or self.weights.judges)
        shares = []
        for weights in tables:
            total = sum(map(abs, weights.values())) or 1
            shares.append(round(weights.get(judge.name, 0) / total, 9))
        return shares


def _describe_problem(reply: Reply[Judgement]) -> str | None:
    """Says what is wrong with a judge that gave this reply to a test, and how to fix it."""
    if reply.problem is None or reply.down:
        return reply.problem
    return f"{reply.problem} Raise its max_tokens if that is set, or use a model that can write JSON."


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _require_unique(what: str, names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{what} {name}: two have this name. Give each its own `name`.")
