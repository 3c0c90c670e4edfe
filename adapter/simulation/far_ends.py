"""The device's end of each kind of link: it listens where the daemon connects, and publishes where that subscribes."""

import os
import select
import socket
import termios
import time
import tty
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from paho.mqtt.client import Client, error_string
from paho.mqtt.enums import CallbackAPIVersion

from adapter.core.errors import UsageError
from adapter.links.mqtt.broker import KEEP_ALIVE_S, Broker
from adapter.links.settings import Device
from adapter.links.stream.sdc.requirements import require_library
from adapter.links.stream.transports import TICK_S, NoCaller, Opener, Transport

_CHUNK = 65536
_OPPOSITE = {"socket": "listen", "listen": "socket"}


class FarEnd(Protocol):
    def open(self) -> Transport:
        """Wait a moment for the other side, and raise NoCaller if it is not there."""

    def close(self) -> None: ...


def far_end(device: Device, pty: bool) -> FarEnd:
    if pty:
        return _PseudoTerminal(Path(device.url))
    if device.topic:
        return _Publisher(device)
    if device.scheme_traits.only_driver == "sdc":
        require_library()
        from adapter.simulation.sdc_provider import Provider

        return Provider(device)
    if device.scheme == "udp":
        return _DatagramPort(device)
    if opposite := _OPPOSITE.get(device.scheme):
        return Opener(device.model_copy(update={"url": device.url.replace(device.scheme, opposite, 1), "peer": None}))
    return Opener(device)


class _PseudoTerminal:
    """A pseudo-terminal behind a symbolic link, which keeps its name across a replug as in /dev/serial."""

    def __init__(self, link: Path) -> None:
        if link.exists():
            raise UsageError(f"{link} exists; choose another name for the link")
        link.unlink(missing_ok=True)  # one that points nowhere, from a simulator that was killed
        self._link = link
        self._master, slave = os.openpty()
        os.set_blocking(self._master, False)
        tty.setraw(slave)
        name = os.ttyname(slave)
        os.close(slave)
        self._poll = select.poll()
        self._poll.register(self._master, select.POLLIN)
        self._closed = False
        try:
            link.symlink_to(name)
        except OSError:
            os.close(self._master)
            raise

    def open(self) -> Transport:
        attended = self._is_attended()
        time.sleep(TICK_S)  # also lets a host that has just come finish emptying its input
        if not attended:
            self._forget_settings()
            raise NoCaller("nothing has opened the port")
        return self

    def read(self) -> bytes:
        # A device cannot tell that the host has closed its port, so that is only silence.
        events = sum(event for _, event in self._poll.poll(TICK_S * 1000))
        if events & select.POLLIN:
            with suppress(OSError):
                return os.read(self._master, _CHUNK)
        if events:
            self._forget_settings()
            time.sleep(TICK_S)
        return b""

    def write(self, data: bytes) -> None:
        if self._is_attended():
            with suppress(OSError):  # like a wire, it keeps nothing for a host that does not read
                os.write(self._master, data)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._link.unlink(missing_ok=True)
            os.close(self._master)

    def _forget_settings(self) -> None:
        # A pseudo-terminal has no parity, and refuses the next host's settings if they change nothing else.
        settings = termios.tcgetattr(self._master)
        settings[tty.CFLAG] &= ~termios.CLOCAL
        termios.tcsetattr(self._master, termios.TCSANOW, settings)

    def _is_attended(self) -> bool:
        return not any(event & select.POLLHUP for _, event in self._poll.poll(0))


class _DatagramPort:
    """Answers whoever spoke last."""

    def __init__(self, device: Device) -> None:
        url = urlsplit(device.url)
        self._address = url.hostname, url.port
        self._socket: socket.socket | None = None
        self._peer: object = None

    def open(self) -> Transport:
        family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
        self.close()
        self._socket = socket.socket(family, kind)
        self._socket.settimeout(TICK_S)
        self._socket.bind(address)
        return self

    def read(self) -> bytes:
        assert self._socket
        with suppress(TimeoutError):
            data, self._peer = self._socket.recvfrom(_CHUNK)
            return data
        return b""

    def write(self, data: bytes) -> None:
        if self._socket and isinstance(self._peer, tuple):
            self._socket.sendto(data, self._peer)

    def close(self) -> None:
        if self._socket:
            self._socket.close()


class _Publisher:
    def __init__(self, device: Device) -> None:
        self._topic = device.topic or ""
        if set(self._topic) & set("{+#"):
            raise UsageError(f"{self._topic!r} is a pattern; a device publishes on one topic")
        self._broker = Broker.of(device)
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._broker.prepare(self._client)

    def open(self) -> Transport:
        self._client.connect(self._broker.host, self._broker.port, KEEP_ALIVE_S)
        return self

    def read(self) -> bytes:
        if error := self._client.loop(TICK_S):
            raise ConnectionError(error_string(error))
        return b""

    def write(self, data: bytes) -> None:
        self._client.publish(self._topic, data, qos=1)

    def close(self) -> None:
        self._client.disconnect()
