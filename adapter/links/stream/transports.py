"""Byte streams to one device: a serial line, a socket, or an SDC provider's reports. Every failure is an OSError."""

import os
import select
import socket
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol
from urllib.parse import urlsplit

import serial

from adapter.core.errors import UsageError
from adapter.core.sockets import keep_alive
from adapter.links.settings import Device
from adapter.links.stream.sdc.requirements import require_library

TICK_S = 0.05
"""The longest that a read waits."""
_CHUNK = 65536
_CONNECT_TIMEOUT_S = 3
_WRITE_TIMEOUT_S = 2
_PARITY = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}


class Transport(Protocol):
    def read(self) -> bytes:
        """What came within one tick, which may be nothing. On UDP, one datagram."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class NoCaller(OSError):
    """A listening port is open, and nobody has connected yet."""

    def __init__(self, cause: str, was_refused: bool = False) -> None:
        super().__init__(cause)
        self.was_refused = was_refused


class Opener:
    """Opens a device's transport, again and again. For `listen://` it owns the listening socket."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._listener: socket.socket | None = None

    def open(self) -> Transport:
        url = urlsplit(self._device.url)
        if self._device.scheme_traits.only_driver == "sdc":
            return _open_sdc(self._device)
        if url.scheme not in ("socket", "udp", "listen"):
            return _Serial(self._device)
        address = url.hostname or "", url.port or 0
        if url.scheme == "socket":
            return _Socket(socket.create_connection(address, _CONNECT_TIMEOUT_S))
        family, kind, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_DGRAM)[0]
        if url.scheme == "udp":
            udp = _Socket(socket.socket(family, kind))
            udp.connect(resolved)
            return udp
        self._listener = self._listener or socket.create_server(address, family=family)
        return self._accept(self._listener)

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def _accept(self, listener: socket.socket) -> Transport:
        if not _readable(listener, 4 * TICK_S):
            raise NoCaller("no device has connected")
        connection, (host, *_) = listener.accept()
        if self._device.peer not in (None, host):
            connection.close()
            raise NoCaller(f"refused a connection from {host}, which is not the configured peer", was_refused=True)
        return _Socket(connection)


def _open_sdc(device: Device) -> Transport:
    try:
        require_library()
        from adapter.links.stream.sdc.connection import SdcConnection

        return SdcConnection(device, TICK_S)
    except UsageError as error:  # such as a certificate that was removed while the daemon ran
        raise OSError(str(error)) from None


def describe(error: BaseException) -> str:
    """The cause of a failure, in the system's words where it has any."""
    number = getattr(error, "errno", None)
    if "exclusively lock" in str(error):
        return "the port is in use by another program"
    if isinstance(error, serial.SerialException) and number:
        return os.strerror(number)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class _Serial:
    def __init__(self, device: Device) -> None:
        line = device.line
        if os.path.realpath(device.url).startswith("/dev/pts/"):  # it has no wire, and refuses parity on a second open
            line = replace(line, bits=8, parity="none")
        with _as_os_error():
            self._port = serial.serial_for_url(
                device.url,
                baudrate=line.baud,
                bytesize=line.bits,
                parity=_PARITY[line.parity],
                stopbits=line.stop_bits,
                rtscts=line.rtscts,
                timeout=TICK_S,
                write_timeout=None if device.scheme == "rfc2217" else _WRITE_TIMEOUT_S,
                exclusive=True,
            )

    def read(self) -> bytes:
        with _as_os_error():
            return self._port.read(_CHUNK)

    def write(self, data: bytes) -> None:
        with _as_os_error():
            self._port.write(data)

    def close(self) -> None:
        with _as_os_error():
            self._port.close()


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (termios.error, ValueError) as error:  # a vanished adapter, or a setting that it cannot do
        raise OSError(*error.args) from error


class _Socket:
    """A socket as a transport. pyserial's `socket://` would discard what a device sends as the connection opens."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        connection.settimeout(_WRITE_TIMEOUT_S)
        if connection.type == socket.SOCK_STREAM:
            keep_alive(connection)

    def connect(self, address: tuple[object, ...]) -> None:
        try:
            self._socket.connect(address)
        except OSError:
            self.close()
            raise

    def read(self) -> bytes:
        data = b""
        if _readable(self._socket, TICK_S):
            data = self._socket.recv(_CHUNK)
            if not data and self._socket.type == socket.SOCK_STREAM:
                raise ConnectionResetError("the device closed the connection")
        return data

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


def _readable(connection: socket.socket, seconds: float) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(seconds * 1000))
