"""`vitalgate ports`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from adapter.core.text import printable


def ports() -> None:
    """List serial ports by the names that survive a reboot."""
    for line in describe_ports(comports(), Path("/dev/serial")):
        print(printable(line))


def describe_ports(found: Sequence[ListPortInfo], names: Path) -> Iterator[str]:
    if not found:
        yield "No serial ports found. Is the adapter plugged in?"
    twins = Counter(map(_identity, found))
    for port in sorted(found):
        by_id, by_path = (_links_to(port, names / folder) for folder in ("by-id", "by-path"))
        yield port.device if port.description == "n/a" else f"{port.device}  {port.description}"
        yield from (f"  {link}" for link in by_id + by_path)
        if port.vid is None:
            continue
        if twins[_identity(port)] > 1:
            yield "  Warning: another adapter shares this one's by-id name, so they can swap. Use the by-path name."
        elif not by_id + by_path:
            yield "  Warning: it has no stable name, and its number can change at a reboot."
        elif not port.serial_number:
            yield "  Warning: it has no serial number, so a second would share its by-id name. Use the by-path name."


def _identity(port: ListPortInfo) -> tuple[object, ...]:
    """What a by-id name is made of. The ports of one multi-port adapter differ in their interface."""
    return port.vid, port.pid, port.serial_number, (port.location or "").partition(":")[2] or "1.0"


def _links_to(port: ListPortInfo, folder: Path) -> list[Path]:
    return sorted(link for link in folder.glob("*") if link.resolve() == Path(port.device).resolve())
