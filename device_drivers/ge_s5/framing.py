"""Records, and the frames that carry them: flag, record, sum of its bytes, flag."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, takewhile
from typing import Self

from adapter.driver import Fault
from device_drivers.multiparameter.stuffing import StuffedFrames

END_OF_LIST = 0xFF
_FLAG = 0x7E
_HEADER = struct.Struct("<HxB2xI4xH24s")
_DESCRIPTOR = struct.Struct("<HB")
_LONGEST_RECORD = 1490


class MainType(IntEnum):
    NUMERICS = 0
    WAVES = 1
    ALARMS = 4


@dataclass(frozen=True, slots=True)
class Record:
    main_type: int
    subrecords: list[tuple[int, bytes]]
    """Type and data. Once read, the data runs on to the record's end, since only its type tells its length."""
    level: int = 0
    seconds: int = 0
    """Since 1970, by the monitor's clock."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        _, level, seconds, main_type, descriptors = _HEADER.unpack_from(data)
        used = takewhile(lambda descriptor: descriptor[1] != END_OF_LIST, _DESCRIPTOR.iter_unpack(descriptors))
        return cls(main_type, [(kind, data[_HEADER.size + offset :]) for offset, kind in used], level, seconds)

    def to_bytes(self) -> bytes:
        offsets = accumulate((len(data) for _, data in self.subrecords), initial=0)
        used = [_DESCRIPTOR.pack(offset, kind) for offset, (kind, _) in zip(offsets, self.subrecords, strict=False)]
        descriptors = b"".join([*used, _DESCRIPTOR.pack(0, END_OF_LIST)])
        body = b"".join(data for _, data in self.subrecords)
        return _HEADER.pack(_HEADER.size + len(body), self.level, self.seconds, self.main_type, descriptors) + body


class Framing:
    def __init__(self) -> None:
        self._frames = StuffedFrames(_FLAG, _FLAG, _LONGEST_RECORD + 1, _check)

    def wrap(self, record: Record) -> bytes:
        data = record.to_bytes()
        return self._frames.wrap(data + bytes([sum(data) % 256]))

    def feed(self, data: bytes) -> list[Record | Fault]:
        return [found if isinstance(found, Fault) else Record.from_bytes(found) for found in self._frames.feed(data)]


def _check(frame: bytes) -> bytes | Fault:
    record = frame[:-1]
    if len(record) < _HEADER.size or int.from_bytes(record[:2], "little") != len(record):
        return Fault("bad length")
    return record if sum(record) % 256 == frame[-1] else Fault("bad checksum")
