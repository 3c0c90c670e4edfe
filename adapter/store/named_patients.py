"""Looks up the patients whom a message, an operator or a device names, in the history and the stored readings."""

from collections.abc import Sequence
from sqlite3 import Connection

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.model import PatientId
from adapter.core.times import FOREVER
from adapter.patients.details import is_outpatient, person
from adapter.store import history
from adapter.store.checksums import intact
from adapter.store.records import decode_body


def concerns_any(db: Connection, ids: Sequence[PatientId]) -> bool:
    """Whether the history knows one of these patients, or a device that follows patients has named them."""
    query = "SELECT 1 FROM records WHERE named_id = ? AND patient_id IS NOT NULL AND +follows_patient LIMIT 1"
    keys = (history.identify(db, Patient(each.id, each.authority)).key for each in ids)
    return any(history.knows(db, key) or db.execute(query, (key,)).fetchone() for key in keys)


def count_named(db: Connection, device: str, since_ms: int, until_ms: int) -> int:
    """How many ids the spot checks of a device with `patient_from = "reading"` name in a period; no id counts too."""
    query = f"""SELECT body FROM records WHERE device = ? AND follows_patient AND kind = 'vitals'
                AND patient_time_ms >= ? AND patient_time_ms < ? AND {intact("records")} GROUP BY named_id"""
    evidence = (decode_body(body).evidence.get(device) for (body,) in db.execute(query, (device, since_ms, until_ms)))
    return sum(each.patient_from == "reading" for each in evidence if each)


def with_known_details(db: Connection, typed: Patient, since_ms: int, until_ms: int | None) -> Patient:
    """What the feed has said of a patient whom an operator names. A visit counts only for the time of its stays."""
    itinerary = history.Lookup(db).itinerary(history.identify(db, typed).key)
    beds = itinerary.beds if itinerary else ()
    stays = [it for bed in beds for it in history.stays(db, bed) if itinerary and it.patient.key == itinerary.key]
    stays.sort(key=lambda stay: stay.since_ms)
    if during := [stay for stay in stays if since_ms < stay.until_ms and stay.since_ms < (until_ms or FOREVER)]:
        return replace(during[-1].patient, location=())
    known = itinerary.details_at(since_ms, typed) if itinerary else typed
    # A clinic's visit may stay open for months. If the stay took its number, the real discharge would not end it.
    return person(known) if is_outpatient(known) else known
