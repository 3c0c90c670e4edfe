"""The protocol's data types, read and written. Whatever does not parse raises `struct.error`."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from enum import IntEnum, IntFlag
from itertools import repeat
from typing import Any

TICKS_PER_MS = 8
NOT_A_NUMBER = bytes.fromhex("007FFFFF")
_NO_VALUE_MANTISSAS = {0x7FFFFF, 0x7FFFFE, -0x800000, -0x7FFFFE}

Attributes = Mapping[int, bytes]


class Attribute(IntEnum):
    PATIENT_ALARMS = 0x0902
    TECHNICAL_ALARMS = 0x0904
    ALERT_CONDITION = 0x0916
    MODEL = 0x0928
    MODE = 0x0946
    OBSERVATIONS = 0x094B
    OBSERVATION = 0x0950
    WAVE_BLOCKS = 0x0967
    SAMPLE_FORMAT = 0x096D
    WAVE_BLOCK = 0x096E
    SCALE = 0x096F
    SYSTEM_ID = 0x0984
    CLOCK = 0x0987
    SAMPLE_PERIOD = 0x098D
    TICKS = 0x098F
    MEASURED = 0x0990
    UNIT = 0x0996
    POLL_EXTENSIONS = 0xF001
    POLL_DURATION = 0xF13E
    WAVE_LIST = 0xF23A


class State(IntFlag):
    """The state bits of an observation or a wave block."""

    INVALID = 0x8000
    DEMO = 0x0400
    EARLY_ESTIMATE = 0x0040
    IN_PROGRESS = 0x0020


def is_valid(state: int) -> bool:
    """Whether a value may be used: no bit of its state's high byte is set, apart from the one for demo data."""
    return not state & 0xFB00


class Reader:
    """A cursor over big-endian fields."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def take(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f">{layout}", self.raw(struct.calcsize(f">{layout}")))

    def raw(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise struct.error("a field runs past the end")
        return self._data[start : self._at]

    def u16(self) -> int:
        return int.from_bytes(self.raw(2))

    def sized(self) -> bytes:
        return self.raw(self.u16())

    def items(self) -> Iterator["Reader"]:
        """Yields the same cursor once for each item of a list, so the caller must read each item whole."""
        count = self.u16()
        return repeat(Reader(self.sized()), count)

    def attributes(self) -> Attributes:
        return {item.u16(): item.sized() for item in self.items()}


def one_or_many(attributes: Attributes, single: Attribute, listed: Attribute) -> Iterable[Reader]:
    if single in attributes:
        return [Reader(attributes[single])]
    return Reader(attributes[listed]).items() if listed in attributes else ()


def read_float(field: bytes) -> float | None:
    """Reads a power of ten and a 24-bit mantissa. Dividing integers keeps 36.6 from becoming 36.60000000000001."""
    exponent, mantissa = int.from_bytes(field[:1], signed=True), int.from_bytes(field[1:], signed=True)
    if mantissa in _NO_VALUE_MANTISSAS:
        return None
    return float(mantissa * 10**exponent if exponent >= 0 else mantissa / 10**-exponent)


def read_time(field: bytes) -> datetime | None:
    """Reads a time of the monitor's clock, in binary-coded decimal. All FF means that there is none."""
    digits = field.hex()
    try:
        time = datetime.fromisoformat(f"{digits[:8]}T{digits[8:14]}")
    except ValueError:
        return None
    return time if len(field) == 8 and 1900 <= time.year < 2200 else None


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(2) + data


def listed(items: list[bytes]) -> bytes:
    return len(items).to_bytes(2) + sized(b"".join(items))


def attribute_list(attributes: Attributes) -> bytes:
    return listed([key.to_bytes(2) + sized(value) for key, value in attributes.items()])
