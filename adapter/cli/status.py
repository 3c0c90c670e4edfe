"""`vitalgate status`"""

import shlex
import time
from collections.abc import Mapping
from datetime import datetime, tzinfo
from pathlib import Path

import typer
from msgspec import convert, to_builtins
from msgspec.structs import replace

from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.core.clock import wall_ms
from adapter.core.errors import Failure, UsageError
from adapter.core.settings import parse_section, read_toml
from adapter.core.times import SECOND, format_duration, to_ms
from adapter.service.config import Config
from adapter.service.control import NotRunning, ask, ask_daemon
from adapter.service.site import load_config
from adapter.service.status.assembly import report_without_daemon
from adapter.service.status.model import NEEDS_ATTENTION, DeviceStatus, ProblemStatus, Report
from adapter.service.status.problems import bad_configuration
from adapter.service.status.tracker import describe
from adapter.store.summary import Summary

_TIMEOUT_S = 5
_COLOURS = {"ok": "green", "partial": "yellow", "attention": "red"}


def status(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show what is wrong and whether data is at risk. Exits with 1 when something needs a person."""
    try:
        site = load_config(config)
    except UsageError as mistake:
        site, report = _fetch_despite(mistake, config)
    else:
        report = _fetch(site)
    say_json(to_builtins(report)) if as_json else _show(report, site.timezone)
    raise typer.Exit(0 if report.ok else 1)


def _ask_daemon(config: Config) -> Report:
    return convert(ask_daemon(config.state_dir, "status", {}, _TIMEOUT_S), Report)


def _fetch(config: Config) -> Report:
    """Ask the daemon for its report or, if it is not running, make one from the store."""
    try:
        return _ask_daemon(config)
    except (TimeoutError, Failure):
        return report_without_daemon(
            config, None, "the daemon is not responding (the counts below are unknown)", wall_ms()
        )
    except NotRunning:
        summary, why = None, "the daemon is not running"
    if config.state_dir.exists():
        try:
            summary = convert(ask(config.state_dir, "summary", now_ms=wall_ms()), Summary)
        except Failure as error:
            why += f", and its store cannot be read ({error})"
    return report_without_daemon(config, summary, why, wall_ms())


def _fetch_despite(mistake: UsageError, file: Path) -> tuple[Config, Report]:
    """Get the report although the configuration has a mistake, since the daemon may still run on the earlier one."""
    try:
        config = parse_section(Config, {key: it for key, it in read_toml(file).items() if key == "state_dir"}, file)
        report = _ask_daemon(config)
    except (UsageError, NotRunning, TimeoutError, Failure):
        raise mistake from None
    if not any(str(mistake) in problem for problem in report.problems):
        problem = bad_configuration(str(mistake), time.time() - file.stat().st_mtime)
        report.problems.insert(0, problem.text)
        report.problem_details.insert(0, describe(problem, None, wall_ms()))
    return config, replace(report, ok=False, level="attention", headline=NEEDS_ATTENTION)


def _show(report: Report, zone: tzinfo) -> None:
    say(report.headline, _COLOURS[report.level], bold=True)
    for problem in report.problem_details:
        _show_problem(problem, zone)
    for note in report.notes:
        say(f"  * {note}", "yellow")
    say()
    _show_devices(report.devices)
    say()
    say_table(
        ("DESTINATION", "STATE", "QUEUED", "PARKED", "HELD", "DISCARDED", "OLDEST", "LAST ACK", "LAST ERROR"),
        (
            (
                *(name, d.state, d.queued, d.parked, d.held, d.discarded),
                *(_duration(d.oldest_age_s), _duration(d.last_ack_age_s, " ago")),
                d.last_error and f"{_duration(d.last_error_age_s, ' ago')}: {d.last_error}",
            )
            for name, d in report.destinations.items()
        ),
    )
    if report.events:
        say()
        say_table(
            ("OPEN EVENT", "BED", "PRIORITY", "KIND", "SINCE", "TEXT"),
            (
                (
                    e.rule,
                    e.bed,
                    e.priority,
                    "technical" if e.technical else "patient",
                    local(_to_ms(e.since), zone),
                    e.text,
                )
                for e in report.events
            ),
        )
    say()
    _show_services(report)


def _show_problem(problem: ProblemStatus, zone: tzinfo) -> None:
    given = problem.acknowledged
    say(f"  {'-' if given else '!'} {problem.text}", "yellow" if given else "red")
    since = "not known"
    if problem.since:
        since = f"{local(_to_ms(problem.since), zone)} ({_duration((wall_ms() - _to_ms(problem.since)) / SECOND)})"
    say(f"      Since:   {since}")
    if given:
        say(f"      Acknowledged by {given.user} until {local(_to_ms(given.until), zone)}: {given.reason}")
    say(f"      Next:    {problem.next_step}" + (problem.command and f" Run: {problem.command}"))
    say(f"      Runbook: vitalgate runbook {problem.runbook}")
    say(f"      Key:     {shlex.quote(problem.key)}")


def _show_devices(devices: Mapping[str, DeviceStatus]) -> None:
    say_table(
        ("DEVICE", "BED", "STATE", "LAST READING", "ERRORS", "CLOCK SKEW", "CAUSE"),
        (
            (
                *(name, d.bed, d.state, _duration(d.last_reading_age_s, " ago"), sum(d.errors.values())),
                *(_duration(d.clock_skew_s), d.cause),
            )
            for name, d in devices.items()
        ),
    )
    for name, device in devices.items():
        for label, counts in (("errors", device.errors), ("unmapped", device.unmapped)):
            if counts:
                say(f"  {name} {label}: {_list_counts(counts)}")
        if device.unused:
            say(f"  {name} used by no rule or vital-signs code: {', '.join(device.unused)}")


def _show_services(report: Report) -> None:
    for name, broker in report.brokers.items():
        say(f"Broker {name}: {broker.state}" + (f"; skipped: {_list_counts(broker.errors)}" if broker.errors else ""))
    if (adt := report.adt) and adt.state != "off":
        last = _duration(adt.last_message_age_s, " ago") or "none yet"
        say(f"ADT: {adt.state}; last message {last}; {_list_counts(adt.counts)}" + (adt.cause and f"; {adt.cause}"))
    store = report.store
    left = ", and is not growing" if report.running else ""
    if store.time_left_s is not None:
        left = f"; at this rate the room lasts {_duration(store.time_left_s)}"
    size = f"{store.backlog_bytes / 1e6:.1f} of {store.budget_bytes / 1e6:g} MB"
    say(f"Store: {store.state}" + ("" if store.state == "unknown" else f"; the backlog takes {size}{left}"))


def _to_ms(iso: str) -> int:
    return to_ms(datetime.fromisoformat(iso))


def _duration(seconds: float | None, suffix: str = "") -> str:
    return "" if seconds is None else format_duration(round(seconds) * SECOND) + suffix


def _list_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items())
