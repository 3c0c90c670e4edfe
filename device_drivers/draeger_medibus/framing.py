"""MEDIBUS frames.

Three things share the line. A response runs from SOH to CR. A command runs from ESC to CR, and may sit inside a
response. Realtime bytes, which have their high bit set, and flow control may fall anywhere.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum

from adapter.driver import Fault

SOH, ESC, CR = b"\x01", b"\x1b", b"\r"
_LONGEST = {ESC: 256, SOH: 3845}
_MARKS = re.compile(rb"([\x01\x0d\x11\x13\x18\x1b])")
_FRAME_BYTES, _REALTIME_BYTES = bytes(range(0x80)), bytes(range(0x80, 0x100))


class Code(IntEnum):
    NAK = 0x15
    ALARMS_3 = 0x23
    MEASURED_1 = 0x24
    ALARMS_1 = 0x27
    CLOCK = 0x28
    SETTINGS = 0x29
    TEXTS = 0x2A
    MEASURED_2 = 0x2B
    ALARMS_2 = 0x2E
    NOP = 0x30
    INITIALISE = 0x51
    IDENTIFY = 0x52
    OFFER_CURVES = 0x53
    CHOOSE_CURVES = 0x54
    STOP = 0x55
    CURVES_CHANGED = 0x56


class Flow(Enum):
    """Flow control bytes. DC1 suspends and DC3 resumes, which is the reverse of XON and XOFF."""

    SUSPEND = b"\x11"
    RESUME = b"\x13"
    CANCEL = b"\x18"


@dataclass(frozen=True, slots=True)
class Command:
    code: int
    argument: bytes = b""

    def to_bytes(self) -> bytes:
        return _frame_with_checksum(ESC + bytes([self.code]) + self.argument)


@dataclass(frozen=True, slots=True)
class Response:
    code: int
    payload: bytes = b""

    def to_bytes(self) -> bytes:
        return _frame_with_checksum(SOH + bytes([self.code]) + self.payload)


BAD_COMMAND = Fault("bad checksum in a command")
BAD_RESPONSE = Fault("bad checksum")
_CUT_OFF = Fault("cut-off frame")
_TOO_LONG = Fault("frame too long")

Received = Command | Response | Flow | Fault | bytes
"""Plain `bytes` are realtime data."""


class Receiver:
    """Sorts a byte stream into its parts, in the order in which they end."""

    def __init__(self) -> None:
        self._open: dict[bytes, bytes] = {}

    @property
    def inside_response(self) -> bool:
        return SOH in self._open

    def feed(self, data: bytes) -> Iterator[Received]:
        for piece in filter(None, _MARKS.split(data)):
            if piece in (ESC, SOH):
                if (piece == SOH and self._open.pop(ESC, None)) or piece in self._open:
                    yield _CUT_OFF
                self._open[piece] = piece
            elif piece == CR:
                if frame := self._open.pop(self._innermost, None):
                    yield _parse_frame(frame)
            elif _MARKS.match(piece):
                if Flow(piece) is Flow.CANCEL:
                    self._open.clear()
                yield Flow(piece)
            else:
                yield from self._extend(piece)

    @property
    def _innermost(self) -> bytes:
        return ESC if ESC in self._open else SOH

    def _extend(self, piece: bytes) -> Iterator[Received]:
        if realtime := piece.translate(None, _FRAME_BYTES):
            yield realtime
        if (start := self._innermost) in self._open:
            self._open[start] += piece.translate(None, _REALTIME_BYTES)
            if len(self._open[start]) > _LONGEST[start]:
                self._open.clear()
                yield _TOO_LONG


def _frame_with_checksum(body: bytes) -> bytes:
    return b"%b%02X\r" % (body, sum(body) & 0xFF)


def _parse_frame(frame: bytes) -> Command | Response | Fault:
    body = frame[:-2]
    whole = len(body) >= 2 and _frame_with_checksum(body) == frame + CR
    if frame.startswith(ESC):
        return Command(body[1], body[2:]) if whole else BAD_COMMAND
    return Response(body[1], body[2:]) if whole else BAD_RESPONSE
