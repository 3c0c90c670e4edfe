"""`vitalgate probe`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from adapter.cli.commissioning.capture import Format, write_capture
from adapter.cli.commissioning.findings import Findings
from adapter.cli.commissioning.transcript import Transcript, in_words
from adapter.cli.commissioning.watch import LinkState, Sighting, watch
from adapter.cli.device_options import Baud, Bits, DriverOptions, Parity, StopBits, Topic, device_from
from adapter.cli.options import DEFAULT_CONFIG, ConfigFile
from adapter.core.catalogue import standard_catalogue
from adapter.core.errors import UsageError, suggest
from adapter.core.text import printable
from adapter.links.settings import Device
from adapter.rules.load import load_rules
from adapter.service.site import Site, load_site

_SHOWN_BYTES = 32
_AS_TEXT = bytes(byte if 0x20 <= byte < 0x7F else ord(".") for byte in range(256))


def probe(
    target: Annotated[str, typer.Argument(help="A port or URL, with --driver; or a configured device's name.")],
    driver: Annotated[str | None, typer.Option(help="The driver's name.")] = None,
    option: DriverOptions = None,
    topic: Topic = None,
    baud: Baud = None,
    bits: Bits = None,
    parity: Parity = None,
    stop_bits: StopBits = None,
    listen_only: Annotated[bool, typer.Option("--listen-only", help="Send nothing, as on a Y-cable.")] = False,
    seconds: Annotated[float, typer.Option(min=0, help="How long to watch.")] = 10,
    capture: Annotated[Path | None, typer.Option(help="A new file for the device's bytes.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Watch one device, and say what is wrong if no values come. Nothing is stored or charted."""
    line = {"baud": baud, "bits": bits, "parity": parity, "stop_bits": stop_bits, "listen_only": listen_only or None}
    if driver:
        device, catalogue = device_from(driver, target, option, topic=topic, **line), standard_catalogue()
        findings = Findings(device, catalogue, load_rules(["adult"], Path(), catalogue))
    elif "/" in target or option or topic or any(line.values()):
        raise UsageError("a port, URL or setting needs --driver; a configured device is watched as it is configured")
    else:
        device, site = _configured(target, config)
        catalogue, findings = site.catalogue, Findings(device, site.catalogue, site.rules, site.scores)

    transcript, form = Transcript(catalogue, device.driver_class.kind, device.rename), Format.of(device)
    with _new_file(capture) as file, suppress(KeyboardInterrupt):
        for sighting in watch(device, seconds):
            findings.add(sighting)
            if file and isinstance(sighting, bytes):
                write_capture(file, form, sighting)
            for text in _shown(sighting, transcript):
                print(printable(text), flush=True)
    print("", *map(printable, findings.summary()), sep="\n")
    if capture:
        print(f"Read the capture with: vitalgate decode --driver {device.driver} --format {form} {capture}")
    if not findings.channels:
        raise typer.Exit(1)


def _configured(name: str, path: Path) -> tuple[Device, Site]:
    try:
        site = load_site(path)
        if name not in site.config.devices:
            raise UsageError(f"{path}: no device named {name!r}{suggest(name, site.config.devices)}")
    except UsageError as error:
        raise UsageError(f"{error}\nIf {name!r} is a port, add --driver.") from None
    return site.config.devices[name], site


def _new_file(path: Path | None) -> AbstractContextManager[BinaryIO | None]:
    if not path:
        return nullcontext()
    try:
        path.touch(mode=0o600, exist_ok=False)  # a capture can hold a patient's name
        return path.open("wb")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _shown(sighting: Sighting, transcript: Transcript) -> Iterator[str]:
    if isinstance(sighting, bytes):
        for start in range(0, len(sighting), _SHOWN_BYTES):
            data = sighting[start : start + _SHOWN_BYTES]
            yield f"< {data.hex(' ', -4):71}  {data.translate(_AS_TEXT).decode()}"
    elif isinstance(sighting, LinkState):
        yield f"link: {sighting.problem or 'open'}"
    else:
        if remark := transcript.remark(sighting):
            yield remark
        if rows := list(transcript.rows(sighting)):
            yield f"= {in_words(rows)}"
