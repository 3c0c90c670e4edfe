"""Recognises an ADT message that has been applied before."""

from sqlite3 import Connection

from msgspec import json
from msgspec.structs import replace

from adapter.core.ids import digest
from adapter.patients.model import Kind, Movement


def remember(db: Connection, movement: Movement) -> bool:
    """Keep a hash of the message. True if it is new."""
    parts = [_compared(part) for part in (movement, *movement.along) if part is movement or part.kind != Kind.SIGHTING]
    query = "INSERT OR IGNORE INTO movements_seen (fingerprint) VALUES (?)"
    return db.execute(query, (digest(json.encode(parts)),)).rowcount > 0


def _compared(m: Movement) -> Movement:
    """The fields by which a repeat is known. Control ids recur, so the content counts too.

    Left out are the times that a repeat may be stamped with anew, and all that store format 1 did not read from a
    message, since its hashes must still match.
    """
    kind, at_ms = Kind.ADMIT if m.kind == Kind.REGISTER else m.kind, 0 if m.kind == Kind.DOUBT else m.at_ms
    compared = Movement(kind, m.bed, m.patient, at_ms, 0, None, m.until_ms, m.user, m.control_id, m.retired_id, m.cause)
    prior = None if m.kind == Kind.MERGE else m.prior
    return replace(compared, prior=prior, successor=m.successor, event=m.event, status=m.status)
