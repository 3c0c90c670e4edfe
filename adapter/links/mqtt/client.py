"""A paho client that reads and writes in bulk.

paho keeps the connection: TLS, login, subscriptions and keep-alive. Its way of reading and acknowledging one message
takes four system calls and costs more than all the rest of the daemon, so messages pass it by. This class holds our
only uses of its internals.
"""

import ssl
import time
from collections.abc import Iterable, Iterator
from io import BytesIO

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from adapter.links.mqtt.packets import Packets, Publish

_CHUNK = 65536
_PUBACK = b"\x40\x02"


class BulkClient(Client):
    """A paho client that reads and writes many packets at a time.

    Call `read_all` when the socket is readable, and `write_all` after anything that may have queued a packet.
    """

    def __init__(self, client_id: str) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, client_id, clean_session=False)
        self.on_socket_register_write = lambda *_: None  # tells paho that an outer loop does the writing
        self._packets = Packets()
        self._incoming = BytesIO()
        self._outgoing = bytearray()

    def read_all(self) -> Iterator[Publish]:
        """Read the socket once and yield its messages, with paho's callbacks called between them in order.

        Raises OSError when the connection is gone.
        """
        try:
            data = super()._sock_recv(_CHUNK)
            while isinstance(connection := self.socket(), ssl.SSLSocket) and connection.pending():
                data += connection.recv(_CHUNK)
        except BlockingIOError:
            return
        if not data:
            raise ConnectionResetError("the broker closed the connection")
        self._last_bytes_received = time.monotonic()  # the answer to a ping may be far behind in a backlog
        for packet in self._packets.feed(data):
            if isinstance(packet, Publish):
                yield packet
                continue
            self._incoming = BytesIO(packet)
            if self.loop_read() != MQTTErrorCode.MQTT_ERR_SUCCESS:
                raise ConnectionAbortedError("the connection to the broker broke")

    def ack_all(self, mids: Iterable[int]) -> None:
        self._outgoing += b"".join([_PUBACK + mid.to_bytes(2) for mid in mids])

    def write_all(self) -> None:
        """Write the queued packets. What does not fit into the socket now goes with the next call."""
        if self.want_write():
            self.loop_write()
        if self._outgoing:
            try:
                del self._outgoing[: super()._sock_send(self._outgoing)]
            except BlockingIOError:
                return

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self._incoming.read(bufsize):
            return data
        raise BlockingIOError

    def _sock_send(self, buf: bytes | bytearray) -> int:
        self._outgoing += buf
        return len(buf)
