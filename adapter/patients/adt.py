"""Turns an ADT message into movements. `events.py` has the table of trigger events."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.hl7.message import Message
from adapter.hl7.segment import Hl7Error, Segment
from adapter.patients import corrections, events
from adapter.patients.details import NO_VISIT
from adapter.patients.fields import MAX_PATIENTS, Fields, Place
from adapter.patients.model import Kind, Movement

MOVED_NOWHERE = "an ADT transfer does not say where this bed's patient went"
VISIT_DELETED = "the ADT feed deleted the visit of this bed's patient"
ID_MOVED = "the ADT feed gave the id of this bed's patient to another person"
ACCOUNT_UNCLEAR = "the ADT feed moved an account or visit away from this bed's patient, and it may be this stay's"

_NEEDS_PV1 = (Kind.ADMIT, Kind.TRANSFER, Kind.CANCEL_TRANSFER, Kind.CANCEL_DISCHARGE)
_MAY_REPEAT = (Kind.MERGE, Kind.RENUMBER, Kind.MOVE_ACCOUNT, Kind.SIGHTING, Kind.DOUBT)
_PREADMITTED = "P"
_NOT_IN_A_BED = (_PREADMITTED, NO_VISIT)
_CHECKED_AGAINST_PV1 = (Kind.AWAY, Kind.BACK, Kind.CANCEL_ABSENCE, Kind.MERGE, Kind.RENUMBER, Kind.MOVE_ACCOUNT)
"""These leave the patient's bed as it is, so their PV1-3 should agree with the history."""


class _Group(NamedTuple):
    """The segments about one patient. Those that the message lacks are empty."""

    pid: Segment
    pv1: Segment
    mrg: Segment


def event_of(message: Message) -> str | None:
    """The trigger event of an ADT message, empty if it names none; None for any other message."""
    if message.header.text(9).upper() not in ("ADT", ""):
        return None
    return (message.header.text(9, 2) or message.first("EVN").text(1)).upper()


def beds_named(fields: Fields) -> list[str]:
    """Those of our beds that the message names as present, prior or temporary."""
    places = (fields.place(pv1, n) for pv1 in fields.message.all("PV1")[:MAX_PATIENTS] for n in (3, 6, 11))
    return list(dict.fromkeys(place.bed for place in places if place.bed))


def movements(fields: Fields, event: str) -> list[list[Movement]]:
    """For each patient in the message, what happens to them."""
    if not event:
        raise Hl7Error("MSH-9 names no event")
    kind, groups = events.KINDS.get(event, Kind.SIGHTING), list(_groups(fields.message, event))
    if kind != Kind.SIGHTING and (not groups or (kind not in _MAY_REPEAT and len(groups) != 1 + (event == "A17"))):
        raise Hl7Error(f"{len(groups)} PID segments in an {event}")
    if kind in _NEEDS_PV1 and not all(group.pv1 for group in groups):
        raise Hl7Error(f"no PV1 segment in an {event}")
    return [_Reader(fields, event, kind, group).read() for group in groups]


def _groups(message: Message, event: str) -> Iterator[_Group]:
    groups: list[dict[str, Segment]] = []
    for segment in message.segments:
        if segment.name == "PID":
            groups.append({"PID": segment})
        elif groups and segment.name in ("PV1", "MRG"):
            if segment.name in groups[-1]:
                if (segment.name, event) != ("MRG", "A45"):  # which lists the visits of one patient
                    raise Hl7Error(f"two {segment.name} segments for one PID")
                groups.append({"PID": groups[-1]["PID"]})
            groups[-1][segment.name] = segment
        if len(groups) > MAX_PATIENTS:
            raise Hl7Error(f"more than {MAX_PATIENTS} patients in one message")
    return (_Group(*(group.get(name, Segment()) for name in ("PID", "PV1", "MRG"))) for group in groups)


class _Reader:
    """Reads what one message says about one patient."""

    def __init__(self, fields: Fields, event: str, kind: Kind, group: _Group) -> None:
        self._fields, self._event, self._group = fields, event, group
        self._place = fields.place(group.pv1, 3)
        self._patient = fields.patient(group.pid, group.pv1)
        message, at_ms = fields.message, fields.event_ms()
        self._base = Movement(
            *(kind, "", self._patient, at_ms, fields.now_ms, fields.issued_ms(at_ms)),
            user=message.first("EVN").text(5, 1, 1),
            control_id=message.header.field(10),
            sent_ms=fields.sent_ms(),
        )

    def read(self) -> list[Movement]:
        readers = {
            **dict.fromkeys((Kind.ADMIT, Kind.REGISTER), self._admission),
            Kind.TRANSFER: self._transfer,
            Kind.DISCHARGE: self._discharge,
            **dict.fromkeys((Kind.UPDATE, Kind.SIGHTING), self._update),
            **dict.fromkeys((Kind.AWAY, Kind.BACK, Kind.CANCEL_ABSENCE), self._absence),
            Kind.MERGE: self._merge,
            **dict.fromkeys((Kind.RENUMBER, Kind.MOVE_ACCOUNT), self._change_of_account),
            Kind.DOUBT: self._doubt,
            Kind.CORRECT: self._correction,
        }
        found = readers.get(self._base.kind, lambda: [self._at(self._place)])()
        return found + self._sighting() if self._base.kind in _CHECKED_AGAINST_PV1 else found

    @property
    def _reference(self) -> str:
        return self._fields.message.first("ZBE").text(1)

    def _at(self, place: Place) -> Movement:
        """The movement that puts the patient there."""
        return replace(
            self._base, bed=place.bed, facility=place.facility, location=place.location, reference=self._reference
        )

    def _shown(self) -> Movement:
        """The movement that moves the patient nowhere, and tells where PV1-3 has them."""
        has_left = self._base.kind != Kind.DISCHARGE and self._group.pv1.text(45)
        is_stub = self._patient.patient_class in _NOT_IN_A_BED or self._event in events.ABOUT_THE_PERSON
        return replace(self._base, bed=self._place.bed, shows_place=self._place.is_a_bed and not (has_left or is_stub))

    def _sighting(self) -> list[Movement]:
        """Where PV1-3 has the patient. For one who is away, some senders put the temporary place there."""
        shown = replace(self._shown(), kind=Kind.SIGHTING)
        is_return = self._event == "A22" or (self._event == "A10" and not self._group.pv1.text(11))
        may_be_away = self._base.kind in (Kind.AWAY, Kind.CANCEL_ABSENCE) and not is_return
        return [shown] if shown.shows_place and (shown.bed or not may_be_away) else []

    def _visit_has_ended(self) -> bool:
        if not self._group.pv1.text(45):
            return False
        with suppress(Hl7Error):
            return (self._fields.time(self._group.pv1, 45) or 0) <= self._base.at_ms
        return True

    def _admission(self) -> list[Movement]:
        if self._base.kind == Kind.REGISTER and self._patient.patient_class == _PREADMITTED:
            return []
        moves = self._place.is_a_bed if self._base.kind == Kind.REGISTER else self._place.is_given
        return [self._at(self._place) if moves else replace(self._base, kind=Kind.OPEN_VISIT)]

    def _transfer(self) -> list[Movement]:
        changes_class = self._event in events.CHANGES_OF_CLASS
        renumbering = self._renumbering() if changes_class else []
        if self._place.is_given:
            transfer = replace(
                self._at(self._place),
                prior_bed=self._fields.place(self._group.pv1, 6).bed,
                all_visits=changes_class,
                visit_has_ended=self._visit_has_ended(),
            )
            return [*renumbering, transfer]
        if changes_class:
            return [*renumbering, replace(self._base, kind=Kind.UPDATE)]
        return [replace(self._base, kind=Kind.DOUBT, cause=MOVED_NOWHERE)]

    def _discharge(self) -> list[Movement]:
        return [replace(self._shown(), reference=self._reference)]

    def _update(self) -> list[Movement]:
        shown = self._shown()
        return [shown] if shown.kind == Kind.UPDATE or shown.shows_place else []

    def _absence(self) -> list[Movement]:
        event, pv1 = self._event, self._group.pv1
        if event in events.TEMPORARY_MOVES and not self._fields.config.temporary_moves:
            return []
        if event not in ("A09", "A10"):
            return [replace(self._base, event=events.CANCELS.get(event, event), reference=self._reference)]
        temporary = self._fields.place(pv1, 11)
        is_own_bed = [pv1.text(11, n) for n in (1, 2, 3)] == [pv1.text(3, n) for n in (1, 2, 3)]
        if is_own_bed or not pv1.text(11) + temporary.bed:
            return [replace(self._base, kind=Kind.BACK if event == "A10" else Kind.AWAY, event=event)]
        return [replace(self._at(temporary), event=event)]

    def _prior_patient(self) -> Patient | None:
        """Whom MRG names, unless that is only another authority's number. The oldest merges have the id in MRG-4."""
        fields, mrg = self._fields, self._group.mrg
        number = next((n for n in (1, 4) if mrg.field(n)), None)
        return fields.identified(mrg, number) if number and not fields.is_foreign(mrg, number) else None

    def _prior_numbers(self) -> Patient:
        mrg = self._group.mrg
        return Patient(self._patient.id, visit=mrg.text(5, 1, 1), account=mrg.text(3, 1, 1))

    def _renumbering(self) -> list[Movement]:
        prior = self._prior_numbers()
        return [replace(self._base, kind=Kind.RENUMBER, prior=prior)] if prior.visit or prior.account else []

    def _merge(self) -> list[Movement]:
        prior, renumbering = self._prior_patient(), self._renumbering()
        if not (prior or renumbering or self._group.mrg.field(1) or self._group.mrg.field(4)):
            raise Hl7Error("MRG-1 gives no id")
        merge = [replace(self._base, bed=self._place.bed, retired_id=prior.id, prior=prior)] if prior else []
        return merge + renumbering

    def _is_another(self, prior: Patient | None) -> bool:
        if not prior:
            return False
        authorities = {prior.authority, self._patient.authority} - {""}
        return prior.id != self._patient.id or len(authorities) > 1

    def _change_of_account(self) -> list[Movement]:
        """An account or a visit gets another number. If MRG-1 names another patient, it was theirs until now."""
        prior, numbers, renumbering = self._prior_patient(), self._prior_numbers(), self._renumbering()
        if self._base.kind == Kind.RENUMBER and not renumbering:
            raise Hl7Error("neither MRG-3 nor MRG-5 gives the old number")
        if not (prior and self._is_another(prior)):
            return renumbering
        # The numbers may stay the same as they move, and some senders then give them only once.
        visit = numbers.visit or (self._patient.visit if self._event == "A45" else "")
        old = replace(prior, visit=visit, account=numbers.account or self._patient.account)
        move = replace(self._base, kind=Kind.MOVE_ACCOUNT, patient=old, successor=self._patient, cause=ACCOUNT_UNCLEAR)
        return [move, *renumbering]  # the latter counts if MRG-1 is only a retired id of the same patient

    def _doubt(self) -> list[Movement]:
        if self._event == "A23":
            return [replace(self._base, cause=VISIT_DELETED)]
        prior = self._prior_patient()
        return (
            [replace(self._base, patient=prior, cause=ID_MOVED, event=self._event)] if self._is_another(prior) else []
        )

    def _correction(self) -> list[Movement]:
        zbe = self._fields.message.first("ZBE")
        if not self._reference:
            return [replace(self._shown(), kind=Kind.SIGHTING)]
        status = corrections.HISTORIC if zbe.text(5).upper() == "Y" else ""
        correction = replace(
            self._at(self._place),
            at_ms=self._fields.time(zbe, 2) or self._base.at_ms,
            shows_place=self._place.is_given,
            event=zbe.text(6).upper(),
            status=corrections.CANCEL if zbe.text(4).upper() == "CANCEL" else status,
        )
        return [correction]
