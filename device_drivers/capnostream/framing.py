"""Frames in both directions: a start byte, then length, code, data and check, with the start byte escaped in them."""

from dataclasses import dataclass
from functools import reduce
from operator import xor

from adapter.driver import Fault

_START, _ESCAPE = 0x85, 0x80
_AFTER_ESCAPE = (_START - _ESCAPE, 0)


@dataclass(frozen=True)
class Frame:
    code: int
    data: bytes = b""

    def to_bytes(self) -> bytes:
        content = bytes([len(self.data) + 1, self.code]) + self.data
        wire = [_START]
        for byte in [*content, reduce(xor, content)]:
            wire += [_ESCAPE, byte - _ESCAPE] if byte in (_START, _ESCAPE) else [byte]
        return bytes(wire)


class Framing:
    def __init__(self) -> None:
        self._content: bytearray | None = None
        """The frame so far, without its start byte and escapes. None between frames."""
        self._escaped = False
        self._skipping = False

    def feed(self, data: bytes) -> list[Frame | Fault]:
        """The frames that `data` completes, and one fault for each run of bytes that is no frame."""
        return [found for byte in data if (found := self._take(byte))]

    def _take(self, byte: int) -> Frame | Fault | None:
        if byte == _START:
            was_cut_off = self._content is not None
            self._content, self._escaped, self._skipping = bytearray(), False, False
            return Fault("frame cut off") if was_cut_off else None
        if self._content is None:
            return None if self._skipping else self._skip("bytes outside a frame")
        if self._escaped:
            if byte not in _AFTER_ESCAPE:
                return self._skip("bad escape")
            byte, self._escaped = byte + _ESCAPE, False
        elif byte == _ESCAPE:
            self._escaped = True
            return None
        content = self._content
        content.append(byte)
        if len(content) < content[0] + 2:  # the length counts neither itself nor the check
            return None
        if content[0] == 0 or reduce(xor, content):
            return self._skip("bad checksum")
        self._content = None
        return Frame(content[1], bytes(content[2:-1]))

    def _skip(self, cause: str) -> Fault:
        self._content, self._skipping = None, True
        return Fault(cause)
