"""Keeps conversations' entries: in memory for a replay that someone waits on, or encrypted in the store."""

import asyncio
import hashlib
import secrets
import time
import zlib
from base64 import b64decode, b64encode
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import ConfigDict, Field, TypeAdapter

from sampler import MIB, Salt
from shadow.conversations.entries import Entry, Seen
from shadow.core.batcher import Batcher
from shadow.core.retry import retry_forever
from shadow.storage.conversations import conversation_rows, fingerprints
from stats.store import ConversationRow, Store, StoreError, moment

# How long Shadow remembers having met a conversation, so that a late turn is not taken for its first.
SEEN_SECONDS = 30 * 86_400

_CACHE_SIZE = 64 * MIB
# What a conversation or an entry takes in memory beyond its text, roughly.
_OVERHEAD = 1000
_NONCE_SIZE = 12
_ENTRY: TypeAdapter[Entry] = TypeAdapter(
    Annotated[Entry, Field(discriminator="kind")],
    config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"),
)


class Journal(Protocol):
    """The entries of each conversation, by a `key` that may hold production's ids."""

    async def read(self, key: str) -> Sequence[Entry]:
        """Returns every entry that anybody had added when the call began, and that has not expired."""

    async def add(self, key: str, *entries: Entry) -> None:
        """Returns once the entries are safe. An entry that is there already is not added again."""


class MemoryJournal:
    def __init__(self) -> None:
        self._entries: defaultdict[str, dict[bytes, Entry]] = defaultdict(dict)

    async def read(self, key: str) -> Sequence[Entry]:
        return list(self._entries[key].values())

    async def add(self, key: str, *entries: Entry) -> None:
        self._entries[key].update({_ENTRY.dump_json(entry): entry for entry in entries})


@dataclass(slots=True)
class _Cached:
    entries: dict[int, Entry] = field(default_factory=dict)
    # The entries' ids, combined by exclusive or.
    fingerprint: int = 0
    size: int = _OVERHEAD

    def add(self, entry_id: int, entry: Entry, size: int) -> None:
        if entry_id not in self.entries:
            self.entries[entry_id] = entry
            self.fingerprint ^= entry_id
            self.size += size + _OVERHEAD


class StoredJournal:
    """A journal that all evaluators share. Its calls wait for as long as the store is down, and need `run`.

    Entries hold raw text, so they are encrypted under a key from the salt, which the store never has.
    Recent conversations are cached. Each read checks the cache against the store, since another evaluator may
    have added an entry and `shadow forget` may have deleted one.
    """

    def __init__(self, store: Store, salt: Salt, retention: float) -> None:
        self._store, self._salt, self._retention = store, salt, retention
        self._key = bytes.fromhex(salt.digest("journal", "first half") + salt.digest("journal", "second"))
        self._cipher = AESGCM(self._key)
        self._checks = Batcher(self._fingerprints, pause=0.02)
        self._writes = Batcher(self._insert, pause=0.05)
        self._cache: OrderedDict[str, _Cached] = OrderedDict()
        self._cache_size = 0

    async def run(self) -> None:
        await asyncio.gather(self._checks.run(), self._writes.run())

    async def read(self, key: str) -> Sequence[Entry]:
        conversation = self._salt.digest("conversation", key)
        stored = (await self._checks.submit(conversation)).get(conversation, 0)
        cached = self._cache.get(conversation) or _Cached()
        if cached.fingerprint != stored:
            rows = await retry_forever(StoreError, lambda: conversation_rows(self._store, conversation))
            cached = await asyncio.to_thread(self._decrypt, rows)
        self._evict(conversation)
        self._keep(conversation, cached)
        return list(cached.entries.values())

    async def add(self, key: str, *entries: Entry) -> None:
        conversation = self._salt.digest("conversation", key)
        texts = [_ENTRY.dump_json(entry) for entry in entries]
        rows = [self._row(conversation, entry, text) for entry, text in zip(entries, texts, strict=True)]
        await self._writes.submit(rows)
        if cached := self._evict(conversation):
            for row, entry, text in zip(rows, entries, texts, strict=True):
                cached.add(row.id, entry, len(text))
            self._keep(conversation, cached)

    def _row(self, conversation: str, entry: Entry, text: bytes) -> ConversationRow:
        entry_id = int.from_bytes(hashlib.blake2b(text, key=self._key, digest_size=8).digest())
        nonce = secrets.token_bytes(_NONCE_SIZE)
        encrypted = nonce + self._cipher.encrypt(nonce, zlib.compress(text, 1), conversation.encode())
        lifetime = max(SEEN_SECONDS, self._retention) if isinstance(entry, Seen) else self._retention
        expires_at = moment(time.time() + lifetime)
        return ConversationRow(
            conversation, entry_id, entry.sample, expires_at, b64encode(encrypted).decode()
        )

    def _decrypt(self, rows: Sequence[ConversationRow]) -> _Cached:
        cached = _Cached()
        for row in rows:
            encrypted = b64decode(row.entry)
            nonce, content = encrypted[:_NONCE_SIZE], encrypted[_NONCE_SIZE:]
            try:
                text = zlib.decompress(self._cipher.decrypt(nonce, content, row.conversation.encode()))
            except InvalidTag:
                # A row that was tampered with is as good as lost.
                continue
            cached.add(row.id, _ENTRY.validate_json(text), len(text))
        return cached

    def _keep(self, conversation: str, cached: _Cached) -> None:
        self._cache[conversation] = cached
        self._cache_size += cached.size
        while self._cache_size > _CACHE_SIZE and len(self._cache) > 1:
            self._evict(next(iter(self._cache)))

    def _evict(self, conversation: str) -> _Cached | None:
        cached = self._cache.pop(conversation, None)
        self._cache_size -= cached.size if cached else 0
        return cached

    async def _fingerprints(self, conversations: list[str]) -> dict[str, int]:
        return await fingerprints(self._store, conversations)

    async def _insert(self, batches: list[list[ConversationRow]]) -> None:
        await self._store.insert(row for batch in batches for row in batch)
