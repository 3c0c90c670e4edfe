"""The queue: taking jobs, noting what leaves the box, and settling it."""

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from sqlite3 import Connection
from typing import NamedTuple

from adapter.core.times import DAY, FOREVER
from adapter.patients.attribution import IN_DOUBT
from adapter.store.checksums import StoreDamaged, intact
from adapter.store.integrity import park_damaged
from adapter.store.payloads import pack, unpack
from adapter.store.schema import Receipt
from adapter.store.states import WAITING, State, Trigger, transition

_RECENT_MESSAGES = 20_000
_LISTED = "id IN (SELECT value FROM json_each(?))"


class Job(NamedTuple):
    id: int
    precedence: int
    order_key: str
    sequence: int
    revision: int
    outdated: bool
    series: int
    withdraws: int | None
    external_id: str
    mapped_id: str
    kind: str
    device: str
    bed: str
    time_ms: int
    patient_id: str | None
    body: bytes
    hold: str


class Message(NamedTuple):
    message_id: str
    built_ms: int
    receipt: Receipt | None
    """None for one that has never left."""
    payload: bytes


class Ready(NamedTuple):
    """A message that is ready to leave, with its job."""

    job: Job
    revision: int
    message: Message


class AttemptResult(NamedTuple):
    """What became of an attempt, or of a message that was made ready and then not tried."""

    job: int
    revision: int
    receipt: Receipt | None
    state: State = State.QUEUED
    reason: str = ""
    answer: str = ""
    answered_ms: int | None = None


class Blocked(NamedTuple):
    """Whose jobs are to be passed over for now. A withdrawal does not wait for the right patient."""

    order_keys: Collection[tuple[int, str]] = ()
    patients: Collection[str] = ()
    jobs: Collection[int] = ()
    """Those whose messages are ready already."""


def next_jobs(db: Connection, destination: str, blocked: Blocked, limit: int) -> list[Job]:
    """The first queued jobs that are not blocked, events before vitals. None is damaged."""
    while True:
        taken = _first_queued(db, destination, blocked, limit)
        if not taken and not any(blocked):
            _require_none_queued(db, destination)
        if not taken or not park_damaged(db, [job.id for job in taken]):
            return taken


def _require_none_queued(db: Connection, destination: str) -> None:
    """A damaged entry in the index ends a search early, with no error, and would hide all the jobs behind it."""
    query = "SELECT 1 FROM job_counts WHERE destination = ? AND state = 'queued' AND n > 0"
    if db.execute(query, (destination,)).fetchone():
        raise StoreDamaged("jobs are counted as queued, and cannot be found")


def _first_queued(db: Connection, destination: str, blocked: Blocked, limit: int) -> list[Job]:
    order_keys = [f"{precedence:d}{order_key}" for precedence, order_key in blocked.order_keys]
    rows = db.execute(
        f"""SELECT jobs.id, precedence, order_key, sequence, revision, outdated, series, withdraws,
                   external_id, message_id, kind, device, bed, time_ms, patient_id, body, hold
            FROM jobs JOIN records ON records.id = record
            WHERE {WAITING} AND destination = ? AND state = 'queued'
              AND precedence || order_key NOT IN (SELECT value FROM json_each(?))
              AND (withdraws OR coalesce(patient_id, '') NOT IN (SELECT value FROM json_each(?)))
              AND jobs.id NOT IN (SELECT value FROM json_each(?))
            ORDER BY precedence, jobs.id LIMIT ?""",
        (destination, *(json.dumps(list(it)) for it in (order_keys, blocked.patients, blocked.jobs)), limit),
    )
    return list(map(Job._make, rows))


def last_message(db: Connection, job: Job) -> Message | None:
    """The job's latest message. If that is damaged or lost, its payload is empty."""
    if not job.revision:
        return None
    row = db.execute(
        f"""SELECT message_id, built_ms, receipt, payload FROM messages
            WHERE job = ? AND revision = ? AND {intact("messages")}""",
        (job.id, job.revision),
    ).fetchone()
    if row and row[2] in list(Receipt):
        return Message(row[0], row[1], Receipt(row[2]), unpack(row[3]))
    return Message("", 0, Receipt.UNKNOWN, b"")


def next_revisions(db: Connection, taken: Iterable[Job]) -> dict[int, int]:
    """By job, the number for its next new message. After a restore it lies beyond those that the lost box used."""
    meta = dict(db.execute("SELECT key, value FROM meta WHERE key IN ('first_revision', 'first_revision_until')"))
    first, until_ms = meta.get("first_revision", 0), meta.get("first_revision_until", -FOREVER)
    return {job.id: max(job.revision + 1, first if job.time_ms < until_ms else 0) for job in taken}


def sent_payload(db: Connection, message: int) -> bytes:
    row = db.execute(f"SELECT payload FROM messages WHERE id = ? AND {intact('messages')}", (message,)).fetchone()
    if row and (payload := unpack(row[0])):
        return payload
    raise ValueError("the message that it withdraws is damaged")


def note_leaving(db: Connection, batch: Sequence[Ready]) -> None:
    """Store these messages as possibly sent, which they are from this commit on."""
    if not batch:
        return
    values: list[object] = []
    by_revision: dict[int, list[int]] = {}
    for job, revision, (message_id, built_ms, _, payload) in batch:
        values += job.id, revision, message_id, built_ms, None if job.withdraws else job.patient_id, pack(payload)
        if revision != job.revision or job.outdated:
            by_revision.setdefault(revision, []).append(job.id)
    # A statement that sets off triggers first copies each page that it changes, so one statement takes all rows.
    rows = ", ".join([f"(?, ?, ?, ?, ?, ?, '{Receipt.UNKNOWN}')"] * len(batch))
    db.execute(
        f"""INSERT INTO messages (job, revision, message_id, built_ms, patient_id, payload, receipt)
            VALUES {rows} ON CONFLICT DO UPDATE SET receipt = excluded.receipt""",
        values,
    )
    for revision, ids in by_revision.items():
        db.execute(f"UPDATE jobs SET revision = ?, outdated = 0 WHERE {_LISTED}", (revision, json.dumps(ids)))


def settle(db: Connection, results: Iterable[AttemptResult]) -> None:
    """Record what became of attempts. Neighbours that ended alike share their statements."""
    for (receipt, state, reason), group in groupby(results, attrgetter("receipt", "state", "reason")):
        alike = list(group)
        if receipt is None:
            _forget_messages(db, alike)
        else:
            _note_receipts(db, receipt, alike)
        if state is not State.QUEUED:
            # A job that changed patient meanwhile is `outdated`, and stays queued.
            trigger = Trigger.ACCEPT if state is State.DELIVERED else Trigger.PARK
            ids = json.dumps([result.job for result in alike])
            transition(db, trigger, f"{_LISTED} AND NOT outdated", (ids,), reason=reason)


def _forget_messages(db: Connection, results: Sequence[AttemptResult]) -> None:
    """Delete messages that never left. Their jobs are rendered anew when their turn comes again."""
    keys = [(result.job, result.revision) for result in results]
    db.executemany("DELETE FROM messages WHERE job = ? AND revision = ? AND misplaced < 2", keys)
    db.executemany(
        """UPDATE jobs SET outdated = 1, revision = coalesce(
               (SELECT max(revision) FROM messages WHERE job = ?1 AND revision < ?2), ?2 - 1)
           WHERE id = ?1 AND revision = ?2""",
        keys,
    )


def _note_receipts(db: Connection, receipt: Receipt, results: Sequence[AttemptResult]) -> None:
    db.executemany(
        f"""UPDATE messages SET receipt = '{receipt}', answered_ms = coalesce(?1, answered_ms),
                answer = iif(?1 IS NULL, answer, ?2) WHERE job = ?3 AND revision = ?4""",
        [(result.answered_ms, result.answer, result.job, result.revision) for result in results],
    )
    if receipt is Receipt.REFUSED:  # what the receiver does not have is in nobody's chart
        db.executemany(
            "UPDATE messages SET misplaced = 0 WHERE job = ? AND revision = ? AND misplaced = 1",
            [(result.job, result.revision) for result in results],
        )


def move(db: Connection, job: int, state: State, reason: str = "") -> None:
    """Hold or park a queued job."""
    transition(db, Trigger.HOLD if state == State.HELD else Trigger.PARK, "id = ?", (job,), reason=reason)


def park_delivered(db: Connection, destination: str, message_id: str, reason: str, answer: str) -> bool:
    """Park a message that the receiver has refused after taking it. False if it is not among the recent ones."""
    row = db.execute(
        """SELECT messages.id, job FROM messages CROSS JOIN jobs ON jobs.id = job
           WHERE messages.id > (SELECT max(id) FROM messages) - ? AND message_id = ? AND destination = ?""",
        (_RECENT_MESSAGES, message_id, destination),
    ).fetchone()
    if row:
        db.execute("UPDATE messages SET receipt = ?, answer = ? WHERE id = ?", (Receipt.UNKNOWN, answer, row[0]))
        transition(db, Trigger.LATE_REJECTION, "id = ?", (row[1],), reason=reason)
    return bool(row)


def release_held(db: Connection, destination: str) -> None:
    """Queue again what a destination held only because of its `unassigned`, which may have changed."""
    where = "destination = ? AND series = 0 AND reason IN ('', ?)"
    transition(db, Trigger.STOP_HOLDING, where, (destination, IN_DOUBT))


def discard_jobs(db: Connection, where: str, parameters: Sequence[object], cause: str) -> int:
    """Give up the waiting jobs that a condition on `jobs` picks, and count them with their time range."""
    picked = f"FROM jobs JOIN records ON records.id = record WHERE {WAITING} AND {where}"
    query = f"SELECT destination, count(*), min(time_ms), max(time_ms) {picked} GROUP BY destination"
    groups = db.execute(query, parameters).fetchall()
    for destination, count, first_ms, last_ms in groups:
        count_discards(db, destination, cause, count, first_ms, last_ms)
    return transition(db, Trigger.DISCARD, f"id IN (SELECT jobs.id {picked})", parameters, reason=cause)


def count_discards(db: Connection, destination: str, cause: str, count: int, first_ms: int, last_ms: int) -> None:
    db.execute(
        """INSERT INTO discards (destination, cause, day_up, n, first_ms, last_ms, last_up)
           VALUES (?, ?, uptime() / ?, ?, ?, ?, uptime()) ON CONFLICT DO UPDATE SET
           n = n + excluded.n, first_ms = min(first_ms, excluded.first_ms), last_ms = max(last_ms, excluded.last_ms),
           last_up = excluded.last_up""",
        (destination, cause, DAY, count, first_ms, last_ms),
    )
