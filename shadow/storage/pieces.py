"""Cuts the messages of a turn into pieces that the other turns of its conversation can share.

A piece's id is a digest of its content, so evaluators need not agree on anything to share one. A long list of
ids would itself be repeated by every turn, so runs of ids are pieces too, called groups. A group ends where
the ids say, not at a count. It therefore stays the same when a client drops old messages or changes its
system prompt.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from stats.store import PieceRow

_MEAN_GROUP_SIZE = 32
_CODE_LENGTH = 8
# The end of a placeholder such as [email:5d41c9e0]. Its code differs in each sample, so a piece has dashes.
_CODE = re.compile(r":([0-9a-f-]{8})\]")
_BLANK_CODE = ":--------]"

# A piece's history and id.
PieceKey = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Reference:
    """What a row holds in place of its messages."""

    history: str
    pieces: tuple[int, ...]
    # The codes of the messages' placeholders, in order.
    placeholders: str


class History:
    """The pieces of one conversation on one UTC day.

    Each day has a copy of its own, which expires with the last turn that the day could have had.
    """

    def __init__(self, conversation: str, captured_at: datetime) -> None:
        self._day = captured_at.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        digest = hashlib.blake2b(conversation.encode(errors="replace"), digest_size=12)
        self.name = f"{self._day:%Y%m%d}-{digest.hexdigest()}"

    def cut(self, messages: Iterable[str], pieces: dict[PieceKey, PieceRow]) -> Reference:
        """Adds the messages' pieces to `pieces`, and returns the reference to them."""
        groups: list[int] = []
        ungrouped: list[int] = []
        codes: list[str] = []
        seen: set[int] = set()
        for message in messages:
            message, found = without_codes(message)
            codes += found
            piece_id = self._add(pieces, text=message)
            ungrouped.append(piece_id)
            # A message that keeps coming back would otherwise cut every group short.
            if piece_id % _MEAN_GROUP_SIZE == 0 and piece_id not in seen:
                seen.add(piece_id)
                groups.append(self._add(pieces, members=tuple(ungrouped)))
                ungrouped = []
        return Reference(self.name, (*groups, *ungrouped), "".join(codes))

    def _add(self, pieces: dict[PieceKey, PieceRow], text: str = "", members: tuple[int, ...] = ()) -> int:
        digest = hashlib.sha256(f"{self.name} {members} ".encode())
        digest.update(text.encode())
        piece_id = int.from_bytes(digest.digest()[:8])
        if (self.name, piece_id) not in pieces:
            pieces[self.name, piece_id] = PieceRow(self.name, piece_id, self._day, text, members)
        return piece_id


def without_codes(text: str) -> tuple[str, list[str]]:
    """Returns the text as a piece holds it, and the codes of its placeholders."""
    codes = _CODE.findall(text)
    return (_CODE.sub(_BLANK_CODE, text) if codes else text), codes


def messages_of(reference: Reference, pieces: Mapping[PieceKey, PieceRow]) -> list[str] | None:
    """Returns the messages exactly as they were before they were cut, or None if a piece is missing."""
    texts = []
    try:
        for piece_id in reference.pieces:
            for member in pieces[reference.history, piece_id].members or (piece_id,):
                texts.append(pieces[reference.history, member].text)
    except KeyError:
        return None
    starts = range(0, len(reference.placeholders), _CODE_LENGTH)
    codes = (reference.placeholders[start : start + _CODE_LENGTH] for start in starts)
    return [_CODE.sub(lambda _: f":{next(codes)}]", text) for text in texts]
