"""The daemon as the page sees it at one moment: the status report, and the places that get a tile."""

from dataclasses import dataclass, field
from itertools import count

from adapter.core.model import RANK, Event
from adapter.core.times import to_datetime
from adapter.patients.subjects import device_subject, is_bed
from adapter.pipeline.subject import Subject
from adapter.service.status.model import DeviceStatus, Report
from adapter.service.status.parts import DaemonParts
from adapter.service.status.readings import latest_readings
from adapter.service.status.trends import Trends
from adapter.service.status.turns import in_turns
from adapter.service.web.values import Candidate, candidates

NO_UNIT = "No unit"
_GIVING_READINGS = ("live", "clock fault")


@dataclass(slots=True)
class Place:
    """What a tile is about: a bed, or else a patient or a device that is in none of our beds."""

    bed: str
    """Empty if it is no bed."""
    subject: Subject | None
    """None for an entry from which no device has been made."""
    open_events: list[Event]
    """The most urgent first."""
    devices: dict[str, DeviceStatus] = field(default_factory=dict)
    """Those that are there now. A trolley has none once it has moved on."""
    name: str = ""
    """The bed's or the device's name. A subject's key is never shown, since it may be a hash of a patient's id."""

    @property
    def unit(self) -> str:
        unit, separator, _ = (self.subject.bed if self.subject else self.bed).partition("^")
        return unit if unit and separator else NO_UNIT


def urgency(event: Event) -> tuple[int, int]:
    """A key that sorts by priority, and then the newest first."""
    return -RANK[event.priority], -event.started_ms


class Snapshot:
    def __init__(self, daemon: DaemonParts, trends: Trends, report: Report) -> None:
        self.report, self.site, self.clock = report, daemon.site, daemon.clock
        self.scores = [score.name for score in self.site.scores]
        self.problem_of = {name: it for it in reversed(report.problem_details) for name in it.devices}
        """By device, the first problem that names it."""
        self._pipeline, self._trends = daemon.pipeline, trends
        self.places: dict[str, Place] = {}
        """By name. `find_places` fills it."""

    async def find_places(self) -> None:
        """Give a place to each device, and to each subject that has an open event or a spot check to show."""
        places: dict[str, Place] = {}
        async for name, status in in_turns(self.report.devices.items()):
            device = self._pipeline.devices.get(name)
            key = device.subject.key if device else status.bed or device_subject(name)
            if key not in places:
                places[key] = self._place(key)
            places[key].devices[name] = status
        async for key in in_turns(self._pipeline.ward.subjects.keys() - places.keys()):
            if (place := self._place(key)).open_events or self._has_spot_check(place):
                places[key] = place
        for _, place in sorted(places.items(), key=lambda item: (not item[1].bed, item[0])):
            place.name = name = place.bed or self._name_without_bed(place)
            if name in self.places:
                place.name = next(it for n in count(2) if (it := f"{name} ({n})") not in self.places)
            self.places[place.name] = place

    def readings(self, place: Place) -> list[Candidate]:
        """The readings of the devices that are at a place, and of the spot checks that were made there."""
        found: list[Candidate] = []
        wall_ms, monotonic_ms = self.clock.wall_ms(), self.clock.monotonic_ms()
        for name, history in self._trends.at(place.subject).items() if place.subject else ():
            is_trolley = self._is_trolley(name)
            if is_trolley or name in place.devices:
                readings = latest_readings(history, self.site.catalogue, wall_ms, monotonic_ms)
                is_working = is_trolley or place.devices[name].state in _GIVING_READINGS
                found += candidates(name, readings, is_working, self.scores)
        return found

    def time_text(self, time_ms: int) -> str:
        """A time in the site's zone, with its date unless that is today's."""
        then, now = (to_datetime(it, self.site.timezone) for it in (time_ms, self.clock.wall_ms()))
        return f"{then:%H:%M:%S}" if then.date() == now.date() else f"{then:%Y-%m-%d %H:%M}"

    def _place(self, key: str) -> Place:
        subject = self._pipeline.ward.subjects.get(key)
        return Place(key if is_bed(key) else "", subject, sorted(subject.open_episodes, key=urgency) if subject else [])

    def _has_spot_check(self, place: Place) -> bool:
        """Without a bed, nobody could tell whose a spot check was, so only an open event gives it a tile."""
        return bool(place.bed and place.subject and any(map(self._is_trolley, self._trends.at(place.subject))))

    def _is_trolley(self, name: str) -> bool:
        device = self._pipeline.devices.get(name)
        return device is not None and device.config.patient_from == "reading"

    def _name_without_bed(self, place: Place) -> str:
        if place.devices:
            return next(iter(place.devices))
        first = min(place.open_events, key=lambda event: event.started_ms)
        return f"{first.device} at {to_datetime(first.started_ms, self.site.timezone):%H:%M}"
