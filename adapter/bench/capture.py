"""Files of what a device sent: the plain bytes, or a log in hex where the bounds of each read matter."""

import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from adapter.config.device import Device
from adapter.errors import UsageError

_CHUNK = 4096
_DIRECTION = re.compile(r"\b([RT]X)\b:?", re.IGNORECASE)


class Format(StrEnum):
    BYTES = "bytes"
    HEX = "hex"
    DATAGRAMS = "datagrams"
    PAYLOADS = "payloads"

    @classmethod
    def of(cls, device: Device) -> "Format":
        return cls.PAYLOADS if device.is_mqtt else cls.DATAGRAMS if device.scheme == "udp" else cls.BYTES


def write_capture(file: BinaryIO, form: Format, data: bytes) -> None:
    file.write(data if form is Format.BYTES else f"RX {data.hex()}\n".encode())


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
    """Whatever stands before RX is a note, such as a time. Lines marked TX are the host's, and are skipped."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            *marks, digits = _DIRECTION.split(line.partition("#")[0], maxsplit=1)
            if digits.strip() and not (marks and marks[1].upper() == "TX"):
                try:
                    yield bytes.fromhex(digits)
                except ValueError:
                    raise UsageError(f"{path}: line {number} is not bytes in hex, such as `RX 1B 51`") from None
