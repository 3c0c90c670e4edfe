"""What became of records at each destination, for the page's view of one bed. Every query reads only a few rows."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from adapter.store.checksums import intact
from adapter.store.records import Body, decode_body
from adapter.store.schema import Misplaced

MOST_RECORDS = 40


class Outcome(NamedTuple):
    destination: str
    state: str
    reason: str
    """Its first line, which is in our own words and so holds no patient data."""
    is_misplaced: bool


class RecentRecord(NamedTuple):
    time_ms: int
    device: str
    patient_id: str | None
    body: Body | None
    """None for a strip, which is slow to decode."""
    outcomes: list[Outcome]


def latest_at_bed(db: Connection, bed: str, since_ms: int, until_ms: int) -> list[RecentRecord]:
    return _latest(db, "bed = ?", bed, since_ms, until_ms)


def latest_of_device(db: Connection, device: str, since_ms: int, until_ms: int) -> list[RecentRecord]:
    """The latest records of a device that follows patients."""
    return _latest(db, "device = ? AND follows_patient", device, since_ms, until_ms)


def outcomes_of(db: Connection, external_ids: Iterable[str]) -> dict[str, list[Outcome]]:
    """By external id, the outcomes of those records that are stored."""
    query = "SELECT id FROM records WHERE external_id = ?"
    return {name: _outcomes(db, record) for name in external_ids for (record,) in db.execute(query, (name,)).fetchall()}


def stored_body(db: Connection, external_id: str) -> bytes | None:
    """A record's body as it is stored; None if the record is gone or damaged."""
    query = f"SELECT body FROM records WHERE external_id = ? AND {intact('records')}"
    row = db.execute(query, (external_id,)).fetchone()
    return row[0] if row else None


def _latest(db: Connection, where: str, key: str, since_ms: int, until_ms: int) -> list[RecentRecord]:
    """Load records, newest first. A damaged one is left out: `status` reports it."""
    rows = db.execute(
        f"""SELECT id, time_ms, device, patient_id, iif(kind = 'strip', NULL, body) FROM records
            WHERE {where} AND patient_time_ms >= ? AND patient_time_ms < ? AND {intact("records")}
            ORDER BY patient_time_ms DESC, id DESC LIMIT {MOST_RECORDS}""",
        (key, since_ms, until_ms),
    ).fetchall()
    return [
        RecentRecord(time_ms, device, patient_id, decode_body(body) if body else None, _outcomes(db, record))
        for record, time_ms, device, patient_id, body in rows
    ]


def _outcomes(db: Connection, record: int) -> list[Outcome]:
    rows = db.execute(
        f"""SELECT destination, state, reason,
                   EXISTS (SELECT 1 FROM messages WHERE job = jobs.id AND misplaced = {Misplaced.LISTED})
            FROM jobs WHERE record = ? AND withdraws IS NULL AND {intact("jobs")} ORDER BY destination""",
        (record,),
    )
    return [Outcome(name, state, reason.partition("\n")[0], bool(listed)) for name, state, reason, listed in rows]
