"""A device that prints the line that the options describe: once a second, or when polled."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from adapter.driver import Source
from device_drivers.ascii_line.options import LineOptions
from device_drivers.toolbox.paced import PacedSimulator

_PLACEHOLDER = re.compile(r"\{(\w+)(?::(\d*\.\df))?\}")


class LineSimulator(PacedSimulator[LineOptions]):
    def __init__(self, options: LineOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._heard = b""
        self._template = options.simulated_line or options.separator.join(f"{{{c or '_'}}}" for c in options.columns)
        if not self._template:
            self.complaints.append("a pattern cannot be played without the option simulated_line")

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[bytes]:
        if not self.options.poll:
            return ()
        poll = self.options.poll.encode()
        *polls, rest = (self._heard + data).split(poll)
        self._heard = rest[-len(poll) :]
        return [self.frame_at(now_ms) for _ in polls]

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        return () if self.options.poll else super().on_tick(now_ms)

    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        def filled(placeholder: re.Match[str]) -> str:
            value = values.get(placeholder[1])
            return "---" if value is None else format(value, placeholder[2] or "g")

        return (_PLACEHOLDER.sub(filled, self._template) + (self.options.terminator or "\r\n")).encode()
