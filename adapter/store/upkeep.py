"""Expiry, retention and the disk budget. Each call does a bounded amount, so that no event waits long behind it."""

import json
from sqlite3 import Connection
from typing import NamedTuple

from adapter.core.times import DAY
from adapter.store import audit, history, rule_progress, spo2_scales
from adapter.store.jobs import discard_jobs
from adapter.store.schema import Misplaced, Precedence
from adapter.store.states import WAITING, State

CHUNK = 200
_CLOCK_MARKS = 100  # in one period of retention, which they lengthen by at most the gap between two
DISCARDS_KEPT_MS = 90 * DAY
_DELIVERED_WEIGHT = 2  # with its message and answer, against a job that has neither yet
BUDGET = "disk budget"
EXPIRED = "no patient assigned in time"

GIVEN_UP_IN_ORDER = (
    (Precedence.VITALS, State.HELD),
    (Precedence.VITALS, State.QUEUED),
    (Precedence.VITALS, State.PARKED),
    (Precedence.EVENTS, State.HELD),
    (Precedence.EVENTS, State.QUEUED),
    (Precedence.EVENTS, State.PARKED),
)
"""Each oldest first, once the delivered messages and the signal spans are gone."""

# A message under the wrong patient stays until an operator has dealt with it and any withdrawal has gone out.
_MAY_BE_DELETED = f"""NOT EXISTS (
    SELECT 1 FROM messages WHERE job = jobs.id AND (
        misplaced = {Misplaced.LISTED:d} OR misplaced = {Misplaced.RETRACTED:d} AND EXISTS (
            SELECT 1 FROM jobs AS withdrawal WHERE withdrawal.record = jobs.record
                AND withdrawal.withdraws = messages.id AND withdrawal.settled_up IS NULL)))"""


class Limits(NamedTuple):
    keep_delivered_ms: int
    hold_ms: int
    keep_patients_ms: int


def used_bytes(db: Connection) -> int:
    query = """SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(db.execute(query).fetchone()[0])


def backlog_bytes(db: Connection) -> int:
    """An estimate of what cannot be freed without loss: the store's size, shared out over its jobs."""
    counts = dict(db.execute("SELECT state, sum(n) FROM job_counts GROUP BY state"))
    delivered, discarded = counts.pop(State.DELIVERED, 0), counts.pop(State.DISCARDED, 0)
    waiting: int = sum(counts.values())
    return int(used_bytes(db) * waiting / (waiting + discarded + _DELIVERED_WEIGHT * delivered or 1))


def save_clocks(db: Connection, wall_ms: int) -> None:
    """Store the uptime and the wall clock's time, from which the next start goes on."""
    db.execute("REPLACE INTO meta (key, value) VALUES ('uptime', uptime()), ('wall', ?)", (wall_ms,))


def expire(db: Connection, limits: Limits, wall_ms: int) -> bool:
    """Remove some of what is past its time. True if there may be more."""
    expired = 0
    for destination in _destinations(db):
        for precedence in Precedence:
            oldest = f"""jobs.id IN (SELECT id FROM jobs WHERE {WAITING} AND destination = ? AND state = 'held'
                         AND precedence = ? ORDER BY id LIMIT ?) AND queued_up < uptime() - ?"""
            expired += discard_jobs(db, oldest, (destination, precedence, CHUNK, limits.hold_ms), EXPIRED)
    keep_ms = min(limits.keep_delivered_ms, limits.keep_patients_ms)
    if max(expired, _purge_settled(db, keep_ms), _purge_signal_spans(db, keep_ms)) >= CHUNK:
        return True
    db.execute("DELETE FROM episodes WHERE ended_up < uptime() - ?", (DAY,))
    db.execute("DELETE FROM discards WHERE last_up < uptime() - ?", (DISCARDS_KEPT_MS,))
    audit.purge(db, limits.keep_patients_ms)
    rule_progress.purge(db, limits.keep_patients_ms)
    spo2_scales.purge(db, limits.keep_patients_ms)
    if (before_ms := _time_at_least_as_old(db, wall_ms, limits.keep_patients_ms)) is not None:
        history.purge(db, before_ms)
    return False


def _time_at_least_as_old(db: Connection, wall_ms: int, age_ms: int) -> int | None:
    """A time that is at least `age_ms` old even if the clock has jumped; None until the daemon has run that long.

    It is the earliest time that the clock has shown during that much running time, so a jump ahead cannot raise it.
    """
    db.execute(
        """REPLACE INTO clock_marks (marked_up, wall_ms) SELECT uptime(), ?1 WHERE NOT EXISTS (
               SELECT 1 FROM clock_marks WHERE marked_up > uptime() - ?2 AND wall_ms <= ?1)""",
        (wall_ms, age_ms // _CLOCK_MARKS),
    )
    (start_up,) = db.execute(
        "SELECT max(marked_up) FROM clock_marks WHERE marked_up <= uptime() - ?", (age_ms,)
    ).fetchone()
    if start_up is None:
        return None
    db.execute("DELETE FROM clock_marks WHERE marked_up < ?", (start_up,))
    (earliest_ms,) = db.execute("SELECT min(wall_ms) FROM clock_marks").fetchone()
    return min(int(earliest_ms), wall_ms - age_ms)


def enforce_budget(db: Connection, max_bytes: int) -> bool:
    """Give something up if the store is over its budget. True if it did."""
    excess = used_bytes(db) - max_bytes
    if excess <= 0:
        return False
    if delete_oldest_settled(db) or _purge_signal_spans(db, -DAY):
        return True
    count = min(CHUNK, excess // 512 + 1)
    for precedence, state in GIVEN_UP_IN_ORDER:
        waiting = f"FROM jobs WHERE {WAITING} AND destination = ? AND state = '{state}' AND precedence = {precedence:d}"
        heads = [(db.execute(f"SELECT min(id) {waiting}", (name,)).fetchone()[0], name) for name in _destinations(db)]
        if heads := [head for head in heads if head[0]]:
            discard_jobs(db, f"jobs.id IN (SELECT id {waiting} ORDER BY id LIMIT ?)", (min(heads)[1], count), BUDGET)
            return True
    return False


def delete_oldest_settled(db: Connection) -> int:
    """Drop the oldest settled jobs whatever their age, to make room."""
    return _purge_settled(db, -DAY * 365)


def purged_until_ms(db: Connection) -> int:
    """The latest time of measurement among the settled jobs that have been deleted; 0 if none has been."""
    return int(db.execute("SELECT coalesce(max(value), 0) FROM meta WHERE key = 'purged_until'").fetchone()[0])


def _purge_settled(db: Connection, keep_ms: int) -> int:
    """Delete some of the jobs that were settled more than `keep_ms` ago, oldest first, and give their number."""
    oldest = db.execute(
        f"""SELECT id, (SELECT CAST(time_ms AS INTEGER) FROM records WHERE records.id = record) FROM jobs
            WHERE settled_up < (SELECT uptime() - ?) AND {_MAY_BE_DELETED} ORDER BY settled_up LIMIT ?""",
        (keep_ms, CHUNK),
    ).fetchall()
    if not oldest:
        return 0
    jobs, times_ms = zip(*oldest, strict=True)
    until_ms = max(purged_until_ms(db), *(time_ms or 0 for time_ms in times_ms))
    db.execute("REPLACE INTO meta (key, value) VALUES ('purged_until', ?)", (until_ms,))
    return db.execute("DELETE FROM jobs WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(jobs),)).rowcount


def _purge_signal_spans(db: Connection, keep_ms: int) -> int:
    return db.execute(
        """DELETE FROM signal_spans WHERE (bed, device, channel, since_ms) IN (
               SELECT bed, device, channel, since_ms FROM signal_spans WHERE written_up < (SELECT uptime() - ?)
               ORDER BY written_up LIMIT ?)""",
        (keep_ms, CHUNK),
    ).rowcount


def _destinations(db: Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT DISTINCT destination FROM job_counts WHERE n > 0")]
