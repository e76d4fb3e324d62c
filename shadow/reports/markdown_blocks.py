"""Reads an answer's Markdown as blocks of our own tags and the answer's text, kept apart.

Nothing that an answer holds becomes a tag or an attribute. Its HTML stays text, and links and images are
written out with their addresses, so that nothing is loaded or followed and a changed address shows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

# Parsing is slow, and the server waits for it. A longer answer is shown as raw text.
_LONGEST_FORMATTED = 30_000
# The parser fills a table's short rows with cells, so a short text could make a great many.
_MOST_CELLS = 10_000

# A reference could repeat one long address thousands of times, and its definition would be hidden.
_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
# The parser drops what is nested this deeply.
_DEEPEST = _parser.options.maxNesting - 1
# A fold cannot stand in a <p>, and an answer's headings are not the page's.
_AS_DIV = {"p": "paragraph", **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), "heading")}
_HOLD_A_LINE = ("paragraph_close", "heading_close", "th_close", "td_close")


@dataclass(frozen=True, slots=True)
class Block:
    """A top-level paragraph, list, table or the like. Its parts are tags, as `Markup`, and text."""

    source: str
    parts: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if not isinstance(part, Markup))


def read_blocks(text: str) -> list[Block] | None:
    """Splits Markdown into blocks. Returns None if it is too large or too deeply nested to show whole."""
    if len(text) > _LONGEST_FORMATTED:
        return None
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if len(lines) * max(line.count("|") for line in lines) > _MOST_CELLS:
        return None
    tokens = _parser.parse(text)
    if any(token.level >= _DEEPEST for token in tokens):
        return None
    starts = [position for position, token in enumerate(tokens) if token.level == 0 and token.nesting >= 0]
    blocks = []
    for start, end in pairwise([*starts, len(tokens)]):
        first_line, end_line = tokens[start].map or (0, 0)
        blocks.append(Block("\n".join(lines[first_line:end_line]).strip(), tuple(_parts(tokens[start:end]))))
    return blocks


def _parts(tokens: Sequence[Token]) -> Iterator[str]:
    address = ""
    for token in tokens:
        match token.type:
            case "inline":
                yield from _parts(token.children or ())
            case "text" | "text_special":
                yield token.content
            case "softbreak" | "hardbreak":
                yield from ("\n", Markup("<br>"))
            case "code_inline":
                yield from (Markup("<code>"), token.content, Markup("</code>"))
            case "fence" | "code_block":
                yield from (Markup('<pre class="code">'), token.content, Markup("</pre>"))
            case "image":
                yield from _aside(f"[Image: {token.content}] ({token.attrGet('src')})")
            case "link_open":
                address = "" if token.info == "auto" else f" ({token.attrGet('href')})"
                yield Markup("<u>")
            case "link_close":
                yield Markup("</u>")
                yield from _aside(address)
            case _:
                if token.type in _HOLD_A_LINE:
                    yield "\n"
                if not token.hidden:
                    yield _tag(token)


def _aside(text: str) -> tuple[str, ...]:
    return Markup('<span class="quiet">'), text, Markup("</span>")


def _tag(token: Token) -> Markup:
    """Writes a tag that the parser chose, with only a list's first number or a cell's alignment."""
    name = "div" if token.tag in _AS_DIV else token.tag
    if token.nesting < 0:
        return Markup("</{}>").format(name)
    if token.tag in _AS_DIV:
        return Markup('<div class="{}">').format(_AS_DIV[token.tag])
    if "start" in token.attrs:
        return Markup('<ol start="{}">').format(token.attrs["start"])
    if "style" in token.attrs:
        # The content security policy refuses a style attribute.
        return Markup('<{} class="{}">').format(name, str(token.attrs["style"]).removeprefix("text-align:"))
    return Markup("<{}>").format(name)
