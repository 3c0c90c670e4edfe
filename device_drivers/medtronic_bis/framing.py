"""Cuts the stream into binary packets and lines of text. A packet starts with two bytes that no text holds."""

import struct
from dataclasses import dataclass
from enum import IntEnum

from adapter.driver import Fault, Splitter

_START = b"\xba\xab"
_PACKET_HEADER = struct.Struct("<2sHHH")  # start, counter, length, kind
_MESSAGE_HEADER = struct.Struct("<IIHH")  # routing number, message number, counter, body length
_CHECKSUM = struct.Struct("<H")
_ROUTING_NUMBER = 4
_LONGEST = 2048


class Kind(IntEnum):
    DATA = 1
    ACKNOWLEDGEMENT = 2
    REFUSAL = 3


@dataclass(frozen=True)
class Packet:
    kind: Kind
    message: int = 0
    body: bytes = b""

    def to_bytes(self, counter: int = 0) -> bytes:
        content = b""
        if self.kind is Kind.DATA:
            content = _MESSAGE_HEADER.pack(_ROUTING_NUMBER, self.message, counter, len(self.body)) + self.body
        packet = _PACKET_HEADER.pack(_START, counter, len(content), self.kind) + content
        return packet + _checksum(packet)


class Framing:
    def __init__(self) -> None:
        self._buffer = b""
        self._lines = Splitter(_LONGEST, rb"[\r\n\0]")  # the monitor sends a NUL after each line

    def feed(self, data: bytes) -> list[Packet | bytes | Fault]:
        """The packets and lines that `data` completes."""
        found: list[Packet | bytes | Fault] = []
        self._buffer += data
        while (start := self._buffer.find(_START)) >= 0:
            found += self._take_text(start)
            size = _packet_size(self._buffer)
            if size > len(self._buffer):
                return found
            packet = self._buffer[:size]
            if size and packet[-_CHECKSUM.size :] == _checksum(packet[: -_CHECKSUM.size]):
                found += [*self._lines.feed(b"\n"), _unpack(packet)]  # stray bytes before it end here, and are counted
                self._buffer = self._buffer[size:]
            else:
                # Nothing is escaped, so the start bytes may have been data: a packet can begin anywhere after them.
                found.append(Fault("bad checksum" if size else "bad packet header"))
                found += self._take_text(len(_START))
        return found + self._take_text(len(self._buffer.removesuffix(_START[:1])))

    def _take_text(self, length: int) -> list[bytes | Fault]:
        text, self._buffer = self._buffer[:length], self._buffer[length:]
        return self._lines.feed(text)


def _packet_size(buffer: bytes) -> int:
    """How many bytes the packet that starts the buffer needs, as far as is known yet; 0 if it cannot be a packet."""
    if len(buffer) < _PACKET_HEADER.size:
        return _PACKET_HEADER.size
    _, _, length, kind = _PACKET_HEADER.unpack_from(buffer)
    if kind == Kind.DATA:
        fits = _MESSAGE_HEADER.size <= length <= _LONGEST
        if fits and len(buffer) >= _PACKET_HEADER.size + _MESSAGE_HEADER.size:
            fits = _MESSAGE_HEADER.unpack_from(buffer, _PACKET_HEADER.size)[-1] == length - _MESSAGE_HEADER.size
    else:
        fits = kind in (Kind.ACKNOWLEDGEMENT, Kind.REFUSAL) and length == 0
    return _PACKET_HEADER.size + length + _CHECKSUM.size if fits else 0


def _unpack(packet: bytes) -> Packet:
    kind = Kind(_PACKET_HEADER.unpack_from(packet)[-1])
    if kind is not Kind.DATA:
        return Packet(kind)
    message = _MESSAGE_HEADER.unpack_from(packet, _PACKET_HEADER.size)[1]
    return Packet(kind, message, packet[_PACKET_HEADER.size + _MESSAGE_HEADER.size : -_CHECKSUM.size])


def _checksum(packet: bytes) -> bytes:
    return _CHECKSUM.pack(sum(packet[len(_START) :]) & 0xFFFF)
