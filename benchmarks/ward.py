"""The ward load, on the daemon and on its peers; then ten times the beds and the rules."""

import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from adapter.rules.load import packs
from benchmarks.load import recorded
from benchmarks.peers import node_red
from benchmarks.report import figure, require, target
from benchmarks.rig import Rig, Usage, usage, wait_for

BEDS, SECONDS = 100, 600
ROUNDS = 5
_BASELINE, _NODE_RED, _DAEMON = "paho, only parsing (the baseline)", f"Node-RED {node_red.VERSION}", "vitalgate"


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
    contenders: dict[str, Callable[[], Cost | None]] = {
        _BASELINE: lambda: _python_peer("paho_only", sent=0),
        "paho, drained, with msgspec": lambda: _python_peer("paho_drained", sent=0),
        _NODE_RED: _node_red,
        _DAEMON: _daemon,
    }
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(ROUNDS)]
    costs = {name: _median([costs[name] for costs in rounds]) for name in contenders}
    costs["paho, a gate and hl7apy (one round)"] = _python_peer("paho_hl7apy", sent=BEDS * SECONDS // 60)
    baseline, ours = costs[_BASELINE], costs[_DAEMON]
    assert baseline and ours
    for name, cost in costs.items():
        ratio = cost and f"{cost.cpu_s:5.2f} s CPU = {cost.cpu_s / baseline.cpu_s:5.2f} x baseline"
        figure(name, f"{ratio}, {cost.per_message_us:.0f} µs a message, {cost.peak_mb:.0f} MB" if cost else "needs npm")
    target(
        "CPU against the baseline",
        f"{ours.cpu_s / baseline.cpu_s:.2f}",
        "at most 1.25",
        ours.cpu_s <= 1.25 * baseline.cpu_s,
    )
    if other := costs[_NODE_RED]:
        target("CPU against Node-RED", f"{ours.cpu_s / other.cpu_s:.2f}", "under 1", ours.cpu_s < other.cpu_s)
    target("peak memory", f"{ours.peak_mb:.0f} MB", "at most 80", ours.peak_mb <= 80)


def scale() -> None:
    """The ward load with ten times the beds, and with ten times the rules"""
    rounds = [(_daemon(), _daemon(beds=10 * BEDS, seconds=180), _daemon(rule_copies=10)) for _ in range(ROUNDS)]
    plain, beds, rules = (median(cost.per_message_us for cost in costs) for costs in zip(*rounds, strict=True))
    figure("CPU a message, 100 beds and `adult`", f"{plain:.0f} µs")
    target("1,000 beds", f"{beds / plain:.2f} x", "at most 1.3", beds <= 1.3 * plain)
    target("ten copies of `adult`", f"{rules / plain:.2f} x", "at most 1.3", rules <= 1.3 * plain)


def _daemon(beds: int = BEDS, seconds: int = SECONDS, rule_copies: int = 1) -> Cost:
    with Rig() as rig:
        receiver = rig.start_receiver()
        (rig.folder / "rules.toml").write_text(_copies_of_adult(rule_copies))
        rig.start_daemon("rules.toml")
        before = rig.usage()
        rig.publisher.flood(recorded(beds, int(time.time()) - seconds, seconds))
        rig.wait_until_read(beds * seconds)
        wait_for(lambda: not rig.status()["destinations"]["engine"]["queued"])
        after = rig.usage()
        require(receiver.tally().distinct == beds * seconds // 60, "the daemon's messages are not all there")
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
    time.sleep(0.5)  # Node-RED does not say when it has subscribed
    before = usage(process.pid)
    rig.publisher.flood(recorded(BEDS, int(time.time()) - SECONDS, SECONDS))
    require(any("done" in line for line in lines), f"{command} did not finish")
    wait_for(lambda: receiver.tally().vitals == sent, at_most_s=10)
    after = usage(process.pid)
    return Cost.between(before, after, BEDS * SECONDS)


def _median(costs: list[Cost | None]) -> Cost | None:
    return Cost(*map(median, zip(*filter(None, costs), strict=True))) if all(costs) else None
