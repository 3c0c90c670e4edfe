"""The ward load, on the daemon and on its peers; then ten times the beds and the rules."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from adapter.rules.load import packs
from benchmarks.load import recorded
from benchmarks.peers import node_red
from benchmarks.report import at_most, figure, ratio_at_most, require
from benchmarks.rig import Rig, Usage, destination, free_port, usage, usage_once_idle, wait_for
from benchmarks.versions import CURRENT, Version, first_release

BEDS, SECONDS = 100, 600
ROUNDS = 5
_LOOKS = 10
"""A daemon that waits for a slow disk seems idle, so it may take several looks to find it finished."""
_BASELINE, _NODE_RED = "paho, only parsing (the baseline)", f"Node-RED {node_red.VERSION}"
_MEDIAN, _FEATURES = "the median", "the median, NEWS2 and two destinations"


class Cost(NamedTuple):
    cpu_s: float
    """With start-up."""
    per_message_us: float
    """Without start-up."""
    peak_mb: float

    @classmethod
    def between(cls, before: Usage, after: Usage, messages: int) -> "Cost":
        return cls(after.cpu_s, (after.cpu_s - before.cpu_s) / messages * 1e6, after.peak_mb)


def ward() -> None:
    """100 beds, 600 s of sample time, gated at 60 s: 60,000 messages in and 1,000 out"""
    release = first_release()
    contenders: dict[str, Callable[[], Cost | None]] = {
        _BASELINE: lambda: _python_peer("paho_only", sent=0),
        _NODE_RED: _node_red,
        release.name: lambda: _daemon(release),
        CURRENT.name: _daemon,
        _MEDIAN: lambda: _daemon(pick="median"),
        _FEATURES: lambda: _daemon(pick="median", scores='"news2"', destinations=2),
    }
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(ROUNDS)]
    costs = {name: cost for name in contenders if (cost := _best_round([each[name] for each in rounds]))}
    costs["paho, drained, with msgspec (one round)"] = _python_peer("paho_drained", sent=0)
    costs["paho, a gate and hl7apy (one round)"] = _python_peer("paho_hl7apy", sent=BEDS * SECONDS // 60)
    for name, (cpu_s, per_message_us, peak_mb) in costs.items():
        figure(name, f"{per_message_us:5.1f} µs a message, {cpu_s:5.2f} s CPU with start-up, {peak_mb:.0f} MB")
    ours = costs[CURRENT.name]
    ratio_at_most("CPU with start-up, against the baseline", ours.cpu_s, costs[_BASELINE].cpu_s, 1.25)
    for name, base, limit in (
        (CURRENT.name, _NODE_RED, 0.8),
        (CURRENT.name, release.name, 1),
        (_MEDIAN, CURRENT.name, 1.3),
        (_FEATURES, CURRENT.name, 1.5),
    ):
        if base in costs:
            ratio_at_most(f"{name} against {base}", costs[name].per_message_us, costs[base].per_message_us, limit)
        else:
            figure(f"{name} against {base}", "needs npm")
    at_most("peak memory", ours.peak_mb, 60, "MB", costs[release.name].peak_mb)


def scale() -> None:
    """The ward load with ten times the beds, and with ten times the rules"""
    rounds = [(_daemon(), _daemon(beds=10 * BEDS, seconds=180), _daemon(rule_copies=10)) for _ in range(3)]
    plain, beds, rules = (min(cost.per_message_us for cost in costs) for costs in zip(*rounds, strict=True))
    ratio_at_most("µs a message, 1,000 beds against 100", beds, plain, 1.3)
    ratio_at_most("µs a message, ten copies of `adult` against one", rules, plain, 1.3)


def _daemon(
    version: Version = CURRENT,
    beds: int = BEDS,
    seconds: int = SECONDS,
    rule_copies: int = 1,
    pick: str = "",
    scores: str = "",
    destinations: int = 1,
) -> Cost:
    with Rig(version) as rig:
        ports = [rig.engine_port, *(free_port() for _ in range(1, destinations))]
        receivers = [rig.start_receiver(port) for port in ports]
        keys = pick and f'pick = "{pick}"\n'
        (rig.folder / "rules.toml").write_text(_copies_of_adult(rule_copies))
        rig.start_daemon(
            "rules.toml" if rule_copies > 1 else "adult",
            top=scores and f"scores = [{scores}]",
            end=keys + "".join(destination(f"engine{port}", port) + keys for port in ports[1:]),
        )
        before = usage_once_idle(rig.daemon.pid)
        rig.publisher.flood(recorded(beds, int(time.time()) // 60 * 60 - seconds, seconds))
        # Not by asking for the status, which would cost the daemon CPU all along.
        wait_for(lambda: all(each.tally().distinct >= beds * seconds // 60 for each in receivers), at_most_s=120)
        for _ in range(_LOOKS):
            after = usage_once_idle(rig.daemon.pid)
            if is_finished := rig.messages_read() >= beds * seconds and not rig.queued():
                break
        require(is_finished, "the daemon has not finished")
        return Cost.between(before, after, beds * seconds)


def _copies_of_adult(count: int) -> str:
    text = packs()["adult"].read_text()
    return "\n".join(text.replace("[rules.", f"[rules.copy{copy}-") for copy in range(count))


def _python_peer(module: str, sent: int) -> Cost:
    with Rig() as rig:
        arguments = map(str, (rig.broker_port, rig.engine_port, BEDS * SECONDS))
        return _peer(rig, [sys.executable, "-m", f"benchmarks.peers.{module}", *arguments], "ready", sent)


def _node_red() -> Cost | None:
    with Rig() as rig:
        command = node_red.command(rig.folder, rig.broker_port, rig.engine_port, BEDS * SECONDS)
        return _peer(rig, command, "Connected to broker", BEDS * SECONDS // 60) if command else None


def _peer(rig: Rig, command: list[str], ready: str, sent: int) -> Cost:
    receiver = rig.start_receiver()
    process = rig.start_contender(command, stdout=subprocess.PIPE)
    lines = process.stdout or ()
    require(any(ready in line for line in lines), f"{command} did not start")
    before = usage_once_idle(process.pid)  # Node-RED does not say when it has subscribed
    rig.publisher.flood(recorded(BEDS, int(time.time()) - SECONDS, SECONDS))
    require(any("done" in line for line in lines), f"{command} did not finish")
    wait_for(lambda: receiver.tally().vitals == sent, at_most_s=10)
    after = usage(process.pid)
    return Cost.between(before, after, BEDS * SECONDS)


def _best_round(costs: list[Cost | None]) -> Cost | None:
    """Give the round with the least CPU for a message, since a neighbour on a shared core can only add to it."""
    return min(filter(None, costs), key=lambda cost: cost.per_message_us, default=None)
