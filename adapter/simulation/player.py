"""Plays a driver's simulator in real time, on a thread of its own."""

import threading
from contextlib import closing
from datetime import datetime
from typing import Self

from adapter.core.clock import monotonic_ms
from adapter.core.errors import UsageError
from adapter.driver import Source
from adapter.links.retry import crash_cause
from adapter.links.settings import Device
from adapter.links.stream.transports import NoCaller, Transport, describe
from adapter.simulation.far_ends import FarEnd, far_end

_RETRY_S = 0.25


class Player:
    """The device that a `[devices.NAME]` table expects to find. With `pty`, its `url` is the path of a link to make.

    The patient's time runs from the player's creation. Each connection meets a device that has just been switched on.
    """

    def __init__(self, device: Device, source: Source, *, pty: bool = False) -> None:
        if not (simulator := device.driver_class.simulator):
            raise UsageError(f"the driver {device.driver!r} has no simulator")
        self.complaints: list[str] = []
        """The host's breaches of the protocol, over all connections."""
        self.problem = ""
        """Why there is no connection, while there is none."""
        self._device = device
        self._simulator = simulator
        self._source = source
        self._pty = pty
        self._created_ms = monotonic_ms()
        self._unplugged = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        self.replug()
        return self

    def __exit__(self, *_: object) -> None:
        self.unplug()

    def replug(self) -> None:
        self.unplug()
        try:
            end = far_end(self._device, self._pty)
        except OSError as error:
            raise UsageError(f"{self._device.url}: {describe(error)}") from None
        self._unplugged.clear()
        self._thread = threading.Thread(target=self._run, args=(end,), name=f"player {self._device.url}", daemon=True)
        self._thread.start()

    def unplug(self) -> None:
        """Make the port vanish, as a USB adapter does when it is pulled."""
        self._unplugged.set()
        if self._thread:
            self._thread.join()

    def _run(self, end: FarEnd) -> None:
        with closing(end):
            while not self._unplugged.is_set():
                try:
                    with closing(end.open()) as transport:
                        self._play(transport)
                except NoCaller:
                    self.problem = "waiting for the host"
                except OSError as error:
                    self.problem = f"{self._device.url}: {describe(error)}"
                    self._unplugged.wait(_RETRY_S)
                except Exception as error:
                    self.complaints.append(crash_cause(error).replace("driver", "simulator", 1))
                    return

    def _play(self, transport: Transport) -> None:
        self.problem = ""
        opened_ms = monotonic_ms()
        simulator = self._simulator(
            self._device.options,
            lambda now_ms: self._source(opened_ms - self._created_ms + now_ms),
            datetime.now().astimezone(self._device.timezone),
            datagrams=self._device.scheme_traits.unit != "bytes",
        )
        simulator.complaints = self.complaints
        while not self._unplugged.is_set():
            for said in simulator.on_tick(monotonic_ms() - opened_ms):
                transport.write(said)
            if heard := transport.read():
                for said in simulator.on_bytes(heard, monotonic_ms() - opened_ms):
                    transport.write(said)
