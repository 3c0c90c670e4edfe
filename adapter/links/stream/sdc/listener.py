"""The HTTP server to which an SDC provider sends its reports.

It stands in for the library's own server, which takes any number of connections, never closes one, and makes the TLS
handshake on the thread that accepts: there, one caller that says nothing would keep the provider out for good.
"""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from socketserver import TCPServer
from typing import Any

from sdc11073.dispatch import PathElementRegistry
from sdc11073.httpserver.httprequesthandler import DispatchingRequestHandler
from sdc11073.loghelper import get_logger_adapter

from adapter.core.clock import monotonic_ms
from adapter.core.connections import makes_way
from adapter.core.sockets import keep_alive
from adapter.links.stream.sdc.body import ENCODING, BadBodyError, read_body

MAX_CONNECTIONS = 16
FIRST_REPORT_S = 10.0
"""How long a connection may be idle before its first report. After it, a provider with no news may stay silent."""
_STOP_POLL_S = 0.1


@dataclass(eq=False)
class _Connection:
    socket: socket.socket
    valid_ms: int | None = None


class ReportListener(TCPServer):
    """Listens on a port that the system picks. Its public attributes are those that the library expects.

    `on_lost_report` is called with the cause when one of the provider's reports cannot be taken.
    """

    request_queue_size = 128

    def __init__(self, host: str, tls: ssl.SSLContext | None, on_lost_report: Callable[[str], None]) -> None:
        super().__init__((host, 0), DispatchingRequestHandler)  # `_serve` makes the handlers
        self.base_url = f"{'https' if tls else 'http'}://{host}:{self.server_address[1]}/"
        self.dispatcher = PathElementRegistry()
        self.logger = get_logger_adapter("sdc.listener")
        self.chunk_size = 0
        self.supported_encodings = [ENCODING]
        self._tls, self._on_lost_report = tls, on_lost_report
        self._connections: list[_Connection] = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(_STOP_POLL_S,), name="sdc listener", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self.dispatcher = PathElementRegistry()  # the old one refers to the consumer, which is to be freed
        with self._lock:
            for connection in list(self._connections):
                self._hang_up(connection)

    def process_request(self, request: Any, client_address: Any) -> None:
        """Give a new connection a thread, if there is room for it or another makes way."""
        with self._lock:
            if len(self._connections) >= MAX_CONNECTIONS:
                if not (idle := makes_way(self._connections, monotonic_ms())):
                    request.close()
                    return
                self._hang_up(idle)
            # TLS takes over the socket that it is given, so a second handle is kept for hanging up.
            connection = _Connection(request.dup())
            self._connections.append(connection)
        threading.Thread(target=self._serve, args=(request, client_address, connection), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print no traceback. A provider that cannot get through shows as a lost subscription."""

    def _serve(self, request: socket.socket, address: Any, connection: _Connection) -> None:
        with suppress(Exception), request:  # the library raises many kinds for what is not a report
            keep_alive(request)  # a provider that vanished must give up its connection
            request.settimeout(FIRST_REPORT_S)
            with self._tls.wrap_socket(request, server_side=True) if self._tls else request as stream:
                try:
                    _Handler(stream, address, self, connection)
                except BadBodyError as error:
                    self._on_lost_report(str(error))
        with self._lock:
            if connection in self._connections:
                self._hang_up(connection)

    def _hang_up(self, connection: _Connection) -> None:
        self._connections.remove(connection)
        with suppress(OSError), connection.socket:
            connection.socket.shutdown(socket.SHUT_RDWR)


class _Handler(DispatchingRequestHandler):  # type: ignore[misc]
    def __init__(self, stream: socket.socket, address: Any, listener: ReportListener, connection: _Connection) -> None:
        self._caller = connection
        super().__init__(stream, address, listener)

    def do_POST(self) -> None:  # noqa: N802 (named by http.server)
        """Take a report from the provider.

        Only the provider has been told our path. For any other this raises, before a body of any size is read.
        """
        self.server.dispatcher.get_instance(self.get_first_path_element())
        self._caller.valid_ms = monotonic_ms()
        self.connection.settimeout(None)
        super().do_POST()

    def _read_request(self) -> bytes:
        return read_body({name.lower(): value for name, value in self.headers.items()}, self.rfile)

    def log_message(self, *_: object) -> None:
        """Log nothing, where the base class would print each bad request."""
