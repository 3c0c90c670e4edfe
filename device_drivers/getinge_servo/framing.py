"""Frames and their checksums.

Text ends in two hex digits and EOT; binary data ends in 7F and one byte. Both checks are an XOR of what went before.
Binary data can hold any byte, so the caller says which form it expects.
"""

import re
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import reduce
from operator import xor

from adapter.driver import Fault

ESCAPE = b"\x1b"
EOT = b"\x04"
END = b"\x7f"
ERROR = b"\xe0"
ABSOLUTE = b"\x80"
PHASE = b"\x81"
LONGEST_FRAME = 64 * 1024
"""Room for a minute of curves in one block."""


class Form(Enum):
    TEXT = auto()
    WORDS = auto()
    """SCI's reply to a poll: two bytes for each value."""
    BLOCKS = auto()
    """A stream, whose blocks name their kind in their first byte."""


class ErrorCode(IntEnum):
    UNKNOWN_COMMAND = 10
    SYNTAX = 11
    UNSUPPORTED_CHANNEL = 12
    NO_CHANNEL_LIST = 16
    STANDBY = 17
    BAD_CHECKSUM = 18
    BUFFER_FULL = 19
    ABORTED = 20
    OPTION_ABSENT = 21


@dataclass(frozen=True)
class Data:
    """A checked reply or block, without its ending."""

    payload: bytes


@dataclass(frozen=True)
class Model:
    """The reply to RCTY. It is found wherever it stands, since it shows that a host has started anew."""

    name: str
    has_fault: bool


@dataclass(frozen=True)
class Error:
    code: int


Frame = Data | Model | Error

_MODEL = re.compile(rb"((?i:servo)-[A-Za-z]{1,8} *)([01])[0-9A-F]{2}\x04")
_TEXT_ERROR = re.compile(rb"ER(\d\d)[0-9A-F]{2}\x04")
_TEXT = re.compile(rb"[^\x04]*+\x04")
_BINARY_ERROR = re.compile(rb"\xe0.\x7f.", re.DOTALL)
_WORDS = re.compile(rb"(?:[^\x7f].)*+\x7f.", re.DOTALL)
_WORD_BLOCK = re.compile(rb"[BSL](?:[^\x7f].)*+\x7f.", re.DOTALL)
_CURVE_BLOCK = re.compile(rb"(?:\x80..|\x81.|[^\x7f-\x81])*+\x7f.", re.DOTALL)
_UP_TO_END = re.compile(rb"[^\x7f]*+\x7f.", re.DOTALL)
_BLOCKS = {b"B": _WORD_BLOCK, b"S": _WORD_BLOCK, b"L": _WORD_BLOCK, ABSOLUTE: _CURVE_BLOCK, PHASE: _CURVE_BLOCK}


def text_frame(text: str) -> bytes:
    return text.encode() + b"%02X" % _checksum(text.encode()) + EOT


def binary_frame(payload: bytes) -> bytes:
    return payload + END + bytes([_checksum(payload + END)])


def is_checked_text(frame: bytes) -> bool:
    return frame.isascii() and frame[-3:] == b"%02X" % _checksum(frame[:-3]) + EOT


def _checksum(data: bytes) -> int:
    return reduce(xor, data, 0)


class Receiver:
    def __init__(self) -> None:
        self._buffer = b""

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def clear(self) -> bool:
        """Drops an unfinished frame, and says whether there was one."""
        unfinished, self._buffer = self._buffer, b""
        return bool(unfinished)

    def next_frame(self, form: Form) -> Frame | Fault | None:
        """The next whole frame, a fault for bytes that were skipped, or None if more must come first."""
        model = _MODEL.search(self._buffer)
        if model and model.start() == 0:
            return Model(model[1].decode().strip(), model[2] == b"1") if self._take_text(model) else _BAD_CHECKSUM
        head = self._buffer[: model.start()] if model else self._buffer
        if error := _TEXT_ERROR.match(head):
            return Error(int(error[1])) if self._take_text(error) else _BAD_CHECKSUM
        if form is Form.TEXT and not head.startswith(ERROR):
            if text := _TEXT.match(head):
                return Data(text[0][:-3]) if self._take_text(text) else _BAD_CHECKSUM
        elif binary := _binary_pattern(head[:1], form).match(head):
            return self._take_binary(binary[0])
        if model or len(head) > LONGEST_FRAME:
            self._buffer = self._buffer[len(head) :]
            return Fault("cut-off frame" if model else "frame too long")
        return None

    def _take_text(self, match: re.Match[bytes]) -> bool:
        self._buffer = self._buffer[match.end() :]
        return is_checked_text(match[0])

    def _take_binary(self, frame: bytes) -> Frame | Fault:
        if _checksum(frame):
            # Damage can hide a block's end, so the next block is looked for after the first 7F.
            self._buffer = self._buffer[frame.index(END) + 2 :]
            return _BAD_CHECKSUM
        self._buffer = self._buffer[len(frame) :]
        return Error(frame[1]) if _BINARY_ERROR.fullmatch(frame) else Data(frame[:-2])


_BAD_CHECKSUM = Fault("bad checksum")


def _binary_pattern(first: bytes, form: Form) -> re.Pattern[bytes]:
    """The pattern of a binary frame. No byte inside an error or an alarm block is 7F."""
    return _WORDS if form is Form.WORDS and first != ERROR else _BLOCKS.get(first, _UP_TO_END)
