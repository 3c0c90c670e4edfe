"""The problems that `status` is reporting, so that their starts and acknowledgements outlast a restart."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from sqlite3 import Connection
from typing import Annotated

from msgspec import DecodeError, Meta, Struct, json

from adapter.core.times import DAY
from adapter.store import audit

_Time = Annotated[int, Meta(ge=0, le=500 * 365 * DAY)]


class Acknowledgement(Struct, frozen=True):
    user: str
    reason: str
    at_ms: _Time
    until_ms: _Time
    facts: frozenset[str]
    number: int
    """`facts` and `number` are the problem's, as it was when it was acknowledged."""


class OpenProblem(Struct, frozen=True):
    since_ms: _Time
    acknowledgement: Acknowledgement | None = None


def load(db: Connection) -> dict[str, OpenProblem]:
    """The open problems by key. One that cannot be read is left out, and so is reported as new."""
    found = {}
    for key, body in db.execute("SELECT CAST(key AS BLOB), CAST(body AS BLOB) FROM problems"):
        with suppress(DecodeError, UnicodeDecodeError, TypeError, AttributeError):
            found[key.decode()] = json.decode(body, type=OpenProblem)
    return found


def save(db: Connection, changed: Mapping[str, OpenProblem], ended: Iterable[str] = ()) -> None:
    db.executemany("DELETE FROM problems WHERE key = ?", [(key,) for key in ended])
    db.executemany("REPLACE INTO problems VALUES (?, ?)", [(key, json.encode(it)) for key, it in changed.items()])


def acknowledge(db: Connection, changed: Mapping[str, OpenProblem], user: str, detail: str) -> None:
    save(db, changed)
    audit.record(db, user, "acknowledge", detail)
