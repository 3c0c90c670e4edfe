"""Stores how far each subject's rules and scores have got. The pipeline encodes and decodes the content."""

from collections.abc import Mapping
from sqlite3 import Connection

from adapter.core.times import DAY
from adapter.store.checksums import intact


def save(db: Connection, progress: Mapping[str, bytes]) -> None:
    query = "REPLACE INTO rule_progress (subject, progress, written_up) VALUES (?, ?, uptime())"
    db.executemany(query, progress.items())


def load(db: Connection) -> dict[str, bytes]:
    return dict(db.execute(f"SELECT subject, progress FROM rule_progress WHERE {intact('rule_progress')}"))


def purge(db: Connection, keep_patients_ms: int) -> None:
    db.execute("DELETE FROM rule_progress WHERE written_up < uptime() - ?", (min(DAY, keep_patients_ms),))
