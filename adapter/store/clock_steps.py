"""Corrects the records that the box's clock stamped, when that clock is stepped."""

from sqlite3 import Connection

from adapter.core.times import FOREVER
from adapter.patients.model import OPERATOR, Change
from adapter.patients.subjects import device_subject
from adapter.store import binding, history

_HAS_OTHER_TIME = "(instr(body, 'other_ms') OR instr(body, 'earliest_ms') OR instr(body, 'sample_times'))"
_WITHOUT_OTHER_TIME = "CAST(json_remove(CAST(body AS TEXT), '$.other_ms', '$.earliest_ms', '$.sample_times') AS BLOB)"


def mark_clock(db: Connection) -> None:
    """Mark the records so far as an earlier run's, so that no later step of the clock applies to them."""
    db.execute("REPLACE INTO meta (key, value) SELECT 'stamped_after', coalesce(max(id), 0) FROM records")


def correct_times(db: Connection, step_ms: int) -> None:
    """Move what the box's clock stamped in this run by the step that it has made, unless that has left."""
    records = db.execute(
        """SELECT id, bed, device, follows_patient, time_ms, patient_time_ms FROM records
           WHERE id > (SELECT value FROM meta WHERE key = 'stamped_after') AND by_gateway
           AND NOT EXISTS (SELECT 1 FROM jobs WHERE record = records.id AND (revision OR settled_up IS NOT NULL))"""
    ).fetchall()
    changes: dict[str, list[Change]] = {}
    for record, bed, device, follows_patient, time_ms, patient_time_ms in records:
        if (subject := device_subject(device) if follows_patient else bed) not in changes:
            changes[subject] = history.changes_of(db, subject)
        earliest_ms, latest_ms = _known_to_lie_between(changes[subject], time_ms, patient_time_ms)
        patient_time_ms = min(max(time_ms + step_ms, earliest_ms), latest_ms)
        db.execute(
            "UPDATE records SET time_ms = ?, patient_time_ms = ? WHERE id = ?",
            (time_ms + step_ms, patient_time_ms, record),
        )
        # Its other time came from the same clock, and cannot be compared with the corrected one.
        db.execute(
            f"UPDATE records SET body = {_WITHOUT_OTHER_TIME} WHERE id = ? AND {_HAS_OTHER_TIME}",
            (record,),
        )
    binding.rebind(db, [record for record, *_ in records])


def _known_to_lie_between(changes: list[Change], time_ms: int, patient_time_ms: int) -> tuple[int, int]:
    """The times between which a reading is known to lie.

    The new clock may be wrong too, so a step never takes a reading across a change that it is known to follow.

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
