"""A monitor's message as a list of reports, and the times, flags and texts in its segments."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from adapter.driver import PatientId
from adapter.driver.hl7 import UNDECODABLE, Hl7Error, Message, Segment

LONGEST_MESSAGE = 128 * 1024
ANY_BYTES = "latin-1"
"""The character set of a message that names none. It keeps every byte, so two different ids never read alike."""

_TIME = re.compile(r"((?:19|20)\d{6})(\d{4})(?:(\d\d)(?:\.?(\d{1,6}))?)?([+-]\d{4})?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Report:
    """One OBR with its OBX rows, and the segments that say whom they are about. Any of them may be empty."""

    patient: Segment
    visit: Segment
    order: Segment
    request: Segment
    rows: list[Segment]

    @property
    def place(self) -> str:
        return self.visit.field(3)


class MonitorMessage:
    def __init__(self, message: Message, default_charset: str | None) -> None:
        self.header = header = message.header
        self.reports = _reports(message)
        self.pds_kind = header.field(10)
        self.is_pds = (
            header.field(12) == "2.3.1" and not (header.field(3) or header.field(7)) and len(self.pds_kind) <= 4
        )
        """Mindray's real-time interface: no sender, no time, and in MSH-10 the kind of message."""
        self._knows_charset = message.names_charset or bool(default_charset)

    @property
    def is_demo(self) -> bool:
        """Whether it is marked for training or debugging, or holds a simulated number."""
        rows = (row for report in self.reports for row in report.rows)
        return self.header.text(11) in ("T", "D") or any(flags(row) & {"DEMO", "TEST"} for row in rows)

    def readable(self, text: str) -> str:
        """The text, or nothing if it may have been decoded in the wrong character set."""
        return text if text.isascii() or (self._knows_charset and UNDECODABLE not in text) else ""

    def patient_ids(self, report: Report) -> tuple[PatientId, ...] | None:
        """The ids in PID-3. Raises Hl7Error for one that cannot be read, since a garbled id may be someone else's."""
        ids = [PatientId(each.text(1), each.text(4, 1), each.text(5)) for each in report.patient.repeats(3)]
        if any(each.id != self.readable(each.id) for each in ids):
            raise Hl7Error("PID-3 is not in the character set of MSH-18 or the option charset")
        return tuple(each for each in ids if each.id) or None


def flags(row: Segment) -> set[str]:
    """The abnormal flags in OBX-8."""
    return {flag.text().upper() for flag in row.repeats(8)}


def time_in(segment: Segment, number: int) -> datetime | None:
    """The time in a field, or None if it is empty or zero. Raises Hl7Error for any other that is not to the minute."""
    return _time(segment.text(number))


def _reports(message: Message) -> list[Report]:
    patient = visit = order = Segment()
    reports = [Report(patient, visit, order, Segment(), [])]
    for segment in message.segments:
        match segment.name:
            case "OBX":
                reports[-1].rows.append(segment)
            case "ORC":
                order = segment
            case "OBR":
                reports.append(Report(patient, visit, order, segment, []))
            case "PID":
                patient, visit, order = segment, Segment(), Segment()
                reports.append(Report(patient, visit, order, Segment(), []))
            case "PV1":
                # A second PV1 is another bed's, and must not take the first one's patient.
                patient, visit = Segment() if visit else patient, segment
                reports.append(Report(patient, visit, order, Segment(), []))
    return reports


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
    raise Hl7Error("unreadable time")
