"""From what drivers report to the outbox: intake, then the rules and each destination's gate."""

import random
from collections.abc import Iterable

from adapter.core.clock import BoxClock
from adapter.core.model import Arrival, Event, Frame
from adapter.core.times import FOREVER
from adapter.driver import Alarms, Fault, Identity, Output, Readings, Waveform
from adapter.links.settings import Device
from adapter.pipeline import technical
from adapter.pipeline.bed import Bed, lookup_ms, occupancy_at
from adapter.pipeline.device import Feed, LinkState
from adapter.pipeline.gate.throttle import Throttle
from adapter.pipeline.intake.clock import DeviceClock
from adapter.pipeline.intake.device import DeviceIntake
from adapter.pipeline.intake.episodic import EpisodicMemory
from adapter.pipeline.settings import PipelineSettings
from adapter.pipeline.signal_tracker import Presence
from adapter.pipeline.ward import Ward
from adapter.store.jobs import Job
from adapter.store.memory import KnownDevice, save_device, save_trail
from adapter.store.outbox import Outbox
from adapter.store.records import Body, Publication, Unassigned, decode_body


class Observer:
    """Sees what passes, as the status page and the demo do. It must be quick, and must not raise."""

    def frame(self, frame: Frame) -> None: ...

    def event(self, event: Event) -> None: ...

    def accepted(self, destination: str, device: str, time_ms: int, values: dict[str, float]) -> None: ...

    def new_occupant(self, bed: str) -> None: ...


class Pipeline:
    def __init__(self, settings: PipelineSettings, outbox: Outbox, clock: BoxClock) -> None:
        self.feeds: dict[str, Feed] = {}
        self.ward = Ward(self._publish_event, self._on_new_occupant)
        self.observers: list[Observer] = []
        self.memories: dict[str, bytes] = {}
        """The episodic memories of devices that have no feed now."""
        self.holding: set[Feed] = set()
        self._outbox, self._clock = outbox, clock
        self._throttles: dict[str, Throttle] = {}
        self._ticket = random.getrandbits(24) << 36  # far from the tickets of earlier runs, which are still queued
        self._settings = settings
        self.ward.set_rules(settings.rules, settings.catalogue)
        self.configure(settings)

    def configure(self, settings: PipelineSettings) -> None:
        """What has not changed keeps its state."""
        old, self._settings = self._settings, settings
        if [(r.name, r.spec) for r in settings.rules] != [(r.name, r.spec) for r in old.rules]:
            self.ward.set_rules(settings.rules, settings.catalogue)
        kept = {
            name: throttle
            for name, throttle in self._throttles.items()
            if old.routes[name] == settings.routes.get(name)
        }
        self._throttles = {
            n: kept.get(n) or Throttle(route.config, settings.catalogue) for n, route in settings.routes.items()
        }
        for feed in self.feeds.values():
            feed.intake.configure(settings.catalogue, settings.zone_of(feed.config))

    def add_feed(self, name: str, entry: str, bed: str, config: Device, link: LinkState) -> Feed:
        clock = DeviceClock(self._settings.zone_of(config), config.charts_device_time)
        memory = EpisodicMemory(self.memories.pop(name, b"{}"))
        intake = DeviceIntake(name, bed, self._settings.catalogue, clock, config.rename, memory)
        feed = self.feeds[name] = Feed(
            *(name, entry, config, self.ward.bed(bed), link, intake, Presence(name, bed)),
            silent_after_ms=config.silent_after_ms,
            added_ms=self._clock.monotonic_ms(),
            expected_ms=self._clock.monotonic_ms(),
        )
        self._save(feed)
        return feed

    def remove_feed(self, feed: Feed) -> None:
        self._release(feed, FOREVER)
        self.ward.end_episodes_of(feed.bed, feed.name, self._clock.wall_ms(), "device removed")
        self._outbox.write(save_trail, feed.presence.take_spans(with_open=True))
        for throttle in self._throttles.values():
            throttle.forget(feed.name)
        feed.is_retired = True
        self.memories[feed.name] = self.feeds.pop(feed.name).intake.memory.dump()
        self._save(feed)

    def handle(self, feed: Feed, output: Output, arrival: Arrival) -> None:
        if isinstance(output, Fault):
            feed.count_fault(output.cause, arrival.monotonic_ms)
            return
        if not arrival.retained:
            feed.heard_ms = feed.expected_ms = arrival.monotonic_ms
        if isinstance(output, Identity):
            feed.identity = output
        elif feed.config.serial_number and feed.wrong_device:
            feed.count_fault(feed.wrong_device, arrival.monotonic_ms)
            feed.presence.note(arrival.wall_ms, feed.wrong_device)
        elif isinstance(output, Readings):
            self._readings(feed, output, arrival)
        elif isinstance(output, Waveform):
            block = feed.intake.waveform(output, arrival)
            if block and (watch := self.ward.watch_for(feed.bed, block.stamp)):
                feed.good_ms = arrival.monotonic_ms
                self.ward.announce(feed.bed, watch.observe_block(block), block.stamp.by_gateway)
        elif isinstance(output, Alarms):
            stamp = feed.intake.stamp(output.time, arrival)
            if stamp and not feed.intake.in_demo and self.ward.watch_for(feed.bed, stamp):
                events = technical.device_alarms(feed.bed, feed.name, stamp.time_ms, output, self._settings.catalogue)
                self.ward.announce(feed.bed, events, stamp.by_gateway)

    def tick(self) -> None:
        """Act on the passing of time: silence, deadlines, and patients leaving."""
        now = self._clock.arrival()
        for feed in list(self.holding):
            self._release(feed, now.monotonic_ms)
        waiting = {name: feed.bed.name for name, feed in self.feeds.items() if feed.link.is_waiting}
        self.ward.tick(now, waiting, set(waiting.values()))
        for feed in self.feeds.values():
            if feed.name in waiting:
                feed.expected_ms = now.monotonic_ms
            elif feed.is_silent is False and 0 < feed.silent_after_ms < now.monotonic_ms - feed.expected_ms:
                feed.is_silent = True
                if feed.bed.watch:  # else the patient has left, and a monitor that is switched off is no news
                    events = technical.device_silent(feed.bed, feed.name, now.wall_ms, True)
                    self.ward.announce(feed.bed, events, by_gateway=True)

    def accepted(self, destination: str, job: Job) -> None:
        """The receiver has accepted vitals: the only way by which a gate's value is committed."""
        values = decode_body(job.body).values
        if throttle := self._throttles.get(destination):
            throttle.accepted(job.device, values, job.ticket)
        for observer in self.observers:
            observer.accepted(destination, job.device, job.time_ms, values)

    def save_trail(self, with_open: bool) -> None:
        if spans := [span for feed in self.feeds.values() for span in feed.presence.take_spans(with_open)]:
            self._outbox.write(save_trail, spans)

    def save_feeds(self) -> None:
        for feed in self.feeds.values():
            self._save(feed)

    def flush(self) -> None:
        for feed in list(self.holding):
            self._release(feed, FOREVER)
        self.save_trail(with_open=True)

    def _readings(self, feed: Feed, readings: Readings, arrival: Arrival) -> None:
        intake = feed.intake
        frames = intake.readings(readings, arrival)
        if intake.refusal:
            feed.presence.note(arrival.wall_ms, intake.refusal)
        if intake.refusal or readings.measured is None:
            feed.note = intake.refusal or readings.note
        if intake.is_holding:
            self.holding.add(feed)
        for frame in frames:
            self._frame(feed, frame)

    def _release(self, feed: Feed, monotonic_ms: int) -> None:
        for frame in feed.intake.overdue(monotonic_ms):
            self._frame(feed, frame)
        if not feed.intake.is_holding:
            self.holding.discard(feed)

    def _frame(self, feed: Feed, frame: Frame) -> None:
        stamp, bed = frame.stamp, feed.bed
        valid = len(frame.values) - list(frame.values.values()).count(None)
        if valid or feed.intake.repeated_ms == stamp.arrived_ms:
            feed.samples += valid
            feed.good_ms = stamp.arrived_ms
        watch = self.ward.watch_for(bed, stamp)
        signals = feed.presence.observe(frame, feed.intake.normaliser.causes, feed.note)
        if watch:
            if events := watch.observe(frame):
                self.ward.announce(bed, events, stamp.by_gateway)
            if signals or feed.is_silent is not False or feed.clock_fault != feed.intake.clock.fault:
                self._technical(feed, stamp.time_ms, stamp.by_gateway, signals)
        occupancy = bed.occupancy if watch else occupancy_at(bed.stays, lookup_ms(stamp))
        if occupancy is not feed.occupancy:
            if not occupancy.is_same_as(feed.occupancy):
                for throttle in self._throttles.values():
                    throttle.forget(feed.name)
            feed.occupancy = occupancy
        self._gate(feed, frame)
        for observer in self.observers:
            observer.frame(frame)

    def _technical(self, feed: Feed, time_ms: int, by_gateway: bool, signals: Iterable[tuple[str, bool]]) -> None:
        bed, catalogue = feed.bed, self._settings.catalogue
        feed.is_silent, feed.clock_fault = False, feed.intake.clock.fault
        events = technical.device_silent(bed, feed.name, time_ms, False)
        events += technical.clock_skew(bed, feed.name, time_ms, feed.clock_fault)
        for channel, lost in signals:
            label = catalogue[channel].label if channel in catalogue else channel
            events += technical.signal_lost(bed, feed.name, time_ms, lost, channel, label)
        self.ward.announce(bed, events, by_gateway)

    def _gate(self, feed: Feed, frame: Frame) -> None:
        self._ticket += 1
        shares: dict[tuple[tuple[str, float], ...], dict[str, Unassigned]] = {}
        for name, throttle in self._throttles.items():
            if due := throttle.take(frame, self._ticket):
                shares.setdefault(tuple(due.items()), {})[name] = throttle.config.unassigned
        stamp = frame.stamp
        for values, destinations in shares.items():
            body = self._body(feed, values=dict(values))
            if stamp.by_gateway:
                body.device_ms = stamp.device_ms
            else:
                body.received_ms = self._clock.arrival(stamp.arrived_ms).wall_ms
            bound_ms = max(stamp.time_ms, feed.occupancy.since_ms)
            self._outbox.publish(
                Publication(
                    feed.name, frame.bed, stamp.time_ms, bound_ms, stamp.by_gateway, body, destinations, self._ticket
                )
            )
        if frame.once:  # after the publication: a crash between the two then repeats a cuff result, and loses none
            self._save(feed)

    def _publish_event(self, event: Event, bound_ms: int, by_gateway: bool) -> None:
        destinations = {name: t.config.unassigned for name, t in self._throttles.items() if t.wants(event)}
        body = self._body(self.feeds.get(event.device), event=event)
        self._outbox.publish(
            Publication(event.device, event.bed, event.time_ms, bound_ms, by_gateway, body, destinations)
        )
        for observer in self.observers:
            observer.event(event)

    def _body(self, feed: Feed | None, values: dict[str, float] | None = None, event: Event | None = None) -> Body:
        identity = feed.identity if feed else Identity()
        return Body(values or {}, event, identity.serial or "", identity.model or "")

    def _on_new_occupant(self, bed: Bed) -> None:
        for feed in self.feeds.values():
            if feed.bed is bed:
                feed.presence.forget_signals()
                feed.clock_fault = None
        for observer in self.observers:
            observer.new_occupant(bed.name)

    def _save(self, feed: Feed) -> None:
        entry = "" if feed.is_retired else feed.entry
        self._outbox.write(save_device, KnownDevice(feed.name, entry, feed.bed.name, feed.intake.memory.dump()))
