"""Decides whose a reading is, from the history and from what its device said. This is the only place that does."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from adapter.core.entities import Patient
from adapter.core.model import PatientCheck, PatientFrom, PatientId
from adapter.patients.itinerary import Itinerary
from adapter.patients.model import OPERATOR
from adapter.patients.subjects import device_subject
from adapter.patients.timeline import AWAY, Period

NAMES_ANOTHER = "the device names another patient than the history has"
NOT_CONFIRMED = "the history does not confirm the patient whom the device names"
DISCHARGED = "the device names a patient who was discharged by then"
UNCLEAR_ID = "the device gives no single id that fits id_type and id_authority"
AMBIGUOUS_TIME = "its local time came twice, and the patient changed in between"
EARLIER_PARTS = "it rests on readings from before this patient came"
DEVICES_DISAGREE = "the devices in this message turn out to have had different patients"


class Evidence(Struct, frozen=True, omit_defaults=True):
    """What one device contributes to the decision. It is stored as JSON, so a new field needs a default."""

    patient_from: PatientFrom = "bed"
    check: PatientCheck = "known"
    named: PatientId | None = None
    is_unclear: bool = False
    """`named` is merely the first of the device's ids, since no single one fits the site's settings."""
    device_bed: str = ""
    """The configured bed of a device that is not fixed to it."""

    @property
    def follows_patient(self) -> bool:
        return self.patient_from != "bed"


FIXED_TO_BED = Evidence()


class Attribution(NamedTuple):
    patient: Patient | None
    bed: str
    hold: str = ""
    """Why the reading must wait for a person or the feed, whatever its destination does with unassigned ones."""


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


class History(Protocol):
    def period_at(self, subject: str, time_ms: int) -> Period | None: ...

    def identify(self, named: PatientId) -> Patient:
        """The patient with this id, marked if another authority has a patient of that number."""

    def itinerary(self, key: str) -> Itinerary | None:
        """Of the patient who has or once had this key; None if the history does not know them."""

    def known_key(self, key: str) -> str | None:
        """The key that this patient has now; None if the history does not know them."""


def attribute(history: History, reading: Reading) -> Attribution:
    evidence = reading.evidence or {"": FIXED_TO_BED}
    first, *others = (_by_device(history, reading, device, it, reading.time_ms) for device, it in evidence.items())
    if any(_key(other) != _key(first) for other in others):
        return Attribution(None, first.bed, DEVICES_DISAGREE)
    if reading.earliest_ms is not None:  # not even a person's word on the later time makes the earlier parts theirs
        earlier = (_by_device(history, reading, device, it, reading.earliest_ms) for device, it in evidence.items())
        if any(_key(each) != _key(first) for each in earlier):
            return Attribution(None, first.bed, EARLIER_PARTS)
    if reading.other_ms is not None:
        device, it = next(iter(evidence.items()))
        is_settled = _was_settled(history.period_at(_subject(reading, device, it), reading.time_ms), reading)
        if not is_settled and _key(_by_device(history, reading, device, it, reading.other_ms)) != _key(first):
            return Attribution(None, first.bed, AMBIGUOUS_TIME)
    return first


def _by_device(history: History, reading: Reading, device: str, evidence: Evidence, time_ms: int) -> Attribution:
    period = history.period_at(_subject(reading, device, evidence), time_ms)
    patient, hold = period.patient if period else None, ""
    if period and period.cause == AWAY:
        hold = AWAY
    elif evidence.named and not _was_settled(period, reading):
        if evidence.patient_from == "reading":
            patient = history.identify(evidence.named)
            hold = _check_named_patient(history, patient, evidence, time_ms)
        else:
            hold = _cross_check(history, patient, evidence.named, evidence.check)
    bed = evidence.device_bed if evidence.follows_patient else reading.bed
    if hold or not patient:
        return Attribution(None, bed, hold)
    return _located(history, patient, bed, time_ms) if evidence.follows_patient else Attribution(patient, bed)


def _subject(reading: Reading, device: str, evidence: Evidence) -> str:
    return device_subject(device) if evidence.follows_patient else reading.bed


def _was_settled(period: Period | None, reading: Reading) -> bool:
    """A person who names the patient after the reading has come overrules its device."""
    return bool(period and period.source == OPERATOR and period.recorded_ms > reading.arrived_ms)


def _cross_check(history: History, patient: Patient | None, named: PatientId, check: PatientCheck) -> str:
    """Why a reading must not go to the history's patient, given whom its device names."""
    if check == "off":
        return ""
    if patient and (named.id, named.authority or patient.authority) == (patient.id, patient.authority):
        return ""
    exact = history.known_key(history.identify(named).key)
    if patient and exact == patient.key:
        return ""
    # Monitors often send an authority of their own making, so the number alone is enough for doubt.
    if (known := exact or history.known_key(named.id)) and not (patient and known == patient.key):
        return NAMES_ANOTHER
    other_numbers = (patient.visit, patient.account, *(each[0] for each in patient.other_ids)) if patient else ()
    return NOT_CONFIRMED if check == "strict" and named.id not in other_numbers else ""


def _check_named_patient(history: History, patient: Patient, evidence: Evidence, time_ms: int) -> str:
    """Why a reading must not go to the patient whom it names."""
    if evidence.is_unclear:
        return UNCLEAR_ID
    itinerary = history.itinerary(patient.key)
    if evidence.check == "off" or (itinerary and _stay(history, itinerary, time_ms)):
        return ""
    if itinerary and itinerary.is_discharged(time_ms):
        return DISCHARGED
    return NOT_CONFIRMED if evidence.check == "strict" and not (itinerary and itinerary.is_present(time_ms)) else ""


def _located(history: History, patient: Patient, device_bed: str, time_ms: int) -> Attribution:
    """Add what the history knows of a patient whom a device follows: their bed, visit and details."""
    if not (itinerary := history.itinerary(patient.key)):
        return Attribution(patient, device_bed)
    return _stay(history, itinerary, time_ms) or Attribution(itinerary.details_at(time_ms, patient), device_bed)


def _stay(history: History, itinerary: Itinerary, time_ms: int) -> Attribution | None:
    periods = [(period, bed) for bed in itinerary.beds if (period := history.period_at(bed, time_ms))]
    own = [(period, bed) for period, bed in periods if period.patient and period.patient.key == itinerary.key]
    period, bed = max(own, key=lambda found: found[0].since_ms, default=(None, ""))
    return Attribution(period.patient, bed) if period else None


def _key(attribution: Attribution) -> str | None:
    return attribution.patient.key if attribution.patient else None
