"""Offers frames and events to each destination's gate, and publishes what is due."""

import random
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter

from adapter.core.catalogue import Catalogue
from adapter.core.clock import BoxClock
from adapter.core.model import Event, Frame, Value, Wave
from adapter.delivery.route import Route
from adapter.delivery.settings import Destination
from adapter.patients.attribution import FIXED_TO_BED, Evidence
from adapter.pipeline.device import DeviceState
from adapter.pipeline.gate.intervals import Intervals, Picked
from adapter.pipeline.gate.throttle import Throttle
from adapter.pipeline.subject import Origin, Subject, lookup_ms, occupancy_at
from adapter.store.outbox import Outbox
from adapter.store.records import Body, Publication, Unassigned

_Due = list[tuple[Picked, dict[str, Value]]]
"""For each device of one message, what was picked and which of those values are due."""


class _Destination:
    def __init__(self, route: Route, catalogue: Catalogue) -> None:
        self.route = route
        self.throttle = Throttle(route.config, catalogue)
        self.intervals: Intervals | None = None


class Publisher:
    def __init__(self, outbox: Outbox, clock: BoxClock) -> None:
        self._outbox, self._clock = outbox, clock
        self._destinations: dict[str, _Destination] = {}
        self._by_intervals: dict[Intervals | None, list[_Destination]] = {}
        """Destinations that pick alike, and began together, share their intervals."""
        self.wants_strips = False
        # Far from the sequence numbers of earlier runs, which are still queued.
        self._sequence = random.getrandbits(24) << 36

    def configure(self, routes: Mapping[str, Route], catalogue: Catalogue) -> None:
        """Switch to these destinations. A destination that has not changed keeps its state."""
        kept = {name: it for name, it in self._destinations.items() if it.route == routes.get(name)}
        for name, destination in self._destinations.items():
            if destination.intervals and name not in kept and name in routes:
                destination.intervals.pick_so_far(partial(self._offer_picked, [destination]))
        self._destinations, self._by_intervals = {}, {}
        new_intervals: list[Intervals] = []
        for name, route in routes.items():
            destination = self._destinations[name] = kept.get(name) or _Destination(route, catalogue)
            if name not in kept and Intervals.are_needed(route.config):
                alike = (it for it in new_intervals if it.picks_like(route.config, catalogue))
                destination.intervals = next(alike, None) or self._make_intervals(route, catalogue)
                new_intervals.append(destination.intervals)
            self._by_intervals.setdefault(destination.intervals, []).append(destination)
        self.wants_strips = any(route.config.waveforms for route in routes.values())

    def offer(self, device: DeviceState, subject: Subject, evidence: Evidence, frame: Frame) -> None:
        """Publish what is due of a frame. Destinations that get the same values share one record."""
        stream = _stream(device.name, evidence)
        self._sequence = sequence = self._sequence + 1
        shares: dict[tuple[tuple[str, Value], ...], dict[str, Unassigned]] = {}
        for intervals, sharing in self._by_intervals.items():
            if direct := intervals.collect(device, subject, evidence, frame) if intervals else frame:
                for it in sharing:
                    if due := it.throttle.take(direct, sequence, stream, device.stay_number):
                        shares.setdefault(tuple(due.items()), {})[it.route.name] = it.route.config.unassigned
        for values, destinations in shares.items():
            stamp = frame.stamp
            body = self._body(device, frame, dict(values), {device.name: evidence})
            time_ms = max(stamp.time_ms, device.occupancy.since_ms) if stamp.behind else stamp.time_ms
            self._publish(device.name, frame, time_ms, body, destinations, sequence)

    def publish_event(
        self, event: Event, origin: Origin, by_gateway: bool, device: DeviceState | None, waves: tuple[Wave, ...] = ()
    ) -> None:
        """Publish an event or, with `waves`, its strip."""
        wanted = {name: it.route.config for name, it in self._destinations.items() if it.throttle.wants(event)}
        body = Body(event=event, evidence=origin.evidence, waves=waves)
        if waves:
            wanted = {name: config for name, config in wanted.items() if config.waveforms}
            if not body.follows_patient:  # a late change of patient may yet fall between the samples and the event
                body.earliest_ms = min(wave.start_ms for wave in waves)
        if device:
            body.describe(device.description)
        destinations = {name: config.unassigned for name, config in wanted.items()}
        self._outbox.publish(
            Publication(event.device, event.bed, event.time_ms, origin.time_ms, by_gateway, body, destinations)
        )

    def accepted(self, destination: str, device: str, body: Body, sequence: int) -> None:
        """Commit vitals to the gate, now that the receiver has accepted them. Nothing else commits a value."""
        if found := self._destinations.get(destination):
            for name, values in body.values_by_device(device).items():
                stream = _stream(name, body.evidence.get(name, FIXED_TO_BED))
                for each in (stream, _picked(stream)) if found.intervals else (stream,):
                    found.throttle.accepted(each, values, sequence)

    def forget(self, device: DeviceState) -> None:
        """Let go of a device that is removed."""
        self.flush(device)
        for destination in self._destinations.values():
            destination.throttle.forget(_stream(device.name, device.evidence))

    def tick(self, monotonic_ms: int) -> None:
        for intervals in self._intervals():
            intervals.tick(monotonic_ms)

    def flush(self, device: DeviceState | None = None) -> None:
        """Publish what the open intervals hold, of all devices or of one."""
        for intervals in self._intervals():
            intervals.flush(device)

    def _intervals(self) -> list[Intervals]:
        return list(filter(None, self._by_intervals))

    def _make_intervals(self, route: Route, catalogue: Catalogue) -> Intervals:
        def offer(subject: Subject, picked: list[Picked]) -> None:
            self._offer_picked(self._by_intervals[intervals], subject, picked)

        intervals = Intervals(route.config, catalogue, offer)
        return intervals

    def _offer_picked(self, sharing: list[_Destination], subject: Subject, picked: list[Picked]) -> None:
        """Publish what is due of an interval's values, in as few messages as `group_by` allows."""
        config = sharing[0].route.config
        for group in _groups(picked) if config.group_by == "bed" else ([each] for each in picked):
            self._sequence += 1
            taken = [(self._take_picked(it, subject, group), it.route) for it in sharing]
            for due, alike in groupby(taken, itemgetter(0)):
                if due:
                    self._publish_picked(config, subject, due, {it.name: it.config.unassigned for _, it in alike})

    def _take_picked(self, destination: _Destination, subject: Subject, group: list[Picked]) -> _Due:
        due = []
        for picked in group:
            stream = _picked(_stream(picked.device.name, picked.evidence))
            patient = subject.key, occupancy_at(subject.stays, picked.last_ms).patient_id
            if values := destination.throttle.take(picked.for_the_gate, self._sequence, stream, patient):
                due.append((picked, values))
        return due

    def _publish_picked(
        self, config: Destination, subject: Subject, due: _Due, destinations: Mapping[str, Unassigned]
    ) -> None:
        lead = due[0][0]
        frame = max((each.frame for each, _ in due), key=lambda frame: frame.stamp.time_ms)
        all_values = {name: value for _, values in due for name, value in values.items()}
        body = self._body(lead.device, frame, all_values, {each.device.name: each.evidence for each, _ in due})
        if config.group_by == "bed" or config.prefer.keys() & all_values:
            body.sources = {name: each.device.description for each, values in due for name in values}
        first_ms, last_ms = min(each.first_ms for each, _ in due), max(each.last_ms for each, _ in due)
        if frame.stamp.behind:
            last_ms = max(last_ms, occupancy_at(subject.stays, lookup_ms(frame.stamp)).since_ms)
        elif first_ms < last_ms:  # a late change of patient may yet fall between its samples
            body.earliest_ms = min(first_ms, body.earliest_ms or first_ms)
        if len(due) > 1 and body.follows_patient and not frame.stamp.behind:
            body.sample_times = {each.device.name: (each.earliest_ms, each.last_ms) for each, _ in due}
        self._publish(lead.device.name, frame, last_ms, body, destinations, self._sequence)

    def _body(self, device: DeviceState, frame: Frame, values: dict[str, Value], evidence: dict[str, Evidence]) -> Body:
        stamp = frame.stamp
        body = Body(values, operator=frame.operator, other_ms=stamp.other_ms, earliest_ms=stamp.earliest_ms)
        body.describe(device.description)
        if any(each != FIXED_TO_BED for each in evidence.values()):
            body.evidence = evidence
        if stamp.by_gateway:
            body.device_ms = stamp.device_ms
        else:
            body.received_ms = self._clock.arrival(stamp.arrived_ms).wall_ms
        return body

    def _publish(
        self,
        device: str,
        frame: Frame,
        patient_time_ms: int,
        body: Body,
        destinations: Mapping[str, Unassigned],
        sequence: int,
    ) -> None:
        stamp = frame.stamp
        self._outbox.publish(
            Publication(
                device, frame.bed, stamp.time_ms, patient_time_ms, stamp.by_gateway, body, destinations, sequence
            )
        )


def _stream(device: str, evidence: Evidence) -> str:
    """The name under which the gate keeps a device's state.

    A device that names another patient is another stream, so that a held reading holds no other back.
    """
    return f"{device}/{evidence.named.id}" if evidence.named else device


def _picked(stream: str) -> str:
    """The name of the stream for a device's picked values.

    Picked values come an interval late, when the device may have its next patient, so they have their own gate.
    """
    return f"{stream}/picked"


def _groups(picked: Iterable[Picked]) -> list[list[Picked]]:
    """Put devices together. One that repeats a channel of another, or is there already, goes in a further message."""
    groups: list[list[Picked]] = []
    for each in picked:
        fits = (
            g
            for g in groups
            if all(it.device is not each.device and not it.frame.values.keys() & each.frame.values for it in g)
        )
        if group := next(fits, None):
            group.append(each)
        else:
            groups.append([each])
    return groups
