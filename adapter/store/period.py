"""Goes through the records of a period, by bed and time, to export them or to send them again.

Each call does one page of the work, so that no event waits long behind it. It gives the position to go on from.
"""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from adapter.store.checksums import StoreDamaged, intact
from adapter.store.records import decode_body
from adapter.store.states import Trigger, transition

PAGE = 500


class Selection(NamedTuple):
    """The records of one bed, or of all, that were measured from `since_ms` up to, but not at, `until_ms`."""

    bed: str | None
    since_ms: int
    until_ms: int


class Position(NamedTuple):
    bed: str
    time_ms: int
    record: int


class Page(NamedTuple):
    result: Any
    last: Position | None
    """Where the next page starts; None after the last one."""


# The first half uses the index by the patient's time, which for most records is the time of measurement too.
_RECORDS = """
    SELECT patient_time_ms, id FROM records WHERE bed = :bed AND time_ms = +patient_time_ms
        AND patient_time_ms >= :time AND patient_time_ms < :until AND (patient_time_ms > :time OR id > :record)
    UNION ALL SELECT time_ms, id FROM records WHERE bed = :bed AND time_ms != patient_time_ms
        AND time_ms >= :time AND time_ms < :until AND (time_ms > :time OR id > :record)
    ORDER BY 1, 2 LIMIT :limit"""

# What went to a patient and is now nobody's is left out: a receiver that files by bed would put it in that chart again.
_DELIVERED = """record IN (SELECT value FROM json_each(?)) AND +destination IN (SELECT value FROM json_each(?))
    AND ((SELECT patient_id FROM records WHERE records.id = record) IS NOT NULL
         OR NOT EXISTS (SELECT 1 FROM messages WHERE job = jobs.id AND misplaced))"""


def count_delivered(db: Connection, selection: Sequence[Any], after: Sequence[Any] | None, to: list[str]) -> Page:
    """Count the jobs that `resend_delivered` would queue again."""
    records, last = _page(db, selection, after)
    query = f"SELECT count(*) FROM jobs WHERE state = 'delivered' AND {_DELIVERED}"
    return Page(db.execute(query, (json.dumps(records), json.dumps(to))).fetchone()[0], last)


def resend_delivered(db: Connection, selection: Sequence[Any], after: Sequence[Any] | None, to: list[str]) -> Page:
    """Queue again what was delivered to these destinations. It is rendered anew, and keeps its id if unchanged."""
    records, last = _page(db, selection, after)
    changes = "outdated = 1, sequence = 0, queued_up = uptime()"  # without a sequence, its ACK says nothing to the gate
    parameters = json.dumps(records), json.dumps(to)
    return Page(transition(db, Trigger.RESEND_DELIVERED, _DELIVERED, parameters, also=changes), last)


def read(db: Connection, selection: Sequence[Any], after: Sequence[Any] | None) -> Page:
    """The records, each with its patient and what became of it at each destination; None for a damaged one."""
    records, last = _page(db, selection, after)
    return Page([_described(db, record) for record in records], last)


def _described(db: Connection, record: int) -> dict[str, Any] | None:
    query = f"SELECT time_ms, bed, patient_id, device, body FROM records WHERE id = ? AND {intact('records')}"
    if not (row := db.execute(query, (record,)).fetchone()):
        return None
    time_ms, bed, patient_id, device, body = row
    outcomes = db.execute(
        """SELECT destination, state, EXISTS (SELECT 1 FROM messages WHERE job = jobs.id AND misplaced = 1)
           FROM jobs WHERE record = ? AND withdraws IS NULL ORDER BY destination""",
        (record,),
    ).fetchall()
    content = decode_body(body)
    described = {"time_ms": time_ms, "bed": bed, "patient_id": patient_id, "outcomes": outcomes, "body": content}
    return described | {"device": ", ".join(content.values_by_device(device))}


def _page(db: Connection, selection: Sequence[Any], after: Sequence[Any] | None) -> tuple[list[int], Position | None]:
    """The ids of the records that follow a position. Both arguments may have come through JSON, as plain lists."""
    only_bed, since_ms, until_ms = Selection(*selection)
    bed: str | None
    bed, time_ms, record = Position(*after) if after else Position(only_bed or "", since_ms, 0)
    records: list[int] = []
    while bed is not None:
        bounds = {"bed": bed, "time": time_ms, "until": until_ms, "record": record, "limit": PAGE - len(records)}
        rows = db.execute(_RECORDS, bounds).fetchall()
        records += [row[1] for row in rows]
        if len(records) == PAGE:
            return records, Position(bed, *rows[-1])
        if only_bed:
            break
        bed, time_ms, record = _next_bed(db, bed), since_ms, 0
    return records, None


def _next_bed(db: Connection, bed: str) -> str | None:
    following: str | None = db.execute("SELECT min(bed) FROM records WHERE bed > ?", (bed,)).fetchone()[0]
    if following is not None and not db.execute("SELECT 1 FROM records WHERE bed = ?", (following,)).fetchone():
        raise StoreDamaged("the name of a bed is not text")  # and so cannot be stepped past
    return following
