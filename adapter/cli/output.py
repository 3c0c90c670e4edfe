"""Printing for people and for programs. Outside text stays text."""

import json
from collections.abc import Iterable, Sequence
from datetime import tzinfo

import typer

from adapter.core.text import printable
from adapter.core.times import to_datetime


def say(text: str = "", colour: str | None = None, bold: bool | None = None) -> None:
    typer.secho(printable(text), fg=colour, bold=bold)


def warn(text: str) -> None:
    """Print on standard error, so that it is seen when the output goes to a file."""
    typer.secho(printable(text), fg="yellow", err=True)


def say_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table with one line for each row, never cut short, so that it can be searched with grep."""
    lines = [header, *([printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    for number, line in enumerate(lines):
        say("  ".join(map(str.ljust, line, widths)).rstrip(), bold=not number)


def say_block(text: str, indent: str = "    ") -> None:
    """Print a message indented, with one line for each segment."""
    for line in text.replace("\r", "\n").split("\n"):
        if line:
            say(indent + line)


def local(time_ms: int, zone: tzinfo) -> str:
    return to_datetime(time_ms, zone).isoformat(" ", "seconds")
