"""Format 8 and the text output, which have no checksum."""

import re

from adapter.driver import Fault, Output, Splitter
from device_drivers.nonin.protocol import Reader, flagged, vitals
from device_drivers.toolbox.conditions import alarms_under, readings_under

_FRAME_SIZE = 4
_SYNC = 0x80
_BEFORE_SYNC = re.compile(rb"(?=[\x80-\xff])")
_FRAMES_TO_SYNCHRONISE = 3
"""Formats 2 and 7 set bit 7 in every fifth byte, so they never look like this many frames in a row."""

_LONGEST_LINE = 128
_THREE_WIDE = rb"(---|[ \d]\d\d|  \d)"
_LINE = re.compile(rb"(?:\d\d:\d\d:\d\d +)?SPO2=%s +HR=%s[ F*B]*" % (_THREE_WIDE, _THREE_WIDE))


class Format8Reader(Reader):
    """Reads format 8, whose frames are four bytes, of which only the first has bit 7.

    Noise and the other formats often look like that. So a frame counts only if nothing but frames came between two
    pauses, or if it is one of at least three frames in a row, as in a capture.
    """

    def __init__(self) -> None:
        self._partial = b""
        self._held: list[bytes] = []
        self._run = 0
        self._noisy = False

    def feed(self, data: bytes) -> list[Output]:
        *pieces, partial = _BEFORE_SYNC.split(self._partial + data)
        self._partial = partial[: _FRAME_SIZE + 1]
        return [output for piece in pieces if piece for output in self._take(piece)]

    def pause(self) -> list[Output]:
        outputs: list[Output] = []
        if len(self._partial) >= _FRAME_SIZE:
            outputs += self._take(self._partial)
            self._partial = b""
        if not self._noisy:
            outputs += self._release()
        self._held, self._run, self._noisy = [], 0, False
        return outputs

    def _take(self, piece: bytes) -> list[Output]:
        if len(piece) < _FRAME_SIZE and not piece[0] & _SYNC:
            return []  # a reply to a command, or the tail of a first frame
        if len(piece) != _FRAME_SIZE or not piece[0] & _SYNC:
            self._held, self._run, self._noisy = [], 0, True
            return [Fault("not a format 8 frame")]
        self._held.append(piece)
        self._run += 1
        return self._release() if self._run >= _FRAMES_TO_SYNCHRONISE else []

    def _release(self) -> list[Output]:
        outputs: list[Output] = []
        for status, pulse_low, spo2, more_status in self._held:
            conditions = flagged(more_status, {0x08: "sensor", 0x01: "battery"}) + flagged(
                status, {0x20: "out-of-track", 0x10: "low-perfusion", 0x08: "marginal-perfusion", 0x04: "artifact"}
            )
            outputs += [
                readings_under(conditions, vitals(spo2, (status & 3) << 7 | pulse_low)),
                alarms_under(conditions),
            ]
        self._held = []
        return outputs


class TextReader(Reader):
    def __init__(self) -> None:
        self._lines = Splitter(_LONGEST_LINE)

    def feed(self, data: bytes) -> list[Output]:
        return [line if isinstance(line, Fault) else _decode_line(line) for line in self._lines.feed(data)]


def _decode_line(line: bytes) -> Output:
    if not (match := _LINE.fullmatch(line)):
        return Fault("not a whole line")
    spo2, pulse = (None if field == b"---" else int(field) for field in match.groups())
    return readings_under([], {"spo2": spo2, "pulse": pulse})
