"""Finds damage in the store, and deals with the kind that stays within one reading.

A damaged record is erased and its jobs are parked. A damaged message parks its job when it is next needed. Anything
else, such as a broken page, index or stay, raises `StoreDamaged` or an error of SQLite's, and leads to `salvage`.
"""

import json
import logging
from collections.abc import Collection
from sqlite3 import Connection

from adapter.core.times import DAY
from adapter.store import checksums
from adapter.store.checksums import NEVER_RIGHT, StoreDamaged, intact, require_intact
from adapter.store.states import WAITING, WAITING_STATES, State, Trigger, transition

log = logging.getLogger(__name__)

DAMAGED = "it was damaged on the disk"
"""The reason with which a job is parked."""
READ_AT_START = ("meta", "devices", "episodes", "discards", "rebinds", "merges", "bed_periods", "beds_purged")
_EMPTY = b"{}"
_LATEST_MS = 200 * 365 * DAY


def is_sound_job() -> str:
    """The SQL condition that a job matches its checksum, and that the columns outside the checksum make sense."""
    waiting, settled = (
        ", ".join(f"'{it}'" for it in State if (it in WAITING_STATES) is wanted) for wanted in (True, False)
    )
    has_state = f"iif({WAITING}, state IN ({waiting}), state IN ({settled})) IS true"
    return f"({has_state} AND typeof(reason) = 'text' AND {intact('jobs')})"


def check_at_start(db: Connection) -> None:
    """Check the small tables that the daemon starts from. The cost does not depend on the backlog."""
    for table in (*READ_AT_START, "job_counts"):
        _require_sound_pages(db, f"PRAGMA integrity_check({table})")
    for table in READ_AT_START:
        require_intact(db, table)


def park_damaged(db: Connection, jobs: Collection[int]) -> set[int]:
    """Check queued jobs before they leave. Park those whose record is damaged, and give their ids."""
    # An index that leads to the wrong row would have the emitter read another record in this one's place.
    is_found = "(SELECT id FROM records AS found WHERE found.external_id = records.external_id) IS records.id"
    rows = db.execute(
        f"""SELECT jobs.id, record, {is_sound_job()} AND state = 'queued' AND NOT {intact("records")}
            FROM json_each(?) CROSS JOIN jobs NOT INDEXED ON jobs.id = value CROSS JOIN records ON records.id = record
            WHERE NOT ({is_sound_job()} AND state = 'queued' AND {intact("records")} AND {is_found})""",
        (json.dumps(list(jobs)),),
    ).fetchall()
    if not all(only_the_record for _, _, only_the_record in rows):
        raise StoreDamaged("a queued job, or an index that leads to it, is not as it was written")
    erase_records(db, [record for _, record, _ in rows])
    for job, _, _ in rows:  # one that stayed queued would be taken again without end
        if db.execute("SELECT 1 FROM jobs WHERE id = ? AND state = 'queued'", (job,)).fetchone():
            raise StoreDamaged("the index from a damaged record to its job is not as it was written")
    return {job for job, _, _ in rows}


def erase_records(db: Connection, records: Collection[int]) -> None:
    """Take the values and the patient out of damaged records, so that nobody relies on them, and park their jobs.

    Bed, device and time stay as far as they can be read, to give a person a hint of what was lost.
    """
    texts = ", ".join(f"coalesce(CAST({it} AS TEXT), '')" for it in ("device", "bed", "kind", "message_id"))
    for record in records:
        row = db.execute(f"SELECT time_ms, patient_time_ms, {texts} FROM records WHERE id = ?", (record,)).fetchone()
        if not row:  # it has been purged since it was found
            continue
        times = (it if isinstance(it, int) and 0 <= it < _LATEST_MS else 0 for it in row[:2])
        db.execute(
            """UPDATE records SET time_ms = ?, patient_time_ms = ?, device = ?, bed = ?, kind = ?, message_id = ?,
                   patient_id = NULL, patient = NULL, named_id = NULL, hold = '', body = ? WHERE id = ?""",
            (*times, *row[2:], _EMPTY, record),
        )
        db.execute("UPDATE records SET checksum = ? WHERE id = ?", (NEVER_RIGHT, record))
        for (job,) in db.execute(f"SELECT id FROM jobs WHERE record = ? AND {WAITING}", (record,)).fetchall():
            transition(db, Trigger.DAMAGE, "id = ?", (job,), reason=DAMAGED)
            log.error("message %d is parked: %s", job, DAMAGED)


def damaged_records(db: Connection) -> list[int]:
    """The records that do not match their checksums, and have not been erased yet."""
    query = f"SELECT id FROM records NOT INDEXED WHERE NOT {intact('records')} AND body IS NOT ?"
    return [record for (record,) in db.execute(query, (_EMPTY,))]


def inspect(db: Connection) -> list[int]:
    """Read the whole store. Give the records to be erased, or raise if there is wider damage."""
    _require_sound_pages(db, "PRAGMA integrity_check(1)")
    for table in checksums.TABLES.keys() - {"records", "jobs", "messages"}:
        require_intact(db, table)
    has_record = "EXISTS (SELECT 1 FROM records WHERE records.id = record)"
    if db.execute(f"SELECT 1 FROM jobs NOT INDEXED WHERE NOT ({is_sound_job()} AND {has_record})").fetchone():
        raise StoreDamaged("a job is not as it was written")
    counted = db.execute("SELECT destination, state, count(*) FROM jobs GROUP BY 1, 2").fetchall()
    if set(counted) != set(db.execute("SELECT destination, state, n FROM job_counts WHERE n IS NOT 0")):
        raise StoreDamaged("the jobs are not as many as were counted")
    return damaged_records(db)


def _require_sound_pages(db: Connection, check: str) -> None:
    if db.execute(check).fetchall() != [("ok",)]:
        raise StoreDamaged("SQLite finds a broken page or index")
