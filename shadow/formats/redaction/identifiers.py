"""Finds numbers that identify a person: cards, bank accounts, national ids and IP addresses."""

import ipaddress
import re
from collections.abc import Callable, Iterator

from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.ch import ssn as swiss_ssn
from stdnum.cl import rut
from stdnum.cn import ric
from stdnum.es import dni, nie
from stdnum.fi import hetu
from stdnum.fr import nir
from stdnum.in_ import aadhaar, pan
from stdnum.it import codicefiscale
from stdnum.kr import rrn
from stdnum.mx import curp
from stdnum.se import personnummer
from stdnum.us import itin, ssn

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

_CARD = re.compile(
    rf"""(?=2[2-7]|[3-6]) {NUMBER_START}
    (?: \d{{14,19}} | \d{{4}} (?:[ .-]\d{{4}}){{3}} (?:[ -]\d{{3}}\b)? | \d{{4}} [ .-]\d{{6}} [ .-]\d{{4,5}} )
    (?!\w|[.-]\d{{3}})""",
    re.ASCII | re.VERBOSE,
)
_IBAN = re.compile(r"\b[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z\d]{4}){2,7}(?:[ -]?[A-Za-z\d]{1,3})?\b", re.ASCII)

# Ids whose shape and check digit are enough to know them by.
_NATIONAL_IDS: dict[str, tuple[Callable[[str], bool], ...]] = {
    r"\d{3}-\d\d-\d{4}": (ssn.is_valid, itin.is_valid),
    r"\d{17}[\dXx]": (ric.is_valid,),
    r"\d{3}\.\d{3}\.\d{3}-\d\d": (cpf.is_valid,),
    r"\d{1,2}\.\d{3}\.\d{3}-[\dKk]": (rut.is_valid,),
    r"[\dXYZ]-?\d{7}-?[A-Z]": (dni.is_valid, nie.is_valid),
    r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d": (nir.is_valid,),
    r"\d{6}-\d{7}": (rrn.is_valid,),
    r"\d{6}[-A]\d{3}[\dA-Y]": (personnummer.is_valid, hetu.is_valid),
    r"756\.\d{4}\.\d{4}\.\d\d": (swiss_ssn.is_valid,),
    r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d": (curp.is_valid,),
    r"(?<!\d )\d{4} \d{4} \d{4}(?! \d)": (aadhaar.is_valid,),
}
_ID_SHAPE = re.compile(
    rf"(?=[\dA-Z]){NUMBER_START}(?:{'|'.join(f'({shape})' for shape in _NATIONAL_IDS)}){NUMBER_END}", re.ASCII
)
# Italy's and India's tax ids have too few digits in a row to be looked for around numbers.
_LETTERED_ID = re.compile(r"[A-Z](?<!\w.)[A-Z]{4}(?:[A-Z]\d\d[A-Z]\d\d[A-Z]\d{3}|\d{4})[A-Z]\b", re.ASCII)
# Any other id is known by the name before it, whether or not it is typed correctly.
_NAMES_AN_ID = re.compile(
    r"""(?: (?<![A-Za-z]) (?: SIN | TIN | PAN | NI | (?i: ssn | itin | nino | nhs | bsn | cpf | dni | nie
            | nif | curp | pesel | nric | tfn | aadhaa?r | passport | personnummer | steuer-?id
            | codice[ _]fiscale | social[ _](?:security|insurance) | national[ _](?:insurance|id) | tax[ _]?id
            | driv(?:er'?s?|ing)[ _]licen[cs]e ))
        | 身份证 | 身分證 | 护照 | マイナンバー | 주민등록번호 )
    (?i: [^\w\n] | _ | number | no | nr | is | ist | es | 号码 | 号 | 是 ){0,8} \Z""",
    re.ASCII | re.VERBOSE,
)
_ANY_ID = re.compile(
    r"(?<!\w)(?:[A-Z]{1,4}-?|[A-Z]{2} (?=\d\d ))?\d(?:[ .-]?\d){5,17}(?:[ -]?[A-Z]\b)?", re.ASCII
)

# A network, written with a slash and the length of its prefix, is nobody's address.
_IPV4 = re.compile(r"[0-9](?<![\w.-].)(?<![=<>~]=.)\d{0,2}(?:\.\d{1,3}){3}(?![\w-]|\.\w|/\d\d?\b)", re.ASCII)
_IPV6 = re.compile(r"[23](?<![\w:].)[\dA-Fa-f]{3}(?::{1,2}[\dA-Fa-f]{1,4}){1,7}+(?!\w|:*/\d)", re.ASCII)
_PRODUCT_NAME = re.compile(r"[A-Z]\w+/\Z")
_NON_PUBLIC_NETWORKS = tuple(
    ipaddress.ip_network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "224.0.0.0/3",
    )
)


def find_cards(text: str) -> Iterator[Match]:
    """Finds payment card numbers that pass the Luhn check."""
    for found in near_long_numbers(_CARD, text):
        all_digits = digits_of(found[0])
        readings = [all_digits]
        if len(all_digits) == 19 and all_digits != found[0]:
            # A last group of three digits either ends a long card number or is a security code.
            readings.append(all_digits[:16])
        for digits in readings:
            if luhn.is_valid(digits) and not is_named_as_something_else(text, found.start()):
                yield Match(found.start(), found.end(), digits)
                break


def find_bank_accounts(text: str) -> Iterator[Match]:
    """Finds IBANs whose check digits are right."""
    for found in near_long_numbers(_IBAN, text):
        for written in shortenings(found[0]):
            if iban.is_valid(written, check_country=False):
                yield Match(found.start(), found.start() + len(written), iban.compact(written))
                break


def find_national_ids(text: str) -> Iterator[Match]:
    """Finds national ids, by their shape and check digit or by the name that comes before them."""
    checks_by_group = dict(enumerate(_NATIONAL_IDS.values(), start=1))
    for found in near_long_numbers(_ID_SHAPE, text):
        checks = checks_by_group[found.lastindex or 0]
        if any(check(found[0]) for check in checks) and not is_named_as_something_else(text, found.start()):
            yield Match(*found.span(), _compact(found[0]))
    for found in _LETTERED_ID.finditer(text):
        if codicefiscale.is_valid(found[0]) or pan.is_valid(found[0]):
            yield Match(*found.span(), found[0])
    for found in near_long_numbers(_ANY_ID, text):
        if follows(_NAMES_AN_ID, text, found.start()):
            yield Match(*found.span(), _compact(found[0]))


def find_ip_addresses(text: str) -> Iterator[Match]:
    """Finds public addresses. A private one is a machine's, and an agent's task may well be about it."""
    for found in (*_IPV4.finditer(text), *_IPV6.finditer(text)):
        try:
            address = ipaddress.ip_address(found[0])
        except ValueError:
            continue
        if not any(address in network for network in _NON_PUBLIC_NETWORKS) and not _is_version(found):
            yield Match(*found.span(), address.compressed)


def _is_version(found: re.Match[str]) -> bool:
    """Returns whether four dotted numbers are a version or a section, as in 1.2.3.4 or Chrome/120.0.6.1."""
    text, start = found.string, found.start()
    has_only_single_digits = re.fullmatch(r"\d\.\d\.\d\.\d", found[0]) is not None
    return (
        has_only_single_digits
        or follows(_PRODUCT_NAME, text, start)
        or is_named_as_something_else(text, start)
    )


def _compact(written: str) -> str:
    return re.sub(r"[ .-]", "", written).upper()
