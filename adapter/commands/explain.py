"""`vitalgate explain`"""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Annotated, Any

import typer

from adapter.boxclock import wall_ms
from adapter.commands.arguments import known_bed, parse_time
from adapter.commands.options import DEFAULT_CONFIG, ConfigFile
from adapter.commands.output import local, say
from adapter.commands.queue import show_job, summarise
from adapter.config.site import Route, load_site
from adapter.errors import UsageError, suggest
from adapter.pipeline.presence import GAP_MS, VALID
from adapter.service.control import ask
from adapter.times import MINUTE, SECOND, format_duration

Row = dict[str, Any]
_MOST_LISTED = 12


def explain(
    bed: Annotated[str, typer.Argument(help="As in the configuration, such as 'ICU^07'.")],
    at: Annotated[str | None, typer.Option(help="ISO 8601, or a time of day. Default: now.", metavar="TIME")] = None,
    channel: Annotated[str | None, typer.Option(help="Only this channel.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Say what became of a bed's readings around a time, and why a value is not in the chart."""
    site, now_ms = load_site(config), wall_ms()
    zone, bed = site.config.timezone, known_bed(site.config, bed)
    if channel is not None:
        if not (known := site.catalogue.find(channel)):
            raise UsageError(f"--channel: unknown channel {channel!r}{suggest(channel, site.catalogue)}")
        channel = known.name
    at_ms = parse_time("--at", at, zone, now_ms) if at else now_ms
    gaps_ms = [r.config.refresh if r.config.on_change else r.config.min_interval for r in site.routes.values()]
    window_ms = max([2 * MINUTE, *gaps_ms])
    evidence = ask(site.config.state_dir, "explain", bed=bed, at_ms=at_ms, window_ms=window_ms)
    jobs = [job for job in evidence["jobs"] if channel is None or channel in job["values"]]
    spans = [span for span in evidence["spans"] if channel is None or span["channel"] in (channel, "")]

    say(f"{bed} at {local(at_ms, zone)}" + (f", {channel}" if channel else ""), bold=True)
    say(_patient(evidence["stay"], zone))
    for line in _readings(spans, at_ms, zone, bool(jobs)):
        say(line)
    was_valid = any(span["state"] == VALID and _covers(span, at_ms) for span in spans)
    nearest = []
    for route in site.routes.values():
        own = [job for job in jobs if job["destination"] == route.name and job["kind"] == "vitals"]
        job = min(own, key=lambda job: abs(job["time_ms"] - at_ms), default=None)
        say(f"Destination {route.name}: {_verdict(route, bed, channel, job, at_ms, was_valid)}")
        nearest += [job] if job else []
    for discard in evidence["discards"]:
        period = f"{local(discard['first_ms'], zone)} to {local(discard['last_ms'], zone)}"
        say(f"Destination {discard['destination']}: messages from {period} were discarded: {discard['cause']}")
    _show_surroundings(evidence["nearby"], jobs, channel, at_ms, zone)
    for job in nearest:
        say()
        show_job(job, zone)


def _patient(stay: Row | None, zone: tzinfo) -> str:
    if not stay:
        return "Patient: none; the bed was unassigned"
    by = " ".join(filter(None, (stay["source"], stay["user"])))
    since, recorded = local(stay["since_ms"], zone), local(stay["recorded_ms"], zone)
    return f"Patient: {stay['patient']['id']} since {since}, assigned by {by} at {recorded}"


def _covers(span: Row, at_ms: int) -> bool:
    return bool(at_ms <= span["until_ms"] + GAP_MS)


def _readings(spans: list[Row], at_ms: int, zone: tzinfo, has_messages: bool) -> Iterator[str]:
    if not spans and not has_messages:
        yield "Device silent: no reading is on record up to then, or the daemon was not running"
    for device in sorted({span["device"] for span in spans}):
        own = [span for span in spans if span["device"] == device and span["channel"]]
        last_ms = max((span["until_ms"] for span in own), default=0)
        by_state: dict[str, list[str]] = {}
        for span in own:
            if not _covers(span, at_ms):
                state = f"device silent, or the daemon not running, since {local(span['until_ms'], zone)}"
            else:
                state = "valid readings came" if span["state"] == VALID else f"invalid: {span['state']}"
            by_state.setdefault(state, []).append(span["channel"])
        for state, channels in by_state.items():
            yield f"Device {device} ({', '.join(channels)}): {state}"
        for note in spans:
            if note["device"] == device and not note["channel"] and note["until_ms"] >= last_ms:
                silent = "" if own or has_messages else "silent; "
                yield f"Device {device}: {silent}{note['state']}, at {local(note['since_ms'], zone)}"


def _verdict(route: Route, bed: str, channel: str | None, job: Row | None, at_ms: int, was_valid: bool) -> str:
    config = route.config
    if not job and (not config.takes("vitals", bed) or (channel and channel not in (config.channels or [channel]))):
        return "its configuration leaves these readings out"
    if job and abs(job["time_ms"] - at_ms) < SECOND:
        return f"this reading was published, as #{job['id']} below"
    nearest = f"the nearest published reading is #{job['id']} below" if job else "none near that time is in the store"
    if not was_valid:
        return f"no valid reading is on record for that time; {nearest}"
    on_change, interval_ms, _ = config.filters_for(channel or "")
    filters = [f"one value every {format_duration(interval_ms)}"] * bool(interval_ms) + ["only changes"] * on_change
    return f"throttled, as the gate passes {' and '.join(filters)}; {nearest}" if filters else nearest


def _show_surroundings(spans: list[Row], jobs: list[Row], channel: str | None, at_ms: int, zone: tzinfo) -> None:
    lines = [(job["time_ms"], f"{summarise(job, zone)} #{job['id']}") for job in jobs]
    for span in spans:
        if span["state"] != VALID and (channel is None or span["channel"] in (channel, "")):
            what = f"{span['channel']} invalid for {format_duration(span['until_ms'] - span['since_ms'])}: " * bool(
                span["channel"]
            )
            lines.append((span["since_ms"], f"{local(span['since_ms'], zone)} {span['device']} {what}{span['state']}"))
    if lines:
        say()
        say("Around that time:", bold=True)
        for _, line in sorted(sorted(lines, key=lambda line: abs(line[0] - at_ms))[:_MOST_LISTED]):
            say(f"  {line}")
