"""Keeps records with the right patient when the past changes.

A change can reach a stay of many thousand records, and no event may wait for that. So it is noted in `rebinds`, and
done a few records at a time. Until that is done, each job is checked as it is about to leave.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from sqlite3 import Connection

from adapter.core.entities import Patient
from adapter.core.times import FOREVER, HOUR
from adapter.patients.model import Kind, Movement
from adapter.patients.subjects import device_of, device_subject
from adapter.store import history, misplaced, spo2_scales
from adapter.store.checksums import intact
from adapter.store.history.tables import purged_until
from adapter.store.records import Binding, Body, binding_of, decode_body
from adapter.store.states import Trigger, transition

CHUNK = 25
"""Records for one commit. An event may wait for a few such commits."""
_MARGIN_MS = HOUR
"""How far a record's other possible time may lie from its own."""
_SELECTORS = {
    "bed": "bed = ?",
    "device": "device = ? AND follows_patient",
    "held": "bed = ? AND hold != ''",
    "held device": "device = ? AND follows_patient AND hold != ''",
    "following": "patient_id = ? AND follows_patient",
    "naming": "named_id = ?",
    "naming and following": "named_id = ? AND +follows_patient",
}
"""The ways to pick the records that a change may concern. Each has its index."""


def apply_movement(db: Connection, movement: Movement) -> history.Changes:
    """Change the history, and begin to bring the records into line with it."""
    changes = history.apply(db, movement)
    for reused_key, former_owner in changes.reused_ids.items():
        spo2_scales.hand_over(db, reused_key, former_owner)
    tasks = list(dict.fromkeys(_concerned(db, changes)))
    db.executemany("INSERT INTO rebinds (selector, key, since_ms, until_ms) VALUES (?, ?, ?, ?)", tasks)
    continue_rebinding(db)
    if any(part.kind == Kind.MERGE for part in (movement, *movement.along)):
        for message in misplaced.listed(db):  # the wrong patient may turn out to be the right one
            misplaced.review(db, message["record"], message["belongs_to"])
    return changes


def continue_rebinding(db: Connection) -> bool:
    """Bind again some of the records that wait for that. True if more do."""
    room = CHUNK
    for task, selector, key, since_ms, until_ms, after in db.execute(
        "SELECT id, selector, key, since_ms, until_ms, after FROM rebinds ORDER BY id"
    ).fetchall():
        found = db.execute(
            f"""SELECT id, patient_time_ms FROM records WHERE {_SELECTORS[selector]}
                AND patient_time_ms >= ?2 AND patient_time_ms < ?3 AND (patient_time_ms > ?2 OR id > ?4)
                ORDER BY patient_time_ms, id LIMIT ?5""",
            (key, since_ms, until_ms, after, room),
        ).fetchall()
        rebind(db, [record for record, _ in found])
        if not (room := room - len(found)):
            db.execute("UPDATE rebinds SET after = ?, since_ms = ? WHERE id = ?", (*found[-1], task))
            return True
        db.execute("DELETE FROM rebinds WHERE id = ?", (task,))
    return False


def catch_up(db: Connection, jobs: Collection[int]) -> bool:
    """Bring the records of jobs that are about to leave into line, ahead of their turn. True if any changed."""
    if not (jobs and db.execute("SELECT 1 FROM rebinds").fetchone()):
        return False
    query = "SELECT record FROM jobs WHERE id IN (SELECT value FROM json_each(?))"
    return rebind(db, [record for (record,) in db.execute(query, (json.dumps(list(jobs)),))])


def rebind(db: Connection, records: Sequence[int]) -> bool:
    """Decide anew whose these records are. True if any changed."""
    if not records:
        return False
    rows = db.execute(
        f"""SELECT id, time_ms, patient_time_ms, body, patient_id, patient, bed, hold FROM records
            WHERE id IN (SELECT value FROM json_each(?)) AND {intact("records")}""",
        (json.dumps(list(records)),),
    ).fetchall()
    lookup, any_changed = history.Lookup(db), False
    for record, time_ms, patient_time_ms, stored_body, *columns in rows:
        old, body = Binding(*columns), decode_body(stored_body)
        new = binding_of(lookup, old.bed, time_ms, patient_time_ms, body)
        if new != old and (new.patient or not _is_purged(db, old.bed, patient_time_ms, body)):
            _store(db, record, old, new)
            any_changed = True
    return any_changed


def _concerned(db: Connection, changes: history.Changes) -> Iterator[tuple[str, str, int, int]]:
    """The selector, key and period of all records whose patient may have changed."""
    for span in changes.spans:
        device, period = device_of(span.bed), (span.since_ms - _MARGIN_MS, span.until_ms + _MARGIN_MS)
        yield ("device", device, *period) if device else ("bed", span.bed, *period)
        if device:  # its readings may be in the scores and strips of its patient's bed
            itineraries = filter(None, map(history.Lookup(db).itinerary, sorted(changes.patients)))
            yield from (("bed", bed, *period) for itinerary in itineraries for bed in itinerary.beds)
    for subject in sorted(changes.subjects):
        device = device_of(subject)
        yield ("held device", device, -FOREVER, FOREVER) if device else ("held", subject, -FOREVER, FOREVER)
    for patient in sorted(changes.patients):
        selector = "naming" if patient in changes.newly_known else "naming and following"
        for key in (patient, *history.retired_keys(db, patient)):
            yield "following", key, -FOREVER, FOREVER
            yield selector, Patient("").with_key(key).id, -FOREVER, FOREVER


def _is_purged(db: Connection, bed: str, time_ms: int, body: Body) -> bool:
    """Whether the history of that time has been purged. A record in a long backlog then keeps its patient."""
    subjects = [device_subject(name) if it.follows_patient else bed for name, it in body.evidence.items()] or [bed]
    return any(time_ms < (purged_until(db, subject) or -FOREVER) for subject in subjects)


def _store(db: Connection, record: int, old: Binding, new: Binding) -> None:
    db.execute("UPDATE records SET patient_id = ?, patient = ?, bed = ?, hold = ? WHERE id = ?", (*new, record))
    if (new.patient_id, new.hold) == (old.patient_id, old.hold):
        return
    # What was held, or parked under another patient, has a new chance. What is nobody's now has a full time to be
    # held. What was withdrawn from this patient needs a new series, or the receiver would take it for the withdrawn.
    changes = """outdated = 1, queued_up = CASE WHEN ? IS NULL THEN uptime() ELSE queued_up END,
        series = series + EXISTS (SELECT 1 FROM messages WHERE job = jobs.id AND misplaced = 2 AND patient_id = ?)"""
    parameters = new.patient_id, new.patient_id, record
    transition(db, Trigger.CHANGE_PATIENT, "record = ? AND withdraws IS NULL", parameters, also=changes)
    misplaced.review(db, record, new.patient_id)
