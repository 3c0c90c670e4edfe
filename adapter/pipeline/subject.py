"""One subject, usually a bed: who its patient is, the rules that watch that patient, and their episodes."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from adapter.core.model import Event, Stamp
from adapter.core.times import FOREVER
from adapter.patients.attribution import Evidence
from adapter.patients.model import Stay
from adapter.patients.subjects import is_bed
from adapter.rules.watch import BedWatch


class Occupancy(NamedTuple):
    """A stretch in which one patient, or nobody, is in the bed or on the device."""

    since_ms: int
    until_ms: int
    patient_id: str | None

    def is_same_as(self, other: "Occupancy") -> bool:
        """Whether it is the same patient's occupancy, perhaps with its ends moved by a correction."""
        overlaps = self.since_ms < other.until_ms and other.since_ms < self.until_ms
        return overlaps and self.patient_id == other.patient_id


_UNTIL = attrgetter("until_ms")
NOT_YET_KNOWN = Occupancy(0, 0, None)
LATEST_MS = FOREVER - 1
"""Finds the bed's latest occupant."""


def occupancy_at(stays: Sequence[Stay], time_ms: int) -> Occupancy:
    """The occupancy at a time.

    `stays` are in time order. Those of one patient that follow without a gap make one occupancy.
    """
    first = last = bisect_right(stays, time_ms, key=_UNTIL)
    if first == len(stays) or time_ms < stays[first].since_ms:
        since_ms = stays[first - 1].until_ms if first else -FOREVER
        return Occupancy(since_ms, stays[first].since_ms if first < len(stays) else FOREVER, None)
    while first and _continues(stays[first - 1], stays[first]):
        first -= 1
    while last + 1 < len(stays) and _continues(stays[last], stays[last + 1]):
        last += 1
    return Occupancy(stays[first].since_ms, stays[last].until_ms, stays[first].patient.key)


def _continues(stay: Stay, following: Stay) -> bool:
    return stay.until_ms == following.since_ms and stay.patient.key == following.patient.key


def lookup_ms(stamp: Stamp) -> int:
    """The time that says whose a sample is. On a clock that has fallen behind, it is the latest occupant's."""
    return LATEST_MS if stamp.behind else stamp.time_ms


class Origin(NamedTuple):
    """What decides the patient of an event."""

    time_ms: int
    evidence: dict[str, Evidence]
    """By device. It is empty if the bed alone decides."""


class Subject:
    def __init__(self, key: str, bed: str, stays: Sequence[Stay]) -> None:
        self.key = key
        self.bed = bed
        """Its own name if it is a bed. Otherwise the configured bed of its device, which may be empty."""
        self.stays = stays
        self.episodes: dict[str, Event] = {}
        """The last event of each rule."""
        self.origins: dict[str, Origin] = {}
        """By rule, the origin of its episode's start."""
        self.evidence: dict[str, tuple[Evidence, int]] = {}
        """For each device that follows or names a patient, what its latest frame said, and that frame's time."""
        self.watch: BedWatch | None = None
        self.occupancy = NOT_YET_KNOWN
        """The one that `watch` and the open episodes belong to."""
        self.first_seen_ms = 0
        """The time of the first sample that `watch` has had."""
        self.seen_ms = 0
        """The time by which `occupancy` was last confirmed."""
        self.active_ms = -FOREVER
        """When the last sample arrived, on the monotonic clock."""
        self.checked_ms = -FOREVER
        """The same for the last spot check that was scored."""

    def patient_time_of(self, episode: Event) -> int:
        origin = self.origins.get(episode.rule)
        return origin.time_ms if origin else episode.started_ms

    def origin_of(self, event: Event) -> Origin:
        """What decides an event's patient.

        An event belongs to the patient whose samples raised it, even if its deadline fell after they left.
        """
        since_ms, until_ms, _ = self.occupancy if self.watch else (-FOREVER, FOREVER, None)
        time_ms = min(max(event.time_ms, since_ms), until_ms - 1)
        if event.phase != "start" and (start := self.origins.get(event.rule)) and start.evidence:
            return start
        if event.device in self.evidence:
            evidence, heard_ms = self.evidence[event.device]
            return Origin(min(time_ms, heard_ms) if evidence.follows_patient else time_ms, {event.device: evidence})
        # Whoever has the configured bed of a device that is not fixed to it has nothing to do with the event.
        return Origin(time_ms, {} if is_bed(self.key) else {event.device: Evidence("association", device_bed=self.bed)})

    def is_open(self, rule: str) -> bool:
        return rule in self.episodes and self.episodes[rule].phase != "end"

    @property
    def open_episodes(self) -> list[Event]:
        return [event for event in self.episodes.values() if event.phase != "end"]
