"""Keeps records with the right patient when the past changes."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from adapter.patients.model import OPERATOR, Movement, Span
from adapter.store import history
from adapter.store.records import occupant
from adapter.store.rows import dicts
from adapter.store.schema import Lane, Misplaced
from adapter.times import FOREVER


def apply_movement(db: Connection, movement: Movement) -> list[str]:
    """Change the history and all that depends on it; gives the beds that changed."""
    spans = history.apply(db, movement)
    rebind(db, spans)
    return sorted({span.bed for span in spans})


def rebind(db: Connection, spans: Iterable[Span]) -> None:
    for span in spans:
        records = db.execute(
            "SELECT id, bound_ms, patient_id, patient FROM records WHERE bed = ? AND bound_ms >= ? AND bound_ms < ?",
            (span.bed, span.since_ms, span.until_ms),
        ).fetchall()
        for record, bound_ms, *was in records:
            _bind(db, record, span.bed, bound_ms, *was)


def mark_clock(db: Connection) -> None:
    """Records up to here were stamped in an earlier run, so no step of the clock from now on applies to them."""
    db.execute("REPLACE INTO meta SELECT 'stamped_after', coalesce(max(id), 0) FROM records")


def correct_times(db: Connection, step_ms: int) -> None:
    """The box's clock was stepped: move what it stamped in this run, unless that has left."""
    records = db.execute(
        """SELECT id, bed, time_ms, bound_ms, patient_id, patient FROM records
           WHERE id > (SELECT value FROM meta WHERE key = 'stamped_after') AND by_gateway
           AND NOT EXISTS (SELECT 1 FROM jobs WHERE record = records.id AND (revision OR settled_up IS NOT NULL))"""
    ).fetchall()
    changes = {bed: _dated_by_box(db, bed) for bed in {record[1] for record in records}}
    for record, bed, time_ms, bound_ms, *was in records:
        # A change by hand was dated by the same wrong clock, so a reading stays on its side of it.
        earliest_ms = max((at_ms for at_ms in changes[bed] if at_ms <= bound_ms), default=-FOREVER)
        latest_ms = min((at_ms - 1 for at_ms in changes[bed] if at_ms > bound_ms), default=FOREVER)
        bound_ms = min(max(time_ms + step_ms, earliest_ms), latest_ms)
        db.execute("UPDATE records SET time_ms = ?, bound_ms = ? WHERE id = ?", (time_ms + step_ms, bound_ms, record))
        _bind(db, record, bed, bound_ms, *was)


def _dated_by_box(db: Connection, bed: str) -> list[int]:
    return [c.at_ms for c in history.changes(db, bed) if c.source == OPERATOR and c.at_ms == c.recorded_ms]


def misplaced(db: Connection, bed: str | None = None) -> list[dict[str, Any]]:
    """The messages that were sent, or possibly sent, under a patient who was not in that bed."""
    return dicts(
        db,
        """SELECT messages.id, job, record, messages.message_id, destination, bed, time_ms, fate,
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
            """INSERT INTO jobs (record, destination, lane, line, state, withdraws, queued_up)
               SELECT record, destination, ?, line, 'queued', ?, uptime() FROM jobs WHERE id = ?""",
            (Lane.VITALS, message["id"], message["job"]),
        )
        # Unless a later message has already brought them to the right patient, the readings go again.
        db.execute(
            """UPDATE jobs SET series = series + 1, afresh = 1, settled_up = NULL, queued_up = uptime(), state = ?
               WHERE id = ? AND state != 'discarded' AND revision = (SELECT revision FROM messages WHERE id = ?)""",
            ("queued" if message["belongs_to"] else "held", message["job"], message["id"]),
        )
    return len(listed)


def _bind(db: Connection, record: int, bed: str, bound_ms: int, old_id: str | None, old: bytes | None) -> None:
    patient_id, patient = occupant(db, bed, bound_ms)
    if patient == old:
        return
    db.execute("UPDATE records SET patient_id = ?, patient = ? WHERE id = ?", (patient_id, patient, record))
    if patient_id == old_id:
        return
    # What was held, or parked under another patient, has a new chance.
    db.execute(
        """UPDATE jobs SET afresh = 1, state = 'queued', reason = ''
           WHERE record = ? AND settled_up IS NULL AND withdraws IS NULL""",
        (record,),
    )
    sent = db.execute(
        """SELECT messages.id, patient_id FROM jobs CROSS JOIN messages ON job = jobs.id
           WHERE record = ? AND patient_id IS NOT NULL AND fate != 'refused' AND misplaced < 2""",
        (record,),
    ).fetchall()
    for message, sent_as in sent:
        wrong = history.survivor(db, sent_as) != patient_id
        db.execute("UPDATE messages SET misplaced = ? WHERE id = ?", (Misplaced(wrong), message))
