"""An MLLP receiver that does as little as it can, in a process of its own."""

import multiprocessing
import socket
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from adapter.hl7.mllp import Deframer, frame


class Tally(NamedTuple):
    vitals: int = 0
    distinct: int = 0
    first_s: float = 0
    last_s: float = 0
    sample: bytes = b""
    event_starts: tuple[tuple[bytes, float], ...] = ()
    """The bed of each, and when it came on the monotonic clock."""

    @property
    def rate(self) -> float:
        return (self.vitals - 1) / (self.last_s - self.first_s)


class Receiver:
    def __init__(self, port: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_Server().run, args=(port, far_end), daemon=True)
        self._process.start()
        self.tally()

    def tally(self) -> Tally:
        self._pipe.send(None)
        return Tally(*self._pipe.recv())

    def close(self) -> None:
        self._process.kill()
        self._process.join()


class _Server:
    def __init__(self) -> None:
        self.vitals, self.first_s, self.last_s, self.sample = 0, 0.0, 0.0, b""
        self.ids: set[bytes] = set()
        self.event_starts: list[tuple[bytes, float]] = []

    def run(self, port: int, pipe: Connection) -> None:
        threading.Thread(target=self._accept, args=(socket.create_server(("127.0.0.1", port)),), daemon=True).start()
        while pipe.recv() is None:
            pipe.send((self.vitals, len(self.ids), self.first_s, self.last_s, self.sample, tuple(self.event_starts)))

    def _accept(self, server: socket.socket) -> None:
        while True:
            threading.Thread(target=self._serve, args=(server.accept()[0],), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        deframer = Deframer(2**20)
        with suppress(OSError):
            while data := connection.recv(65536):
                for message, _ in deframer.feed(data):
                    header = message.split(b"|", 10)
                    self._count(message, header[8], header[9])
                    connection.sendall(frame(b"MSH|^~\\&|||||||ACK|1|P|2.6\rMSA|AA|%s\r" % header[9]))

    def _count(self, message: bytes, kind: bytes, message_id: bytes) -> None:
        now_s = time.monotonic()
        if b"R40" not in kind:
            self.vitals, self.first_s, self.last_s, self.sample = self.vitals + 1, self.first_s or now_s, now_s, message
            self.ids.add(message_id)
        elif b"|start|" in message and b"MDC_EVT_DESAT" in message:
            self.event_starts.append((message.partition(b"\rPV1|")[2].split(b"\r")[0].split(b"|")[2], now_s))
