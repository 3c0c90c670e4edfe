"""`vitalgate explain`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import convert

from adapter.cli.arguments import bed_or_device, known_device, subject_named
from adapter.cli.explanation import Explanation
from adapter.cli.job_text import show_job, summarise
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.cli.output import local, say
from adapter.cli.pictures import preparing_plot, save_plot
from adapter.cli.typed_times import parse_time
from adapter.core.clock import wall_ms
from adapter.core.errors import UsageError, suggest
from adapter.core.model import Event, Wave
from adapter.core.times import MINUTE, format_duration
from adapter.service.control import ask
from adapter.service.site import Site, load_site
from adapter.store.strips import REACH_MS

_MOST_LISTED = 8


def explain(
    bed: Annotated[str, typer.Argument(help="A bed, such as 'ICU^07', or a device's name.")],
    at: Annotated[
        str | None,
        typer.Option(help="Such as 02:14, 'yesterday 02:14' or ISO 8601. Default: the last minute.", metavar="TIME"),
    ] = None,
    channel: Annotated[str | None, typer.Option(help="Only this channel.")] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the nearest event's waveforms into a PNG, SVG or PDF file."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Say what became of a bed's or a device's readings at a time, and why a value is not in the chart."""
    site, now_ms = load_site(config), wall_ms()
    zone, channel = site.config.timezone, channel and _known_channel(site, channel)
    subject, device = subject_named(site.config, bed), bed_or_device(site.config, bed)[1]
    since_ms, length_ms, *_ = parse_time("--at", at or "now", zone, now_ms)
    if since_ms == now_ms:
        since_ms -= length_ms
    if since_ms > now_ms + MINUTE:
        raise UsageError(f"--at: {at} lies in the future; the site's time zone is {zone}")
    period = {"since_ms": since_ms, "until_ms": since_ms + length_ms}
    about = {"bed": subject, "device": device, "window_ms": _window_ms(site, channel), "with_strip": bool(plot)}
    evidence = ask(site.config.state_dir, "explain", **about, **period)
    if plot:
        _draw_strip(plot, device or subject, evidence["strip"], site)
    names_patients = bool(device) and known_device(site.config, bed).patient_from == "reading"
    told = Explanation(subject, channel, zone=zone, evidence=evidence, names_patients=names_patients, **period)

    what = ", ".join(filter(None, (device or subject, channel)))
    say(f"{what}, in the {'minute' if length_ms == MINUTE else 'second'} from {local(since_ms, zone)}", bold=True)
    kept_ms = min(site.config.store.keep_delivered, site.config.patients.retention)
    if now_ms - since_ms > kept_ms and not told.has_record:
        say(f"Nothing is on record: what has been delivered is kept for {format_duration(kept_ms)}.")
        return
    answers = {name: told.destination(route) for name, route in site.routes.items()}
    for line in (*told.patient(), *told.devices(), *(f"Destination {n}: {line}" for n, (line, _) in answers.items())):
        say(line)
    shown = [job for _, job in answers.values() if job]
    for job in shown:
        say()
        show_job(job, zone)
    others = sorted((job for job in told.jobs if job not in shown), key=lambda job: abs(job["time_ms"] - since_ms))
    if others:
        say()
        say("Other messages near that time; `vitalgate queue show NUMBER` shows one:", bold=True)
        for job in sorted(others[:_MOST_LISTED], key=lambda job: (job["time_ms"], job["id"])):
            say(f"  #{job['id']} {summarise(job, zone)}")


def _draw_strip(file: Path, place: str, strip: dict[str, Any] | None, site: Site) -> None:
    with preparing_plot(file):
        from adapter.cli.strip_image import strip_figure
    if not strip:
        raise UsageError(
            f"--plot: no event within {format_duration(REACH_MS)} of that time has a strip; "
            "one is stored only for a destination with waveforms = true"
        )
    event, waves = convert(strip["event"], Event), convert(strip["waves"], list[Wave])
    title = f"{place}: {event.text}, {local(strip['time_ms'], site.config.timezone)}"
    save_plot(strip_figure(title, event, waves, site.catalogue), file)
    say(f"Drawn into {file}: {title}")


def _known_channel(site: Site, text: str) -> str:
    if not (known := site.catalogue.find(text)):
        raise UsageError(f"--channel: unknown channel {text!r}{suggest(text, site.catalogue)}")
    return known.name


def _window_ms(site: Site, channel: str | None) -> int:
    """The longest that any gate holds a channel back."""
    gates = [(route.config.filters_for(channel or ""), route.config.refresh) for route in site.routes.values()]
    return max([2 * MINUTE, *(max(gate.min_interval_ms, refresh_ms * gate.on_change) for gate, refresh_ms in gates)])
