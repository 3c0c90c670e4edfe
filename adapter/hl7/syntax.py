"""Writes segments, times and outside text in the standard delimiters."""

import unicodedata
from collections.abc import Callable, Mapping
from datetime import tzinfo
from functools import lru_cache

from adapter.core.times import MINUTE, SECOND, to_datetime
from adapter.hl7.segment import NULL as NULL
from adapter.hl7.segment import Segment


def segment(name: str, fields: Mapping[int, str]) -> str:
    """A segment from fields that are already escaped, by their numbers."""
    first = 2 if name == "MSH" else 1  # MSH-1 is the bar itself
    return "|".join([name, *(fields.get(number, "") for number in range(first, max(fields) + 1))]).rstrip("|")


def fields_of(line: str) -> dict[int, str]:
    """A segment's fields by their numbers, with its name as 0."""
    parsed = Segment(line)
    return {number: field for number, field in enumerate(parsed.fields) if (parsed.name, number) != ("MSH", 1)}


def timestamp(time_ms: int, zone: tzinfo) -> str:
    minute, offset = _minute(time_ms // MINUTE, zone)
    seconds, ms = divmod(time_ms % MINUTE, SECOND)
    return f"{minute}{seconds:02}.{ms:03}{offset}" if ms else f"{minute}{seconds:02}{offset}"


@lru_cache(maxsize=64)
def _minute(minutes: int, zone: tzinfo) -> tuple[str, str]:
    moment = to_datetime(minutes * MINUTE, zone)
    return f"{moment:%Y%m%d%H%M}", f"{moment:%z}"


def _hexadecimal(char: str) -> str:
    return f"\\X{char.encode(errors='surrogatepass').hex().upper()}\\"


_ESCAPES = str.maketrans(
    {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\"}
    | {char: _hexadecimal(char) for char in map(chr, (*range(0x20), 0x7F))}
)


class Escaper:
    """Makes outside text one component that a character set can hold."""

    def __init__(self, codec: str) -> None:
        self._codec = codec

    def text(self, text: str) -> str:
        """Escape text for people to read. A letter that does not fit loses its accent; all else becomes `?`."""
        return self._escape(unicodedata.normalize("NFC", text), self._lookalike)

    def identifier(self, text: str) -> str:
        """Escape an id. What does not fit is sent as its UTF-8 bytes, since a lookalike could name another patient."""
        return text if text.isascii() and text.isalnum() else self._escape(text, _hexadecimal)

    def identifiers(self, text: str, separator: str = "^") -> str:
        """Escape each component of a text whose carets are meant as structure, such as a bed."""
        return separator.join(map(self.identifier, text.split("^")))

    def _escape(self, text: str, substitute: Callable[[str], str]) -> str:
        if text == NULL:  # which would tell the receiver to delete what it has
            return _hexadecimal('"') * 2
        escaped = text.translate(_ESCAPES)
        if escaped.isascii():
            return escaped
        return "".join(char if self._fits(char) else substitute(char) for char in escaped)

    def _lookalike(self, char: str) -> str:
        bare = unicodedata.normalize("NFD", char)[0]
        return bare if bare.isalpha() and self._fits(bare) else "?"

    def _fits(self, char: str) -> bool:
        return bool(char.encode(self._codec, "ignore"))
