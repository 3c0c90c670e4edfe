"""The messages that the benchmarks send, and senders that are cheap enough not to be what is measured."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from msgspec import json

from adapter.hl7.mllp import frame
from adapter.simulation.patient import synthetic
from benchmarks.report import require

CHANNELS = ("hr", "pulse", "spo2", "rr", "etco2", "temp", "abp_sys", "abp_mean")
_PERIOD_S = 1200
_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"  # 3.1.1, a clean session, no keep-alive

Message = tuple[int, dict[str, float]]
"""A bed's number and its payload."""
Change = Callable[[int, int, dict[str, float]], None]
"""Is given the bed, the second and the payload of each message, just before it goes."""


def vitals(bed: int, time_s: int) -> dict[str, float]:
    """Each bed is one stable patient at another point in time."""
    return {"time": time_s, **_resting((time_s + 7 * bed) % _PERIOD_S)}


@cache
def _resting(second: int) -> dict[str, float]:
    values = synthetic()(second * 1000)
    return {channel: values[channel] or 0 for channel in CHANNELS}


def recorded(beds: int, first_s: int, seconds: int) -> Iterator[Message]:
    return ((bed, vitals(bed, time_s)) for time_s in range(first_s, first_s + seconds) for bed in range(beds))


def outage(count: int, beds: int = 100) -> Iterator[Message]:
    """Give what beds publish, once a minute each, in an outage that ended 20 minutes ago."""
    first_s = int(time.time()) - 60 * count // beds - 1200
    return ((number % beds, vitals(number % beds, first_s + number // beds * 60)) for number in range(count))


def adt_message(event: str, patient: int, bed: int, time_s: int, name: str = "Test") -> bytes:
    at = time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(time_s))
    return (
        f"MSH|^~\\&|ADT|GENERAL|||{at}||ADT^{event}|{event}-{patient}-{time_s}|P|2.5\rEVN|{event}|{at}\r"
        f"PID|1||{patient}^^^GENERAL^MR||{name}^Patient\rPV1|1|I|ICU^{bed}\r"
    ).encode()


class MllpClient:
    """Sends one HL7 message at a time, and waits for its answer."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        self._socket.close()

    def send(self, message: bytes) -> None:
        self._socket.sendall(frame(message))
        require(b"MSA|AA|" in self._socket.recv(4096), "a message was not accepted")


class Publisher:
    """Writes QoS 1 packets straight to the socket: paho would take a whole core, and set the pace itself."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_CONNECT)
        self._packet_id = 0
        threading.Thread(target=self._drop_acknowledgements, daemon=True).start()

    def close(self) -> None:
        self._socket.close()

    def flood(self, messages: Iterable[Message]) -> None:
        """As fast as the broker takes them."""
        self._socket.sendall(b"".join(map(self._packet, messages)))

    def live(self, beds: int, seconds: int, change: Change | None = None, past_s: int = 0) -> None:
        """Send one message a second from each bed, spread over the second. The first `past_s` seconds go at once."""
        first_s = int(time.time()) + 1 - past_s
        for second in range(seconds):
            for bed in range(beds):
                if (early_s := first_s + second + bed / beds - time.time()) > 0:
                    time.sleep(early_s)
                payload = vitals(bed, first_s + second)
                if change:
                    change(bed, second, payload)
                self.flood([(bed, payload)])

    def _packet(self, message: Message) -> bytes:
        topic = b"icu/%d/vitals" % message[0]
        self._packet_id = self._packet_id % 65535 + 1
        body = struct.pack(f"!H{len(topic)}sH", len(topic), topic, self._packet_id) + json.encode(message[1])
        high, low = divmod(len(body), 128)
        return bytes([0x32, low | 0x80, high] if high else [0x32, low]) + body

    def _drop_acknowledgements(self) -> None:
        with suppress(OSError):
            while self._socket.recv(65536):
                pass
