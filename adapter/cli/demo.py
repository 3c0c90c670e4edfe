"""`vitalgate demo`."""

import asyncio
import os
import sys
import threading
import webbrowser
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adapter.cli.output import say, say_table
from adapter.core.errors import UsageError

if TYPE_CHECKING:
    from adapter.simulation.demo.show import Tally


def demo(
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="Wall time to run for. Default: 45, or to the recording's end.")
    ] = None,
    recording: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Play this file in place of the made-up patients.")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(metavar="X", help="Times live pace. Default: 1, or what fits a short run.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the status page, if there is a terminal and a display.")] = True,
) -> None:
    """Run the real daemon between simulated beds and built-in receivers. It needs no device and no server."""
    _check_range("--seconds", seconds, 1, 86_400)
    _check_range("--speed", speed, 0.1, 10_000)
    if not find_spec("amqtt"):
        raise UsageError("the demo needs the MQTT broker amqtt: in a clone of vitalgate, run pip install '.[demo]'")

    from rich.console import Console

    from adapter.simulation.demo.plan import made_up, recorded
    from adapter.simulation.demo.screen import LiveScreen, PlainScreen
    from adapter.simulation.demo.show import run_demo

    plan = recorded(recording, seconds, speed) if recording else made_up(seconds, speed)
    console = Console()
    interactive = sys.stdout.isatty() and console.is_interactive
    has_display = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")) or sys.platform == "darwin"

    def open_page(url: str) -> None:
        if browser and interactive and has_display:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    with LiveScreen(console) if interactive else PlainScreen() as screen:
        tally = asyncio.run(run_demo(plan, screen, open_page))
    _summarise(tally)
    raise typer.Exit(1 if tally.lost else 0)


def _check_range(option: str, value: float | None, lowest: float, highest: float) -> None:
    if value is not None and not lowest <= value <= highest:
        raise UsageError(f"{option} must be from {lowest} to {highest}, not {value:g}")


def _summarise(tally: "Tally") -> None:
    published, acknowledged, lost = tally.acknowledged + tally.lost, tally.acknowledged, tally.lost
    say()
    say_table(
        ("receiver", "published", "acknowledged", "lost"),
        ((name, published[name], acknowledged[name], lost[name]) for name in sorted(published, reverse=True)),
    )
    say()
    messages = f"{published.total()} messages published, {acknowledged.total()} acknowledged, {lost.total()} lost"
    say(f"{tally.samples} samples read; {messages}", "red" if lost else "green", bold=True)
