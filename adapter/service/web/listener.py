"""Accepts the page's connections, and limits how many there are and how long they may be idle."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from adapter.core.connections import makes_way
from adapter.core.times import SECOND

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 256
IDLE_MS = 30 * SECOND
_BETWEEN_POLLS_MS = 5 * SECOND
"""A connection that has been silent for longer belongs to no open page, and makes way when the listener is full."""
_SWEEP_S = 0.5


@dataclass(eq=False)
class _Connection:
    socket: socket.socket
    protocol: asyncio.Protocol
    opened_ms: int
    handshake: asyncio.Task[None]
    valid_ms: int | None = None

    def close(self) -> None:
        """Shut the socket down. That ends it at any stage: in a TLS handshake, or with an answer that nobody reads."""
        with suppress(OSError):  # it has ended already
            self.socket.shutdown(socket.SHUT_RDWR)


class _Acceptor(asyncio.Protocol):
    """Hands a new connection's socket on. A server with TLS would tell of it only after its handshake."""

    def __init__(self, admit: Callable[[socket.socket], None]) -> None:
        self._admit = admit

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        accepted = transport.get_extra_info("socket").dup()
        transport.close()
        self._admit(accepted)


class Listener:
    def __init__(self, tls: ssl.SSLContext | None, monotonic_ms: Callable[[], int]) -> None:
        self._tls, self._monotonic_ms = tls, monotonic_ms
        self._connections: dict[asyncio.BaseProtocol, _Connection] = {}

    async def open(self, host: str, port: int, make_protocol: Callable[[], asyncio.Protocol]) -> asyncio.Server:
        """Start to listen, or raise OSError. Give the result to `serve`."""
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: _Acceptor(lambda it: self._admit(it, make_protocol)), host, port)

    async def serve(self, server: asyncio.Server) -> NoReturn:
        """Close idle connections until cancelled, and then all of them."""
        try:
            while True:
                await asyncio.sleep(_SWEEP_S)
                self._forget_closed()
                for connection in self._connections.values():
                    if self._monotonic_ms() - (connection.valid_ms or connection.opened_ms) > IDLE_MS:
                        connection.close()
        finally:
            server.close()
            for connection in self._connections.values():
                connection.close()

    def note_request(self, protocol: asyncio.BaseProtocol) -> None:
        """Note that a connection has sent a whole request, and was let in."""
        if connection := self._connections.get(protocol):
            connection.valid_ms = self._monotonic_ms()

    def _admit(self, accepted: socket.socket, make_protocol: Callable[[], asyncio.Protocol]) -> None:
        if not self._make_room():
            log.warning("status page: a connection was refused, as %d are in use", MOST_CONNECTIONS)
            accepted.close()
            return
        protocol = make_protocol()
        handshake = asyncio.create_task(self._connect(accepted, protocol))
        self._connections[protocol] = _Connection(accepted, protocol, self._monotonic_ms(), handshake)

    async def _connect(self, accepted: socket.socket, protocol: asyncio.Protocol) -> None:
        with suppress(OSError):  # the handshake failed, and the socket is closed
            await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, accepted, ssl=self._tls)

    def _make_room(self) -> bool:
        if len(self._connections) >= MOST_CONNECTIONS:
            self._forget_closed()
        if len(self._connections) < MOST_CONNECTIONS:
            return True
        if idle := makes_way(self._connections.values(), self._monotonic_ms(), _BETWEEN_POLLS_MS):
            idle.close()
            del self._connections[idle.protocol]
        return idle is not None

    def _forget_closed(self) -> None:
        self._connections = {key: it for key, it in self._connections.items() if it.socket.fileno() >= 0}
