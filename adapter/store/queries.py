"""What an operator asks of the queue, and does to it."""

import json
from contextlib import suppress
from sqlite3 import Connection
from typing import Any

from msgspec import DecodeError

from adapter.patients.subjects import device_of
from adapter.store import history
from adapter.store.checksums import intact
from adapter.store.jobs import discard_jobs
from adapter.store.payloads import unpack
from adapter.store.records import HAS_VALUES_OF, Body, decode_body
from adapter.store.rows import dicts
from adapter.store.states import WAITING, Trigger, transition

OPERATOR = "operator"
# `bound_ms` and `fate` are the released names of two columns in `--json` output.
_JOBS = """SELECT jobs.id, destination, state, reason, device, bed, time_ms, patient_id, record,
                  patient_time_ms AS bound_ms,
                  CASE WHEN withdraws THEN 'withdrawal' ELSE kind END AS kind
           FROM jobs JOIN records ON records.id = record"""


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
    """The jobs of a bed, or of a device's subject, that lie nearest to the middle of a period, in time order."""

    def nearest(where: str, *parameters: str) -> list[dict[str, Any]]:
        query = f"{_JOBS} WHERE {where} AND patient_time_ms BETWEEN ? AND ? ORDER BY abs(time_ms - ?) LIMIT ?"
        return dicts(db, query, *parameters, since_ms, until_ms, (since_ms + until_ms) // 2, limit)

    if device := device_of(bed):
        jobs = nearest("device = ? AND follows_patient", device)
        shared = f"patient_id = ? AND follows_patient AND device != ? AND {HAS_VALUES_OF.format('?')}"
        for patient in {it.patient.key for it in history.periods_between(db, bed, since_ms, until_ms) if it.patient}:
            jobs += nearest(shared, patient, device, device)
    else:
        jobs = nearest("bed = ?", bed)
    return [
        _described(db, job, with_messages=True) for job in sorted(jobs, key=lambda job: (job["time_ms"], job["id"]))
    ]


def resend(db: Connection, names: list[str] | None, destination: str | None) -> int:
    """Queue parked jobs again, all or the named ones, to be rendered anew. A named one may also be queued."""
    where, parameters = _selection(db, names, destination, ["parked", "queued"] if names else ["parked"])
    return transition(db, Trigger.RESEND, where, parameters, also="outdated = 1")


def discard(
    db: Connection, names: list[str] | None, destination: str | None, states: list[str], last_job: int | None = None
) -> int:
    """Give up the jobs in these states, all or the named ones, but none that is newer than `last_job`."""
    where, parameters = _selection(db, names, destination, states)
    return discard_jobs(db, f"{where} AND jobs.id <= coalesce(?, jobs.id)", [*parameters, last_job], OPERATOR)


def count(db: Connection, names: list[str] | None, destination: str | None, states: list[str]) -> tuple[int, int]:
    """The number of jobs that `discard` would give up, and the id of the newest; 0 if there is none."""
    where, parameters = _selection(db, names, destination, states)
    query = f"SELECT count(*), coalesce(max(id), 0) FROM jobs WHERE {WAITING} AND {where}"
    number, last_job = db.execute(query, parameters).fetchone()
    return number, last_job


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


def _described(db: Connection, job: dict[str, Any], with_messages: bool = False) -> dict[str, Any]:
    row = db.execute(f"SELECT body FROM records WHERE id = ? AND {intact('records')}", (job.pop("record"),)).fetchone()
    body = Body()  # a damaged record's values are not shown, and one that cannot be read must not hide the others
    with suppress(DecodeError):
        body = decode_body(row[0]) if row else body
    job["values"] = body.event.values if body.event else body.values
    job["event"] = f"{body.event.rule} {body.event.phase}{', waveforms' * bool(body.waves)}" if body.event else None
    if body.sources:
        job["sources"] = {channel: device.name for channel, device in body.sources.items()}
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
