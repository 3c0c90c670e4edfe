"""`vitalgate replay`."""

import json
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from zoneinfo import ZoneInfo

import typer
from rich.console import Console
from rich.progress import Progress

from adapter.cli.options import AsJson
from adapter.cli.output import say, say_table
from adapter.cli.pictures import preparing_plot, save_plot
from adapter.core.beds import normal_bed
from adapter.core.catalogue import standard_catalogue
from adapter.core.errors import UsageError
from adapter.core.site_channels import load_site_channels
from adapter.core.tables import MEGABYTE, quoted
from adapter.core.text import printable
from adapter.core.times import format_duration
from adapter.replay import report
from adapter.replay.notation import DateOrder
from adapter.replay.recording import Recording, Row
from adapter.replay.run import Replay
from adapter.rules.load import Rule, load_rules, notes_on_files
from adapter.rules.scores.load import load_scores
from adapter.service.site import load_config

if TYPE_CHECKING:
    from adapter.replay.plot import Plot

_LONG_FILE = MEGABYTE // 2


def replay(
    file: Annotated[Path, typer.Argument(metavar="CSV", help="A recording of one patient.")],
    rules: Annotated[
        list[str] | None, typer.Option(metavar="PACK_OR_FILE", help="A rule pack or file. Repeatable.")
    ] = None,
    scores: Annotated[
        list[str] | None, typer.Option(metavar="NAME_OR_FILE", help="A score, such as news2. Repeatable.")
    ] = None,
    spo2_scale: Annotated[int, typer.Option(min=1, max=2, help="The patient's SpO2 scale, for NEWS2.")] = 1,
    spot: Annotated[bool, typer.Option("--spot", help="Each row is a spot check, as on a ward round.")] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADER=CHANNEL", help="Read a column, by header or number, as a channel or the time."),
    ] = None,
    bed: Annotated[str, typer.Option(help="For rules with beds or bed_limits.")] = "",
    date_order: Annotated[DateOrder | None, typer.Option(case_sensitive=False, help="For 01/02/2024.")] = None,
    decimal_mark: Annotated[Literal[".", ","] | None, typer.Option(help="For 1,234.")] = None,
    timezone: Annotated[str, typer.Option(help="For timestamps without an offset, as Europe/Berlin.")] = "",
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it into a PNG, SVG or PDF file.")] = None,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="For a site's channels, rules, scores and time zone.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what rules would have done on a recording."""
    site = load_config(config) if config else None
    rules, rules_folder = _names(rules, site.rules if site else (), config)
    scores, scores_folder = _names(scores, site.scores if site else (), config)
    if not (rules or scores):
        raise UsageError("nothing to run: give --rules, as in --rules adult, or --scores")
    catalogue, zone = standard_catalogue(), site.timezone if site else UTC
    if site and site.channels:
        catalogue = load_site_channels(site.channels, catalogue)
    loaded_scores, catalogue = load_scores(scores, scores_folder, catalogue)
    loaded = load_rules(rules, rules_folder, catalogue)
    recording = Recording(file, catalogue, _chosen(column or []), date_order, decimal_mark or "", _zone(timezone, zone))
    run = Replay(loaded, normal_bed(bed), catalogue, loaded_scores, spo2_scale)
    picture = _picture(plot, file.name, run) if plot else None
    for time_ms, values in run.play(_with_progress(recording), spot):
        if picture:
            picture.add(time_ms, {name: it for name, it in values.items() if not isinstance(it, str)})

    doubt = "" if run.events else report.why_unreliable(run, recording)
    if as_json:
        for line in (*report.event_lines(run, recording), *report.score_lines(run, recording)):
            print(json.dumps(line))
    else:
        _show(run, recording, doubt)
    for note in (*notes_on_files(rules, rules_folder), *_notes_on_beds(loaded, run), *report.notes(run, recording)):
        print(printable(f"note: {note}"), file=sys.stderr)
    if plot and picture:
        save_plot(picture.figure(), plot)
    if doubt:
        print(printable(f"No result: {doubt}"), file=sys.stderr)
        raise typer.Exit(1)


def _names(typed: list[str] | None, configured: Sequence[str], config: Path | None) -> tuple[list[str], Path]:
    """The rules or scores to run, and the folder of their files. Typed ones replace the configuration's."""
    return (list(configured), config.parent) if config and not typed else (typed or [], Path())


def _zone(name: str, default: tzinfo) -> tzinfo:
    try:
        return ZoneInfo(name) if name else default
    except (KeyError, ValueError, OSError):
        raise UsageError(f"--timezone: {quoted(name)} is no time zone; write one such as Europe/Berlin") from None


def _chosen(options: list[str]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for option in options:
        header, _, target = map(str.strip, option.rpartition("="))
        if not header or not target:
            raise UsageError(f"--column {quoted(option)}: write HEADER=CHANNEL, as in --column Sat=spo2")
        if chosen.setdefault(header, target) != target:
            raise UsageError(f"--column: {quoted(header)} is given twice")
    return chosen


def _picture(file: Path, title: str, run: Replay) -> "Plot":
    with preparing_plot(file):
        from adapter.replay.plot import Plot
    return Plot(title, run)


def _with_progress(recording: Recording) -> Iterator[Row]:
    table = recording.table
    if table.size < _LONG_FILE or not sys.stderr.isatty():
        yield from recording
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Replaying", total=table.size)
        for count, row in enumerate(recording):
            if count % 1000 == 0:
                progress.update(task, completed=table.bytes_read)
            yield row


def _show(run: Replay, recording: Recording, doubt: str) -> None:
    say(f"{format_duration(run.length_ms)} of {', '.join(sorted(recording.channels))}")
    say()
    if run.events:
        say_table(report.EPISODES, report.episode_rows(run, recording))
        say()
    elif not doubt:
        idle = sum(bool(run.lacking(rule)) for rule in run.rules)
        say("No episodes." + (f" {idle} of the {len(run.rules)} rules lacked a channel." if idle else ""))
        say()
    if run.scored:
        say_table(report.SCORES, report.score_rows(run, recording))
        say()
    if run.rules:
        say_table(report.RATES, report.rate_rows(run))


def _notes_on_beds(loaded: list[Rule], run: Replay) -> Iterator[str]:
    if idle := [rule.name for rule in loaded if rule not in run.rules]:
        yield f"not run, as they watch other beds: {', '.join(idle)}; name the bed with --bed"
    if not run.bed and (varied := [rule.name for rule in run.rules if rule.spec.bed_limits]):
        yield f"run without their bed_limits: {', '.join(varied)}; name the bed with --bed"
