"""The evidence on one bed in one short period."""

from sqlite3 import Connection
from typing import Any

from adapter.store import history
from adapter.store.queries import jobs_between
from adapter.store.rows import dicts

MAX_JOBS = 1000


def explain(db: Connection, bed: str, since_ms: int, until_ms: int, window_ms: int) -> dict[str, Any]:
    """`window_ms` is how far either side of the period the gate's last and next message can lie."""
    earliest_ms, latest_ms = since_ms - window_ms, until_ms + window_ms
    return {
        "periods": history.periods_between(db, bed, since_ms, until_ms),
        # The spans around the period and, for a channel that had fallen silent, its last one.
        "spans": dicts(
            db,
            """SELECT device, channel, since_ms, until_ms, state FROM signal_spans
               WHERE bed = ?1 AND since_ms < ?2 AND until_ms >= ?3
               UNION SELECT device, channel, max(since_ms), until_ms, state FROM signal_spans
               WHERE bed = ?1 AND since_ms < ?4 GROUP BY device, channel ORDER BY 3""",
            *(bed, latest_ms, earliest_ms, since_ms),
        ),
        "jobs": jobs_between(db, bed, earliest_ms, latest_ms, MAX_JOBS),
        "discards": dicts(
            db,
            "SELECT DISTINCT destination, cause FROM discards WHERE first_ms < ? AND last_ms >= ?",
            *(until_ms, since_ms),
        ),
    }
