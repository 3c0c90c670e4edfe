"""`vitalgate status`"""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from pathlib import Path

import typer
from msgspec import convert

from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.core.clock import wall_ms
from adapter.core.errors import Failure, UsageError
from adapter.core.model import Event
from adapter.core.settings import parse_section, read_toml
from adapter.core.times import SECOND, format_duration, to_ms
from adapter.service.config import Config
from adapter.service.control import NotRunning, ask, ask_daemon
from adapter.service.report import NEEDS_ATTENTION, Report, at_rest
from adapter.service.site import load_config
from adapter.store.queries import EMPTY_SUMMARY

_PATIENCE_S = 5
_COLOURS = {"ok": "green", "partial": "yellow", "attention": "red"}


def status(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show what is wrong and whether data is at risk. Exits with 1 when something needs a person."""
    try:
        site = load_config(config)
    except UsageError as mistake:
        site, report = _fetch_despite(mistake, config)
    else:
        report = _fetch(site)
    say_json(report) if as_json else _show(report, site.timezone)
    raise typer.Exit(0 if report["ok"] else 1)


def _fetch(config: Config) -> Report:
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


def _fetch_despite(mistake: UsageError, file: Path) -> tuple[Config, Report]:
    """A bad edit leaves the daemon running on its earlier configuration, and is no time to go blind."""
    try:
        config = parse_section(Config, {key: it for key, it in read_toml(file).items() if key == "state_dir"}, file)
        report: Report = ask_daemon(config.state_dir, "status", {}, _PATIENCE_S)
    except (UsageError, NotRunning, TimeoutError, Failure):
        raise mistake from None
    if not any(str(mistake) in problem for problem in report["problems"]):
        report["problems"].insert(0, f"the daemon runs, but would not start again: {mistake}")
    return config, report | NEEDS_ATTENTION


def _show(report: Report, zone: tzinfo) -> None:
    say(report["headline"], _COLOURS[report["level"]], bold=True)
    for problem in report["problems"]:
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
                    local(to_ms(datetime.fromisoformat(e["since"])), zone),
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
    left = ", and is not growing" if report["running"] else ""
    if store["time_left_s"] is not None:
        left = f"; at this rate the room lasts {_length(store['time_left_s'])}"
    size = f"{store['backlog_bytes'] / 1e6:.1f} of {store['budget_bytes'] / 1e6:g} MB"
    say(f"Store: {store['state']}" + ("" if store["state"] == "unknown" else f"; the backlog takes {size}{left}"))


def _length(seconds: float | None, suffix: str = "") -> str:
    return "" if seconds is None else format_duration(round(seconds) * SECOND) + suffix


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items())
