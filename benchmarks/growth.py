"""What gets slower when the store holds ten times as much."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from adapter.store.database import Store
from adapter.store.states import Trigger, transition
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
_ROUNDS = 5
_DRAINED_IN_A_ROUND = 4000


def growth() -> None:
    """Commands and start-up with ten times the queued, parked or delivered messages"""
    for kind, count in (("queued", 30_000), ("parked", 10_000), ("delivered", 10_000)):
        with Rig() as small, Rig() as large:
            _fill(small, count, kind)
            _fill(large, 10 * count, kind)
            figure(f"{10 * count:,} {kind} against {count:,}", "")
            compare = partial(_compare, small, large)
            compare("ms of start-up", partial(_restart_ms, kill=False))
            compare("ms of start-up after a kill", partial(_restart_ms, kill=True))
            for name, words in _COMMANDS.items():
                compare(f"ms of {name}", partial(_command_ms, words=words))
            if kind == "queued":
                compare("bytes of disk a message", lambda rig: rig.status()["store"]["used_bytes"] / rig.queued())
                compare("µs of CPU a message in", _intake_us)
                compare("µs of CPU a message out", _drain_us)
                compare("MB of peak memory", lambda rig: rig.usage().peak_mb)


def _compare(small: Rig, large: Rig, label: str, measure: Callable[[Rig], float]) -> None:
    """Print the ratio of the two stores' best rounds. They take turns, so that a slow spell falls on both."""
    rounds = [(measure(large), measure(small)) for _ in range(_ROUNDS)]
    with_large, with_small = map(min, zip(*rounds, strict=True))
    ratio_at_most(f"  {label}", with_large, with_small, 1.3)


def _fill(rig: Rig, count: int, kind: str) -> None:
    """Give the rig a running daemon whose store has so many queued, parked or delivered messages."""

    async def park_all() -> None:
        with closing(Store(rig.state_dir)) as store:
            await store.call(transition, Trigger.PARK, "true", (), reason="rejected")

    rig.fill(outage(count))
    if kind == "parked":
        asyncio.run(park_all())
    rig.start_daemon()
    if kind == "delivered":
        rig.start_receiver()
        wait_for(lambda: not rig.queued(), every_s=1)


def _restart_ms(rig: Rig, kill: bool) -> float:
    rig.daemon.kill() if kill else rig.daemon.terminate()
    rig.daemon.wait()
    return rig.start_daemon() * 1000


def _command_ms(rig: Rig, words: tuple[str, ...]) -> float:
    return rig.run_command(*words).elapsed_s * 1000


def _intake_us(rig: Rig) -> float:
    """Send the next part of the ward load."""
    seconds, read = SECONDS // _ROUNDS, rig.messages_read()
    before = usage_once_idle(rig.daemon.pid)
    rig.publisher.flood(recorded(BEDS, int(time.time()) - SECONDS + read // BEDS, seconds))
    rig.wait_until_read(read + BEDS * seconds)
    return Cost.between(before, rig.usage(), BEDS * seconds).per_message_us


def _drain_us(rig: Rig) -> float:
    """Let a part of the backlog out, and take the receiver away again."""
    with closing(rig.start_receiver()) as receiver:
        wait_for(lambda: receiver.tally().vitals, every_s=0.05)
        before, first = rig.usage(), receiver.tally().vitals
        wait_for(lambda: receiver.tally().vitals >= _DRAINED_IN_A_ROUND, every_s=0.05)
        return Cost.between(before, rig.usage(), receiver.tally().vitals - first).per_message_us
