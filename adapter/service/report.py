"""The part of the status report that rests on the store alone, and so can be made while the daemon is down."""

from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from typing import Any

from adapter.core.model import Event
from adapter.core.text import counted
from adapter.core.times import DAY, HOUR, SECOND, format_duration, to_iso
from adapter.service.config import Config
from adapter.service.health import Condition
from adapter.service.housekeeping import free_bytes
from adapter.store.database import damaged_files
from adapter.store.queries import EMPTY_SUMMARY, OPERATOR
from adapter.store.records import NO_PATIENT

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
NEEDS_ATTENTION: Report = {"ok": False, "level": "attention", "headline": "Needs attention"}
_MOST_NAMED = 3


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
        *_destination_problems(destinations, summary, is_safe=store["state"] == "ok"),
        *_discard_problems(summary, config.timezone),
        *_device_problems(devices),
        *(f"bed {bed} is unassigned: {cause}" for bed, cause in summary["conflicts"].items()),
    ]
    if misplaced := summary["misplaced"]:
        went = f"{counted(misplaced, 'message')} went, or may have gone, to the wrong patient"
        problems.append(f"{went}: see `vitalgate patient misplaced`")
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
    report = assemble(config, summary, devices=devices, destinations=destinations, events=events, problems=problems)
    if summary is EMPTY_SUMMARY and report["store"]["state"] == "ok":
        report["store"]["state"] = "unknown"
    return report


def _verdict(problems: list[str], devices: Report, destinations: Report) -> Report:
    """Finding no fault is not enough for green: readings must be seen to flow."""
    live = sum(device["state"] == "live" for device in devices.values())
    unreached = [name for name, entry in destinations.items() if entry["state"] not in ("up", "catching up")]
    flowing = bool(live and destinations and not unreached)
    if problems:
        return NEEDS_ATTENTION | {"flowing": flowing}
    if not devices or not destinations:
        level, headline = "partial", f"Nothing is charted: no {'destination' if devices else 'device'} is configured"
    elif live < len(devices):
        waiting = counted(len(devices) - live, "device is", "devices are")
        level, headline = "partial", f"No fault found, but {waiting} not giving readings"
    elif unreached:
        level, headline = "partial", f"No fault found, but still connecting to {', '.join(unreached)}"
    else:
        level, headline = "ok", "OK: every device is live, and no data is at risk"
    return {"ok": True, "flowing": flowing, "level": level, "headline": headline}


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
        state, cause = "nearly full", f"the disk is nearly full, with {free // 1_000_000} MB free"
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


def _destination_problems(destinations: Report, summary: Report, is_safe: bool) -> Iterator[str]:
    for name, entry in destinations.items():
        queued, parked, held = (
            counted(entry[key], "message is", "messages are") for key in ("queued", "parked", "held")
        )
        if entry["needs_person"]:
            waiting = f"; {queued} queued{', and safe on disk' if is_safe else ''}" if entry["queued"] else ""
            yield f"destination {name} is {entry['state']}: {entry['cause']}{waiting}"
        if entry["parked"]:
            yield f"destination {name}: {parked} parked ({summary['parked_for'][name]}): see `vitalgate queue list`"
        if entry["held"]:
            yield f"destination {name}: {held} held for want of a patient: see `vitalgate patient assign`"


def _discard_problems(summary: Report, zone: tzinfo) -> Iterator[str]:
    for d in summary["discards"]:
        if d["age_ms"] < DAY and d["cause"] not in (OPERATOR, NO_PATIENT):
            first, last = (to_iso(d[key] // SECOND * SECOND, zone) for key in ("first_ms", "last_ms"))
            count = counted(d["count"], "message was", "messages were")
            yield f"destination {d['destination']}: {count} discarded ({d['cause']}), from {first} to {last}"


def _device_problems(devices: Report) -> Iterator[str]:
    """Devices with one cause, such as a dead broker, share one sentence."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for name, entry in sorted(devices.items()):
        if entry["needs_person"]:
            by_cause.setdefault((entry["state"], entry["cause"]), []).append(f"{name} at {entry['bed']}")
    for (state, cause), names in by_cause.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        if len(names) == 1:
            yield f"device {names[0]}: {state}: {cause}"
        else:
            yield f"{len(names)} devices: {state}: {cause} ({', '.join(names[:_MOST_NAMED])}{more})"


def _event(event: Event) -> Report:
    return {
        **{key: getattr(event, key) for key in ("bed", "device", "text", "priority", "technical", "alert_id")},
        "rule": event.name,
        "since": to_iso(event.started_ms),
    }
