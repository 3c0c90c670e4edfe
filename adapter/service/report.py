"""The part of the status report that rests on the store alone, and so can be made while the daemon is down."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from adapter.config.file import Config
from adapter.model import Event
from adapter.service.health import Condition
from adapter.service.housekeeping import free_bytes
from adapter.store.database import damaged_files
from adapter.store.queries import OPERATOR
from adapter.store.records import NO_PATIENT
from adapter.times import DAY, HOUR, SECOND, format_duration, to_iso

Report = dict[str, Any]

BUDGET_WARNING = 0.8
TIME_LEFT_WARNING_MS = 12 * HOUR
LOW_DISK_BYTES = 100_000_000
NOTHING_HEARD: Report = {
    "last_reading_age_s": None,
    "samples": 0,
    "errors": {},
    "unmapped": {},
    "clock_skew_s": None,
    "charted_clock": None,
}
_MOST_NAMED = 5


def seconds(ms: float | None) -> float | None:
    return None if ms is None else round(ms / SECOND, 1)


def destination_entry(name: str, summary: Report, condition: Condition) -> Report:
    counts, oldest = summary["counts"].get(name, {}), summary["oldest"].get(name)
    discards = [
        {"cause": d["cause"], "count": d["count"], "from": to_iso(d["first_ms"]), "to": to_iso(d["last_ms"])}
        for d in summary["discards"]
        if d["destination"] == name
    ]
    return {
        **condition._asdict(),
        **{state: counts.get(state, 0) for state in ("queued", "parked", "held", "delivered")},
        "oldest": to_iso(oldest["time_ms"]) if oldest else None,
        "oldest_age_s": seconds(oldest["waited_ms"]) if oldest else None,
        "discarded": sum(discard["count"] for discard in discards),
        "discards": discards,
        **dict.fromkeys(("last_ack_age_s", "last_error", "last_error_age_s")),
        **dict.fromkeys(("acknowledged", "rejections", "stray_acks"), 0),
    }


def assemble(
    config: Config,
    summary: Report,
    *,
    devices: Report,
    destinations: Report,
    events: Iterable[Event],
    problems: Iterable[str],
    store_failure: str = "",
    time_left: Callable[[int], int | None] = lambda room_bytes: None,
) -> Report:
    for name, counts in summary["counts"].items():
        if name not in destinations and counts.keys() - {"delivered", "discarded"}:
            gone = Condition("not configured", "it has messages but is not in the configuration", True)
            destinations[name] = destination_entry(name, summary, gone)
    store = _store(config, summary, store_failure, time_left)
    problems = [
        *problems,
        *([f"store: {store['cause']}"] if store["cause"] else []),
        *_destination_problems(destinations, summary),
        *_device_problems(devices),
        *(f"bed {bed} is unassigned: {cause}" for bed, cause in summary["conflicts"].items()),
    ]
    if misplaced := summary["misplaced"]:
        problems.append(f"{misplaced} messages went, or may have gone, to the wrong patient: see `patient misplaced`")
    return {
        "running": False,
        **_verdict(problems, devices, destinations),
        "problems": problems,
        "notes": [],
        "devices": dict(sorted(devices.items())),
        "destinations": destinations,
        "store": store,
        "events": [_event(event) for event in sorted(events, key=lambda event: (event.bed, event.started_ms))],
        "conflicts": summary["conflicts"],
        "misplaced": misplaced,
        "brokers": {},
        **dict.fromkeys(("uptime_s", "adt", "clock_step_s")),
    }


def at_rest(config: Config, summary: Report, why: str) -> Report:
    """The report on a daemon that does not answer."""
    unknown = Condition("unknown", why)
    beds = {name: (name, device.bed) for name, device in config.devices.items()}
    for name, entry, bed, _ in summary.get("devices", ()):
        if entry in config.devices:
            beds.pop(entry, None)
            beds[name] = entry, bed
    devices = {
        name: {"bed": bed, "driver": config.devices[entry].driver, **unknown._asdict(), **NOTHING_HEARD}
        for name, (entry, bed) in beds.items()
    }
    destinations = {name: destination_entry(name, summary, unknown) for name in config.destinations}
    events = summary.get("events", ())
    problems = [f"{why}: no reading is being taken or sent"]
    return assemble(config, summary, devices=devices, destinations=destinations, events=events, problems=problems)


def _verdict(problems: list[str], devices: Report, destinations: Report) -> Report:
    """Finding no fault is not enough for green: readings must be seen to flow."""
    live = sum(device["state"] == "live" for device in devices.values())
    unreached = [name for name, entry in destinations.items() if entry["state"] not in ("up", "catching up")]
    if problems:
        level, headline = "attention", "Needs attention"
    elif not devices or not destinations:
        level, headline = "partial", f"Nothing is charted: no {'destination' if devices else 'device'} is configured"
    elif live < len(devices):
        level, headline = (
            "partial",
            f"No fault found, but devices are not yet live: {len(devices) - live} of {len(devices)}",
        )
    elif unreached:
        level, headline = "partial", f"No fault found, but still connecting to {', '.join(unreached)}"
    else:
        level, headline = "ok", "OK: every device is live, and nothing is at risk"
    flowing = bool(live and destinations and not unreached)
    return {"ok": not problems, "flowing": flowing, "level": level, "headline": headline}


def _store(config: Config, summary: Report, failure: str, time_left: Callable[[int], int | None]) -> Report:
    budget, backlog, free = int(config.store.max_size), summary["backlog_bytes"], free_bytes(config)
    room = budget - backlog if free is None else min(budget - backlog, free + summary["used_bytes"] - backlog)
    time_left_ms = time_left(room)
    state, cause = "ok", ""
    if failure:
        state, cause = "failing", f"{failure}; new readings wait at the broker or in memory"
    elif damaged := damaged_files(config.state_dir):
        state = "damaged"
        cause = f"a damaged store is kept as {damaged[-1]}; its queue and patients are gone. Move it away once noted"
    elif free is not None and free < LOW_DISK_BYTES:
        state, cause = "nearly full", f"the disk is nearly full: {free // 1_000_000} MB are free"
    elif backlog > BUDGET_WARNING * budget:
        state = "nearly full"
        cause = f"the disk budget is nearly full ({backlog / budget:.0%}); at 100% the oldest vitals are given up"
    elif time_left_ms is not None and time_left_ms < TIME_LEFT_WARNING_MS and backlog > budget / 10:
        state, cause = "filling", f"the backlog will fill the disk budget in {format_duration(time_left_ms)}"
    return {
        "state": state,
        "cause": cause,
        "used_bytes": summary["used_bytes"],
        "backlog_bytes": backlog,
        "budget_bytes": budget,
        "free_bytes": free,
        "time_left_s": seconds(time_left_ms),
    }


def _destination_problems(destinations: Report, summary: Report) -> Iterator[str]:
    for name, entry in destinations.items():
        queued, parked, held = (f"{entry[state]} messages are" for state in ("queued", "parked", "held"))
        if entry["needs_person"]:
            yield f"destination {name} is {entry['state']}: {entry['cause']}; {queued} queued, and safe on disk"
        if entry["parked"]:
            yield f"destination {name}: {parked} parked ({summary['parked_for'][name]}): see `queue list`"
        if entry["held"]:
            yield f"destination {name}: {held} held for want of a patient: see `patient assign`"
    for d in summary["discards"]:
        if d["age_ms"] < DAY and d["cause"] not in (OPERATOR, NO_PATIENT):
            period = f"from {to_iso(d['first_ms'])} to {to_iso(d['last_ms'])}"
            yield f"destination {d['destination']}: {d['count']} messages {period} were discarded: {d['cause']}"


def _device_problems(devices: Report) -> Iterator[str]:
    """Devices with one cause, such as a dead broker, share one sentence."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for name, entry in sorted(devices.items()):
        if entry["needs_person"]:
            by_cause.setdefault((entry["state"], entry["cause"]), []).append(name)
    for (state, cause), names in by_cause.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        yield f"device {', '.join(names[:_MOST_NAMED])}{more}: {state}: {cause}"


def _event(event: Event) -> Report:
    return {
        **{key: getattr(event, key) for key in ("bed", "device", "text", "priority", "technical", "alert_id")},
        "rule": event.name,
        "since": to_iso(event.started_ms),
    }
