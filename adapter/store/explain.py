"""The evidence on one bed around one time."""

from sqlite3 import Connection
from typing import Any

from adapter.store import history
from adapter.store.queries import jobs_between
from adapter.store.rows import dicts

MAX_JOBS = 200


def explain(db: Connection, bed: str, at_ms: int, window_ms: int) -> dict[str, Any]:
    since_ms, until_ms = at_ms - window_ms, at_ms + window_ms
    return {
        "stay": history.stay_at(db, bed, at_ms),
        # The latest span of each channel that had begun by then, whether or not it still lasted.
        "spans": dicts(
            db,
            """SELECT device, channel, max(since_ms) AS since_ms, until_ms, state FROM trail
               WHERE bed = ? AND since_ms <= ? GROUP BY device, channel""",
            bed,
            at_ms,
        ),
        "nearby": dicts(
            db,
            """SELECT device, channel, since_ms, until_ms, state FROM trail
               WHERE bed = ? AND since_ms <= ? AND until_ms >= ? ORDER BY since_ms LIMIT ?""",
            *(bed, until_ms, since_ms, 10 * MAX_JOBS),
        ),
        "jobs": jobs_between(db, bed, since_ms, until_ms, MAX_JOBS),
        "discards": dicts(
            db,
            "SELECT destination, cause, first_ms, last_ms FROM discards WHERE first_ms <= ? AND last_ms >= ?",
            until_ms,
            since_ms,
        ),
    }
