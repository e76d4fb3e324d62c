"""Production's own model and prompt, asked beside a model candidate when a request was rebuilt."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from judges import Answer
from sampler import Request
from shadow.candidates import providers
from shadow.candidates.case import Case
from shadow.candidates.model import ModelCandidate
from shadow.candidates.providers import Model
from shadow.config.candidates import CandidateSettings
from shadow.core.skips import Skip, SkipReason
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.routes import BuiltinFormat


def has_control(candidate: CandidateSettings) -> bool:
    """Returns whether a candidate is a model or a prompt, and is not itself a control."""
    return not (candidate.url or candidate.command or candidate.control)


class Controls:
    """The controls of those candidates that have one."""

    def __init__(self, candidates: Sequence[CandidateSettings], reader: Reader, prices: Prices) -> None:
        self._controls = {
            candidate.name: _Control(candidate, reader, prices)
            for candidate in filter(has_control, candidates)
        }

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for control in self._controls.values():
                await stack.enter_async_context(control)
            yield

    async def ask(self, case: Case, candidate: str) -> Answer | None:
        """Returns the answer of a candidate's control, or None if the case needs none or none can be had."""
        if candidate not in self._controls or not (case.sample and case.sample.rebuilt):
            return None
        answer = await self._controls[candidate].answer(case)
        return answer if isinstance(answer, Answer) else None


class _Control(ModelCandidate):
    """It calls only the candidate's own provider, so that no text or key goes anywhere new."""

    def __init__(self, candidate: CandidateSettings, reader: Reader, prices: Prices) -> None:
        super().__init__(candidate.model_copy(update={"params": {}, "strip_fields": ()}), reader, prices)
        self._is_request_changed = bool(candidate.prompt or candidate.params or candidate.strip_fields)
        self._prompt = None

    def _model_for(self, case: Case, request: Request, format_: BuiltinFormat) -> Model:
        candidates_model = super()._model_for(case, request, format_)
        provider = candidates_model.provider
        model = Model(provider, (case.task.model or "").removeprefix(f"{provider}/"))
        if providers.api_base(provider, self.settings):
            # Some servers have one model, whatever name they are sent. The control would be the candidate.
            is_served = model == candidates_model and self._is_request_changed
        else:
            is_served = providers.named_model(model.name) == model
        if not is_served:
            raise Skip(SkipReason.UNTRANSLATABLE, "this provider is not known to serve production's model.")
        return model
