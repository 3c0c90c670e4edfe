"""Finds a stored waveform strip, for `explain` to draw."""

from sqlite3 import Connection
from typing import Any

import msgspec

from adapter.core.times import MINUTE
from adapter.store.checksums import intact
from adapter.store.records import STRIP, decode_body

REACH_MS = 2 * MINUTE


def nearest_strip(db: Connection, bed: str, since_ms: int, until_ms: int, device: str | None) -> dict[str, Any] | None:
    """The strip of the bed or the device whose event is nearest to the period, and at most `REACH_MS` from it."""
    # An external id starts with the event's time.
    row = db.execute(
        f"""SELECT body, time_ms FROM records
           WHERE (bed = ?1 OR device = ?6) AND kind = ?2 AND {intact("records")}
             AND external_id BETWEEN CAST(?3 - ?5 AS TEXT) AND CAST(?4 + ?5 AS TEXT)
           ORDER BY max(?3 - time_ms, time_ms - ?4 + 1, 0), time_ms LIMIT 1""",
        (bed, STRIP, since_ms, until_ms, REACH_MS, device),
    ).fetchone()
    if not row:
        return None
    body = decode_body(row[0])
    return {
        "event": msgspec.to_builtins(body.event),
        "waves": msgspec.to_builtins(body.waves),
        "time_ms": row[1],
    }
