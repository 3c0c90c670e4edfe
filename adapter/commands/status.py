"""`vitalgate status`"""

from collections.abc import Mapping
from pathlib import Path

import typer
from msgspec import convert

from adapter.boxclock import wall_ms
from adapter.commands.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.commands.output import say, say_json, say_table
from adapter.config.site import load_config
from adapter.errors import Failure
from adapter.model import Event
from adapter.service.control import NotRunning, ask, ask_daemon
from adapter.service.report import Report, at_rest
from adapter.store.queries import EMPTY_SUMMARY
from adapter.times import SECOND, format_duration

_PATIENCE_S = 5


def status(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show what is wrong and whether data is at risk. Exits with 1 when something needs a person."""
    report = fetch_status(config)
    say_json(report) if as_json else _show(report)
    raise typer.Exit(0 if report["ok"] else 1)


def fetch_status(file: Path) -> Report:
    config = load_config(file)
    try:
        report: Report = ask_daemon(config.state_dir, "status", {}, _PATIENCE_S)
    except (TimeoutError, Failure):
        return at_rest(config, EMPTY_SUMMARY, "the daemon is not responding (the counts below are unknown)")
    except NotRunning:
        pass
    else:
        return report
    summary, why = EMPTY_SUMMARY, "the daemon is not running"
    if config.state_dir.exists():
        try:
            summary = ask(config.state_dir, "summary", now_ms=wall_ms())
            summary["events"] = convert(summary["events"], list[Event])
        except Failure as error:
            why += f", and its store cannot be read ({error})"
    return at_rest(config, summary, why)


def _show(report: Report) -> None:
    if problems := report["problems"]:
        say("NEEDS ATTENTION", "red", bold=True)
    elif all(device["state"] == "live" for device in report["devices"].values()):
        say("OK: all devices are live, and nothing is at risk", "green", bold=True)
    else:
        say("No fault found, but not every device is giving readings", "yellow", bold=True)
    for problem in problems:
        say(f"  ! {problem}", "red")
    for note in report["notes"]:
        say(f"  * {note}", "yellow")
    say()
    _show_devices(report["devices"])
    say()
    say_table(
        ("DESTINATION", "STATE", "QUEUED", "PARKED", "HELD", "DISCARDED", "OLDEST", "LAST ACK", "LAST ERROR"),
        (
            (
                *(name, *(d[key] for key in ("state", "queued", "parked", "held", "discarded"))),
                *(_length(d["oldest_age_s"]), _length(d["last_ack_age_s"], " ago")),
                d["last_error"] and f"{_length(d['last_error_age_s'], ' ago')}: {d['last_error']}",
            )
            for name, d in report["destinations"].items()
        ),
    )
    if report["events"]:
        say()
        say_table(
            ("OPEN EVENT", "BED", "PRIORITY", "KIND", "SINCE", "TEXT"),
            (
                (
                    e["rule"],
                    e["bed"],
                    e["priority"],
                    "technical" if e["technical"] else "patient",
                    e["since"],
                    e["text"],
                )
                for e in report["events"]
            ),
        )
    say()
    _show_services(report)


def _show_devices(devices: Report) -> None:
    say_table(
        ("DEVICE", "BED", "STATE", "LAST READING", "ERRORS", "CLOCK SKEW", "CAUSE"),
        (
            (
                *(name, d["bed"], d["state"], _length(d["last_reading_age_s"], " ago"), sum(d["errors"].values())),
                *(_length(d["clock_skew_s"]), d["cause"]),
            )
            for name, d in devices.items()
        ),
    )
    for name, device in devices.items():
        for label in ("errors", "unmapped"):
            if device[label]:
                say(f"  {name} {label}: {_counted(device[label])}")


def _show_services(report: Report) -> None:
    for name, broker in report["brokers"].items():
        say(
            f"Broker {name}: {broker['state']}"
            + (f"; skipped: {_counted(broker['errors'])}" if broker["errors"] else "")
        )
    if (adt := report["adt"]) and adt["state"] != "off":
        last = _length(adt["last_message_age_s"], " ago") or "none yet"
        say(
            f"ADT: {adt['state']}; last message {last}; {_counted(adt['counts'])}"
            + (adt["cause"] and f"; {adt['cause']}")
        )
    store = report["store"]
    left = f"; at this rate it lasts {_length(store['time_left_s'])}" if store["time_left_s"] is not None else ""
    size = f"{store['backlog_bytes'] / 1e6:.1f} of {store['budget_bytes'] / 1e6:g} MB"
    say(f"Store: {store['state']}; the backlog takes {size}{left}")


def _length(seconds: float | None, suffix: str = "") -> str:
    return "" if seconds is None else format_duration(round(seconds) * SECOND) + suffix


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items())
