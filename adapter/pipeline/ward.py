"""The beds: keeps rules and episodes with the patient they began with, and publishes their events."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from adapter.core.catalogue import Catalogue
from adapter.core.model import Arrival, Event, Stamp
from adapter.core.times import FOREVER, SECOND
from adapter.patients.model import Stay
from adapter.pipeline.bed import LATEST_MS, Bed, lookup_ms, occupancy_at
from adapter.rules.load import Rule
from adapter.rules.run import ended
from adapter.rules.watch import BedWatch

PATIENT_LEFT = "patient left"
PATIENT_CHANGED = "patient changed"
_QUIET_MS = 2 * SECOND
"""While a bed's samples flow, their time and not the box's says when its patient leaves."""

PublishEvent = Callable[[Event, int, bool], None]
"""Takes the event, the time that decides its patient, and whether the box's clock dated it."""


class Ward:
    def __init__(self, publish: PublishEvent, on_new_occupant: Callable[[Bed], None]) -> None:
        self.beds: dict[str, Bed] = {}
        self._publish = publish
        self._on_new_occupant = on_new_occupant
        self._rules: Sequence[Rule] = ()
        self._catalogue = Catalogue(())

    def bed(self, name: str) -> Bed:
        if name not in self.beds:
            self.beds[name] = Bed(name, (), {})
        return self.beds[name]

    def set_rules(self, rules: Sequence[Rule], catalogue: Catalogue) -> None:
        """Holds begin again; open episodes carry on."""
        self._rules, self._catalogue = rules, catalogue
        for bed in self.beds.values():
            if bed.watch:
                self._start_watch(bed)

    def restore(self, events: Iterable[Event], patient_times: Mapping[str, int]) -> None:
        """`patient_times` has, by alert id, the time that decided the patient of an episode's start."""
        for event in events:
            bed = self.bed(event.bed)
            bed.episodes[event.rule] = event
            bed.patient_times[event.rule] = patient_times.get(event.alert_id, event.started_ms)
        for bed in self.beds.values():
            if bed.open_episodes:
                bed.first_seen_ms = bed.seen_ms = max(map(bed.patient_time_of, bed.open_episodes))
                bed.occupancy = occupancy_at(bed.stays, bed.seen_ms)
                self._part_from_earlier(bed)

    def set_stays(self, stays: Mapping[str, Sequence[Stay]]) -> None:
        for name, of_bed in stays.items():
            bed = self.bed(name)
            bed.stays = of_bed
            if not bed.watch:
                continue
            now = occupancy_at(of_bed, bed.seen_ms)
            if now.patient_id != bed.occupancy.patient_id:
                self._vacate(bed)
                continue
            bed.occupancy = now
            if now.since_ms > min([bed.first_seen_ms, *map(bed.patient_time_of, bed.open_episodes)]):
                self._part_from_earlier(bed)

    def watch_for(self, bed: Bed, stamp: Stamp) -> BedWatch | None:
        """The rules of the patient that a sample belongs to; None if that one's rules have stopped."""
        at_ms = lookup_ms(stamp)
        bed.active_ms = stamp.arrived_ms
        if bed.watch:
            if at_ms < bed.occupancy.since_ms:
                return None
            if at_ms < bed.occupancy.until_ms:
                if at_ms > bed.seen_ms or bed.seen_ms == LATEST_MS:
                    bed.seen_ms = at_ms
                return bed.watch
            self._vacate(bed)
        bed.occupancy, bed.first_seen_ms, bed.seen_ms = occupancy_at(bed.stays, at_ms), at_ms, at_ms
        return self._start_watch(bed)

    def tick(self, now: Arrival, waiting: Container[str], waiting_beds: Container[str]) -> None:
        for bed in self.beds.values():
            if not bed.watch:
                continue
            if events := bed.watch.tick(now.monotonic_ms, waiting):
                self.announce(bed, events)
            is_over = bed.occupancy.until_ms <= (LATEST_MS if now.behind else now.wall_ms)
            if is_over and now.monotonic_ms - bed.active_ms > _QUIET_MS and bed.name not in waiting_beds:
                self._vacate(bed)

    def announce(self, bed: Bed, events: Iterable[Event], by_gateway: bool = False) -> None:
        """An event belongs to the patient whose samples raised it, even if its deadline fell after they left."""
        for event in events:
            since_ms, until_ms, _ = bed.occupancy if bed.watch else (-FOREVER, FOREVER, None)
            patient_time_ms = min(max(event.time_ms, since_ms), until_ms - 1)
            bed.episodes[event.rule] = event
            if event.phase == "start":
                bed.patient_times[event.rule] = patient_time_ms
            self._publish(event, patient_time_ms, by_gateway)

    def end_episodes_of(self, bed: Bed, device: str, time_ms: int, reason: str) -> None:
        """Those about a device, as opposed to those of rules."""
        about = [event for event in bed.open_episodes if event.device == device and event.rule != event.name]
        self.announce(bed, [ended(event, time_ms, reason) for event in about])

    def _start_watch(self, bed: Bed) -> BedWatch:
        bed.watch = BedWatch(self._rules, bed.name, self._catalogue, bed.episodes.values())
        return bed.watch

    def _part_from_earlier(self, bed: Bed) -> None:
        """What came before the occupant's arrival was someone else's: those episodes end, and holds begin again."""
        for episode in bed.open_episodes:
            if bed.patient_time_of(episode) < bed.occupancy.since_ms:
                self._end(bed, episode)
        bed.first_seen_ms = bed.seen_ms
        self._start_watch(bed)

    def _vacate(self, bed: Bed) -> None:
        for episode in bed.open_episodes:
            self._end(bed, episode)
        bed.watch = None
        self._on_new_occupant(bed)

    def _end(self, bed: Bed, episode: Event) -> None:
        """An end goes wherever its start went, and is dated when that patient left or, if they have not, now."""
        patient_time_ms = bed.patient_time_of(episode)
        own = occupancy_at(bed.stays, patient_time_ms)
        if own.until_ms == FOREVER:
            end = ended(episode, episode.time_ms if bed.seen_ms == LATEST_MS else bed.seen_ms, PATIENT_CHANGED)
        else:
            end = ended(episode, own.until_ms - 1, PATIENT_LEFT if own.patient_id else PATIENT_CHANGED)
        bed.episodes[episode.rule] = end
        self._publish(end, patient_time_ms, False)
