"""Decides whose a reading is, from the history and from what its device said. This is the only place that does."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from adapter.core.entities import Patient
from adapter.core.model import PatientCheck, PatientFrom, PatientId
from adapter.patients.details import other_numbers
from adapter.patients.itinerary import Itinerary
from adapter.patients.model import OPERATOR, Movement
from adapter.patients.subjects import device_subject
from adapter.patients.timeline import AWAY, Period

NAMES_ANOTHER = "the device names another patient than the history has"
NOT_CONFIRMED = "the history does not confirm the patient whom the device names"
DISCHARGED = "the device names a patient who was discharged by then"
UNCLEAR_ID = "the device gives no single id that fits id_type and id_authority"
AMBIGUOUS_TIME = "its local time came twice, and the patient changed in between"
EARLIER_PARTS = "it rests on readings from before this patient came"
OTHERS_PARTS = "it rests on readings of a device that was not on this patient"
WRONG_WRISTBAND = "the device names a patient whose visit the ADT feed has moved to someone else"
IN_DOUBT = "its bed or device is in doubt"
"""A destination that sends unassigned readings sends such a one too, without a patient. Every other holds it."""
DEVICES_DISAGREE = "its devices had different patients, so each one's values go in a message of their own"
"""Such a record is not held, but split as it is about to leave."""


class Evidence(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What one device contributes to the decision. It is stored as JSON, so a new field needs a default."""

    patient_from: PatientFrom = "bed"
    check: PatientCheck = "known"
    named: PatientId | None = None
    is_unclear: bool = False
    """`named` is merely the first of the device's ids, since no single one fits the site's settings."""
    device_bed: str = ""
    """The configured bed of a device that is not fixed to it."""
    other_sources: tuple[str, ...] = ()
    """For a score or a strip, the beds and attached devices whose readings may be in it besides this device's."""

    @property
    def follows_patient(self) -> bool:
        return self.patient_from != "bed"


FIXED_TO_BED = Evidence()


class Attribution(NamedTuple):
    patient: Patient | None
    bed: str
    hold: str = ""
    """Why the reading must wait for a person or the feed, and is not merely unassigned."""


class Reading(NamedTuple):
    """What the decision needs to know of a reading or an event."""

    bed: str
    evidence: Mapping[str, Evidence]
    """By device. It is empty for the usual reading: from a fixed bed, and naming nobody."""
    time_ms: int
    arrived_ms: int
    other_ms: int | None = None
    """The other time that it may have been taken at."""
    earliest_ms: int | None = None
    """When the oldest of its parts was measured, if it is made of several, as a score or a strip is."""
    sample_times: Mapping[str, tuple[int, int]] = {}
    """By device, the times of its first and last sample, where these replace `earliest_ms` and `time_ms`."""


class History(Protocol):
    def period_at(self, subject: str, time_ms: int) -> Period | None: ...

    def identify(self, named: PatientId, time_ms: int) -> Patient:
        """The patient who had this id at that time, marked if another authority has a patient of that number."""

    def itinerary(self, key: str) -> Itinerary | None:
        """The itinerary of the patient who has or once had this key; None if the history does not know them."""

    def known_key(self, key: str) -> str | None:
        """The key that this patient has now; None if the history does not know them."""


def attribute(history: History, reading: Reading) -> Attribution:
    """The reading's patient and bed, or the cause for holding it."""
    # A device that is fixed to the bed comes first, so that the record keeps the bed that it was taken in.
    evidence = sorted((reading.evidence or {"": FIXED_TO_BED}).items(), key=lambda item: item[1].follows_patient)
    first, *others = (_over_all_its_times(history, reading, device, it) for device, it in evidence)
    if any((_key(other), other.hold) != (_key(first), first.hold) for other in others):
        return Attribution(None, first.bed, DEVICES_DISAGREE)
    return first


def _over_all_its_times(history: History, reading: Reading, device: str, evidence: Evidence) -> Attribution:
    """Whose one device's values are. They are held unless that is the same for every time and source they rest on."""
    earliest_ms, time_ms = reading.sample_times.get(device, (reading.earliest_ms, reading.time_ms))
    found = _at_one_time(history, reading, device, evidence, time_ms)

    def differs_at(other_ms: int | None) -> bool:
        return other_ms is not None and _key(_at_one_time(history, reading, device, evidence, other_ms)) != _key(found)

    if differs_at(earliest_ms):  # even if a person has settled the later time
        return Attribution(None, found.bed, EARLIER_PARTS)
    if differs_at(reading.other_ms):
        period = history.period_at(_subject(reading, device, evidence), time_ms)
        return found if _was_settled(period, reading) else Attribution(None, found.bed, AMBIGUOUS_TIME)
    others = (history.period_at(subject, time_ms) for subject in evidence.other_sources)
    if found.patient and not all(it and it.patient and it.patient.key == found.patient.key for it in others):
        return Attribution(None, found.bed, OTHERS_PARTS)
    return found


def _at_one_time(history: History, reading: Reading, device: str, evidence: Evidence, time_ms: int) -> Attribution:
    period = history.period_at(_subject(reading, device, evidence), time_ms)
    patient, hold = period.patient if period else None, ""
    if period and period.cause == AWAY:
        hold = AWAY
    elif evidence.named and not _was_settled(period, reading):
        named = history.identify(evidence.named, time_ms)
        if evidence.patient_from == "reading":
            patient, hold = _follow_moved_visit(history, named, time_ms)
            hold = hold or _check_named_patient(history, patient, evidence, time_ms)
        else:
            hold = _cross_check(history, patient, named, evidence.check)
    bed = evidence.device_bed if evidence.follows_patient else reading.bed
    if hold or not patient:
        return Attribution(None, bed, hold or (IN_DOUBT if period and period.cause else ""))
    return _located(history, patient, bed, time_ms) if evidence.follows_patient else Attribution(patient, bed)


def _subject(reading: Reading, device: str, evidence: Evidence) -> str:
    return device_subject(device) if evidence.follows_patient else reading.bed


def _was_settled(period: Period | None, reading: Reading) -> bool:
    """Whether an operator named the patient after the reading had arrived, which overrules its device."""
    return bool(period and period.source == OPERATOR and period.recorded_ms > reading.arrived_ms)


def _cross_check(history: History, patient: Patient | None, named: Patient, check: PatientCheck) -> str:
    """Why a reading must not go to the history's patient, given whom its device names."""
    if check == "off":
        return ""
    if patient and (named.id, named.authority or patient.authority) == (patient.id, patient.authority):
        return ""
    exact = history.known_key(named.key)
    if patient and exact == patient.key:
        return ""
    # Monitors often send an authority of their own making, so the number alone is enough for doubt.
    if (known := exact or history.known_key(named.id)) and not (patient and known == patient.key):
        return NAMES_ANOTHER
    return NOT_CONFIRMED if check == "strict" and not (patient and named.id in other_numbers(patient)) else ""


def _follow_moved_visit(history: History, named: Patient, time_ms: int) -> tuple[Patient, str]:
    """Who wore a wristband, given that its visit may have been moved to another patient; and any cause to hold.

    It is held if the named patient had a visit of their own as well, or if the wristband is still scanned afterwards.
    """
    itinerary = history.itinerary(named.key)
    for move, receiver in _receivers(history, itinerary, set()):
        if itinerary and receiver.is_on_visit_of(named.id, time_ms):
            is_before, has_own_visit = time_ms < move.issue_order[0], itinerary.is_present(time_ms)
            if is_before and not has_own_visit:
                return Patient(named.id).with_key(receiver.key), ""
            if is_before or not has_own_visit:
                return named, WRONG_WRISTBAND
    return named, ""


def _receivers(history: History, giver: Itinerary | None, seen: set[str]) -> Iterator[tuple[Movement, Itinerary]]:
    """Each move of a visit away from a patient, with those who received the visit then or later."""
    for move in giver.moved_visits if giver else ():
        receiver = history.itinerary(move.successor.key) if move.successor else None
        if receiver and receiver.key not in seen:
            yield move, receiver
            yield from ((move, it) for _, it in _receivers(history, receiver, seen | {receiver.key}))


def _check_named_patient(history: History, patient: Patient, evidence: Evidence, time_ms: int) -> str:
    """Why a reading must not go to the patient whom it names."""
    if evidence.is_unclear:
        return UNCLEAR_ID
    itinerary = history.itinerary(patient.key)
    if evidence.check == "off" or (itinerary and _stay(history, itinerary, time_ms)):
        return ""
    # A trolley may send an authority of its own making, so the number alone is enough for doubt.
    if (by_number := itinerary or history.itinerary(patient.id)) and by_number.is_discharged(time_ms):
        return DISCHARGED
    return NOT_CONFIRMED if evidence.check == "strict" and not (itinerary and itinerary.is_present(time_ms)) else ""


def _located(history: History, patient: Patient, device_bed: str, time_ms: int) -> Attribution:
    """Add what the history knows of a patient whom a device follows: their bed, visit and details."""
    if not (itinerary := history.itinerary(patient.key)):
        return Attribution(patient, device_bed)
    return _stay(history, itinerary, time_ms) or Attribution(itinerary.details_at(time_ms, patient), device_bed)


def _stay(history: History, itinerary: Itinerary, time_ms: int) -> Attribution | None:
    """The patient and their bed, if they have one of ours at that time."""
    periods = [(period, bed) for bed in itinerary.beds if (period := history.period_at(bed, time_ms))]
    own = [(period, bed) for period, bed in periods if period.patient and period.patient.key == itinerary.key]
    period, bed = max(own, key=lambda found: found[0].since_ms, default=(None, ""))
    return Attribution(period.patient, bed) if period else None


def _key(attribution: Attribution) -> str | None:
    return attribution.patient.key if attribution.patient else None
