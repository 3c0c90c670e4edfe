"""An engine with bad habits. It shares no code with the daemon."""

import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from tests.drill.judge import Receipt
from tests.support.waiting import free_port

ACK_TIMEOUT_S = 0.3
HABITS = {"prompt": 930, "split": 30, "late": 6, "missing": 6, "wrong": 6, "deaf": 6, "hang-up": 8, "AE": 8}
"""How often in a thousand messages."""
_STORING = {"prompt", "split", "late", "missing"}


def _ack(code, message_id):
    return b"\x0bMSH|^~\\&|||||20260101000000||ACK|1|P|2.6\rMSA|%s|%s\r\x1c\r" % (code, message_id)


class MoodyEngine:
    """A message that it answers wrongly is not stored, so a sender that is taken in loses it."""

    def __init__(self, random):
        self.port = free_port()
        self.url = f"mllp://127.0.0.1:{self.port}"
        self.receipts = []
        self.habits = Counter()
        self.behaves = False
        self._random = random
        self._sockets = []

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets = [listener]
        self._accepting = threading.Thread(target=self._accept, args=[listener], daemon=True)
        self._accepting.start()

    def stop(self):
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop(0).shutdown(socket.SHUT_RDWR)
            self._accepting.join()

    def _accept(self, listener):
        with listener, suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        pending = b""
        with connection, suppress(OSError):
            while data := connection.recv(65536):
                *frames, pending = (pending + data).split(b"\x1c\r")
                for frame in frames:
                    self._answer(connection, frame.removeprefix(b"\x0b"))

    def _answer(self, connection, payload):
        habit = "prompt" if self.behaves else self._random.choices(list(HABITS), HABITS.values())[0]
        self.habits[habit] += 1
        self.receipts.append(Receipt(payload, stored=habit in _STORING))
        message_id = payload.split(b"|")[9]
        match habit:
            case "prompt":
                connection.sendall(_ack(b"AA", message_id))
            case "split":
                ack = _ack(b"AA", message_id)
                for piece in (ack[:1], ack[1:30], ack[30:-1], ack[-1:]):
                    connection.sendall(piece)
                    time.sleep(0.002)
            case "late":  # and it dies before it stores whatever came next
                time.sleep(ACK_TIMEOUT_S * 1.5)
                connection.sendall(_ack(b"AA", message_id))
                raise ConnectionAbortedError
            case "wrong":
                connection.sendall(_ack(b"AA", b"SOMETHINGELSE"))
            case "AE":
                connection.sendall(_ack(b"AE", message_id))
            case "hang-up":
                raise ConnectionAbortedError
