"""Draining a backlog, and what a large one costs."""

import asyncio
import socket
import time
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection
from statistics import median
from timeit import repeat
from typing import NamedTuple

from adapter.hl7.mllp import frame
from adapter.store.database import Store
from adapter.store.records import Body, Publication, publish
from benchmarks.load import recorded, vitals
from benchmarks.report import figure, require, target
from benchmarks.rig import Rig, on_contenders_core, wait_for
from benchmarks.ward import BEDS, ROUNDS, SECONDS, Cost

DRAINED = 20_000
_GROUP = 10_000


class Burden(NamedTuple):
    start_s: float
    status_ms: float
    intake_us: float
    drain_us: float
    peak_mb: float
    bytes_a_message: float


def fill(state_dir: Path, count: int) -> None:
    """Queue what 100 beds publish in an outage, by the daemon's own code."""
    first_s = int(time.time()) - 60 * count // BEDS - 2 * SECONDS

    def add(db: Connection, numbers: range) -> None:
        for number in numbers:
            values = vitals(bed := number % BEDS, first_s + number // BEDS * 60)
            at_ms = int(values.pop("time")) * 1000
            body = Body(dict(values))
            publish(db, Publication(str(bed), f"ICU^{bed}", at_ms, at_ms, False, body, {"engine": "send"}), "")

    async def add_all() -> None:
        with closing(Store(state_dir)) as store:
            for first in range(0, count, _GROUP):
                await store.call(add, range(first, min(first + _GROUP, count)))

    asyncio.run(add_all())


def drain() -> None:
    """20,000 queued messages over MLLP, one in flight, beside a bare socket loop to the same receiver"""
    ours, bare = (median(rates) for rates in zip(*(_drain_rates() for _ in range(ROUNDS)), strict=True))
    figure("bare loop", f"{bare:,.0f} messages a second")
    figure("vitalgate", f"{ours:,.0f} messages a second")
    target("ratio", f"{ours / bare:.2f}", "at least 0.2", ours >= 0.2 * bare)


def backlog() -> None:
    """The ward load and a drain on top of 100,000 queued messages, and on top of 1,000,000"""
    small, large = _burden(100_000), _burden(1_000_000)
    labels = ("start-up, s", "status, ms", "CPU a message in, µs", "CPU a message out, µs", "peak memory, MB")
    for label, before, after in zip(labels, small, large, strict=False):
        target(label, f"{before:.3g} -> {after:.3g}", "at most 1.3 times", after <= 1.3 * before)
    figure("disk for a queued message", f"{large.bytes_a_message:.0f} bytes")


def _drain_rates() -> tuple[float, float]:
    with Rig() as rig:
        fill(rig.state_dir, DRAINED)
        receiver = rig.start_receiver()
        rig.start_daemon()
        wait_for(lambda: receiver.tally().vitals >= DRAINED)
        tally = receiver.tally()
        require(tally.distinct == tally.vitals == DRAINED, "the backlog did not arrive exactly once")
        with on_contenders_core(), socket.create_connection(("127.0.0.1", rig.engine_port)) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            message, started_s = frame(tally.sample), time.monotonic()
            for _ in range(DRAINED):
                connection.sendall(message)
                connection.recv(4096)
            return tally.rate, DRAINED / (time.monotonic() - started_s)


def _burden(count: int) -> Burden:
    with Rig() as rig:
        fill(rig.state_dir, count)
        starts_s = []
        for _ in range(ROUNDS - 1):
            starts_s.append(rig.start_daemon())
            rig.daemon.terminate()
            rig.daemon.wait()
        starts_s.append(rig.start_daemon())
        status_ms = median(repeat(rig.status, number=1, repeat=2000)) * 1000
        size = rig.status()["store"]["used_bytes"] / count
        idle = rig.usage()
        rig.publisher.flood(recorded(BEDS, int(time.time()) - SECONDS, SECONDS))
        rig.wait_until_read(BEDS * SECONDS)
        loaded = rig.usage()
        receiver = rig.start_receiver()
        wait_for(lambda: receiver.tally().vitals >= DRAINED)
        drained = Cost.between(loaded, rig.usage(), receiver.tally().vitals)
        intake = Cost.between(idle, loaded, BEDS * SECONDS)
        return Burden(median(starts_s), status_ms, intake.per_message_us, drained.per_message_us, drained.peak_mb, size)
