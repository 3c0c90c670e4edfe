"""Collects the samples of intervals aligned to the clock, and picks one value for each channel when an interval closes.

It serves a destination's `pick`, `group_by` and `prefer`. Channels that need none of them, scores, and all episodic and
text values go straight to the gate. An interval closes when a later sample comes, or soon after its end in silence.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from adapter.core.catalogue import Catalogue
from adapter.core.model import Frame, Stamp, Value
from adapter.core.times import FOREVER, SECOND
from adapter.delivery.settings import Destination, Pick
from adapter.patients.attribution import Evidence
from adapter.pipeline.device import DeviceState
from adapter.pipeline.gate.samples import FrameTable, choose, times_of
from adapter.pipeline.gate.throttle import EARLY_SHARE
from adapter.pipeline.subject import Subject, occupancy_at

GRACE_MS = 2 * SECOND
"""How long an interval waits for samples that are still on their way."""
MAX_SAMPLES = 2048
"""With more in one interval, every second one is let go."""
_SHORTEST_GROUP_MS = SECOND
_MOST_WAITING = 64


class Picked(NamedTuple):
    """One device's values for one interval and one patient."""

    device: DeviceState
    evidence: Evidence
    frame: Frame
    """Stamped as it is to be charted."""
    first_ms: int
    last_ms: int
    """The times of the first and the last sample that it was picked from."""
    interval_end_ms: int

    @property
    def earliest_ms(self) -> int:
        """The time of its first sample or, for a score, of the oldest part."""
        return min(self.first_ms, self.frame.stamp.earliest_ms or self.first_ms)

    @property
    def for_the_gate(self) -> Frame:
        """The frame, timed at the end of the whole interval so that the gate sees them exactly one length apart."""
        return replace(self.frame, stamp=replace(self.frame.stamp, time_ms=self.interval_end_ms))


class _Plan(NamedTuple):
    """What to do with a frame that has certain channels."""

    direct: tuple[str, ...]
    lengths: tuple[int, ...]
    """The lengths of the intervals that collect the rest."""


@dataclass(slots=True, eq=False)
class _Samples:
    """What one device gave in one interval, by the channels that its frames had."""

    device: DeviceState
    evidence: Evidence
    latest: Frame
    tables: dict[tuple[str, ...], FrameTable] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class _Interval:
    subject: Subject
    length_ms: int
    end_ms: int
    deadline_ms: int = FOREVER
    """When it closes in silence, on the monotonic clock."""
    samples: dict[tuple[str, Evidence], _Samples] = field(default_factory=dict)


OnPicked = Callable[[Subject, list[Picked]], None]
_SETTINGS = ("min_interval", "pick", "gate", "group_by", "prefer", "channels")
"""Those of a destination that decide what is picked."""


class Intervals:
    def __init__(self, config: Destination, catalogue: Catalogue, on_close: OnPicked) -> None:
        self._config, self._catalogue, self._on_close = config, catalogue, on_close
        self._is_shared = config.group_by == "bed" or bool(config.prefer)
        """Whether the devices of one subject share their intervals."""
        self._plans: dict[tuple[str, ...], _Plan] = {}
        self._length_ms = lru_cache(4096)(self._find_length_ms)
        self._picks = lru_cache(256)(self._find_picks)
        self._open: dict[tuple[str, str, int], dict[int, _Interval]] = {}
        """By subject, device (empty if shared) and length, and then by end."""

    @staticmethod
    def are_needed(config: Destination) -> bool:
        picks = {config.pick, *(gate.pick or "first" for gate in config.gate.values())}
        return picks != {"first"} or config.group_by == "bed" or bool(config.prefer)

    def picks_like(self, config: Destination, catalogue: Catalogue) -> bool:
        """Whether these intervals give what a destination's own would, so that it can share them."""
        is_alike = all(getattr(config, key) == getattr(self._config, key) for key in _SETTINGS)
        return is_alike and catalogue == self._catalogue

    def collect(self, device: DeviceState, subject: Subject, evidence: Evidence, frame: Frame) -> Frame | None:
        """Keep what is to be picked from. Return the part of the frame that goes straight to the gate, if any."""
        values, stamp = frame.values, frame.stamp
        if frame.once:
            values = {name: value for name, value in values.items() if name not in frame.once}
        channels = tuple(values)
        direct, lengths = self._plans.get(channels) or self._plan(channels)
        for length_ms in lengths:
            interval = self._interval(subject, device.name, length_ms, stamp)
            samples = interval.samples.get((device.name, evidence))
            table = samples.tables.get(channels) if samples else None
            if table and len(table.times) == 1 and _is_early_for_the_next(interval, table.times[0], stamp.time_ms):
                interval = self._interval(subject, device.name, length_ms, stamp, ahead=1)
                samples, table = interval.samples.get((device.name, evidence)), None
            if not samples:
                samples = interval.samples[device.name, evidence] = _Samples(device, evidence, frame)
            samples.latest = frame
            table = table or samples.tables.setdefault(channels, FrameTable(channels))
            table.times.append(stamp.time_ms)
            table.cells += values.values()
            if len(table.times) > MAX_SAMPLES:
                samples.tables[channels] = table.halved()
        if not lengths:
            return frame
        if not (direct or frame.once):
            return None
        return replace(
            frame, values={name: it for name, it in frame.values.items() if name in direct or name in frame.once}
        )

    def tick(self, monotonic_ms: int) -> None:
        """Close the intervals that are overdue, unless a backlog may yet add to them."""
        self._close_all(lambda it: it.deadline_ms <= monotonic_ms and not _awaits_backlog(it))

    def flush(self, device: DeviceState | None = None) -> None:
        """Close all intervals, or those of one device, before their time."""
        self._close_all(lambda it: not device or any(s.device is device for s in it.samples.values()), is_early=True)

    def pick_so_far(self, on_picked: OnPicked) -> None:
        """Give what `flush` would, and leave the intervals open."""
        open_intervals = (it for by_end in self._open.values() for it in by_end.values())
        for interval in sorted(open_intervals, key=lambda it: it.end_ms):
            self._pick_all(interval, on_picked, is_early=True)

    def _close_all(self, is_due: Callable[[_Interval], bool], is_early: bool = False) -> None:
        due = [(key, it) for key, by_end in self._open.items() for it in by_end.values() if is_due(it)]
        for key, interval in sorted(due, key=lambda item: item[1].end_ms):
            if self._open.get(key, {}).pop(interval.end_ms, None):
                if not self._open[key]:
                    del self._open[key]
                self._pick_all(interval, self._on_close, is_early)

    def _interval(self, subject: Subject, device: str, length_ms: int, stamp: Stamp, ahead: int = 0) -> _Interval:
        """The interval that a sample falls in, or the one so many `ahead` of that."""
        by_end = self._open.setdefault((subject.key, "" if self._is_shared else device, length_ms), {})
        end_ms = (stamp.time_ms // length_ms + 1 + ahead) * length_ms
        if not (interval := by_end.get(end_ms)):
            interval = by_end[end_ms] = _Interval(subject, length_ms, end_ms)
        interval.deadline_ms = stamp.arrived_ms + end_ms - stamp.time_ms + GRACE_MS
        if len(by_end) > 1 and not ahead:
            self._close_passed(by_end, end_ms, stamp)
        return interval

    def _close_passed(self, by_end: dict[int, _Interval], current_ms: int, stamp: Stamp) -> None:
        """Close the intervals that a sample has passed.

        A shared interval waits a moment, since the subject's other devices may not have passed its end yet.
        """
        for end_ms in sorted(end_ms for end_ms in by_end if end_ms < current_ms):
            interval = by_end[end_ms]
            interval.deadline_ms = min(interval.deadline_ms, stamp.arrived_ms + GRACE_MS)
            if not self._is_shared or len(by_end) > _MOST_WAITING:
                self._pick_all(by_end.pop(end_ms), self._on_close, is_early=False)

    def _plan(self, channels: tuple[str, ...]) -> _Plan:
        if len(self._plans) > 4096:
            self._plans.clear()
        lengths = {name: self._length_ms(name) for name in channels}
        direct = tuple(name for name in channels if not lengths[name])
        plan = self._plans[channels] = _Plan(direct, tuple(set(lengths.values()) - {0}))
        return plan

    def _members(self, name: str) -> tuple[str, ...]:
        """The channels that are picked together with this one."""
        return self._catalogue[name].members

    def _pick_of(self, name: str) -> Pick:
        gates = filter(None, map(self._config.gate.get, self._members(name)))
        return next((gate.pick for gate in gates if gate.pick), self._config.pick)

    def _preference(self, name: str) -> tuple[str, ...]:
        return next(filter(None, map(self._config.prefer.get, self._members(name))), ())

    def _find_length_ms(self, name: str) -> int:
        """The length of the channel's intervals; 0 if it goes straight to the gate."""
        config, channel = self._config, self._catalogue.get(name)
        if not channel or (config.channels is not None and name not in config.channels):
            return 0
        # A picked total would be charted later than its risk class, and could contradict it.
        if channel.value_type != "number" or channel.is_score:
            return 0
        length_ms = min(config.filters_for(member).min_interval_ms for member in self._members(name))
        if config.group_by == "bed" or self._preference(name):
            return length_ms or _SHORTEST_GROUP_MS
        return 0 if self._pick_of(name) == "first" else length_ms

    def _find_picks(self, frames: tuple[tuple[str, ...], ...], length_ms: int) -> list[tuple[tuple[str, ...], Pick]]:
        """What an interval of this length picks from frames with these channels, and how."""
        names = (name for channels in frames for name in channels if self._length_ms(name) == length_ms)
        return [(members, self._pick_of(members[0])) for members in dict.fromkeys(map(self._members, names))]

    def _pick_all(self, interval: _Interval, on_picked: OnPicked, is_early: bool) -> None:
        """Pick for each patient who had the subject in the interval."""
        times = times_of(table for it in interval.samples.values() for table in it.tables.values())
        is_behind = any(it.latest.stamp.behind for it in interval.samples.values())
        since_ms, last_ms = min(times), max(times)
        while since_ms <= last_ms:
            until_ms = FOREVER if is_behind else occupancy_at(interval.subject.stays, since_ms).until_ms
            end_ms = min(interval.end_ms, until_ms - 1, last_ms if is_early else FOREVER)
            picked = [self._pick(it, interval, since_ms, until_ms, end_ms) for it in interval.samples.values()]
            if chosen := self._preferred([each for each in picked if each]):
                on_picked(interval.subject, chosen)
            since_ms = min(it for it in times if it >= until_ms) if until_ms <= last_ms else FOREVER

    def _pick(self, samples: _Samples, interval: _Interval, since_ms: int, until_ms: int, end_ms: int) -> Picked | None:
        tables = [table.between(since_ms, until_ms) for table in samples.tables.values()]
        values: dict[str, Value | None] = {}
        first_times: list[int] = []
        for members, pick in self._picks(tuple(samples.tables), interval.length_ms):
            if chosen := choose(tables, members, pick):
                values |= {name: it for name, it in zip(members, chosen, strict=False) if it is not None}
                first_times.append(chosen[-1] if pick == "first" else FOREVER)
        if not values:
            return None
        times = times_of(tables)
        stamp = replace(samples.latest.stamp, time_ms=end_ms if FOREVER in first_times else min(first_times))
        frame = replace(samples.latest, stamp=stamp, values=values, once=frozenset())
        return Picked(samples.device, samples.evidence, frame, min(times), max(times), interval.end_ms)

    def _preferred(self, picked: list[Picked]) -> list[Picked]:
        """Where `prefer` names a channel, leave it only to the first of the devices that have a value."""
        picked.sort(key=lambda each: (each.device.name, each.first_ms))
        for name, patterns in self._config.prefer.items():
            members = self._members(name)
            if having := [each for each in picked if each.frame.values.keys() & members]:
                best = min(having, key=lambda each: _rank(each.device.name, patterns)).device
                for each in having:
                    for member in members if each.device is not best else ():
                        each.frame.values.pop(member, None)
        return [each for each in picked if each.frame.values]


def _is_early_for_the_next(interval: _Interval, first_ms: int, time_ms: int) -> bool:
    """Whether a device that speaks once an interval has spoken twice in this one, only because of jitter."""
    margin_ms = interval.length_ms // EARLY_SHARE
    if interval.end_ms - time_ms > margin_ms:
        return False
    patient_stays = occupancy_at(interval.subject.stays, time_ms).until_ms > interval.end_ms
    return patient_stays and time_ms - first_ms >= interval.length_ms - margin_ms


def _awaits_backlog(interval: _Interval) -> bool:
    devices = (samples.device for samples in interval.samples.values())
    return any(it.link.is_waiting and not it.link.problem and it.latest_ms < interval.end_ms for it in devices)


def _rank(device: str, patterns: tuple[str, ...]) -> int:
    return next((rank for rank, pattern in enumerate(patterns) if fnmatchcase(device, pattern)), len(patterns))
