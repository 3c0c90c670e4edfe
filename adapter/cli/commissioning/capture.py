"""Files of what a device sent: the plain bytes, or a log in hex where the bounds of each read matter."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from adapter.core.errors import UsageError
from adapter.links.settings import Device

_CHUNK = 4096
_DIRECTION = re.compile(r"\b([RT]X)\b:?", re.IGNORECASE)
_LOG_LINE = re.compile(rb"\bRX\b:?(?: ?[0-9a-f]{2})+[ \t]*(?:#|\r?$)", re.IGNORECASE | re.MULTILINE)
_HEAD = 64 * 1024


class Format(StrEnum):
    BYTES = "bytes"
    HEX = "hex"
    DATAGRAMS = "datagrams"
    PAYLOADS = "payloads"

    @classmethod
    def of(cls, device: Device) -> "Format":
        return cls(device.scheme_traits.unit)


def write_capture(file: BinaryIO, form: Format, data: bytes) -> None:
    file.write(data if form is Format.BYTES else f"RX {data.hex()}\n".encode())


def is_log(path: Path) -> bool:
    """Whether it has lines marked RX. A pipe is not looked into, since it can be read only once."""
    with suppress(OSError):  # reading it for good names the cause
        if path.is_file():
            with path.open("rb") as file:
                return bool(_LOG_LINE.search(file.read(_HEAD)))
    return False


def read_capture(path: Path, form: Format) -> Iterator[bytes]:
    try:
        if form is Format.BYTES:
            with path.open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK), b"")
        else:
            yield from _read_log(path)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _read_log(path: Path) -> Iterator[bytes]:
    """The bytes that the device sent, from a log in hex. Text before RX is a note, and TX lines are skipped."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            *marks, digits = _DIRECTION.split(line.partition("#")[0], maxsplit=1)
            if digits.strip() and not (marks and marks[1].upper() == "TX"):
                try:
                    yield bytes.fromhex(digits)
                except ValueError:
                    raise UsageError(f"{path}: line {number} is not bytes in hex, such as `RX 1B 51`") from None
