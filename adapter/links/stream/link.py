"""Hands what a reader's threads report over to the event loop.

The hand-over holds a limited number of outputs. When it is full the reader waits, so a device that floods its link
slows only itself. The loop takes a few outputs at a time, and does its other work in between.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from adapter.core.clock import BoxClock
from adapter.core.threads import in_thread
from adapter.driver import Fault, Output
from adapter.links.contract import Entry, Link, Receiver, Source
from adapter.links.placeholders import PLACEHOLDER
from adapter.links.retry import crash_cause
from adapter.links.settings import Device
from adapter.links.stream.reader import StreamReader
from adapter.links.stream.sdc.requirements import require_library, tls_contexts

MAX_WAITING = 2000
_PER_TURN = 50
_BEHIND_PAUSE_S = 0.25
_GOODBYE_S = 1.0


class _Report(NamedTuple):
    outputs: list[Output]
    monotonic_ms: int
    wants_reply: bool
    reply: Callable[[], None] | None
    """Set on the last part of a long report."""


class StreamLink(Link):
    def __init__(self, config: Device, receiver: Receiver, clock: BoxClock, instance_id: str) -> None:
        super().__init__(config, receiver, clock, instance_id)
        self._loop = asyncio.get_running_loop()
        self._problem = "not yet opened"
        self._waiting: deque[_Report | str] = deque()
        """In order, the reports and each new problem."""
        self._waiting_outputs = 0
        self._room = threading.Condition()
        self._is_scheduled = self._is_stopping = self._has_skipped = False

    @classmethod
    def prepare(cls, config: Device) -> None:
        if config.scheme_traits.only_driver == "sdc":
            require_library()
            tls_contexts(config)

    def configure(self, entries: Mapping[str, Device]) -> None:
        """Take the one entry that a stream serves. If that changes, the link is made anew."""
        if not self.entries:
            super().configure(entries)
            (entry,) = self.entries.values()
            self._source = Source(entry)
            self._reader = StreamReader(entry.config, self, many_devices=bool(PLACEHOLDER.search(entry.name)))

    def problem_of(self, entry: Entry) -> str:
        return self._problem

    @property
    def last_bytes_ms(self) -> int | None:
        return self._reader.last_bytes_ms

    async def run(self) -> None:
        self._reader.start()
        try:
            await asyncio.Event().wait()
        finally:
            await self.pause()

    async def pause(self) -> None:
        if self._is_stopping:
            return
        self._reader.stop()
        with self._room:
            self._is_stopping = True
            self._room.notify_all()
        with suppress(RuntimeError):  # its thread was never started
            await in_thread(self._reader.join, _GOODBYE_S)
        while self._waiting:
            self._take_some()

    def link_changed(self, problem: str) -> None:
        self._hand_over(problem)

    def reported(self, outputs: list[Output], monotonic_ms: int, reply: Callable[[], None] | None) -> None:
        for start in range(0, max(len(outputs), 1), _PER_TURN):
            is_last = start + _PER_TURN >= len(outputs)
            part = outputs[start : start + _PER_TURN]
            self._hand_over(_Report(part, monotonic_ms, reply is not None, reply if is_last else None))

    def turned_away(self, cause: str) -> None:
        self._post(lambda: self.refuse(cause))

    def _hand_over(self, item: _Report | str) -> None:
        with self._room:
            self._room.wait_for(lambda: self._waiting_outputs < MAX_WAITING or self._is_stopping)
            self._waiting.append(item)
            self._waiting_outputs += _size(item)
            was_scheduled, self._is_scheduled = self._is_scheduled, True
        if not was_scheduled:
            self._post(self._take_turn)

    def _post(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function)

    def _take_turn(self) -> None:
        try:
            self._take_some()
        finally:
            with self._room:
                self._is_scheduled = bool(self._waiting)
                if self._is_scheduled:
                    self._loop.call_later(_BEHIND_PAUSE_S if self._receiver.is_behind() else 0, self._take_turn)

    def _take_some(self) -> None:
        taken = 0
        while self._waiting and taken < _PER_TURN:
            with self._room:
                item = self._waiting.popleft()
                self._waiting_outputs -= _size(item)
                self._room.notify()
            taken += _size(item)
            if isinstance(item, str):
                self._problem = item
                self._receiver.link_changed(self._source)
            else:
                self._report(item)

    def _report(self, report: _Report) -> None:
        if report.wants_reply and (self._has_skipped or self._receiver.is_full()):
            self._has_skipped = report.reply is None  # unacknowledged, the device sends it all again
            return
        arrival = self._clock.arrival(report.monotonic_ms)
        for output in report.outputs:
            try:
                self._receiver.report(self._source, [output], arrival)
            except Exception as error:
                self._receiver.report(self._source, [Fault(crash_cause(error))], arrival)
        if report.reply:
            self._receiver.when_stored(report.reply)


def _size(item: _Report | str) -> int:
    return 1 if isinstance(item, str) else max(len(item.outputs), 1)
