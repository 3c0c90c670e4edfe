"""MLLP frames, and a lenient reading of the messages in them: monitors leave out required fields and segments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from adapter.driver import Fault, Splitter

LONGEST_MESSAGE = 128 * 1024

_START = b"\x0b"
_SEGMENT_END = re.compile(r"[\r\n]+")
_TIME = re.compile(r"((?:19|20)\d{6})(\d{4})(?:(\d\d)(?:\.?(\d{1,6}))?)?([+-]\d{4})?")
_ESCAPES = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\"}


class Unreadable(ValueError):
    """Its text is the cause of the fault."""


class Segment(list[str]):
    """Fields, numbered as in the standard."""

    def field(self, number: int) -> str:
        text = self[number].strip() if number < len(self) else ""
        return "" if text == '""' else text

    def component(self, number: int, position: int = 1) -> str:
        components = self.field(number).split("^")
        return components[position - 1].strip() if position <= len(components) else ""

    def flags(self, number: int) -> set[str]:
        """The first component of each repetition."""
        return {repetition.partition("^")[0] for repetition in self.field(number).upper().split("~")}

    def time(self, number: int) -> datetime | None:
        return _time(self.component(number))


@dataclass(frozen=True, slots=True)
class Report:
    """One OBR with its OBX rows, and the place of the patient that they are about."""

    place: str
    request: Segment
    rows: list[Segment]


@dataclass(frozen=True, slots=True)
class Message:
    header: Segment
    reports: list[Report]

    @classmethod
    def from_bytes(cls, data: bytes) -> "Message":
        # Latin-1 keeps every byte: labels come in any code page, and some segments are binary.
        lines = _SEGMENT_END.split(data.decode("latin-1").strip())
        if not lines[0].startswith("MSH|^~"):
            raise Unreadable("not an HL7 message")
        reports = [Report("", Segment(), [])]
        for line in lines[1:]:
            segment = Segment(line.split("|"))
            if segment[0] == "OBX":
                reports[-1].rows.append(segment)
            elif segment[0] == "OBR":
                reports.append(Report(reports[-1].place, segment, []))
            elif segment[0] in ("PID", "PV1"):
                reports.append(Report(segment.field(3) if segment[0] == "PV1" else "", Segment(), []))
            elif "MSH|^~" in line:
                raise Unreadable("two messages in one frame")
        return cls(Segment(["MSH", "|", *lines[0].split("|")[1:]]), reports)

    @property
    def is_pds(self) -> bool:
        """Mindray's real-time interface: no sender, no time, and in MSH-10 the kind of message."""
        header = self.header
        return header.field(12) == "2.3.1" and not (header.field(3) or header.field(7)) and len(self.kind) <= 4

    @property
    def kind(self) -> str:
        return self.header.field(10)

    @property
    def is_demo(self) -> bool:
        """Marked for training or debugging, or holding a simulated number."""
        rows = (row for report in self.reports for row in report.rows)
        return self.header.component(11) in ("T", "D") or any(row.flags(8) & {"DEMO", "TEST"} for row in rows)

    def text(self, field: str) -> str:
        """For people; empty if it is in a code page that the message does not name."""
        text = re.sub(r"\\([FSTRE])\\", lambda escape: _ESCAPES[escape[1]], field)
        if "UTF-8" in self.header.field(18):
            return text.encode("latin-1").decode(errors="replace")
        return text if text.isascii() or self.header.field(18) == "8859/1" else ""


def frame(*segments: str) -> bytes:
    return _START + "\r".join(segments).encode("latin-1") + b"\r\x1c\r"


class Deframer:
    def __init__(self) -> None:
        self._splitter = Splitter(LONGEST_MESSAGE, rb"\x1c\r")

    def feed(self, data: bytes) -> Iterator[bytes | Fault]:
        for piece in self._splitter.feed(data):
            if isinstance(piece, Fault):
                yield piece
                continue
            # The start byte alone also occurs inside binary segments.
            before, start, rest = piece.rpartition(_START + b"MSH")
            if not start or before.strip(b"\0\r\n "):
                yield Fault("cut-off frame")
            if start:
                yield b"MSH" + rest


@lru_cache(maxsize=64)
def _time(text: str) -> datetime | None:
    if not text.strip("0"):
        return None
    try:
        if match := _TIME.fullmatch(text):
            day, minute, second, fraction, offset = match.groups()
            return datetime.fromisoformat(f"{day}T{minute}{second or '00'}.{fraction or 0}{offset or ''}")
    except ValueError:
        pass
    raise Unreadable("unreadable time")
