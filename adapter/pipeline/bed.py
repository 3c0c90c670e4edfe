"""One bed: who is in it, the rules that watch that patient, and its episodes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from adapter.core.model import Event, Stamp
from adapter.core.times import FOREVER
from adapter.patients.model import Stay
from adapter.rules.watch import BedWatch


class Occupancy(NamedTuple):
    """A stretch in which one patient, or nobody, is in the bed."""

    since_ms: int
    until_ms: int
    patient_id: str | None

    def is_same_as(self, other: "Occupancy") -> bool:
        """Perhaps with its ends moved by a correction."""
        overlaps = self.since_ms < other.until_ms and other.since_ms < self.until_ms
        return overlaps and self.patient_id == other.patient_id


NOT_YET_KNOWN = Occupancy(0, 0, None)
LATEST_MS = FOREVER - 1
"""Finds the bed's latest occupant."""


def occupancy_at(stays: Sequence[Stay], time_ms: int) -> Occupancy:
    since_ms, until_ms = -FOREVER, FOREVER
    for stay in _joined(stays):
        if time_ms < stay.since_ms:
            until_ms = stay.since_ms
            break
        if time_ms < stay.until_ms:
            return stay
        since_ms = stay.until_ms
    return Occupancy(since_ms, until_ms, None)


def _joined(stays: Iterable[Stay]) -> list[Occupancy]:
    joined: list[Occupancy] = []
    for stay in stays:
        continues = joined and joined[-1][1:] == (stay.since_ms, stay.patient.id)
        joined.append(Occupancy(joined.pop().since_ms if continues else stay.since_ms, stay.until_ms, stay.patient.id))
    return joined


def lookup_ms(stamp: Stamp) -> int:
    """The time that says whose a sample is. On a clock that has fallen behind, it is the latest occupant's."""
    return LATEST_MS if stamp.behind else stamp.time_ms


class Bed:
    def __init__(self, name: str, stays: Sequence[Stay], episodes: dict[str, Event]) -> None:
        self.name = name
        self.stays = stays
        self.episodes = episodes
        """The last event of each rule."""
        self.patient_times: dict[str, int] = {}
        """By rule, the time that decided the patient of its episode's start."""
        self.watch: BedWatch | None = None
        self.occupancy = NOT_YET_KNOWN
        """The one that `watch` and the open episodes belong to."""
        self.first_seen_ms = 0
        """The time of the first sample that `watch` has had."""
        self.seen_ms = 0
        """The time by which `occupancy` was last confirmed."""
        self.active_ms = -FOREVER
        """When the last sample arrived, on the monotonic clock."""

    def patient_time_of(self, episode: Event) -> int:
        return self.patient_times.get(episode.rule, episode.started_ms)

    def is_open(self, rule: str) -> bool:
        return rule in self.episodes and self.episodes[rule].phase != "end"

    @property
    def open_episodes(self) -> list[Event]:
        return [event for event in self.episodes.values() if event.phase != "end"]
