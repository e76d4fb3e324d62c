"""Production's recorded tool calls, the recorders that vouch for them, and the candidates' steps."""

from collections.abc import Sequence
from datetime import datetime

from shadow.storage.queries import sql
from stats.store import RecorderRow, Store, ToolCallRow, ToolStepRow


async def recorders_since(store: Store, since: datetime) -> list[RecorderRow]:
    return await store.fetch(RecorderRow, sql("recorders"), since=since)


async def recorded_calls(store: Store, samples: Sequence[str]) -> list[ToolCallRow]:
    return await store.fetch(ToolCallRow, sql("tool_calls"), samples=list(samples))


async def replay_steps(store: Store, replay: str, since: datetime, until: datetime) -> list[ToolStepRow]:
    return await store.fetch(ToolStepRow, sql("tool_steps"), replay=replay, since=since, until=until)
