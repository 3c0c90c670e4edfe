"""What gets slower when the store holds ten times as much."""

import asyncio
import time
from contextlib import closing

from adapter.store.database import Store
from adapter.store.states import Trigger, transition
from benchmarks.drain import DRAINED
from benchmarks.load import outage, recorded
from benchmarks.report import figure, ratio_at_most
from benchmarks.rig import Rig, usage_once_idle, wait_for
from benchmarks.ward import BEDS, SECONDS, Cost

_COMMANDS = {
    "status": ("status",),
    "queue list": ("queue", "list"),
    "explain": ("explain", "ICU^7", "--at", "50m ago"),
    "export of a bed-hour": ("export", "--bed", "ICU^7", "--since", "90m ago", "--until", "30m ago"),
}
_ROUNDS = 3

Figures = dict[str, float]


def growth() -> None:
    """Commands and start-up with ten times the queued, parked or delivered messages"""
    for kind, measure, count in (
        ("queued", _queued, 30_000),
        ("parked", _parked, 10_000),
        ("delivered", _delivered, 10_000),
    ):
        small, large = measure(count), measure(10 * count)
        figure(f"{10 * count:,} {kind} against {count:,}", "")
        for label in small:
            ratio_at_most(f"  {label}", large[label], small[label], 1.3)


def _queued(count: int) -> Figures:
    """Also measure the ward load and a drain on top of the backlog."""
    with Rig() as rig:
        rig.fill(outage(count))
        figures = _times(rig)
        figures["bytes of disk a message"] = rig.status()["store"]["used_bytes"] / count
        idle = usage_once_idle(rig.daemon.pid)
        rig.publisher.flood(recorded(BEDS, int(time.time()) - SECONDS, SECONDS))
        rig.wait_until_read(BEDS * SECONDS)
        loaded, receiver = rig.usage(), rig.start_receiver()
        wait_for(lambda: receiver.tally().vitals >= DRAINED)
        drained = Cost.between(loaded, rig.usage(), receiver.tally().vitals)
        return figures | {
            "µs of CPU a message in": Cost.between(idle, loaded, BEDS * SECONDS).per_message_us,
            "µs of CPU a message out": drained.per_message_us,
            "MB of peak memory": drained.peak_mb,
        }


def _parked(count: int) -> Figures:
    async def park_all() -> None:
        with closing(Store(rig.state_dir)) as store:
            await store.call(transition, Trigger.PARK, "true", (), reason="rejected")

    with Rig() as rig:
        rig.fill(outage(count))
        asyncio.run(park_all())
        return _times(rig)


def _delivered(count: int) -> Figures:
    with Rig() as rig:
        rig.fill(outage(count))
        rig.start_receiver()
        rig.start_daemon()
        wait_for(lambda: not rig.queued(), every_s=1)
        _stop(rig, kill=False)
        return _times(rig)


def _times(rig: Rig) -> Figures:
    """Give the shortest of a few times for each start-up and command. The daemon is left running."""
    clean_s, killed_s = [], []
    for number in range(_ROUNDS):
        if number:
            _stop(rig, kill=False)
        clean_s.append(rig.start_daemon())
        _stop(rig, kill=True)
        killed_s.append(rig.start_daemon())
    figures = {"ms of start-up": min(clean_s) * 1000, "ms of start-up after a kill": min(killed_s) * 1000}
    for name, words in _COMMANDS.items():
        figures[f"ms of {name}"] = min(rig.run_command(*words).elapsed_s for _ in range(_ROUNDS)) * 1000
    return figures


def _stop(rig: Rig, kill: bool) -> None:
    rig.daemon.kill() if kill else rig.daemon.terminate()
    rig.daemon.wait()
