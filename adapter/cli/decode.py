"""`vitalgate decode`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from adapter.cli.commissioning.capture import Format, is_log, read_capture
from adapter.cli.commissioning.findings import Findings
from adapter.cli.commissioning.transcript import Transcript, in_words
from adapter.cli.device_options import DriverOptions, device_from
from adapter.cli.options import AsJson
from adapter.core.catalogue import standard_catalogue
from adapter.core.text import printable
from adapter.core.times import MINUTE
from adapter.driver import Output, Readings, Waveform
from adapter.links.settings import Device
from adapter.rules.load import load_rules


def decode(
    file: Annotated[Path, typer.Argument(help="What the device sent, from any starting byte.")],
    driver: Annotated[str, typer.Option(help="The driver's name.")],
    option: DriverOptions = None,
    form: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="Plain bytes, or hex: a read, datagram or payload a line."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a driver over captured bytes."""
    device = device_from(driver, "loop://", option)
    form = form or _format_of(file, device)
    catalogue, remarks = standard_catalogue(), sys.stderr if as_json else sys.stdout
    transcript = Transcript(catalogue, device.driver_class.kind)
    findings = Findings(device, catalogue, load_rules(["adult"], Path(), catalogue))
    decoded = False
    for output in _outputs(device, file, form):
        findings.add(output)
        if remark := transcript.remark(output):
            print(printable(remark), file=remarks)
        if rows := list(transcript.rows(output)):
            decoded = True
            print(msgspec.json.Encoder().encode_lines(rows).decode().rstrip() if as_json else printable(in_words(rows)))
    for note in findings.channel_notes():
        print(printable(note), file=remarks)
    if not decoded:
        advice = "check --driver, --option, --format and the capture's baud rate"
        print(f"{file}: no values decoded, read as {form}; {advice}", file=sys.stderr)
        raise typer.Exit(1)


def _format_of(file: Path, device: Device) -> Format:
    """Find a capture's format: the first one in which the driver decodes a value."""
    if not is_log(file):
        return Format.BYTES
    for form in (Format.HEX, Format.DATAGRAMS, Format.PAYLOADS):
        if any(isinstance(output, Readings | Waveform) for output in _outputs(device, file, form)):
            return form
    return Format.HEX


def _outputs(device: Device, file: Path, form: Format) -> Iterator[Output]:
    driver = device.driver_class(device.options, listen_only=True, datagrams=form is Format.DATAGRAMS)
    yield from driver.on_open(0)
    for chunk in read_capture(file, form):
        yield from driver.on_message(chunk, {}, 0) if form is Format.PAYLOADS else driver.on_bytes(chunk, 0)
    # The silence after the last byte releases what the driver was still gathering.
    yield from driver.on_tick(MINUTE)
    yield from driver.on_close(MINUTE)
