"""Parses an HL7 v2 message into segments.

The parser is lenient, since real senders leave out required fields and whole segments. It finds the delimiters and
the character set, and leaves what the fields mean to its callers.
"""

import re
from dataclasses import dataclass
from itertools import islice

from adapter.hl7.segment import STANDARD, Encoding, Hl7Error, Segment

MAX_SEGMENTS = 5000

_HEADER = re.compile(rb"MSH(?:(?P<delimiters>(?P<bar>[!-/:-@\[-^`{-~])[!-/:-@\[-^`{-~]{4,5})(?P=bar)|\|\^~)[^\r\n]*")
_LINE = re.compile(r"[^\r\n]+")
_PADDING = "\0\t \ufeff"
_CHARSETS = {
    "UNICODE UTF-8": "utf-8",
    "UTF-8": "utf-8",
    "GB 18030-2000": "gb18030",
    "BIG-5": "big5",
    **{f"8859/{part}": f"iso8859-{part}" for part in (*range(1, 10), 15)},
}


@dataclass(frozen=True, slots=True)
class Message:
    segments: list[Segment]
    header: Segment
    """The MSH segment. It is empty if the message has none."""
    raw_header: bytes = b""
    names_charset: bool = False
    """MSH-18 names a known character set, so the caller's default was not used."""

    def first(self, name: str) -> Segment:
        """The first segment with this name, or an empty one."""
        return next((segment for segment in self.segments if segment.name == name), Segment())

    def all(self, name: str) -> list[Segment]:
        return [segment for segment in self.segments if segment.name == name]


class TooManySegments(Hl7Error):
    def __init__(self, beginning: Message) -> None:
        super().__init__(f"more than {MAX_SEGMENTS} segments")
        self.beginning = beginning
        """The segments up to the limit, which are enough to answer the sender."""


def parse(data: bytes, default_charset: str = "utf-8", *, needs_header: bool = True) -> Message:
    """Parse a message from its MSH segment on. Raises Hl7Error if it has none, or has too many segments.

    Without `needs_header`, a message that lacks MSH is read with the standard delimiters.
    """
    found = _HEADER.search(data)
    encoding = _encoding(found) if found else None
    if not (found and encoding):
        if needs_header:
            raise Hl7Error("no MSH segment with five delimiters")
        return _message(data, STANDARD._replace(charset=default_charset), b"", names_charset=False)
    named = _CHARSETS.get(Segment(found[0].decode("latin-1"), encoding).text(18).upper())
    encoding = encoding._replace(charset=named or default_charset)
    return _message(data[found.start() :], encoding, found[0], names_charset=bool(named))


def _encoding(header: re.Match[bytes]) -> Encoding | None:
    delimiters = (header["delimiters"] or b"")[:5].decode()
    if len(set(delimiters)) == 5:
        return Encoding(*delimiters)
    # Software on the way may have lost or doubled the backslash.
    return STANDARD if header[0].startswith(b"MSH|^~") else None


def _message(data: bytes, encoding: Encoding, raw_header: bytes, names_charset: bool) -> Message:
    lines = islice(_LINE.finditer(data.decode(encoding.charset, "replace")), MAX_SEGMENTS + 1)
    segments = [Segment(line[0].strip(_PADDING), encoding) for line in lines]
    message = Message(segments[:MAX_SEGMENTS], segments[0] if raw_header else Segment(), raw_header, names_charset)
    if len(segments) > MAX_SEGMENTS:
        raise TooManySegments(message)
    return message
