"""Cuts a broker's MQTT 3.1.1 stream into packets, and reads the one kind that comes by the thousand."""

from collections.abc import Iterator

from msgspec import Struct

LONGEST_BODY = 256 * 1024
"""No more of a packet is kept. It is enough to see that its payload is too large, and whose it is."""
_PUBLISH = 3
_DUP, _QOS, _RETAIN = 0b1000, 0b0110, 0b0001
_QOS_1 = 0b0010
_LENGTH_BYTES = (1, 1), (2, 128), (3, 128**2), (4, 128**3)
"""Where each byte of a packet's length is, and what its lower seven bits are worth."""


class Publish(Struct, gc=False):
    topic: str
    payload: bytes
    mid: int
    """0 at QoS 0."""
    dup: bool
    retain: bool


class Packets:
    def __init__(self) -> None:
        self._rest = b""
        self._to_skip = 0

    def feed(self, data: bytes) -> Iterator[Publish | bytes]:
        """The packets that `data` completes: any other than a PUBLISH as it came. Raises ValueError for a bad one."""
        data, start = self._rest + data, self._to_skip
        while header := _header(data, start):
            body, length = header
            end = body + (length if length < LONGEST_BODY else LONGEST_BODY)
            if end > len(data):
                break
            flags = data[start]
            yield _publish(flags, data, body, end) if flags >> 4 == _PUBLISH else data[start:end]
            start = body + length
        self._rest, self._to_skip = data[start:], max(0, start - len(data))


def _header(data: bytes, start: int) -> tuple[int, int] | None:
    """Where the body begins and how long it is; None until that has come."""
    length = 0
    try:
        for offset, weight in _LENGTH_BYTES:
            byte = data[start + offset]
            if byte < 0x80:
                return start + offset + 1, length + byte * weight
            length += (byte - 0x80) * weight
    except IndexError:
        return None
    raise ValueError("a length of more than four bytes")


def _publish(flags: int, data: bytes, body: int, end: int) -> Publish:
    """Read the PUBLISH whose body is `data[body:end]`."""
    qos = flags & _QOS
    topic_end = body + 2 + (data[body] * 256 + data[body + 1] if end - body > 1 else 0)
    payload_start = topic_end + 2 if qos else topic_end
    if qos > _QOS_1 or payload_start > end:
        raise ValueError("a PUBLISH that is cut off, or above the QoS of the subscription")
    mid = data[topic_end] * 256 + data[topic_end + 1] if qos else 0
    topic = data[body + 2 : topic_end].decode("utf-8", "replace")
    return Publish(topic, data[payload_start:end], mid, flags & _DUP > 0, flags & _RETAIN > 0)
