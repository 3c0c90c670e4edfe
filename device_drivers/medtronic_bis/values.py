"""The monitor's quantities, and which of their numbers are measurements. Both protocols share this."""

from collections.abc import Mapping
from datetime import datetime

from adapter.driver import Readings, shipped_table

QUANTITIES = shipped_table("devices/medtronic-bis-values.csv")
SQI = "bis_signal_quality"
# The monitor is understood to blank its numbers below the first, and to outline them below the second. No source
# confirms either.
_LOWEST_USABLE_SQI = 15
_LOWEST_GOOD_SQI = 50


def readings_of(numbers: Mapping[str, float], time: datetime | None = None) -> Readings:
    """The readings that the signal quality supports.

    With no signal the monitor prints a BIS of 0, which is also the index of a flat EEG. Only the SQI tells them apart.
    """
    quality = numbers[SQI]
    nothing: dict[str, float | None] = dict.fromkeys(numbers)
    if not 0 < quality <= 100:
        return Readings(nothing, time=time, note="no signal")
    if quality < _LOWEST_USABLE_SQI:
        return Readings(nothing | {SQI: quality}, time=time, note="signal quality too low")
    values = {channel: None if number < 0 else number for channel, number in numbers.items()}
    return Readings(values, time=time, note="poor signal quality" if quality < _LOWEST_GOOD_SQI else "")
