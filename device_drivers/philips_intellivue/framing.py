"""Messages on the wire: one to a datagram, or one to a serial frame with a header and a CRC."""

from binascii import crc_hqx

from adapter.driver import Fault
from device_drivers.multiparameter.stuffing import StuffedFrames

LONGEST_MESSAGE = 2048
_REFLECTED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Framing:
    def __init__(self, datagrams: bool) -> None:
        self._frames = None if datagrams else StuffedFrames(0xC0, 0xC1, LONGEST_MESSAGE, _check)

    def wrap(self, message: bytes) -> bytes:
        if not self._frames:
            return message
        frame = _header(message) + message
        return self._frames.wrap(frame + crc(frame))

    def feed(self, data: bytes) -> list[bytes | Fault]:
        if self._frames:
            return self._frames.feed(data)
        return [data if 0 < len(data) <= LONGEST_MESSAGE else Fault("bad length")]


def crc(data: bytes) -> bytes:
    """CRC-16/X-25, low byte first. It is the standard library's CRC with every byte reflected, in and out."""
    return (crc_hqx(data.translate(_REFLECTED), 0xFFFF) ^ 0xFFFF).to_bytes(2).translate(_REFLECTED)


def _header(message: bytes) -> bytes:
    return b"\x11\x01" + len(message).to_bytes(2)


def _check(frame: bytes) -> bytes | Fault:
    message = frame[4:-2]
    if not message or frame[:4] != _header(message):
        return Fault("bad length")
    return message if frame[-2:] == crc(frame[:-2]) else Fault("bad checksum")
