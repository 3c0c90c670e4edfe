"""The simulator of a device that talks unasked."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TypeVar

from adapter.driver import Section, Simulator

OptionsT = TypeVar("OptionsT", bound=Section)


class PacedSimulator(Simulator[OptionsT]):
    """Sends one frame a period. Periods that pass without a tick are skipped, not made up for."""

    period_ms = 1000
    _due_ms: int | None = None

    def frame(self, values: Mapping[str, float | None], clock: datetime) -> bytes:
        raise NotImplementedError

    def frame_at(self, now_ms: int) -> bytes:
        return self.frame(self.source(now_ms), self.started + timedelta(milliseconds=now_ms))

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        due_ms = now_ms if self._due_ms is None else self._due_ms
        if now_ms < due_ms:
            return ()
        now_ms -= (now_ms - due_ms) % self.period_ms
        self._due_ms = now_ms + self.period_ms
        return [self.frame_at(now_ms)]
