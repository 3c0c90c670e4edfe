"""What an ADT message says, as movements."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo

from adapter.core.entities import Patient
from adapter.core.times import instants_of, to_ms
from adapter.patients.envelope import Envelope, Segment, Unreadable
from adapter.patients.model import ERASED, Kind, Movement
from adapter.patients.settings import Patients

KINDS = {
    "A01": Kind.ADMIT,
    "A02": Kind.TRANSFER,
    "A03": Kind.DISCHARGE,
    "A04": Kind.ADMIT,
    "A06": Kind.TRANSFER,
    "A07": Kind.TRANSFER,
    "A08": Kind.UPDATE,
    "A11": Kind.CANCEL_ADMIT,
    "A12": Kind.CANCEL_TRANSFER,
    "A13": Kind.CANCEL_DISCHARGE,
    "A17": Kind.TRANSFER,
    "A40": Kind.MERGE,
}

_NEEDS_A_PLACE = (Kind.ADMIT, Kind.TRANSFER, Kind.CANCEL_TRANSFER, Kind.CANCEL_DISCHARGE)
_TIME = re.compile(r"(\d{4}(?:\d\d){0,5})(\.\d{1,6})?([+-]\d{4})?")
_BIRTH_DATE = re.compile(r'\d{8}|(?:\d{6}|\d{4}|"")$')
_UNDECODABLE = "\ufffd"
_GRAMMAR = "2.6"
"""Later versions only add components to the fields that we read, so one grammar serves every sender."""

_Group = dict[str, Segment]
_Identifier = tuple[str, str, str]


@dataclass(frozen=True)
class Adt:
    message: Envelope
    config: Patients
    zone: tzinfo
    now_ms: int

    def movements(self, is_ours: Callable[[str], bool]) -> list[tuple[Movement, bool]]:
        """A movement for each patient, and whether it leads into or out of a bed of ours."""
        event = self.message.event
        if event not in KINDS:
            raise Unreadable("MSH-9 names no event")
        groups = list(self._groups())
        if not groups or (event != "A40" and len(groups) != (2 if event == "A17" else 1)):
            raise Unreadable(f"{len(groups)} PID segments in an {event}")
        return [found for group in groups if (found := self._movement(event, group, is_ours))]

    def event_ms(self) -> int:
        return self._first_time(("EVN", 6), ("EVN", 2), ("MSH", 7))

    def _groups(self) -> Iterator[_Group]:
        group: _Group = {}
        for segment in self.message.segments:
            if segment[0] == "PID":
                if group:
                    yield group
                group = {"PID": segment}
            elif group and segment[0] in ("PV1", "MRG") and group.setdefault(segment[0], segment) is not segment:
                raise Unreadable(f"two {segment[0]} segments for one PID")
        if group:
            yield group

    def _movement(self, event: str, group: _Group, is_ours: Callable[[str], bool]) -> tuple[Movement, bool] | None:
        kind, visit = KINDS[event], group.get("PV1", Segment())
        bed, prior_bed = self.message.bed(visit.field(3)), self.message.bed(visit.field(6))
        if event == "A04" and "^" not in bed and not is_ours(bed):
            return None  # A registration that names no bed moves nobody.
        if kind in _NEEDS_A_PLACE and not visit:
            raise Unreadable(f"no PV1 segment in an {event}")
        retired_id = self._identifiers("MRG_1", group.get("MRG", Segment()).field(1))[0][0] if event == "A40" else ""
        issued_ms = at_ms = self.event_ms()
        with suppress(Unreadable):
            issued_ms = self._first_time(("EVN", 2), ("MSH", 7))
        movement = Movement(
            kind,
            bed if is_ours(bed) else "",
            self._patient(group["PID"], visit),
            at_ms,
            self.now_ms,
            issued_ms,
            user=self._parse("EVN_5", self.message.first("EVN").field(5)).get("XCN_1", ""),
            control_id=self.message.header.field(10),
            retired_id=retired_id,
        )
        return movement, is_ours(bed) or is_ours(prior_bed)

    def _patient(self, pid: Segment, pv1: Segment) -> Patient:
        (patient_id, authority, id_type), *other_ids = self._identifiers("PID_3", pid.field(3))
        names = [self._parse("PID_5", repeat) for repeat in pid.field(5).split(self.message.repeat)]
        name = next((name for name in names if name.get("XPN_7") == "L"), names[0])
        if pid.field(5) == ERASED or _UNDECODABLE in "".join(name.values()):
            name = dict.fromkeys(("XPN_1", "XPN_2", "XPN_3"), ERASED)  # No name is better than a garbled one.
        born = _BIRTH_DATE.match(self._leading(pid.field(7)))
        return Patient(
            patient_id,
            authority,
            id_type or self.config.id_type,
            tuple(other_ids),
            family=name.get("XPN_1", ""),
            given=name.get("XPN_2", ""),
            middle=name.get("XPN_3", ""),
            birth_date=born[0] if born else "",
            sex=self._leading(pid.field(8)),
            visit=self._parse("PV1_19", pv1.field(19)).get("CX_1", ""),
            account=self._parse("PID_18", pid.field(18)).get("CX_1", ""),
            patient_class=self._leading(pv1.field(2)),
        )

    def _identifiers(self, name: str, text: str) -> list[_Identifier]:
        """The repeats of a list of ids, each as id, authority and type; first the one that counts."""
        repeats = (self._parse(name, repeat) for repeat in text.split(self.message.repeat))
        found = [(cx.get("CX_1", ""), cx.get("CX_4", ""), cx.get("CX_5", "")) for cx in repeats]
        found = [each for each in dict.fromkeys(found) if each[0] not in ("", ERASED)]
        ours = [each for each in found if self.config.id_authority in (None, each[1])]
        if not ours and len(found) == 1 and not found[0][1]:
            ours = found
        chosen = [each for each in ours if each[2].upper() == self.config.id_type.upper()] or ours
        place = name.replace("_", "-")
        if len({each[0] for each in chosen}) != 1:
            raise Unreadable(f"{place} has no single id that fits id_type and id_authority")
        if _UNDECODABLE in chosen[0][0]:
            raise Unreadable(f"{place} is not in the character set of MSH-18 or charset")
        return [chosen[0], *(each for each in found if each != chosen[0])]

    def _parse(self, name: str, text: str) -> dict[str, str]:
        """The components of a field's first repeat by name, each as its first subcomponent that has a value."""
        from hl7apy.consts import VALIDATION_LEVEL
        from hl7apy.parser import parse_field

        message = self.message
        if not (text := text.split(message.repeat)[0]):
            return {}
        delimiters = {
            "FIELD": message.separator,
            "COMPONENT": message.component,
            "REPETITION": message.repeat,
            "ESCAPE": message.escape,
            "SUBCOMPONENT": message.subcomponent,
            "SEGMENT": "\r",
            "GROUP": "\r",
        }
        field = parse_field(text, name, _GRAMMAR, delimiters, VALIDATION_LEVEL.TOLERANT)
        return {
            component.name: message.unescape(str(component.children[0].value.value)).strip()
            for component in field.children
            if component.name and component.children
        }

    def _leading(self, text: str) -> str:
        return self.message.unescape(text.split(self.message.repeat)[0].split(self.message.component)[0]).strip()

    def _first_time(self, *places: tuple[str, int]) -> int:
        for segment, number in places:
            text = self._leading(self.message.first(segment).field(number))
            if text in ("", ERASED):
                continue
            try:
                if (time_ms := self._instant(text)) is not None:
                    return time_ms
            except (ValueError, OverflowError):
                raise Unreadable(f"{segment}-{number} is not a time that exists") from None
        raise Unreadable("no time to the minute in EVN-6, EVN-2 or MSH-7")

    def _instant(self, text: str) -> int | None:
        """None for a mere day or hour, which would put the patient in the bed too soon."""
        if not (match := _TIME.fullmatch(text)):
            raise ValueError
        digits, fraction, offset = match.groups()
        if len(digits) < len("YYYYMMDDHHMM"):
            return None
        local = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]:0<6}{fraction or ''}")
        sent = _TIME.fullmatch(self._leading(self.message.header.field(7)))
        if offset := offset or (sent[3] if sent else None):
            return to_ms(local.replace(tzinfo=datetime.strptime(offset, "%z").tzinfo))
        # The time of arrival decides in the hour that comes twice; the hour that is skipped leaves nothing to choose.
        return min(instants_of(local, self.zone), key=lambda instant: abs(instant - self.now_ms))
