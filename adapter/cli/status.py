"""`vitalgate status`"""

import shlex
import sys
import time
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from msgspec import convert, to_builtins

from adapter.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from adapter.cli.output import local, say, say_json, say_table
from adapter.core.clock import wall_ms
from adapter.core.errors import Failure, UsageError
from adapter.core.ids import digest
from adapter.core.times import SECOND, format_duration, to_ms
from adapter.service.control_socket import DEFAULT_STATE_DIR, NotRunning, ask_daemon
from adapter.service.status.model import DeviceStatus, ProblemStatus, Report

_TIMEOUT_S = 5
_COLOURS = {"ok": "green", "partial": "yellow", "attention": "red"}


def status(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """Show what is wrong and whether data is at risk. Exits with 1 when something needs a person."""
    deadline = time.monotonic() + _TIMEOUT_S
    if found := _from_daemon_of(config):
        report, zone = found
    else:
        from adapter.cli.status_fallback import fetch

        site, report = fetch(config, max(deadline - time.monotonic(), 0.1))
        zone = site.timezone
    say_json(to_builtins(report)) if as_json else _show(report, zone)
    sys.exit(0 if report.ok else 1)


def _from_daemon_of(file: Path) -> tuple[Report, ZoneInfo] | None:
    """Ask the daemon that runs on this very file. It has checked the file, which takes longer than all the rest."""
    with suppress(OSError, ValueError, RecursionError, NotRunning, Failure, UsageError):
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        folder = file.absolute().parent / str(table.get("state_dir", DEFAULT_STATE_DIR))
        if answer := ask_daemon(folder, "status_if_unchanged", {"fingerprint": digest(table)}, _TIMEOUT_S):
            return convert(answer["report"], Report), ZoneInfo(answer["timezone"])
    return None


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
