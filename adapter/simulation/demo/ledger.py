"""What the daemon published, checked off by id against what the receivers hold. The daemon's word is not taken."""

import json
from collections import Counter
from collections.abc import Callable
from sqlite3 import Connection

from adapter.store.database import Store
from adapter.store.jobs import sent_payload

Holds = Callable[[str, str, bytes], bool]
"""Takes a destination, a message id and the message."""


class Ledger:
    def __init__(self, store: Store, holds: Holds) -> None:
        self.acknowledged: Counter[str] = Counter()
        self.missing: dict[int, str] = {}
        """The destination of each job that its receiver does not hold."""
        self._store, self._holds = store, holds
        self._newest = 0

    def missing_at(self, destination: str) -> set[int]:
        return {job for job, name in self.missing.items() if name == destination}

    async def update(self) -> None:
        published, sent = await self._store.call(self._read, list(self.missing))
        self.missing |= published
        self._newest = max(published, default=self._newest)
        for job, message_id, payload in sent:
            if job in self.missing and self._holds(self.missing[job], message_id, payload):
                self.acknowledged[self.missing.pop(job)] += 1

    def _read(self, db: Connection, missing: list[int]) -> tuple[dict[int, str], list[tuple[int, str, bytes]]]:
        published = dict(db.execute("SELECT id, destination FROM jobs WHERE id > ?", (self._newest,)))
        sent = db.execute(
            "SELECT job, message_id, id FROM messages WHERE job IN (SELECT value FROM json_each(?))",
            (json.dumps([*missing, *published]),),
        ).fetchall()
        return published, [(job, message_id, sent_payload(db, row)) for job, message_id, row in sent]
