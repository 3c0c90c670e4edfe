"""Opens a serial line or socket again and again, and runs a driver on each connection.

This happens on threads of its own, so that nothing else in the daemon can delay a keep-alive. A reader is *down*,
with a problem, until a connection has been read from, and *open* until that fails. A listener for many devices is open
for as long as its port is, since each device on it is judged by its own silence.
"""

import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from tenacity import Retrying, stop_when_event_set

from adapter.core.clock import monotonic_ms
from adapter.core.connections import LONG_SILENCE_MS, makes_way
from adapter.core.plugins import CRASHES
from adapter.core.times import SECOND
from adapter.driver import Driver, Fault, Output, Send
from adapter.links.retry import FIRST_PAUSE_S, RECONNECT, crash_cause
from adapter.links.settings import Device
from adapter.links.stream.transports import TICK_S, NoCaller, Opener, Transport, describe

TOO_MANY_CALLERS = "a further connection, while those that are open are in use"


class StreamSink(Protocol):
    """Takes what a reader reports. It is called on the reader's threads."""

    def link_changed(self, problem: str) -> None:
        """Note the link's state: it is open if `problem` is empty."""

    def reported(self, outputs: list[Output], monotonic_ms: int, reply: Callable[[], None] | None) -> None:
        """Take a driver's outputs.

        Call `reply`, from any thread, once the outputs are safely stored. It may block, to slow the sender.
        """

    def turned_away(self, cause: str) -> None: ...


class _Connection:
    """One transport with its own driver."""

    def __init__(self, transport: Transport, device: Device, sink: StreamSink) -> None:
        self.transport = transport
        self.valid_ms: int | None = None
        self.must_close = False
        self.closed = threading.Event()
        self._device, self._sink = device, sink
        self._replies: SimpleQueue[list[bytes]] = SimpleQueue()
        self._expects_reply = False

    def act_on(self, outputs: Iterable[Output]) -> None:
        reports: list[Output] = []
        deferred: list[bytes] = []
        try:
            for output in outputs:
                if not isinstance(output, Send):
                    reports.append(output)
                elif self._device.listen_only:
                    continue
                elif output.after_store:
                    deferred.append(output.data)
                else:
                    self.transport.write(output.data)
        finally:  # what was whole before a failure still counts
            if not all(isinstance(output, Fault) for output in reports):
                self.valid_ms = monotonic_ms()
            if reports or deferred:
                reply = (lambda: self._replies.put(deferred)) if deferred else None
                self._expects_reply |= bool(deferred)
                self._sink.reported(reports, monotonic_ms(), reply)

    def write_replies(self) -> None:
        """Write the replies whose outputs are stored, after waiting up to a tick for one that is new.

        A sender that waits for each reply says nothing meanwhile. Left to the next read's timeout, a central station
        would get through only one message a tick.
        """
        wait_s, self._expects_reply = TICK_S if self._expects_reply else 0, False
        with suppress(Empty):
            while True:
                for data in self._replies.get(timeout=wait_s):
                    self.transport.write(data)
                wait_s = 0


class StreamReader:
    def __init__(self, device: Device, sink: StreamSink, many_devices: bool = False) -> None:
        self._device = device
        self._sink = sink
        self._takes_many = many_devices and device.scheme == "listen"
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"link {device.url}", daemon=True)
        self._callers: list[_Connection] = []
        self._problem: str | None = None
        self.last_bytes_ms: int | None = None
        """When anything last came, frame or noise."""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        stopping = self._stopping
        retrying = Retrying(
            **RECONNECT, sleep=self._sleep, stop=stop_when_event_set(stopping), retry_error_callback=lambda _: None
        )
        with closing(Opener(self._device)) as opener:
            while not stopping.is_set():
                retrying(self._attempt, opener)
                stopping.wait(FIRST_PAUSE_S)
        for caller in self._callers:
            caller.closed.wait()

    def _sleep(self, seconds: float) -> None:
        self._stopping.wait(seconds)

    def _attempt(self, opener: Opener) -> bool:
        """Open the link and use it until it fails. Return whether it worked for a while."""
        opened_ms = monotonic_ms()
        try:
            if self._device.scheme == "listen":
                self._take_callers(opener)
            elif not self._stopping.is_set():
                self._serve(_Connection(opener.open(), self._device, self._sink))
        except OSError as error:
            self._announce(f"{self._device.url}: {describe(error)}")
        return (self.last_bytes_ms or 0) > opened_ms and monotonic_ms() - opened_ms > SECOND

    def _take_callers(self, opener: Opener) -> None:
        while not self._stopping.is_set():
            try:
                caller = _Connection(opener.open(), self._device, self._sink)
            except NoCaller as error:
                if error.was_refused:
                    self._sink.turned_away("a connection from an address that is not the configured peer")
                if self._takes_many:
                    self._announce("")
                elif all(each.closed.is_set() for each in self._callers):
                    self._announce(str(error))
                continue
            if self._make_room():
                self._callers.append(caller)
                threading.Thread(target=self._serve, args=[caller], name=self._thread.name, daemon=True).start()
            else:  # left waiting, a second monitor's messages would be read as this bed's once the first hangs up
                caller.transport.close()
                self._sink.turned_away(TOO_MANY_CALLERS)

    def _make_room(self) -> bool:
        """Whether a new caller can be served, if need be in the place of an idle one."""
        limit = self._device.max_connections if self._takes_many else 1
        self._callers = [caller for caller in self._callers if not caller.closed.is_set()]
        if len(self._callers) < limit:
            return True
        if idle := makes_way(self._callers, monotonic_ms(), max(LONG_SILENCE_MS, self._device.silent_after_ms)):
            idle.must_close = True
        # Without an idle one, the first may have hung up a moment ago in order to call again.
        return (idle or self._callers[0]).closed.wait(20 * TICK_S if idle else 2 * TICK_S)

    def _serve(self, connection: _Connection) -> None:
        problem = ""
        try:
            with closing(connection.transport):
                self._converse(connection)
        except OSError as error:
            problem = f"{self._device.url}: {describe(error)}"
        except CRASHES as error:
            problem = crash_cause(error)
            self._sink.reported([Fault(problem)], monotonic_ms(), None)
        finally:
            if (problem or connection.must_close) and not self._takes_many:
                self._announce(problem or "an idle connection made way for a new one")
            connection.closed.set()

    def _converse(self, connection: _Connection) -> None:
        driver: Driver[Any] = self._device.make_driver()
        connection.act_on(driver.on_open(monotonic_ms()))
        while not (self._stopping.is_set() or connection.must_close):
            data = connection.transport.read()
            # Not before the first read: a UDP socket always opens, and then fails if nobody is there.
            self._announce("")
            if data:
                self.last_bytes_ms = now_ms = monotonic_ms()
                connection.act_on(driver.on_bytes(data, now_ms))
            connection.act_on(driver.on_tick(monotonic_ms()))
            connection.write_replies()
        with suppress(OSError):
            connection.act_on(driver.on_close(monotonic_ms()))

    def _announce(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            self._sink.link_changed(problem)
