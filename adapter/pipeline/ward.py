"""The beds: keeps rules and episodes with the patient they began with, and publishes their events."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from adapter.catalogue import Catalogue
from adapter.intake.clock import Arrival
from adapter.model import Event, Stamp
from adapter.patients.model import Stay
from adapter.pipeline.bed import Bed, lookup_ms, occupancy_at
from adapter.rules.load import Rule
from adapter.rules.run import ended
from adapter.rules.watch import BedWatch
from adapter.times import FOREVER, SECOND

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

    def restore(self, events: Iterable[Event]) -> None:
        for event in events:
            self.bed(event.bed).episodes[event.rule] = event
        for bed in self.beds.values():
            if episodes := bed.open_episodes:
                bed.seen_ms = max(event.time_ms for event in episodes)
                bed.occupancy = occupancy_at(bed.stays, bed.seen_ms)
                self._start_watch(bed)

    def set_stays(self, stays: Mapping[str, Sequence[Stay]]) -> None:
        for name, of_bed in stays.items():
            bed = self.bed(name)
            bed.stays = of_bed
            if not bed.watch:
                continue
            now = occupancy_at(of_bed, bed.seen_ms)
            if now.patient_id == bed.occupancy.patient_id:
                bed.occupancy = now
            else:
                self._vacate(bed, now.since_ms)

    def watch_for(self, bed: Bed, stamp: Stamp) -> BedWatch | None:
        """The rules of the patient that a sample belongs to; None if that one's rules have stopped."""
        at_ms = lookup_ms(stamp)
        bed.active_ms = stamp.arrived_ms
        if bed.watch:
            if at_ms < bed.occupancy.since_ms:
                return None
            if at_ms < bed.occupancy.until_ms:
                if at_ms > bed.seen_ms:
                    bed.seen_ms = at_ms
                return bed.watch
            self._vacate(bed, bed.occupancy.until_ms)
        bed.occupancy, bed.seen_ms = occupancy_at(bed.stays, at_ms), at_ms
        return self._start_watch(bed)

    def tick(self, now: Arrival, waiting: Container[str], waiting_beds: Container[str]) -> None:
        for bed in self.beds.values():
            if not bed.watch:
                continue
            if events := bed.watch.tick(now.monotonic_ms, waiting):
                self.announce(bed, events)
            is_over = bed.occupancy.until_ms <= (FOREVER - 1 if now.behind else now.wall_ms)
            if is_over and now.monotonic_ms - bed.active_ms > _QUIET_MS and bed.name not in waiting_beds:
                self._vacate(bed, bed.occupancy.until_ms)

    def announce(self, bed: Bed, events: Iterable[Event], by_gateway: bool = False) -> None:
        """An event belongs to the patient whose samples raised it, even if its deadline fell after they left."""
        for event in events:
            since_ms, until_ms, _ = bed.occupancy if bed.watch else (-FOREVER, FOREVER, None)
            bed.episodes[event.rule] = event
            self._publish(event, min(max(event.time_ms, since_ms), until_ms - 1), by_gateway)

    def end_episodes_of(self, bed: Bed, device: str, time_ms: int, reason: str) -> None:
        """Those about a device, as opposed to those of rules."""
        about = [event for event in bed.open_episodes if event.device == device and event.rule != event.name]
        self.announce(bed, [ended(event, time_ms, reason) for event in about])

    def _start_watch(self, bed: Bed) -> BedWatch:
        bed.watch = BedWatch(self._rules, bed.name, self._catalogue, bed.episodes.values())
        return bed.watch

    def _vacate(self, bed: Bed, left_ms: int) -> None:
        reason = PATIENT_LEFT if bed.occupancy.patient_id else PATIENT_CHANGED
        for episode in bed.open_episodes:
            end = bed.episodes[episode.rule] = ended(episode, left_ms - 1, reason)
            # An end goes wherever its start went.
            self._publish(end, max(episode.started_ms, bed.occupancy.since_ms), False)
        bed.watch = None
        self._on_new_occupant(bed)
