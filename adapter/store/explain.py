"""The evidence on one bed, or one device, in one short period."""

from sqlite3 import Connection
from typing import Any

from adapter.patients.subjects import device_subject
from adapter.store import history
from adapter.store.queries import jobs_between
from adapter.store.rows import dicts
from adapter.store.strips import nearest_strip

MAX_JOBS = 1000


def explain(
    db: Connection,
    bed: str,
    since_ms: int,
    until_ms: int,
    window_ms: int,
    device: str | None = None,
    with_strip: bool = False,
) -> dict[str, Any]:
    """Gather what `vitalgate explain` shows. `bed` is a subject, and `device` picks one of a bed's devices.

    `window_ms` is how far either side of the period the gate's last and next message can lie.
    """
    earliest_ms, latest_ms = since_ms - window_ms, until_ms + window_ms
    jobs = jobs_between(db, bed, earliest_ms, latest_ms, MAX_JOBS)
    if device:
        jobs = [_share_of(device, job) for job in jobs if device in (job["device"], *job.get("sources", {}).values())]
    # A device that follows patients keeps its spans under its own subject, wherever its patient is.
    subjects = {bed, *(device_subject(job["device"]) for job in jobs)}
    spans = [span for subject in sorted(subjects) for span in _spans(db, subject, since_ms, earliest_ms, latest_ms)]
    return {
        "periods": history.periods_between(db, bed, since_ms, until_ms),
        "spans": [span for span in spans if device in (None, span["device"])],
        "jobs": jobs,
        "strip": nearest_strip(db, bed, since_ms, until_ms, device) if with_strip else None,
        "discards": dicts(
            db,
            "SELECT DISTINCT destination, cause FROM discards WHERE first_ms < ? AND last_ms >= ?",
            *(until_ms, since_ms),
        ),
    }


def _share_of(device: str, job: dict[str, Any]) -> dict[str, Any]:
    """The job with only this device's values, if it has those of several."""
    sources = job.get("sources", {})
    values = {channel: value for channel, value in job["values"].items() if sources.get(channel, device) == device}
    return job | {"device": device, "values": values}


def _spans(db: Connection, subject: str, since_ms: int, earliest_ms: int, latest_ms: int) -> list[dict[str, Any]]:
    """The spans around the period and, for a channel that had fallen silent, its last one."""
    return dicts(
        db,
        """SELECT device, channel, since_ms, until_ms, state FROM signal_spans
           WHERE bed = ?1 AND since_ms < ?2 AND until_ms >= ?3
           UNION SELECT device, channel, max(since_ms), until_ms, state FROM signal_spans
           WHERE bed = ?1 AND since_ms < ?4 GROUP BY device, channel ORDER BY 3""",
        *(subject, latest_ms, earliest_ms, since_ms),
    )
