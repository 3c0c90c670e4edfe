"""The last ten minutes of each device. A frame costs one dictionary update; the rest is done once for each slot."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import islice

from adapter.core.model import Frame, Value
from adapter.core.times import SECOND
from adapter.pipeline.device import DeviceState
from adapter.pipeline.pipeline import Observer
from adapter.pipeline.signal_tracker import GAP_MS
from adapter.pipeline.subject import Subject, lookup_ms

SLOT_MS = 5 * SECOND
SLOTS = 120
_BLANK = array("f", [math.nan]) * SLOTS


class Series:
    """One channel's values, one for each of the last `SLOTS` periods of `SLOT_MS`. NaN is a gap."""

    __slots__ = ("_last_slot", "_points", "has_had_value")

    def __init__(self) -> None:
        self._points, self._last_slot = _BLANK[:], 0  # a slot's place is its number modulo SLOTS
        self.has_had_value = False

    def put(self, slot: int, value: Value | None) -> None:
        """Set a slot's value. Text has no trend, and leaves a gap."""
        if value is None or type(value) is str:
            point = math.nan
        else:
            point, self.has_had_value = float(value), True
        ahead = slot - self._last_slot
        if ahead == 1:
            self._last_slot = slot
        elif not -SLOTS < ahead <= 0:
            self._points, self._last_slot = _rotated(self.up_to(slot), -slot - 1), slot
        self._points[slot % SLOTS] = point

    def up_to(self, slot: int) -> "array[float]":
        """The points of the slots that end with this one, oldest first."""
        points = _rotated(self._points, self._last_slot + 1)
        ahead = max(-SLOTS, min(slot - self._last_slot, SLOTS))
        return points[ahead:] + _BLANK[:ahead] if ahead >= 0 else _BLANK[ahead:] + points[:ahead]

    def pace_ms(self) -> int:
        """The shorter of the last two pauses between values, since one long pause is an outage and no pace."""
        newest_first = reversed(self.up_to(self._last_slot))
        filled = list(islice((ago for ago, point in enumerate(newest_first) if not math.isnan(point)), 3))
        return min(filled[1] - filled[0], filled[2] - filled[1]) * SLOT_MS if len(filled) == 3 else 0


def _rotated(points: "array[float]", first: int) -> "array[float]":
    return points[first % SLOTS :] + points[: first % SLOTS]


class History:
    """One device's recent values, since its subject's present patient came."""

    def __init__(self, first: Frame) -> None:
        self.latest: dict[str, Frame] = {}
        """The frame that last gave each channel."""
        self.measured: defaultdict[str, Series] = defaultdict(Series)
        self.charted: defaultdict[str, Series] = defaultdict(Series)
        self.since_ms = self._newest_ms = first.stamp.time_ms
        self._slot_end_ms = _end_of_slot(self.since_ms)

    def add(self, frame: Frame) -> None:
        time_ms, latest = frame.stamp.time_ms, self.latest
        if time_ms < self._newest_ms:
            self._add_late(frame)
            return
        self._newest_ms = time_ms
        if time_ms >= self._slot_end_ms:
            self.write_slot()
            self._slot_end_ms = _end_of_slot(time_ms)
        for channel, value in frame.values.items():
            if value is None and (last := latest.get(channel)) and last.values[channel] is not None:
                self.write_slot()  # or a value that lasted less than a slot would leave no trace
            latest[channel] = frame

    def had_value(self, channel: str) -> bool:
        return self.measured[channel].has_had_value

    def _add_late(self, frame: Frame) -> None:
        """Add a late frame. It hides a newer value only if that has stopped coming, as after a clock's step back."""
        stamp = frame.stamp
        self.since_ms = min(self.since_ms, stamp.time_ms)
        for channel, value in frame.values.items():
            shown = self.latest.get(channel, frame).stamp
            if shown.time_ms <= stamp.time_ms or stamp.arrived_ms - shown.arrived_ms > GAP_MS:
                self.latest[channel] = frame
                self.measured[channel].put(stamp.time_ms // SLOT_MS, value)

    def write_slot(self) -> None:
        start_ms = self._slot_end_ms - SLOT_MS
        slot, measured = start_ms // SLOT_MS, self.measured
        for channel, frame in self.latest.items():
            if frame.stamp.time_ms >= start_ms:
                measured[channel].put(slot, frame.values[channel])


def _end_of_slot(time_ms: int) -> int:
    return (time_ms // SLOT_MS + 1) * SLOT_MS


class Trends(Observer):
    """Keeps each history with its subject, so that a device that moves on takes no value to its next patient."""

    def __init__(self, devices: Mapping[str, DeviceState], has_page: Callable[[], bool] = lambda: True) -> None:
        self._devices, self._has_page = devices, has_page
        self._histories: dict[Subject, dict[str, History]] = {}

    def of(self, name: str) -> History | None:
        """The device's history with its present subject."""
        device = self._devices.get(name)
        return self.at(device.subject).get(name) if device else None

    def at(self, subject: Subject) -> Mapping[str, History]:
        """By name, the history of each device that has reported on the subject's present patient."""
        return self._histories.get(subject, {})

    def frame(self, frame: Frame, subject: Subject) -> None:
        since_ms, until_ms, _ = subject.occupancy
        if not since_ms <= lookup_ms(frame.stamp) < until_ms:
            return  # a late reading of another patient
        try:
            history = self._histories[subject][frame.device]
        except KeyError:
            history = self._histories.setdefault(subject, {})[frame.device] = History(frame)
        history.add(frame)

    def accepted(self, destination: str, device: str, time_ms: int, values: dict[str, Value]) -> None:
        """Note what was charted, which only the page shows."""
        if self._has_page() and (history := self.of(device)) and time_ms >= history.since_ms:
            for channel, value in values.items():
                history.charted[channel].put(time_ms // SLOT_MS, value)

    def new_occupant(self, subject: Subject) -> None:
        self._histories.pop(subject, None)
