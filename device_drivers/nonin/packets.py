"""Formats 2, 7 and 13. Their checksums tell them apart, so one reader serves all three."""

import re
from datetime import datetime
from functools import reduce
from operator import or_

from msgspec.structs import replace

from adapter.driver import Fault, Output, Waveform
from device_drivers.nonin.protocol import (
    ETX,
    FRAMES_A_PACKET,
    FRAMES_A_SECOND,
    SPOT_HEADER,
    Reader,
    checksum,
    flagged,
    vitals,
)
from device_drivers.toolbox.conditions import alarms_under, readings_under

_FRAME_SIZE = 5
_PACKET_SIZE = FRAMES_A_PACKET * _FRAME_SIZE
_SPOT_DATA_SIZES = range(14, 65)
_SENSOR_ALARM = 0x08
_FROM_MEMORY = 0x10

# A status byte always has bit 7, and bit 0 only in a packet's first frame.
_FIRST, _LATER = (b"[%s]" % bytes(range(lowest, 0x100, 2)) for lowest in (0x81, 0x80))
_SPOT_BODIES = b"|".join(rb"\x00\x%02x.{%d}" % (size, size + 1) for size in _SPOT_DATA_SIZES)
_CANDIDATE = re.compile(
    rb"(?P<format2>\x01%s...(?:\x01%s...){24})" % (_FIRST, _LATER)
    + rb"|(?P<format7>%s....(?:%s....){24})" % (_FIRST, _LATER)
    + rb"|(?P<format13>%s(?:%s)%s)" % (SPOT_HEADER, _SPOT_BODIES, ETX),
    re.DOTALL,
)


class PacketReader(Reader):
    def __init__(self) -> None:
        self._buffer = b""
        self._skipped = 0

    def feed(self, data: bytes) -> list[Output]:
        self._buffer += data
        outputs: list[Output] = []
        while match := _CANDIDATE.search(self._buffer):
            decoded = _spot_check(match[0]) if match["format13"] else _stream_packet(match[0], bool(match["format7"]))
            if decoded:
                outputs += self._skip(match.start()) + decoded
                self._buffer, self._skipped = self._buffer[len(match[0]) :], 0
            else:
                outputs += self._skip(match.start() + 1)
        return outputs + self._skip(max(0, len(self._buffer) - _PACKET_SIZE))

    def _skip(self, count: int) -> list[Output]:
        """Discards bytes. A few are normal (a reply, the end of a first packet); a packet's worth is a fault."""
        self._buffer = self._buffer[count:]
        self._skipped += count
        if self._skipped < _PACKET_SIZE - _FRAME_SIZE:
            return []
        self._skipped = 0
        return [Fault("no whole packet with good checksums")]


def _stream_packet(packet: bytes, wide_pleth: bool) -> list[Output]:
    frames = [packet[start : start + _FRAME_SIZE] for start in range(0, _PACKET_SIZE, _FRAME_SIZE)]
    if any(checksum(frame[:4]) != frame[4] for frame in frames):
        return []
    statuses = [frame[0 if wide_pleth else 1] for frame in frames]
    pleth = [int.from_bytes(frame[1:3]) if wide_pleth else frame[2] for frame in frames]
    # The later slots hold the display's values, which linger for ten seconds after the finger is out.
    pulse_high, pulse_low, spo2, _, _, _, _, device_status, *_ = (frame[3] for frame in frames)
    conditions = flagged(reduce(or_, statuses), {_SENSOR_ALARM: "sensor", 0x10: "out-of-track", 0x20: "artifact"})
    conditions += flagged(device_status, {0x01: "battery"})
    samples = [None if status & _SENSOR_ALARM else sample for status, sample in zip(statuses, pleth, strict=True)]
    return [
        readings_under(conditions, vitals(spo2 & 0x7F, (pulse_high & 3) << 7 | pulse_low & 0x7F)),
        alarms_under(conditions),
        Waveform("pleth", samples, FRAMES_A_SECOND),
    ]


def _spot_check(packet: bytes) -> list[Output]:
    if checksum(packet[6:-2]) != packet[-2]:
        return [Fault("bad checksum")]
    if packet[15] & _FROM_MEMORY:
        return [Fault("stored reading, perhaps of another patient")]
    conditions = flagged(packet[14], {0x01: "no-measurement"}) + flagged(packet[15], {0x01: "battery"})
    values = vitals(packet[19] & 0x7F, (packet[16] & 1) << 8 | packet[17])
    return [replace(readings_under(conditions, values, _bcd_time(packet[6:13])), new=True)]


def _bcd_time(digits: bytes) -> datetime | None:
    try:
        return datetime.strptime(f"{digits[:2].hex()} {digits[2:].hex(' ')}", "%Y %m %d %H %M %S")
    except ValueError:
        return None  # the clock is lost with the battery
