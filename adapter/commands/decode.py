"""`vitalgate decode`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from adapter.bench.capture import Format, read_capture
from adapter.bench.transcript import Transcript, in_words
from adapter.catalogue import standard_catalogue
from adapter.commands.device_options import DriverOptions, device_from
from adapter.commands.options import AsJson
from adapter.driver import Driver, Output
from adapter.text import printable
from adapter.times import MINUTE


def decode(
    file: Annotated[Path, typer.Argument(help="What the device sent, from any starting byte.")],
    driver: Annotated[str, typer.Option(help="The driver's name.")],
    option: DriverOptions = None,
    form: Annotated[
        Format,
        typer.Option("--format", case_sensitive=False, help="Plain bytes, or hex: a read, datagram or payload a line."),
    ] = Format.BYTES,
    as_json: AsJson = False,
) -> None:
    """Run a driver over captured bytes."""
    device = device_from(driver, "loop://", option)
    listener = device.driver_class(device.options, listen_only=True, datagrams=form is Format.DATAGRAMS)
    transcript = Transcript(standard_catalogue())
    decoded = False
    for output in _outputs(listener, read_capture(file, form), form):
        if remark := transcript.remark(output):
            print(printable(remark), file=sys.stderr if as_json else sys.stdout)
        if rows := list(transcript.rows(output)):
            decoded = True
            print(msgspec.json.Encoder().encode_lines(rows).decode().rstrip() if as_json else printable(in_words(rows)))
    if not decoded:
        print(f"{file}: no values decoded; check --driver, --format and the capture's baud rate", file=sys.stderr)
        raise typer.Exit(1)


def _outputs(driver: Driver[Any], chunks: Iterable[bytes], form: Format) -> Iterator[Output]:
    yield from driver.on_open(0)
    for chunk in chunks:
        yield from driver.on_message(chunk, {}, 0) if form is Format.PAYLOADS else driver.on_bytes(chunk, 0)
    # The silence after the last byte releases what the driver was still gathering.
    yield from driver.on_tick(MINUTE)
    yield from driver.on_close(MINUTE)
