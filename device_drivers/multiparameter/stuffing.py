"""Frames between flag bytes. Inside one, a flag or 7D travels as 7D and the byte with bit 5 flipped."""

import re
from collections.abc import Callable

from adapter.driver import Fault, Splitter

_ESCAPE = 0x7D


class StuffedFrames:
    """Reads and writes byte-stuffed frames. `check` returns an unstuffed frame's content, or says what is wrong."""

    def __init__(self, start: int, end: int, longest: int, check: Callable[[bytes], bytes | Fault]) -> None:
        self._start, self._end = bytes([start]), bytes([end])
        self._check = check
        # The escape byte is stuffed first and restored last, so that no replacement is replaced again.
        self._stuffed = {bytes([byte]): bytes([_ESCAPE, byte ^ 0x20]) for byte in (_ESCAPE, start, end)}
        # Either flag is a boundary, since a stream can begin in the middle of a frame.
        self._splitter = Splitter(2 * longest, b"[%b]" % re.escape(self._start + self._end))

    def wrap(self, frame: bytes) -> bytes:
        for plain, stuffed in self._stuffed.items():
            frame = frame.replace(plain, stuffed)
        return self._start + frame + self._end

    def feed(self, data: bytes) -> list[bytes | Fault]:
        return [piece if isinstance(piece, Fault) else self._unwrap(piece) for piece in self._splitter.feed(data)]

    def _unwrap(self, piece: bytes) -> bytes | Fault:
        for plain, stuffed in reversed(self._stuffed.items()):
            piece = piece.replace(stuffed, plain)
        return self._check(piece)
