"""An inbound message cut into fields: enough to tell whether it concerns us, and to answer it."""

import re
from collections.abc import Iterator

from adapter.core.beds import normal_bed
from adapter.core.ids import digest
from adapter.core.times import to_datetime
from adapter.patients.model import ERASED

_HEADER = re.compile(rb"MSH([^\w\s])([^\w\s]{4,5})\1[^\r\n]*")
_CHARSETS = {
    "UNICODE UTF-8": "utf-8",
    "UTF-8": "utf-8",
    "GB 18030-2000": "gb18030",
    "BIG-5": "big5",
    **{f"8859/{part}": f"iso8859-{part}" for part in (*range(1, 10), 15)},
}


class Unreadable(ValueError):
    """Its text names the field and the cause, never the content."""


class Segment(list[str]):
    def field(self, number: int) -> str:
        return self[number] if number < len(self) else ""


class Envelope:
    def __init__(self, message: bytes, default_charset: str) -> None:
        header = _HEADER.search(message)
        if not header or not (header[1] + header[2]).isascii() or len(set(header[1] + header[2][:4])) < 5:
            raise Unreadable("no MSH segment with five delimiters")
        delimiters = map(chr, header[1] + header[2][:4])
        self.separator, self.component, self.repeat, self.escape, self.subcomponent = delimiters
        declared = Segment(header[0].decode("latin-1").split(self.separator)).field(17)
        self._charset = _CHARSETS.get(declared.split(self.repeat)[0].strip().upper(), default_charset)
        lines = re.split(r"[\r\n]+", message[header.start() :].decode(self._charset, "replace"))
        self.segments = [Segment(line.strip().split(self.separator)) for line in lines]
        self.header = self.segments[0]
        self.header.insert(1, self.separator)  # MSH-1 is the separator itself.

    def first(self, name: str) -> Segment:
        return next((segment for segment in self.segments if segment[0] == name), Segment())

    @property
    def event(self) -> str | None:
        """The trigger event of an ADT message, empty if it names none; None for any other message."""
        kind, event, *_ = *self.header.field(9).upper().split(self.component), ""
        return (event or self.first("EVN").field(1)).strip().upper() if kind.strip() in ("ADT", "") else None

    def bed(self, location: str) -> str:
        parts = location.split(self.repeat)[0].split(self.component)
        return normal_bed("^".join("" if part == ERASED else self.unescape(part) for part in parts))

    def beds(self) -> list[str]:
        """Every bed named as present or prior."""
        return [bed for location in self._fields(("PV1", 3), ("PV1", 6)) if (bed := self.bed(location))]

    def ids(self) -> list[str]:
        """Every patient id, of whatever type."""
        repeats = (repeat for ids in self._fields(("PID", 3), ("MRG", 1)) for repeat in ids.split(self.repeat))
        return [each for repeat in repeats if (each := self.unescape(repeat.split(self.component)[0]).strip())]

    def _fields(self, *places: tuple[str, int]) -> Iterator[str]:
        return (segment.field(number) for segment in self.segments for name, number in places if segment[0] == name)

    def unescape(self, text: str) -> str:
        if self.escape not in text:
            return text
        plain = {"F": self.separator, "S": self.component, "R": self.repeat, "E": self.escape, "T": self.subcomponent}

        def meaning(match: re.Match[str]) -> str:
            code = match[1]
            return bytes.fromhex(code[1:]).decode(self._charset, "replace") if code[0] == "X" else plain.get(code, "")

        escape = re.escape(self.escape)
        return re.sub(rf"{escape}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+){escape}", meaning, text)

    def ack(self, code: str, text: str, now_ms: int) -> bytes:
        """The answer, in the sender's own delimiters, character set and version."""
        sent = self.header.field
        kind = self.component.join(["ACK", *sent(9).split(self.component)[1:2]])
        route = [sent(5), sent(6), sent(3), sent(4)]
        time = f"{to_datetime(now_ms):%Y%m%d%H%M%S}+0000"
        header = ["MSH", sent(2), *route, time, "", kind, digest(sent(10), now_ms), sent(11) or "P", sent(12) or "2.6"]
        if sent(18):
            header += [""] * 5 + [sent(18)]
        text = text.translate(dict.fromkeys(map(ord, self.separator + sent(2)), " "))
        segments = header, ["MSA", code, sent(10), *filter(None, [text])]
        return "".join(self.separator.join(segment) + "\r" for segment in segments).encode(self._charset, "replace")
