"""Puts each of one side's tool calls beside the other side's call that corresponds to it."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product

from rapidfuzz.distance import Indel

from judges import Step, ToolCall
from shadow.reports.differences import common_runs

Called = Step | ToolCall

# Changed calls to one tool are paired by how alike they are, up to this many pairings, and else in order.
_MOST_PAIRINGS = 2500
_CHARACTERS_COMPARED = 2000
_FEWEST_FOLDED = 3


@dataclass(frozen=True, slots=True)
class CallRow:
    """A call of each side, or of one side alone."""

    calls: tuple[Called | None, Called | None]
    # Each call's place among its own side's calls, from 1.
    numbers: tuple[int | None, int | None]
    # Whether the sides made the call at different points, relative to the other calls that both made.
    moved: bool = False

    @property
    def differs(self) -> bool:
        """Whether the sides differ here. An answer's calls are parallel, so only a step's order counts."""
        left, right = self.calls
        if left is None or right is None or _identity(left) != _identity(right):
            return True
        if isinstance(left, Step) and isinstance(right, Step):
            return self.moved or left.result != right.result or left.stand_in or right.stand_in
        return False


def aligned(left: Sequence[Called], right: Sequence[Called]) -> list[CallRow]:
    """Pairs equal calls, in any order, and then the most alike calls to the same tool.

    The rows follow the left side's order. A call that only the right side made follows its predecessor.
    """
    partners = _partners(list(map(_identity, left)), list(map(_identity, right)))
    right_order = [partners[position] for position in sorted(partners)]
    in_order: set[int] = set()
    for start, _, size in common_runs(right_order, sorted(right_order)):
        in_order.update(right_order[start : start + size])
    paired = set(right_order)

    def right_alone(start: int) -> Iterator[CallRow]:
        for position in range(start, len(right)):
            if position in paired:
                return
            yield CallRow((None, right[position]), (None, position + 1))

    rows = list(right_alone(0))
    for position, called in enumerate(left):
        partner = partners.get(position)
        if partner is None:
            rows.append(CallRow((called, None), (position + 1, None)))
        else:
            rows.append(
                CallRow((called, right[partner]), (position + 1, partner + 1), partner not in in_order)
            )
            rows += right_alone(partner + 1)
    return rows


def runs(rows: Sequence[CallRow]) -> Iterator[tuple[bool, list[CallRow]]]:
    """Yields the rows in runs, each with whether it is equal on both sides and long enough to fold."""
    for differs, grouped in groupby(rows, key=lambda row: row.differs):
        run = list(grouped)
        yield not differs and len(run) >= _FEWEST_FOLDED, run


def call_of(called: Called) -> ToolCall:
    return called.call if isinstance(called, Step) else called


def arguments(called: Called) -> str:
    """Writes a call's arguments in one order and spelling, so that only real differences are marked."""
    value = call_of(called).arguments
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _identity(called: Called) -> tuple[str, str]:
    return call_of(called).name, arguments(called)


def _partners(left: Sequence[tuple[str, str]], right: Sequence[tuple[str, str]]) -> dict[int, int]:
    """Maps the position of each left call that has a partner to that partner's position."""
    partners: dict[int, int] = {}
    for left_start, right_start, size in common_runs(left, right):
        partners.update((left_start + offset, right_start + offset) for offset in range(size))

    for lefts, rights in _unpaired(left, right, partners):
        partners.update(zip(lefts, rights, strict=False))

    def unlikeness(pairing: tuple[int, int]) -> float:
        one, other = left[pairing[0]][1], right[pairing[1]][1]
        return Indel.normalized_distance(one[:_CHARACTERS_COMPARED], other[:_CHARACTERS_COMPARED])

    for lefts, rights in _unpaired([name for name, _ in left], [name for name, _ in right], partners):
        if len(lefts) * len(rights) > _MOST_PAIRINGS:
            partners.update(zip(lefts, rights, strict=False))
            continue
        for position, partner in sorted(product(lefts, rights), key=unlikeness):
            if position not in partners and partner in rights:
                partners[position] = partner
                rights.remove(partner)
    return partners


def _unpaired(
    left: Sequence[Hashable], right: Sequence[Hashable], partners: dict[int, int]
) -> list[tuple[list[int], list[int]]]:
    """Groups by key the positions, on each side, of the calls that have no partner yet."""
    groups: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, (keys, paired) in enumerate(((left, set(partners)), (right, set(partners.values())))):
        for position, key in enumerate(keys):
            if position not in paired:
                groups[key][side].append(position)
    return list(groups.values())
