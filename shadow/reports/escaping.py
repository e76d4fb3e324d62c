"""Keeps users' text as text, on a terminal, in XML and in Markdown."""

import re

# What XML cannot hold, and what could drive a terminal.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
_MARKUP = re.compile(r"([\\`*_\[\]<>|~&!$])")
_LINKED_BY_GITHUB = re.compile(r"(@|#(?=\d)|:(?=//)|www(?=\.))")


def printable(text: str) -> str:
    """Blanks control characters, and keeps tabs and line breaks."""
    return _CONTROL.sub(" ", text)


def one_line(text: str) -> str:
    """Blanks everything that does not print, line breaks included."""
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    """Puts text on one line, where it can be no markup, link, mention or table cell."""
    escaped = _MARKUP.sub(r"\\\1", " ".join(text.split()))
    return _LINKED_BY_GITHUB.sub("\\1\N{WORD JOINER}", escaped)
