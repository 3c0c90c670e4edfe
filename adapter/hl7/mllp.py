"""MLLP framing: 0x0B, the message, 0x1C 0x0D."""

from enum import StrEnum
from typing import NamedTuple

_START, _END = b"\x0b", b"\x1c"
_PADDING = b"\0\r\n "


class FrameError(StrEnum):
    """Why some bytes are not a whole frame."""

    CUT_OFF = "cut-off frame"
    """Another frame began before these bytes came to an end."""
    NO_START = "frame without a start"
    TOO_LONG = "frame too long"


class Frame(NamedTuple):
    data: bytes
    """The message without its MLLP bytes. Of one that is too long, only the beginning."""
    error: FrameError | None = None


def frame(message: bytes) -> bytes:
    return _START + message + _END + b"\r"


class Deframer:
    """Cuts a byte stream into frames of at most `limit` bytes.

    Some senders leave out the closing 0x0D, so 0x1C alone ends a frame. Some monitors put binary data in a segment,
    where both marks can occur by chance. For them, `binary` takes only 0x0B `MSH` as a start and 0x1C 0x0D as an end.
    """

    def __init__(self, limit: int, *, binary: bool = False) -> None:
        self._limit = limit
        self._start, self._end = (_START + b"MSH", _END + b"\r") if binary else (_START, _END)
        self._buffer = bytearray()
        self._skipping = False
        """The frame that is arriving has been reported as too long, and the rest of it is not kept."""

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that `data` completes. A frame that is too long is given once, as soon as it passes the limit."""
        overlap = len(self._end) - 1  # the end mark may arrive in two parts
        searched = max(len(self._buffer) - overlap, 0)
        self._buffer += data
        frames: list[Frame] = []
        if self._buffer.find(self._end, searched) >= 0:
            *ended, self._buffer = self._buffer.split(self._end)
            for piece in ended[1:] if self._skipping else ended:
                frames += self._frames_in(bytes(piece))
            self._skipping = False
        if not self._skipping and len(self._buffer) > self._limit + overlap:
            frames += self._frames_in(bytes(self._buffer))
            self._skipping = True
        if self._skipping:
            del self._buffer[: len(self._buffer) - overlap]
        return frames

    def _frames_in(self, piece: bytes) -> list[Frame]:
        """What the bytes between two end marks hold."""
        if len(piece) > self._limit:
            return [Frame(piece[: self._limit].lstrip(_PADDING + _START), FrameError.TOO_LONG)]
        start = piece.rfind(self._start)
        if start < 0:
            return [Frame(piece.lstrip(_PADDING), FrameError.NO_START)] if piece.strip(_PADDING) else []
        abandoned = piece[:start].strip(_PADDING + _START)
        whole = Frame(piece[start + len(_START) :])
        return [Frame(abandoned, FrameError.CUT_OFF), whole] if abandoned else [whole]
