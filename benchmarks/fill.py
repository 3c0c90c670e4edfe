"""Queues readings by the daemon's own code, as an outage would. Its input is a JSON line of [bed, payload] for each.

It is run as a script by the version that is measured, so it uses only what both versions have.
"""

import asyncio
import sys
from contextlib import closing
from itertools import islice
from pathlib import Path
from sqlite3 import Connection

from msgspec import json

from adapter.store.database import Store
from adapter.store.records import Body, Publication, publish


def _queue(db: Connection, lines: list[bytes], destination: str) -> None:
    for bed, values in map(json.decode, lines):
        at_ms = values.pop("time") * 1000
        publish(db, Publication(str(bed), f"ICU^{bed}", at_ms, at_ms, False, Body(values), {destination: "send"}), "")


async def _main(state_dir: Path, destination: str) -> None:
    with closing(Store(state_dir)) as store:
        while lines := list(islice(sys.stdin.buffer, 10_000)):
            await store.call(_queue, lines, destination)


if __name__ == "__main__":
    asyncio.run(_main(Path(sys.argv[1]), sys.argv[2]))
