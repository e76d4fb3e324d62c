"""Finds phone numbers, by the numbering plans in the phonenumbers library and by the words around them."""

import re
from collections.abc import Iterator
from functools import lru_cache

import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberFormat, PhoneNumberType

from shadow.formats.redaction.matches import (
    NUMBER_END,
    NUMBER_START,
    Match,
    digits_of,
    follows,
    is_named_as_something_else,
    near_long_numbers,
    shortenings,
)

# The plans that a number with no country code is tried against. With every plan, most digits would pass.
_REGIONS = (
    *("US", "MX", "BR", "AR", "CO", "GB", "IE", "DE", "AT", "CH", "FR", "BE", "NL", "ES", "PT", "IT", "SE"),
    *("FI", "PL", "RO", "UA", "RU", "TR", "IL", "SA", "AE", "EG", "NG", "KE", "ZA", "IN", "PK", "BD", "CN"),
    *("TW", "JP", "KR", "VN", "TH", "MY", "ID", "PH", "AU", "NZ"),
)
_LINE_TYPES = (
    PhoneNumberType.MOBILE,
    PhoneNumberType.FIXED_LINE,
    PhoneNumberType.FIXED_LINE_OR_MOBILE,
    PhoneNumberType.TOLL_FREE,
)
_FEWEST_DIGITS, _MOST_DIGITS = 7, 15
# With no word such as "phone" right before it, a shorter number is too often something else.
_FEWEST_DIGITS_UNANNOUNCED = 9


def _standing_alone(pattern: str, end: str = NUMBER_END) -> re.Pattern[str]:
    return re.compile(rf"(?=[\d+(]){NUMBER_START}(?:{pattern}){end}", re.ASCII | re.VERBOSE)


# Text that lost its line breaks runs a number's last group into the next word.
_GROUP_BEFORE_WORD = r"(?: (?<=[ -]\d{2}) | (?<=[ -]\d{3}) | (?<=[ -]\d{4}) | (?<=[ -]\d{6}) ) (?=[A-Za-z])"
_INTERNATIONAL = _standing_alone(
    r"\(?\+[1-9] (?:\)?[ ./-]?\(?\d){6,16}", end=f"(?: {NUMBER_END} | {_GROUP_BEFORE_WORD} )"
)
_NORTH_AMERICAN = _standing_alone(r"(?:1[ .-]?)? (?:\(\d{3}\)[ .-]? | \d{3}[.-]) \d{3}[ .-]\d{4}")
_NATIONAL_SPELLINGS = (
    _standing_alone(r"(?:\(\d[\d -]{0,5}\)[ -]?)? \d{1,12} (?:[-./]\d{1,12}){1,5}"),
    _standing_alone(r"(?:\d[ ])? (?:\(\d[\d -]{0,5}\)[ -]?)? \d++ (?:(?:[ ]/[ ]|[ ./-])\d++)*+"),
)
_FRENCH_MOBILE = re.compile(r"0[67](?: \d\d){4}")
_DATE_OR_DECIMAL = re.compile(
    r"""(?:19|20)\d\d ([ ./-]?) [01]\d \1 [0-3]\d\b
    | [0-3]?\d ([ ./-]) [0-3]?\d \2 (?:19|20)\d\d\b
    | (?:0|[1-9]\d*) \.\d+$""",
    re.VERBOSE,
)

_PHONE_WORDS = r"""
    (?<![a-z]) (?: (?:tele|cell|home|work)?phone | mobile | whatsapp | t[eé]l | fax | handy | portable | mobil
        | t[eé]l[eé]phone | tel[eé]fon[oe]? | celular | cellulare | m[oó]vil | telem[oó]vel | rufnummer
    ) (?:nummer|number|numbers|s)? (?![a-z])
    | (?-i:(?<=[a-z]{2})(?:Phone|Mobile)) | [Тт]елефон\w*
    | 电话 | 電話 | 手机 | 手機 | 携帯 | 致电 | 拨打 | 전화 | 휴대폰 | 연락처
"""
_MENTIONS_PHONE = re.compile(_PHONE_WORDS, re.IGNORECASE | re.VERBOSE)
_ANNOUNCES_PHONE = re.compile(
    rf"""(?: {_PHONE_WORDS}
        | \b(?:call|ring|dial|text|reach|contact)(?:[ ](?:me|us|him|her|them))?(?:[ ]back)?(?=[ :])
        | \b(?:my|his|her|our|their|contact|callback|cell)[ _](?:new[ ])?(?:number|cell) | \bcell:
    ) (?: [^\w+] | _ | number | no | nr | is | ist | est | es | è | é | at | on | to
        | 号码 | 號碼 | 番号 | 번호 | [号號是为は는] ){{0,8}} \Z""",
    re.IGNORECASE | re.VERBOSE,
)
_ENDS_IN_LINKING_WORD = re.compile(r"\b(?:is|now|at|on|to|use|try):? \Z")
_NEARBY = 60


class PhoneFinder:
    """A finder of one sample's phone numbers.

    It remembers them, so that every spelling of a number gets the same identity.
    """

    def __init__(self) -> None:
        self._identities: dict[str, str] = {}
        self._with_country: set[str] = set()

    def __call__(self, text: str) -> Iterator[Match]:
        for start, end, number in (*_international(text), *_north_american(text)):
            yield Match(start, end, self._identify(number))
        for spelling in _NATIONAL_SPELLINGS:
            for found in near_long_numbers(spelling, text):
                digits = digits_of(found[0])
                if digits in self._identities or _is_national_number(found, digits):
                    yield Match(found.start(), found.end(), self._identities.setdefault(digits, digits))

    def _identify(self, number: PhoneNumber) -> str:
        """Returns the number's identity, reusing that of an earlier spelling with no country code."""
        full = phonenumbers.format_number(number, PhoneNumberFormat.E164)
        if full in self._identities:
            return self._identities[full]
        national = digits_of(phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL))
        spellings = (national, phonenumbers.national_significant_number(number), digits_of(full))
        identity = full
        for spelling in spellings:
            # The same digits under another country's code are another number.
            if spelling in self._identities and self._identities[spelling] not in self._with_country:
                identity = self._identities[spelling]
        self._with_country.add(identity)
        for spelling in (full, *spellings):
            self._identities.setdefault(spelling, identity)
        return identity


def _international(text: str) -> Iterator[tuple[int, int, PhoneNumber]]:
    for found in near_long_numbers(_INTERNATIONAL, text):
        reading = _best_reading(found[0])
        if reading is None:
            continue
        written, number = reading
        if follows(_ANNOUNCES_PHONE, text, found.start()) or not _is_signed_amount(written, number):
            start, end = found.start(), found.start() + len(written)
            if written.startswith("(") and ")" not in written:
                # The bracket belongs to the sentence around the number.
                start += 1
            yield start, end, number


def _best_reading(text: str) -> tuple[str, PhoneNumber] | None:
    """Returns the longest prefix that is a valid number, or else the longest that has a possible length."""
    longest_possible = None
    for written in shortenings(text):
        number = _parse(written)
        if number is None:
            continue
        if phonenumbers.is_valid_number(number):
            return written, number
        longest_possible = longest_possible or (written, number)
    return longest_possible


def _is_signed_amount(written: str, number: PhoneNumber) -> bool:
    """Returns whether the text is more likely an amount, as in +12.5 or +1 500 000, or a line of a diff."""
    first, *rest = re.findall(r"\d+", written)
    if first == str(number.country_code):
        return False
    if "." in written:
        return True
    is_long_and_uneven = len(digits_of(written)) > 10 and not written.endswith("000")
    return not (phonenumbers.is_valid_number(number) or (is_long_and_uneven and not rest))


def _north_american(text: str) -> Iterator[tuple[int, int, PhoneNumber]]:
    for found in near_long_numbers(_NORTH_AMERICAN, text):
        number = _parse(found[0], "US")
        if number is None or is_named_as_something_else(text, found.start()):
            continue
        if "(" in found[0] or phonenumbers.number_type(number) in _LINE_TYPES:
            yield found.start(), found.end(), number


def _is_national_number(found: re.Match[str], digits: str) -> bool:
    text, written = found.string, found[0]
    if not _FEWEST_DIGITS <= len(digits) <= _MOST_DIGITS or _DATE_OR_DECIMAL.match(written):
        return False
    if follows(_ANNOUNCES_PHONE, text, found.start()):
        return True
    if len(digits) < _FEWEST_DIGITS_UNANNOUNCED or is_named_as_something_else(text, found.start()):
        return False
    return _could_only_be_a_phone(written, digits) or _is_near_phone_word(found, digits)


def _is_near_phone_word(found: re.Match[str], digits: str) -> bool:
    """Returns whether a sentence near a word such as "phone" gives a real number.

    A shop's list of phones does not count.
    """
    text, written = found.string, found[0]
    if written == digits and not follows(_ENDS_IN_LINKING_WORD, text, found.start()):
        return False
    if not _MENTIONS_PHONE.search(text, max(0, found.start() - _NEARBY), found.end() + _NEARBY):
        return False
    return any(written == digits or _is_grouped_as(written, number) for number in _assigned(digits))


def _could_only_be_a_phone(written: str, digits: str) -> bool:
    """Returns whether the digits are grouped as some country groups a phone number, and as no list is.

    This is the test for digits with no word such as "phone" before them.
    """
    groups = re.findall(r"\d+", written)
    has_leading_zero = any(group.startswith("0") and group != "000" for group in groups)
    is_long_and_dashed = len(digits) > 10 and "-" in written
    if len(groups) < 2 or len(digits) < 10 or not (has_leading_zero or "(" in written or is_long_and_dashed):
        return False
    # Spaced pairs are also how times, bytes and lottery draws are written.
    if " " in written and all(len(group) == 2 for group in groups):
        return _FRENCH_MOBILE.fullmatch(written) is not None
    for number in _assigned(digits):
        is_mobile = phonenumbers.number_type(number) == PhoneNumberType.MOBILE
        if is_mobile and len(groups) == 2 and digits.startswith("0"):
            return True
        if _is_grouped_as(written, number):
            return True
    return False


def _is_grouped_as(written: str, number: PhoneNumber) -> bool:
    usual = phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)
    return re.findall(r"\d+", written) == re.findall(r"\d+", usual)


@lru_cache(maxsize=1024)
def _assigned(digits: str) -> tuple[PhoneNumber, ...]:
    """Returns the numbers that these digits would reach, in the countries where they reach one."""
    numbers = (_parse(digits, region) for region in _REGIONS)
    return tuple(number for number in numbers if number and phonenumbers.number_type(number) in _LINE_TYPES)


def _parse(written: str, region: str | None = None) -> PhoneNumber | None:
    """Parses a number. Returns None if that fails, or if its country uses no number of that length."""
    try:
        number = phonenumbers.parse(written, region)
    except phonenumbers.NumberParseException:
        return None
    length = phonenumbers.is_possible_number_with_reason(number)
    return number if length == phonenumbers.ValidationResult.IS_POSSIBLE else None
