"""Finds email addresses, but not the other things that are written with an @."""

import re
from collections.abc import Iterator
from functools import cache

from publicsuffixlist import PublicSuffixList

from shadow.formats.redaction.matches import Match, follows

# Latin, Greek and Cyrillic. Chinese or Japanese text runs into an address with no space between them.
_LETTER = r"A-Za-z\u00c0-\u052f"
_LONGEST_MAILBOX = 64
_DOMAIN = re.compile(
    rf"(?:@|%40)(?P<domain>(?:[\d{_LETTER}-]{{1,63}}+\.){{1,8}}(?P<ending>[{_LETTER}]{{2,24}}+))", re.ASCII
)
# This is matched against the reversed text before the @, so that no text is scanned twice.
_MAILBOX_BACKWARDS = re.compile(rf"[\w{_LETTER}.+'-]*[\w{_LETTER}]", re.ASCII)

_PRIVATE_ENDINGS = ("local", "internal", "corp", "home", "intranet", "test", "example", "invalid")
# A screen density or a version, as in logo@2x.png and next@15.0.0-rc.one.
_NOT_A_HOST = re.compile(r"\d(?:\.\d)?x\.|v?\d+\.\d+\.")
# A method call after a matrix product, or the path of a git or scp remote.
_CODE_FOLLOWS = re.compile(r"(?<!\.com)(?<!\.org)(?<!\.net)\(|:[~/]|:[\w.-]+/")
# A login to a host: in a URL, or after a command and its options.
_LOGIN_PRECEDES = re.compile(
    r"://[^\s/?#\"',]*\Z|\b(?:ssh|ssh-copy-id|sftp|mosh)(?: +-\w+(?: +[^\s-]\S*)?)* +\Z"
)


def find_emails(text: str) -> Iterator[Match]:
    if "@" not in text and "%40" not in text:
        return
    for host in _DOMAIN.finditer(text):
        before = text[max(0, host.start() - _LONGEST_MAILBOX) : host.start()]
        backwards = _MAILBOX_BACKWARDS.match(before[::-1])
        if backwards is None:
            continue
        mailbox = backwards[0][::-1]
        start = host.start() - len(mailbox)
        if _is_mail_domain(host) and mailbox != "git" and not follows(_LOGIN_PRECEDES, text, start):
            yield Match(start, host.end(), f"{mailbox}@{host['domain']}".lower())


def _is_mail_domain(host: re.Match[str]) -> bool:
    if _NOT_A_HOST.match(host["domain"]) or _CODE_FOLLOWS.match(host.string, host.end()):
        return False
    # A short ending needs no listing, since gmail.con is still somebody's address.
    labels = host["domain"].lower().split(".")[1:]
    return len(labels[-1]) <= 3 or any(_is_known_ending(label) for label in labels)


def _is_known_ending(label: str) -> bool:
    return label in _PRIVATE_ENDINGS or _public_suffixes().publicsuffix(f"example.{label}") is not None


@cache
def _public_suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False, only_icann=True)
