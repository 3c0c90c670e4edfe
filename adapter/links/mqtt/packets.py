"""Cuts a broker's MQTT 3.1.1 stream into packets, and reads the one kind that comes by the thousand."""

from collections.abc import Iterator

from msgspec import Struct

LONGEST_BODY = 256 * 1024
"""No more of a packet is kept. It is enough to see that its payload is too large, and whose it is."""
_PUBLISH = 3
_DUP, _QOS, _RETAIN = 0b1000, 0b0110, 0b0001
_QOS_1 = 0b0010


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
            end = body + min(length, LONGEST_BODY)
            if end > len(data):
                break
            yield _publish(data[start], data[body:end]) if data[start] >> 4 == _PUBLISH else data[start:end]
            start = body + length
        self._rest, self._to_skip = data[start:], max(0, start - len(data))


def _header(data: bytes, start: int) -> tuple[int, int] | None:
    """Where the body begins and how long it is; None until that has come."""
    length = shift = 0
    for byte in data[start + 1 : start + 5]:
        length |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return start + 1 + shift // 7, length
    if shift == 28:
        raise ValueError("a length of more than four bytes")
    return None


def _publish(flags: int, body: bytes) -> Publish:
    topic_end = 2 + int.from_bytes(body[:2])
    payload_start = topic_end + 2 if flags & _QOS else topic_end
    if flags & _QOS > _QOS_1 or payload_start > len(body):
        raise ValueError("a PUBLISH that is cut off, or above the QoS of the subscription")
    mid = int.from_bytes(body[topic_end:payload_start])
    topic = body[2:topic_end].decode(errors="replace")
    return Publish(topic, body[payload_start:], mid, bool(flags & _DUP), bool(flags & _RETAIN))
