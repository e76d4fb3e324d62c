"""Reads the samples that come from the queue as cases."""

import hashlib
from dataclasses import replace

from sampler import Policy, Salt, Sample
from shadow.candidates.case import Case
from shadow.config import Config
from shadow.formats.prices import Prices
from shadow.formats.reader import Reader
from shadow.formats.redaction.redactor import Redactor
from shadow.formats.steps import with_gateway_steps
from shadow.sources.slices import slices_of
from shadow.sources.threads import thread_of
from shadow.sources.traces.agent_runs import steps_of
from shadow.tools.recording import Recording

_DIGEST_LENGTH = 16


class SampleReader:
    """A reader that gives a sample its task, priced production answer, session and slices."""

    def __init__(
        self, reader: Reader, prices: Prices, redactor: Redactor, config: Config, salt: Salt
    ) -> None:
        self._reader, self._prices, self._redactor = reader, prices, redactor
        self._gate, self._salt = config.gate, salt
        self._routes = Policy(config.sampling).routes
        # Under one key, a redacted value has the same placeholder in every sample, so its slice still groups.
        self._slice_key = salt.digest("slices", "").encode()

    def case(self, sample: Sample, recording: Recording) -> Case:
        """Reads a sample as a case.

        Raises Skip where it cannot be read, and may take a while on a large one.
        """
        task = self._reader.task(sample.request)
        production = self._reader.answer(sample.request, sample.response)
        if sample.agent_run:
            # It has no cost of its own, since the model calls below it are samples too.
            production = replace(production, steps=steps_of(sample))
        else:
            steps = tuple(entry.step for entry in recording)
            production = self._prices.priced(with_gateway_steps(production, steps), task)
        session, thread = self._salt.session_of(sample) or "", ""
        if not session or sample.begins_chain:
            request = f"{sample.request.target} {hashlib.blake2b(sample.request.body).hexdigest()}"
            thread = thread_of(task, production, request, self._digest).encode()
        route = self._routes.without_keys(sample.request.target.partition("?")[0])
        slices = slices_of(sample, route, task, production, self._gate, self._redactor.begin(self._slice_key))
        return Case(
            sample.id,
            task,
            production,
            sample.request,
            sample.captured_at,
            session,
            thread,
            slices,
            recording,
            sample,
        )

    def _digest(self, text: str) -> str:
        return self._salt.digest("thread", text)[:_DIGEST_LENGTH]
