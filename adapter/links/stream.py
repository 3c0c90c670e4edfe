"""The link to one serial or socket device.

Its driver runs here, on a thread of its own, so that nothing else in the daemon can delay a keep-alive.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import Any, Protocol

from adapter.core.clock import monotonic_ms
from adapter.core.plugins import CRASHES
from adapter.driver import Driver, Fault, Output, Send
from adapter.links.settings import Device
from adapter.links.transports import NoCaller, Opener, Transport, describe

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 3.0


class StreamSink(Protocol):
    """Called on the link's thread."""

    def link_changed(self, problem: str) -> None:
        """The link is open if `problem` is empty."""

    def reported(self, outputs: list[Output], monotonic_ms: int, reply: Callable[[], None] | None) -> None:
        """Call `reply`, from any thread, once the outputs are safely stored."""


class StreamLink:
    def __init__(self, device: Device, sink: StreamSink) -> None:
        self._device = device
        self._sink = sink
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"link {device.url}", daemon=True)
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
        pause = _FIRST_PAUSE_S
        with closing(Opener(self._device)) as opener:
            while not self._stopping.is_set():
                opened_ms = monotonic_ms()
                try:
                    with closing(opener.open()) as transport:
                        self._converse(transport)
                    return
                except NoCaller as error:
                    self._announce(str(error))
                    continue
                except OSError as error:
                    self._announce(f"{self._device.url}: {describe(error)}")
                except CRASHES as error:
                    self._sink.reported([Fault(crash_cause(error))], monotonic_ms(), None)
                    self._announce(crash_cause(error))
                worked = (self.last_bytes_ms or 0) > opened_ms and monotonic_ms() - opened_ms > 1000
                pause = _FIRST_PAUSE_S if worked else min(2 * pause, _LONGEST_PAUSE_S)
                self._stopping.wait(pause)

    def _converse(self, transport: Transport) -> None:
        driver: Driver[Any] = self._device.make_driver()
        replies: deque[bytes] = deque()
        act = partial(self._act, transport, replies)
        act(driver.on_open(monotonic_ms()))
        while not self._stopping.is_set():
            data = transport.read()
            # Not before the first read: a UDP socket always opens, and then fails if nobody is there.
            self._announce("")
            if data:
                self.last_bytes_ms = monotonic_ms()
                act(driver.on_bytes(data, self.last_bytes_ms))
            act(driver.on_tick(monotonic_ms()))
            while replies:
                transport.write(replies.popleft())
        with suppress(OSError):
            act(driver.on_close(monotonic_ms()))

    def _act(self, transport: Transport, replies: deque[bytes], outputs: Iterable[Output]) -> None:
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
                    transport.write(output.data)
        finally:  # what was whole before a failure still counts
            if reports or deferred:
                self._sink.reported(reports, monotonic_ms(), partial(replies.extend, deferred) if deferred else None)

    def _announce(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            self._sink.link_changed(problem)


def crash_cause(error: BaseException) -> str:
    """Where a driver failed. The exception's text may quote the input, so it is left out."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f" in {trace.tb_frame.f_globals.get('__name__')} line {trace.tb_lineno}" if trace else ""
    return f"driver crashed: {type(error).__name__}{place}"
