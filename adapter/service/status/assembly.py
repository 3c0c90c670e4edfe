"""Makes the status report from the store's summary and, if the daemon runs, from the daemon's own figures."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from adapter.core.model import Event
from adapter.core.times import HOUR, format_duration, to_iso
from adapter.service.config import Config
from adapter.service.status.kinds import Problem
from adapter.service.status.model import (
    Condition,
    DestinationStatus,
    DeviceStatus,
    Discarded,
    OpenEvent,
    Report,
    StoreStatus,
    seconds,
)
from adapter.service.status.problems import in_figures, no_daemon
from adapter.service.status.tracker import describe
from adapter.service.status.verdict import set_levels, verdict
from adapter.store.database import FILE
from adapter.store.problems import OpenProblem
from adapter.store.salvage import damaged_files
from adapter.store.space import budget_bytes
from adapter.store.summary import Summary

BUDGET_WARNING = 0.8
TIME_LEFT_WARNING_MS = 12 * HOUR
LOW_DISK_BYTES = 100_000_000


def assemble(
    config: Config,
    summary: Summary,
    store: StoreStatus,
    devices: dict[str, DeviceStatus],
    destinations: dict[str, DestinationStatus],
    events: Iterable[OpenEvent],
    known_problems: Iterable[Problem],
    now_ms: int,
    track: Callable[[list[Problem]], Mapping[str, OpenProblem]],
) -> Report:
    """Put the figures together, add the problems that follow from them, and judge each part and the whole.

    `track` gives the start and the acknowledgement of each problem.
    """
    for name, counts in summary.counts.items():
        if name not in destinations and counts.keys() - {"delivered", "discarded"}:
            gone = Condition("not configured", "it has messages but is not in the configuration", True)
            destinations[name] = destination_status(name, summary, gone)
    devices = dict(sorted(devices.items()))
    problems = [*known_problems, *in_figures(summary, store, destinations, devices, config.timezone)]
    tracked = track(problems)
    details = [describe(problem, tracked.get(problem.key), now_ms) for problem in problems]
    set_levels(devices, destinations, details)
    level, headline = verdict(devices, destinations, details)
    is_any_live = any(device.state == "live" for device in devices.values())
    return Report(
        ok=level != "attention",
        flowing=bool(is_any_live and destinations and all(it.is_up for it in destinations.values())),
        level=level,
        headline=headline,
        problems=[problem.text for problem in details if not problem.acknowledged],
        problem_details=sorted(details, key=lambda problem: bool(problem.acknowledged)),
        devices=devices,
        destinations=destinations,
        store=store,
        events=sorted(events, key=lambda event: (event.bed, datetime.fromisoformat(event.since))),
        conflicts=summary.conflicts,
        misplaced=summary.misplaced,
    )


def report_without_daemon(config: Config, summary: Summary | None, why: str, now_ms: int) -> Report:
    """The report when the daemon does not answer. `summary` is None if the store could not be read either."""
    stored, unknown = summary or Summary(), Condition("unknown", why)
    store = store_status(config, stored)
    devices = {name: DeviceStatus(device.bed, device.driver, *unknown) for name, device in config.devices.items()}
    for device in stored.devices:  # an entry with a placeholder gives way to the devices that it made
        if device.entry in config.devices:
            devices.pop(device.entry, None)
            devices[device.name] = DeviceStatus(device.bed, config.devices[device.entry].driver, *unknown)
    destinations = {name: destination_status(name, stored, unknown) for name in config.destinations}
    down = no_daemon(why, seconds(now_ms - stored.last_run_ms) if 0 < stored.last_run_ms <= now_ms else None)
    events = map(open_event, stored.events)
    report = assemble(config, stored, store, devices, destinations, events, [down], now_ms, lambda _: stored.problems)
    if summary is None and store.state == "ok":
        report.store.state = "unknown"
    return report


def open_event(it: Event) -> OpenEvent:
    return OpenEvent(it.bed, it.device, it.text, it.priority, it.technical, it.alert_id, it.name, to_iso(it.started_ms))


def destination_status(name: str, summary: Summary, condition: Condition) -> DestinationStatus:
    """A destination's status as far as the store knows it."""
    counts, oldest = summary.counts.get(name, {}), summary.oldest.get(name)
    discards = [it for it in summary.discards if it.destination == name]
    return DestinationStatus(
        *condition,
        queued=counts.get("queued", 0),
        parked=counts.get("parked", 0),
        held=counts.get("held", 0),
        delivered=counts.get("delivered", 0),
        oldest=to_iso(oldest.time_ms) if oldest else None,
        oldest_age_s=seconds(oldest.waited_ms) if oldest else None,
        discarded=sum(it.count for it in discards),
        discards=[Discarded(it.cause, it.count, to_iso(it.first_ms), to_iso(it.last_ms)) for it in discards],
    )


def store_status(
    config: Config, summary: Summary, failure: str = "", time_left: Callable[[int], int | None] = lambda room: None
) -> StoreStatus:
    """Judge the store. `time_left` says for how many milliseconds a number of free bytes will last."""
    budget = budget_bytes(config.state_dir / FILE, int(config.store.max_size))
    backlog, free = summary.backlog_bytes, _free_bytes(config)
    room = budget - backlog if free is None else min(budget - backlog, free + summary.used_bytes - backlog)
    time_left_ms = time_left(room)
    state, cause = "ok", ""
    if failure:
        state, cause = "failing", f"{failure}; new readings wait at the broker or in memory"
    elif damaged := damaged_files(config.state_dir):
        state = "damaged"
        cause = f"a damaged store is kept as {damaged[-1]}; {summary.last_salvage}"
    elif free is not None and free < LOW_DISK_BYTES:
        state, cause = "nearly full", f"the disk is nearly full, with {free // 1_000_000} MB free"
    elif backlog > BUDGET_WARNING * budget:
        state = "nearly full"
        cause = f"the disk budget is nearly full ({backlog / budget:.0%}); at 100% the oldest vitals are given up"
    elif time_left_ms is not None and time_left_ms < TIME_LEFT_WARNING_MS and backlog > budget / 10:
        state, cause = "filling", f"the backlog will fill the disk budget in {format_duration(time_left_ms)}"
    return StoreStatus(state, cause, summary.used_bytes, backlog, budget, free, seconds(time_left_ms))


def _free_bytes(config: Config) -> int | None:
    try:
        return shutil.disk_usage(config.state_dir).free
    except OSError:
        return None
