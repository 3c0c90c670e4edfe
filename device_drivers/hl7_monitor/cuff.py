"""Dates Mindray PDS cuff results. No PDS message says what the monitor's clock shows now."""

from datetime import datetime

_LONGEST_PAUSE_MS = 5000


class CuffWatch:
    """A result that follows another while the monitor is heard without a pause has just been measured."""

    def __init__(self) -> None:
        self._measured: datetime | None = None
        self._heard_ms = 0

    def on_message(self, now_ms: int) -> None:
        if now_ms - self._heard_ms > _LONGEST_PAUSE_MS:
            self._measured = None
        self._heard_ms = now_ms

    def clock_at(self, measured: datetime | None) -> datetime | None:
        """What the monitor's clock shows as it sends a result with this time, if that can be known."""
        before, self._measured = self._measured, measured
        return measured if before and measured and measured > before else None
