"""The encrypted entries of conversations."""

from collections.abc import Sequence

from shadow.storage.queries import sql
from stats.store import ConversationRow, Store


async def conversation_rows(store: Store, conversation: str) -> list[ConversationRow]:
    return await store.fetch(ConversationRow, sql("conversation_rows"), conversation=conversation)


async def fingerprints(store: Store, conversations: Sequence[str]) -> dict[str, int]:
    """Returns the exclusive or of the ids of each conversation's entries. One that has none is absent."""
    columns = await store.columns(sql("conversation_fingerprints"), conversations=list(conversations))
    return dict(zip(*columns, strict=True))
