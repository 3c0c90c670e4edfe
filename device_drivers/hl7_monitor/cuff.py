"""Finds when a cuff result was measured.

Monitors repeat their last result in every report. Most keep its original time, but some stamp each repeat with the
time of the report. Only a time that is the result's own tells one measurement from the next; a result without one is
new when its values change, which the daemon decides.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

SAME_MOMENT = timedelta(seconds=2)
"""A monitor that stamps each row as it writes it gives one report's rows times this far apart."""
_SENDING_DELAY = timedelta(minutes=1)
"""A report's time may be the start of the minute in which it is sent."""
_LONGEST_PAUSE_MS = 5000


def apart(one: datetime, other: datetime) -> timedelta:
    """How far apart two times of one monitor are, although only one of them may have an offset."""
    if (one.tzinfo is None) != (other.tzinfo is None):
        one, other = one.replace(tzinfo=None), other.replace(tzinfo=None)
    return abs(one - other)


def is_own_time(time: datetime, in_its_row: bool, live_times: Collection[datetime], sent: datetime | None) -> bool:
    """Whether a result's time, from its OBX-14 or else from OBR-7, is not merely that of the report."""
    if live_times:
        return all(apart(time, live) > SAME_MOMENT for live in live_times)
    if sent is None:
        return in_its_row
    return apart(time, sent) > (SAME_MOMENT if in_its_row else _SENDING_DELAY)


class PdsCuffClock:
    """Reads a Mindray PDS monitor's clock from its cuff results, since no PDS message says what it shows now.

    A result that follows another while the monitor is heard without a pause has just been measured.
    """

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
        is_later = before and measured and measured.replace(tzinfo=None) > before.replace(tzinfo=None)
        return measured if is_later else None
