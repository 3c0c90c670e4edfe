"""What an operator asks of the queue, and does to it."""

import json
from sqlite3 import Connection
from typing import Any

from msgspec import DecodeError

from adapter.store import history
from adapter.store.jobs import WAITING, discard_jobs, unpack
from adapter.store.pipeline_state import known_devices, last_events
from adapter.store.records import Body, decode_body
from adapter.store.rows import dicts
from adapter.store.schema import Precedence
from adapter.store.upkeep import backlog_bytes, used_bytes

OPERATOR = "operator"
EMPTY_SUMMARY: dict[str, Any] = {
    **{key: {} for key in ("counts", "oldest", "parked_for", "conflicts")},
    **dict.fromkeys(("misplaced", "used_bytes", "backlog_bytes"), 0),
    "discards": [],
}
# `bound_ms` and `fate` are the released names of two columns in `--json` output.
_JOBS = """SELECT jobs.id, destination, state, reason, device, bed, time_ms, patient_id, body,
                  patient_time_ms AS bound_ms,
                  CASE WHEN withdraws THEN 'withdrawal' ELSE kind END AS kind
           FROM jobs JOIN records ON records.id = record"""


def summary(db: Connection, now_ms: int) -> dict[str, Any]:
    """The store's part of `status`. Its cost does not grow with the backlog."""
    counts: dict[str, dict[str, int]] = {}
    for destination, state, n in db.execute("SELECT destination, state, n FROM job_counts WHERE n > 0"):
        counts.setdefault(destination, {})[state] = n
    return {
        "counts": counts,
        "oldest": {destination: _oldest(db, destination) for destination in counts},
        "parked_for": {name: _parked_for(db, name) for name, states in counts.items() if "parked" in states},
        "discards": dicts(
            db,
            """SELECT destination, cause, n AS count, first_ms, last_ms, uptime() - last_up AS age_ms
               FROM discards ORDER BY last_up""",
        ),
        "misplaced": count_misplaced(db),
        "conflicts": history.conflicts(db, now_ms),
        "used_bytes": used_bytes(db),
        "backlog_bytes": backlog_bytes(db),
    }


def count_misplaced(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM messages WHERE misplaced = 1").fetchone()[0])


def summary_at_rest(db: Connection, now_ms: int) -> dict[str, Any]:
    """With what the pipeline would add if it ran."""
    return summary(db, now_ms) | {
        "devices": [device for device in known_devices(db) if device.entry],
        "events": [event for event in last_events(db) if event.phase != "end"],
    }


def list_jobs(db: Connection, states: list[str], destination: str | None, limit: int) -> list[dict[str, Any]]:
    """The oldest waiting jobs in each of these states."""
    jobs = []
    for name, state in db.execute("SELECT destination, state FROM job_counts WHERE n > 0").fetchall():
        if state in states and destination in (None, name):
            query = f"{_JOBS} WHERE {WAITING} AND destination = ? AND state = ? ORDER BY precedence, jobs.id LIMIT ?"
            jobs += dicts(db, query, name, state, limit)
    jobs.sort(key=lambda job: (states.index(job["state"]), job["id"]))
    return [_described(db, job) for job in jobs[:limit]]


def show_job(db: Connection, name: str) -> dict[str, Any] | None:
    return next(
        (_described(db, job, with_messages=True) for job in dicts(db, f"{_JOBS} WHERE jobs.id = ?", _job(db, name))),
        None,
    )


def jobs_between(db: Connection, bed: str, since_ms: int, until_ms: int, limit: int) -> list[dict[str, Any]]:
    """The jobs of a bed that lie nearest to the middle of a period, in time order."""
    query = f"{_JOBS} WHERE bed = ? AND patient_time_ms BETWEEN ? AND ? ORDER BY abs(time_ms - ?) LIMIT ?"
    jobs = dicts(db, query, bed, since_ms, until_ms, (since_ms + until_ms) // 2, limit)
    return [
        _described(db, job, with_messages=True) for job in sorted(jobs, key=lambda job: (job["time_ms"], job["id"]))
    ]


def resend(db: Connection, names: list[str] | None, destination: str | None) -> int:
    """Queue parked jobs again, all or the named ones, to be rendered afresh. A named one may also be queued."""
    where, parameters = _selection(db, names, destination, ["parked", "queued"] if names else ["parked"])
    query = f"UPDATE jobs SET state = 'queued', outdated = 1, reason = '' WHERE {WAITING} AND {where}"
    return db.execute(query, parameters).rowcount


def discard(db: Connection, names: list[str] | None, destination: str | None, states: list[str]) -> int:
    return discard_jobs(db, *_selection(db, names, destination, states), OPERATOR)


def _selection(
    db: Connection, names: list[str] | None, destination: str | None, states: list[str]
) -> tuple[str, list[object]]:
    where = "destination = coalesce(?, destination) AND state IN (SELECT value FROM json_each(?))"
    parameters: list[object] = [destination, json.dumps(states)]
    if names is not None:
        where += " AND jobs.id IN (SELECT value FROM json_each(?))"
        parameters.append(json.dumps([_job(db, name) for name in names]))
    return where, parameters


def _job(db: Connection, name: str) -> int:
    """The job that a number from `queue list`, or a message id as the receiver saw it, stands for; else 0."""
    name = name.strip().removeprefix("#")  # as `queue show` and `explain` print it
    if name.isdecimal() and len(name) < 18:
        return int(name)
    query = "SELECT coalesce(max(job), 0) FROM messages WHERE message_id = ?"
    return int(db.execute(query, (name.upper(),)).fetchone()[0])


def _oldest(db: Connection, destination: str) -> dict[str, int] | None:
    query = f"""SELECT time_ms, max(0, uptime() - queued_up) AS waited_ms FROM jobs JOIN records ON records.id = record
                WHERE {WAITING} AND destination = ? AND state = 'queued' AND precedence = ? ORDER BY jobs.id LIMIT 1"""
    heads = [head for precedence in Precedence for head in dicts(db, query, destination, precedence)]
    return max(heads, key=lambda head: head["waited_ms"], default=None)


def _parked_for(db: Connection, destination: str) -> str:
    """The first line of a reason is in our own words, and so holds no patient data."""
    query = f"""SELECT reason FROM jobs WHERE {WAITING} AND destination = ? AND state = 'parked'
                ORDER BY precedence DESC, id DESC"""
    return str(db.execute(query, (destination,)).fetchone()[0]).partition("\n")[0]


def _described(db: Connection, job: dict[str, Any], with_messages: bool = False) -> dict[str, Any]:
    try:
        body = decode_body(job.pop("body"))
    except (DecodeError, UnicodeError):  # one damaged record must not hide the rest of a list
        body = Body()
    job["values"] = body.event.values if body.event else body.values
    job["event"] = f"{body.event.rule} {body.event.phase}" if body.event else None
    job["device_ms"], job["received_ms"] = body.device_ms, body.received_ms
    messages = dicts(
        db,
        """SELECT message_id, patient_id, receipt AS fate, misplaced, answered_ms, answer, payload FROM messages
           WHERE job = ? ORDER BY revision""",
        job["id"],
    )
    job["message_id"] = messages[-1]["message_id"] if messages else None
    if with_messages:
        for message in messages:
            message["payload"] = unpack(message["payload"]).decode(errors="backslashreplace")
        job["messages"] = messages
    return job
