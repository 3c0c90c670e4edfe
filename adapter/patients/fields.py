"""Reads the patient, place and time of a message on the ADT feed. Each error is an Hl7Error that names its field."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple

from adapter.core.beds import normal_bed
from adapter.core.entities import Location, Patient
from adapter.core.model import PatientId
from adapter.core.times import instants_of, to_ms
from adapter.hl7.message import Message
from adapter.hl7.segment import NULL, UNDECODABLE, Hl7Error, Segment
from adapter.patients.ids import chosen_id
from adapter.patients.model import ERASED
from adapter.patients.settings import Patients

MAX_PATIENTS = 20
"""The most PID segments in one message."""
_TIME = re.compile(r"(\d{4}(?:\d\d){0,5})(\.\d{1,6})?([+-]\d{4})?")
_BIRTH_DATE = re.compile(r'\d{8}|(?:\d{6}|\d{4}|"")$')


class Place(NamedTuple):
    """A location field, such as PV1-3."""

    bed: str = ""
    """Empty unless it is one of ours."""
    is_given: bool = False
    """The field was sent, if only as a null."""
    is_a_bed: bool = False
    """It is ours, or names more than a unit."""
    facility: str = ""
    location: Location = ()


@dataclass(frozen=True)
class Fields:
    message: Message
    config: Patients
    zone: tzinfo
    now_ms: int
    find_bed: Callable[[str], str]
    """Gives our name for a bed as the feed spells it, or nothing if it is not ours."""

    def place(self, segment: Segment, number: int) -> Place:
        field, facility = segment.first(number), segment.text(number, 4, 1)
        counts = [part.count(field.encoding.subcomponent) + 1 for part in field.components()[:3]]
        parts = [tuple(field.text(n, sub) for sub in range(1, min(count, 3) + 1)) for n, count in enumerate(counts, 1)]
        name = normal_bed("^".join(map("&".join, parts)))
        ours = self.config.facility
        is_foreign = ours and facility and ours.casefold() not in (facility.casefold(), field.text(4).casefold())
        plain = normal_bed("^".join(part[0] for part in parts))
        bed = "" if is_foreign or not name else self.find_bed(name) or self.find_bed(plain)
        return Place(
            bed,
            is_given=bool(name) or field.raw.startswith(NULL),
            is_a_bed=bool(bed) or "^" in name,
            facility=facility.casefold() if bed and not ours else "",
            location=tuple(parts[: name.count("^") + 1]) if bed and max(counts) > 1 else (),
        )

    def ids(self, segment: Segment, number: int) -> list[PatientId]:
        found = (PatientId(it.text(1, 1), it.text(4, 1), it.text(5, 1)) for it in segment.repeats(number))
        return [each for each in dict.fromkeys(found) if each.id]

    def all_ids(self) -> list[PatientId]:
        """Every id that the message gives, of whatever type, that could be one of our patients'."""
        found: list[PatientId] = []
        for name, number in (("PID", 3), ("MRG", 1), ("MRG", 4)):
            for segment in self.message.all(name)[:MAX_PATIENTS]:
                try:
                    found += self.ids(segment, number)
                except Hl7Error:
                    found.append(PatientId(segment.text(number, 1, 1), segment.text(number, 4, 1)))
        return [
            each
            for each in dict.fromkeys(found)
            if not each.authority or self.config.id_authority in (None, each.authority)
        ]

    def is_foreign(self, segment: Segment, number: int) -> bool:
        """Whether the field has ids of other authorities than `id_authority`, and none that could be ours."""
        with suppress(Hl7Error):
            ids, config = self.ids(segment, number), self.config
            could_be_ours = (
                each.authority == config.id_authority
                or (not each.authority and each.id_type.upper() in ("", config.id_type.upper()))
                for each in ids
            )
            return bool(config.id_authority and any(each.authority for each in ids) and not any(could_be_ours))
        return False

    def identified(self, segment: Segment, number: int) -> Patient:
        """The patient with the id that counts, and no details."""
        ids, place = self.ids(segment, number), f"{segment.name or 'MRG'}-{number}"
        if not (chosen := chosen_id(ids, self.config)):
            raise Hl7Error(f"{place} has no single id that fits id_type and id_authority")
        if UNDECODABLE in chosen.id:
            raise Hl7Error(f"{place} is not in the character set of MSH-18 or charset")
        others = tuple((each.id, each.authority, each.id_type) for each in ids if each != chosen)
        return Patient(chosen.id, chosen.authority, chosen.id_type or self.config.id_type, others)

    def patient(self, pid: Segment, pv1: Segment) -> Patient:
        known, names = self.identified(pid, 3), pid.repeats(5)
        name = next((name for name in names if name.text(7) == "L"), pid.first(5))
        family, given, middle = (name.text(n, 1, null=ERASED) for n in (1, 2, 3))
        if name.raw == NULL or UNDECODABLE in family + given + middle:
            family = given = middle = ERASED  # no name is better than a garbled one
        born = _BIRTH_DATE.match(pid.text(7, null=ERASED))
        return Patient(
            *(known.id, known.authority, known.id_type, known.other_ids, family, given, middle),
            birth_date=born[0] if born else "",
            sex=pid.text(8, null=ERASED),
            visit=pv1.text(19, 1, 1, null=ERASED),
            account=pid.text(18, 1, 1, null=ERASED),
            patient_class=pv1.text(2, null=ERASED),
        )

    def event_ms(self) -> int:
        return self.first_time(("EVN", 6), ("ZBE", 2), ("EVN", 2), ("MSH", 7))

    def issued_ms(self, default_ms: int) -> int:
        with suppress(Hl7Error):
            return self.first_time(("EVN", 2), ("MSH", 7))
        return default_ms

    def sent_ms(self) -> int | None:
        with suppress(Hl7Error):
            return self.time(self.message.header, 7)
        return None

    def first_time(self, *places: tuple[str, int]) -> int:
        for name, number in places:
            if (time_ms := self.time(self.message.first(name), number)) is not None:
                return time_ms
        named = [f"{name}-{number}" for name, number in places if self.message.first(name) or name != "ZBE"]
        raise Hl7Error(f"no time to the minute in {', '.join(named[:-1])} or {named[-1]}")

    def time(self, segment: Segment, number: int) -> int | None:
        """None for an empty field, and for a mere day or hour, which would put the patient in the bed too soon."""
        try:
            return self._instant(text) if (text := segment.text(number)) else None
        except (ValueError, OverflowError):
            raise Hl7Error(f"{segment.name}-{number} is not a time that exists") from None

    def _instant(self, text: str) -> int | None:
        if not (match := _TIME.fullmatch(text)):
            raise ValueError
        digits, fraction, offset = match.groups()
        if len(digits) < len("YYYYMMDDHHMM"):
            return None
        local = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]:0<6}{fraction or ''}")
        sent = _TIME.fullmatch(self.message.header.text(7))
        if offset := offset or (sent[3] if sent else None):
            return to_ms(local.replace(tzinfo=datetime.strptime(offset, "%z").tzinfo))
        # The time of arrival decides in the hour that comes twice; the hour that is skipped leaves nothing to choose.
        return min(instants_of(local, self.zone), key=lambda instant: abs(instant - self.now_ms))
