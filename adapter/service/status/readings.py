"""Judges a device's latest readings: which are current, which are stale, and which channels have gone missing."""

from collections.abc import Iterator
from typing import NamedTuple

from adapter.core.catalogue import Catalogue, Channel
from adapter.core.model import Frame
from adapter.core.times import MINUTE
from adapter.pipeline.signal_tracker import GAP_MS
from adapter.service.status.trends import History

_SLOW_CLOCK_MS = 2 * MINUTE
"""How far behind a device's clock may run and still be believed."""
_SLOWEST_PACE_MS = 2 * MINUTE
"""A value from a monitor that sends once a minute is not stale between two messages."""


class Reading(NamedTuple):
    channel: Channel
    frame: Frame
    history: History
    age_ms: int
    is_episodic: bool
    is_stale: bool

    @property
    def is_valid(self) -> bool:
        return self.frame.values[self.channel.name] is not None


def latest_readings(history: History, catalogue: Catalogue, wall_ms: int, monotonic_ms: int) -> Iterator[Reading]:
    history.write_slot()
    for name, frame in history.latest.items():
        if channel := catalogue.get(name):
            stamp = frame.stamp
            arrived_ago_ms = monotonic_ms - stamp.arrived_ms
            age_ms = max(arrived_ago_ms, wall_ms - stamp.time_ms)
            late_ms = max(arrived_ago_ms, age_ms - (0 if stamp.waited else _SLOW_CLOCK_MS))
            is_episodic = channel.kind == "episodic" or name in frame.once
            is_old = late_ms > GAP_MS and late_ms > GAP_MS + min(history.measured[name].pace_ms(), _SLOWEST_PACE_MS)
            yield Reading(channel, frame, history, age_ms, is_episodic, is_old and not is_episodic)


def missing(readings: list[Reading]) -> list[Channel]:
    """The measured channels that had values lately, and have no current one.

    While others flow, a channel that came once or twice is not missed: it may be given only now and then.
    """
    measured = [it for it in readings if not it.is_episodic and it.channel.has_sensor]
    absent = [it for it in measured if it.is_stale or not it.is_valid]
    if len(absent) == len(measured):
        return [it.channel for it in absent if it.is_valid or it.history.had_value(it.channel.name)]
    return [
        it.channel
        for it in absent
        if (it.history.measured[it.channel.name].pace_ms() if it.is_valid else it.history.had_value(it.channel.name))
    ]
