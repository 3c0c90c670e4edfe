"""The queue: taking jobs, noting what leaves the box, and settling it."""

import json
import zlib
from collections.abc import Collection, Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from adapter.core.times import DAY
from adapter.store.checksums import intact
from adapter.store.integrity import park_damaged
from adapter.store.schema import Receipt
from adapter.store.states import WAITING, State, Trigger, transition

_RECENT_MESSAGES = 20_000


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


def next_jobs(db: Connection, destination: str, blocked: Blocked, limit: int) -> list[Job]:
    """The first queued jobs that are not blocked, events before vitals. None is damaged."""
    while True:
        taken = _first_queued(db, destination, blocked, limit)
        if not taken or not park_damaged(db, [job.id for job in taken]):
            return taken


def _first_queued(db: Connection, destination: str, blocked: Blocked, limit: int) -> list[Job]:
    order_keys = [f"{precedence:d}{order_key}" for precedence, order_key in blocked.order_keys]
    rows = db.execute(
        f"""SELECT jobs.id, precedence, order_key, sequence, revision, outdated, series, withdraws,
                   external_id, message_id, kind, device, bed, time_ms, patient_id, body, hold
            FROM jobs JOIN records ON records.id = record
            WHERE {WAITING} AND destination = ? AND state = 'queued'
              AND precedence || order_key NOT IN (SELECT value FROM json_each(?))
              AND (withdraws OR coalesce(patient_id, '') NOT IN (SELECT value FROM json_each(?)))
            ORDER BY precedence, jobs.id LIMIT ?""",
        (destination, json.dumps(order_keys), json.dumps(list(blocked.patients)), limit),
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


def next_revision(db: Connection, job: Job) -> int:
    """The number for the job's next new message. After a restore it lies beyond those that the lost box used."""
    query = """SELECT coalesce(max(value), 0) FROM meta WHERE key = 'first_revision'
               AND (SELECT value FROM meta WHERE key = 'first_revision_until') > ?"""
    return max(job.revision + 1, int(db.execute(query, (job.time_ms,)).fetchone()[0]))


def sent_payload(db: Connection, message: int) -> bytes:
    row = db.execute(f"SELECT payload FROM messages WHERE id = ? AND {intact('messages')}", (message,)).fetchone()
    if row and (payload := unpack(row[0])):
        return payload
    raise ValueError("the message that it withdraws is damaged")


def unpack(stored: bytes) -> bytes:
    """Empty if its checksum is wrong: SQLite does not notice damage inside a value."""
    try:
        return zlib.decompress(stored)
    except (zlib.error, TypeError):
        return b""


def note_leaving(db: Connection, job: Job, revision: int, message: Message) -> None:
    """From this commit on, the receiver may have the message."""
    db.execute(
        """INSERT INTO messages (job, revision, message_id, built_ms, patient_id, receipt, payload)
           VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET receipt = excluded.receipt""",
        (
            *(job.id, revision, message.message_id, message.built_ms, None if job.withdraws else job.patient_id),
            *(Receipt.UNKNOWN, zlib.compress(message.payload, 1)),
        ),
    )
    if revision != job.revision or job.outdated:
        db.execute("UPDATE jobs SET revision = ?, outdated = 0 WHERE id = ?", (revision, job.id))


def settle(db: Connection, results: Iterable[AttemptResult]) -> None:
    for s in results:
        if s.receipt is None:
            db.execute("DELETE FROM messages WHERE job = ? AND revision = ? AND misplaced < 2", (s.job, s.revision))
            db.execute(
                """UPDATE jobs SET outdated = 1, revision = coalesce(
                       (SELECT max(revision) FROM messages WHERE job = ?1 AND revision < ?2), ?2 - 1)
                   WHERE id = ?1 AND revision = ?2""",
                (s.job, s.revision),
            )
        else:
            db.execute(
                """UPDATE messages SET receipt = ?1, answered_ms = coalesce(?2, answered_ms),
                       answer = CASE WHEN ?2 IS NULL THEN answer ELSE ?3 END,
                       misplaced = CASE WHEN ?1 = 'refused' AND misplaced = 1 THEN 0 ELSE misplaced END
                   WHERE job = ?4 AND revision = ?5""",
                (s.receipt, s.answered_ms, s.answer, s.job, s.revision),
            )
        if s.state is not State.QUEUED:
            # A job that changed patient meanwhile is `outdated`, and stays queued.
            trigger = Trigger.ACCEPT if s.state is State.DELIVERED else Trigger.PARK
            transition(db, trigger, "id = ? AND NOT outdated", (s.job,), reason=s.reason)


def move(db: Connection, job: int, state: State, reason: str = "") -> None:
    """Hold or park a queued job."""
    transition(db, Trigger.HOLD if state == State.HELD else Trigger.PARK, "id = ?", (job,), reason=reason)


def park_delivered(db: Connection, destination: str, message_id: str, reason: str, answer: str) -> bool:
    """The receiver has refused a message that it had taken. False if that is not among the recent ones."""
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
    """For a destination that no longer holds what has no patient."""
    transition(db, Trigger.STOP_HOLDING, "destination = ? AND series = 0 AND reason = ''", (destination,))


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
