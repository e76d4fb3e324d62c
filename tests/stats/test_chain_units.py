"""A first turn that names a chain is linked like any request without a key, and its follow-ups join it."""

import numpy as np

from stats import GateSettings, Linker, Pairs, closed_units
from stats.conversations import Thread


def linked(linker, start, *rows):
    sessions, threads = (np.array(column, dtype=object) for column in zip(*rows, strict=True))
    return linker.linked(Pairs(start + np.arange(len(rows), dtype=float), sessions, {}, {}), threads)


def first_turn(name):
    return Thread(name, "", "", f"reply to {name}", 1).encode()


def test_followed_resent_and_repeated_turns_count_once_and_none_is_waited_for():
    linker = Linker(GateSettings())
    resent = Thread("b2", "opening", "reply to b", "reply to b2", 3).encode()
    rows = [("1", first_turn("a")), ("2", first_turn("b")), ("3", resent), ("1", ""), ("4", first_turn("a"))]
    pairs = linked(linker, 0, *rows, ("5", first_turn("c")))
    assert closed_units(pairs, GateSettings(), watermark=10).owners.tolist() == [0, 1, 1, 0, 0, 2]
    later = linked(linker, 100, ("1", ""), ("keyed", ""))
    assert later.sessions.tolist() == [pairs.sessions[0], "keyed"]
