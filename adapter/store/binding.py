"""Keeps records with the right patient when the past changes."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from msgspec.structs import replace

from adapter.core.entities import Patient
from adapter.core.times import FOREVER
from adapter.patients.model import OPERATOR, Change, Kind, Movement, Span
from adapter.store import history
from adapter.store.pipeline_state import last_events
from adapter.store.records import event_id, occupant
from adapter.store.rows import dicts
from adapter.store.schema import Misplaced, Precedence
from adapter.store.states import Trigger, transition


def apply_movement(db: Connection, movement: Movement) -> list[str]:
    """Change the history and all that depends on it; gives the beds that changed."""
    spans = history.apply(db, movement)
    rebind(db, spans)
    if any(part.kind == Kind.MERGE for part in (movement, *movement.along)):
        for message in misplaced(db):  # the wrong patient may turn out to be the right one
            _list_misplaced(db, message["record"], message["belongs_to"])
    return sorted({span.bed for span in spans})


def with_known_details(db: Connection, typed: Patient, since_ms: int, until_ms: int | None) -> Patient:
    """What the feed has said of a patient whom an operator names. A visit counts only for the time of its stays."""
    patient_id = history.survivor(db, typed.id)
    stays = [stay for stay in history.stays(db) if stay.patient.id == patient_id]
    if during := [stay for stay in stays if since_ms < stay.until_ms and stay.since_ms < (until_ms or FOREVER)]:
        return during[-1].patient
    return replace(stays[-1].patient, visit="", account="", patient_class="") if stays else typed


def episode_patient_times(db: Connection) -> dict[str, int]:
    """By alert id, the time that decides the patient of each open episode."""
    starts = [replace(e, phase="start", time_ms=e.started_ms) for e in last_events(db) if e.phase != "end"]
    query = "SELECT patient_time_ms FROM records WHERE external_id = ?"
    return {
        start.alert_id: patient_time_ms
        for start in starts
        for (patient_time_ms,) in db.execute(query, (event_id(start),))
    }


def rebind(db: Connection, spans: Iterable[Span]) -> None:
    for span in spans:
        records = db.execute(
            """SELECT id, patient_time_ms, patient_id, patient FROM records
               WHERE bed = ? AND patient_time_ms >= ? AND patient_time_ms < ?""",
            (span.bed, span.since_ms, span.until_ms),
        ).fetchall()
        for record, patient_time_ms, *was in records:
            _bind(db, record, span.bed, patient_time_ms, *was)


def mark_clock(db: Connection) -> None:
    """Records up to here were stamped in an earlier run, so no step of the clock from now on applies to them."""
    db.execute("REPLACE INTO meta (key, value) SELECT 'stamped_after', coalesce(max(id), 0) FROM records")


def correct_times(db: Connection, step_ms: int) -> None:
    """The box's clock was stepped: move what it stamped in this run, unless that has left."""
    records = db.execute(
        """SELECT id, bed, time_ms, patient_time_ms, patient_id, patient FROM records
           WHERE id > (SELECT value FROM meta WHERE key = 'stamped_after') AND by_gateway
           AND NOT EXISTS (SELECT 1 FROM jobs WHERE record = records.id AND (revision OR settled_up IS NOT NULL))"""
    ).fetchall()
    changes = {bed: history.changes(db, bed) for bed in {record[1] for record in records}}
    for record, bed, time_ms, patient_time_ms, *was in records:
        earliest_ms, latest_ms = _known_to_lie_between(changes[bed], time_ms, patient_time_ms)
        patient_time_ms = min(max(time_ms + step_ms, earliest_ms), latest_ms)
        db.execute(
            "UPDATE records SET time_ms = ?, patient_time_ms = ? WHERE id = ?",
            (time_ms + step_ms, patient_time_ms, record),
        )
        _bind(db, record, bed, patient_time_ms, *was)


def _known_to_lie_between(changes: list[Change], time_ms: int, patient_time_ms: int) -> tuple[int, int]:
    """The new clock may be wrong too, so a step never takes a reading across a change that it is known to follow.

    It follows what had been recorded when it was stamped, and the arrival of the occupant that it was given to while
    the clock was behind. A change by hand was dated by the same clock, so it stays on its side of that either way.
    """
    before = [c.at_ms for c in changes if c.at_ms <= min(patient_time_ms, c.recorded_ms) and c.recorded_ms <= time_ms]
    by_hand = [c.at_ms for c in changes if c.source == OPERATOR and c.at_ms == c.recorded_ms]
    before += [at_ms for at_ms in by_hand if at_ms <= patient_time_ms] + (
        [patient_time_ms] if patient_time_ms > time_ms else []
    )
    return max(before, default=-FOREVER), min(
        (at_ms - 1 for at_ms in by_hand if at_ms > patient_time_ms), default=FOREVER
    )


def misplaced(db: Connection, bed: str | None = None) -> list[dict[str, Any]]:
    """The messages that were sent, or possibly sent, under a patient who was not in that bed."""
    return dicts(
        db,
        """SELECT messages.id, job, record, messages.message_id, destination, bed, time_ms, receipt AS fate,
                  messages.patient_id AS sent_as, records.patient_id AS belongs_to
           FROM messages CROSS JOIN jobs ON jobs.id = job CROSS JOIN records ON records.id = record
           WHERE misplaced = 1 AND bed = coalesce(?, bed) ORDER BY messages.id""",
        bed,
    )


def retract(db: Connection, messages: list[int], dismiss: bool = False) -> int:
    """Withdraw listed messages and send their readings anew, or only take them off the list."""
    wanted = set(messages)
    listed = [message for message in misplaced(db) if message["id"] in wanted]
    for message in listed:
        verdict = Misplaced.DISMISSED if dismiss else Misplaced.RETRACTED
        db.execute("UPDATE messages SET misplaced = ? WHERE id = ?", (verdict, message["id"]))
        if dismiss:
            continue
        db.execute(
            """INSERT INTO jobs (record, destination, precedence, order_key, state, withdraws, queued_up)
               SELECT record, destination, ?, order_key, 'queued', ?, uptime() FROM jobs WHERE id = ?""",
            (Precedence.VITALS, message["id"], message["job"]),
        )
        # Unless a later message has already brought them to the right patient, the readings go again.
        is_latest = "id = ? AND revision = (SELECT revision FROM messages WHERE id = ?)"
        anew = "series = series + 1, outdated = 1, queued_up = uptime()"
        goes_again = transition(db, Trigger.RETRACT, is_latest, (message["job"], message["id"]), also=anew)
        if goes_again and not message["belongs_to"]:
            transition(db, Trigger.HOLD, "id = ?", (message["job"],))
    return len(listed)


def _bind(db: Connection, record: int, bed: str, patient_time_ms: int, old_id: str | None, old: bytes | None) -> None:
    patient_id, patient = occupant(db, bed, patient_time_ms)
    if patient == old:
        return
    db.execute("UPDATE records SET patient_id = ?, patient = ? WHERE id = ?", (patient_id, patient, record))
    if patient_id == old_id:
        return
    # What was held, or parked under another patient, has a new chance. What is nobody's now has a full time to be
    # held. What was withdrawn from this patient needs a new series, or the receiver would take it for the withdrawn.
    changes = """outdated = 1, queued_up = CASE WHEN ? IS NULL THEN uptime() ELSE queued_up END,
        series = series + EXISTS (SELECT 1 FROM messages WHERE job = jobs.id AND misplaced = 2 AND patient_id = ?)"""
    parameters = patient_id, patient_id, record
    transition(db, Trigger.CHANGE_PATIENT, "record = ? AND withdraws IS NULL", parameters, also=changes)
    _list_misplaced(db, record, patient_id)


def _list_misplaced(db: Connection, record: int, patient_id: str | None) -> None:
    sent = db.execute(
        """SELECT messages.id, patient_id FROM jobs CROSS JOIN messages ON job = jobs.id
           WHERE record = ? AND patient_id IS NOT NULL AND receipt != 'refused' AND misplaced < 2""",
        (record,),
    ).fetchall()
    for message, sent_as in sent:
        wrong = history.survivor(db, sent_as) != patient_id
        db.execute("UPDATE messages SET misplaced = ? WHERE id = ?", (Misplaced(wrong), message))
