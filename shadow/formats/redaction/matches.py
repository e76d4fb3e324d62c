"""Defines what a finder reports, and the checks on surrounding text that several finders share."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

# A number stands alone when it is not part of a word, an id, a decimal or a price.
NUMBER_START = r"(?<![\w#$€£])(?<!\d[-./,])(?<![A-Z]-)"
NUMBER_END = r"(?!\w|[-./]\d)"

_NAMES_ANOTHER_NUMBER = re.compile(
    r"""(?<![a-z]) (?: order|invoice|sku|part|item|product|model|serial|ticket|case|tracking|parcel|booking
        | ref|reference|confirmation|transaction|isbn|ean|upc|imei|version|build|release|firmware|section
        | 订单|单号|注文 )
    (?: [\W_] | number|num|no|id|code|is|was|号|是 ){0,8} \Z""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
# In "the card for my order is" and "for reference:", the last noun does not name the number that follows.
_ASIDE = re.compile(
    r"""\b (?: (?:for|on|with|in) [ ] (?:my|your|our|his|her|their|the|this|that) [ ] [a-z]+
        | for [ ] (?:future[ ])? ref(?:erence)? )
    (?: [ ](?:is|was) | [ ]?[:,] ) \W{0,4} \Z""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_CUE_REACH = 48

_SIX_DIGITS = re.compile(r"[0-9](?:[ ()./-]{0,3}+[0-9]){5,}+")
# How far a value reaches beyond its digits: an IBAN's letters, say, or a bracket and a plus sign.
_REACH = 24


@dataclass(frozen=True, slots=True)
class Match:
    """A sensitive value's place in a text. `identity` is the same for every spelling of that value."""

    start: int
    end: int
    identity: str


Finder = Callable[[str], Iterator[Match]]


def near_long_numbers(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yields the pattern's matches around runs of six digits or more.

    Searching only there skips nearly all of most texts.
    """
    scanned_to = 0
    for start, end in _long_numbers(text):
        for found in pattern.finditer(text, max(scanned_to, start - _REACH), end + 2 * _REACH):
            # A later match may be cut short here. It is found again with its own digits.
            if found.start() >= end:
                break
            scanned_to = found.end()
            yield found


def follows(cue: re.Pattern[str], text: str, start: int, within: int = _CUE_REACH) -> bool:
    """Returns whether `cue` is found in the `within` characters before `start`."""
    return cue.search(text, max(0, start - within), start) is not None


def is_named_as_something_else(text: str, start: int) -> bool:
    """Returns whether the words before a number call it an order, a version or the like."""
    aside = _ASIDE.search(text, max(0, start - _CUE_REACH), start)
    return follows(_NAMES_ANOTHER_NUMBER, text, aside.start() if aside else start)


def digits_of(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)


def shortenings(text: str) -> Iterator[str]:
    """Yields the text, then drops a word at a time, since a pattern may take in what follows a value."""
    while text:
        yield text
        text = text.rpartition(" ")[0]


# The finders scan the same text one after another, so one cached result serves them all.
@lru_cache(maxsize=1)
def _long_numbers(text: str) -> list[tuple[int, int]]:
    return [number.span() for number in _SIX_DIGITS.finditer(text)]
