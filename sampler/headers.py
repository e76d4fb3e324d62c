"""Selects the headers that cross a proxy (RFC 9110, section 7.6.1), and writes HTTP/1.1 messages."""

from collections.abc import Sequence

RawHeaders = list[tuple[bytes, bytes]]

HOP_BY_HOP = frozenset(
    [
        b"connection",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    ]
)
_SPECIAL = HOP_BY_HOP | {b"content-length"}
# The relay answers or rewrites these request headers itself.
_REWRITTEN = frozenset([b"host", b"expect", b"x-forwarded-for"])


def end_to_end(headers: Sequence[tuple[bytes, bytes]], *, request: bool = False) -> tuple[RawHeaders, bool]:
    """Return the headers to pass on, in their order and case, and whether they state the body's length.

    Hop-by-hop headers are left out, including any that the Connection header names.
    """
    kept: RawHeaders = []
    connection_options: set[bytes] = set()
    has_length = False
    for header in headers:
        name = header[0].lower()
        if name not in _SPECIAL:
            if not (request and name in _REWRITTEN):
                kept.append(header)
        elif name == b"content-length":
            has_length = True
            kept.append(header)
        elif name == b"connection" and header[1] != b"keep-alive":
            connection_options.update(token.strip() for token in header[1].lower().split(b","))
    if connection_options:
        # Content-Length stays even if Connection names it, or the body would be read as the next request.
        connection_options.discard(b"content-length")
        kept = [header for header in kept if header[0].lower() not in connection_options]
    return kept, has_length


def serialize(first_line: bytes, headers: RawHeaders, body: bytes = b"") -> bytes:
    """Return an HTTP/1.1 message, or the beginning of one, as bytes."""
    return b"\r\n".join([first_line, *map(b": ".join, headers), b"", body])


def chunk(data: bytes, *, last: bool) -> bytes:
    """Frame data in the chunked transfer coding, followed by the closing chunk if it is the `last`."""
    framed = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
    return framed + b"0\r\n\r\n" if last else framed


def content_encoding(headers: RawHeaders) -> str:
    encodings = (value for name, value in headers if name.lower() == b"content-encoding")
    return b",".join(encodings).decode("latin-1")
