"""`vitalgate simulate`."""

import math
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from adapter.cli.device_options import Baud, Bits, DriverOptions, Parity, StopBits, Topic, device_from
from adapter.core.errors import UsageError
from adapter.core.text import printable
from adapter.core.times import SECOND
from adapter.simulation.patient import synthetic
from adapter.simulation.player import Player


def simulate(
    driver: Annotated[str, typer.Argument(help="The driver whose device is played.")],
    url: Annotated[
        str | None, typer.Option(help="The link, as the daemon's configuration spells it. Default: a pseudo-terminal.")
    ] = None,
    link: Annotated[Path | None, typer.Option(help="A symbolic link to make to the pseudo-terminal.")] = None,
    topic: Topic = None,
    option: DriverOptions = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Default: until interrupted.")] = None,
    seed: Annotated[int, typer.Option(help="Chooses the made-up patient.")] = 0,
    desaturate_after: Annotated[int | None, typer.Option(min=0, help="Seconds until SpO2 falls below 90.")] = None,
    baud: Baud = None,
    bits: Bits = None,
    parity: Parity = None,
    stop_bits: StopBits = None,
) -> None:
    """Play a device. Its values are made up, and not marked as such: keep it away from a real chart."""
    if url and link:
        raise UsageError("--link names a pseudo-terminal, so it does not go with --url")
    patient = synthetic(seed, None if desaturate_after is None else desaturate_after * SECOND)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory() as folder:
        place = url or str(link or Path(folder, "port"))
        device = device_from(
            driver, place, option, topic=topic, baud=baud, bits=bits, parity=parity, stop_bits=stop_bits
        )
        with Player(device, patient, pty=not url) as player, suppress(KeyboardInterrupt):
            print(url or Path(place).readlink(), flush=True)
            _attend(player, math.inf if seconds is None else seconds)
    if player.complaints:
        for complaint, count in Counter(player.complaints).items():
            print(f"complaint: {printable(complaint)} ({count} in all)", file=sys.stderr)
        raise typer.Exit(1)


def _attend(player: Player, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    problem, shown = None, 0
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if player.problem != problem:
            problem = player.problem
            print(printable(problem) or "playing", file=sys.stderr)
        for complaint in player.complaints[shown:]:
            shown += 1
            print(f"complaint: {printable(complaint)}", file=sys.stderr)
