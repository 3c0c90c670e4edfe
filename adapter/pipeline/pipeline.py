"""From what drivers report to the outbox: intake, then the rules and each destination's gate."""

import random
from collections.abc import Iterable

from adapter.core.clock import BoxClock
from adapter.core.model import Arrival, Event, Frame, Value
from adapter.core.times import FOREVER
from adapter.driver import Alarms, Fault, Identity, Output, Readings, Waveform
from adapter.links.settings import Device
from adapter.pipeline import technical
from adapter.pipeline.bed import Bed, lookup_ms, occupancy_at
from adapter.pipeline.device import DeviceState, LinkState
from adapter.pipeline.gate.throttle import Throttle
from adapter.pipeline.intake.clock import DeviceClock
from adapter.pipeline.intake.device import DeviceIntake
from adapter.pipeline.intake.episodic import EpisodicMemory
from adapter.pipeline.settings import PipelineSettings
from adapter.pipeline.signal_tracker import SignalTracker
from adapter.pipeline.ward import Ward
from adapter.store.jobs import Job
from adapter.store.outbox import Outbox
from adapter.store.pipeline_state import KnownDevice, save_device, save_signal_spans
from adapter.store.records import Body, Publication, Unassigned, decode_body


class Observer:
    """Sees what passes, as the status page and the demo do. It must be quick, and must not raise."""

    def frame(self, frame: Frame) -> None: ...

    def event(self, event: Event) -> None: ...

    def accepted(self, destination: str, device: str, time_ms: int, values: dict[str, Value]) -> None: ...

    def new_occupant(self, bed: str) -> None: ...


class Pipeline:
    def __init__(self, settings: PipelineSettings, outbox: Outbox, clock: BoxClock) -> None:
        self.devices: dict[str, DeviceState] = {}
        self.ward = Ward(self._publish_event, self._on_new_occupant)
        self.observers: list[Observer] = []
        self.memories: dict[str, bytes] = {}
        """The episodic memories of devices that are not in `devices` now."""
        self.holding: set[DeviceState] = set()
        self._outbox, self._clock = outbox, clock
        self._throttles: dict[str, Throttle] = {}
        self._sequence = (
            random.getrandbits(24) << 36
        )  # far from the sequence numbers of earlier runs, which are still queued
        self._settings = settings
        self.ward.set_rules(settings.rules, settings.catalogue)
        self.configure(settings)

    def restore_devices(self, devices: Iterable[KnownDevice]) -> None:
        """Take over the episodic measurements that an earlier run saved, so that none is charted again."""
        self.memories = {device.name: device.memory for device in devices}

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
        for device in self.devices.values():
            device.intake.configure(settings.catalogue, settings.zone_of(device.config))

    def add_device(self, name: str, entry: str, bed: str, config: Device, link: LinkState) -> DeviceState:
        clock = DeviceClock(self._settings.zone_of(config), config.charts_device_time)
        memory = EpisodicMemory(self.memories.pop(name, b"{}"))
        intake = DeviceIntake(name, bed, self._settings.catalogue, clock, config.rename, memory)
        device = self.devices[name] = DeviceState(
            *(name, entry, config, self.ward.bed(bed), link, intake, SignalTracker(name, bed)),
            silent_after_ms=config.silent_after_ms,
            added_ms=self._clock.monotonic_ms(),
            expected_ms=self._clock.monotonic_ms(),
        )
        self._save(device)
        return device

    def remove_device(self, device: DeviceState) -> None:
        self._release(device, FOREVER)
        self.ward.end_episodes_of(device.bed, device.name, self._clock.wall_ms(), "device removed")
        self._outbox.write(save_signal_spans, device.signals.take_spans(with_open=True))
        for throttle in self._throttles.values():
            throttle.forget(device.name)
        device.is_retired = True
        self.memories[device.name] = self.devices.pop(device.name).intake.memory.dump()
        self._save(device)

    def link_changed(self, device: DeviceState) -> None:
        problem = device.link.problem
        device.signals.note(self._clock.wall_ms(), f"link down: {problem}" if problem else "link open")
        if problem:
            device.identity = Identity()  # another device may be there when it opens again

    def has_patient(self, device: DeviceState, time_ms: int) -> bool:
        return occupancy_at(device.bed.stays, time_ms).patient_id is not None

    def handle(self, device: DeviceState, output: Output, arrival: Arrival) -> None:
        if isinstance(output, Fault):
            device.count_fault(output.cause, arrival.monotonic_ms)
            return
        if not arrival.retained:
            device.heard_ms = device.expected_ms = arrival.monotonic_ms
        if isinstance(output, Identity):
            device.identity = output
        elif device.config.serial_number and device.wrong_device:
            device.count_fault(device.wrong_device, arrival.monotonic_ms)
            device.signals.note(arrival.wall_ms, device.wrong_device)
        elif isinstance(output, Readings):
            self._readings(device, output, arrival)
        elif isinstance(output, Waveform):
            block = device.intake.waveform(output, arrival)
            if block and (watch := self.ward.watch_for(device.bed, block.stamp)):
                device.good_ms = arrival.monotonic_ms
                self.ward.announce(device.bed, watch.observe_block(block), block.stamp.by_gateway)
        elif isinstance(output, Alarms):
            stamp = device.intake.stamp(output.time, arrival)
            if stamp and not device.intake.in_demo and self.ward.watch_for(device.bed, stamp):
                events = technical.device_alarms(
                    device.bed, device.name, stamp.time_ms, output, self._settings.catalogue
                )
                self.ward.announce(device.bed, events, stamp.by_gateway)

    def tick(self) -> None:
        """Act on the passing of time: silence, deadlines, and patients leaving."""
        now = self._clock.arrival()
        for device in list(self.holding):
            self._release(device, now.monotonic_ms)
        waiting = {name: device.bed.name for name, device in self.devices.items() if device.link.is_waiting}
        self.ward.tick(now, waiting, set(waiting.values()))
        for device in self.devices.values():
            if device.name in waiting:
                device.expected_ms = now.monotonic_ms
            elif device.is_silent is False and 0 < device.silent_after_ms < now.monotonic_ms - device.expected_ms:
                device.is_silent = True
                if device.bed.watch:  # else the patient has left, and a monitor that is switched off is no news
                    events = technical.device_silent(device.bed, device.name, now.wall_ms, True)
                    self.ward.announce(device.bed, events, by_gateway=True)

    def accepted(self, destination: str, job: Job) -> None:
        """The receiver has accepted vitals: the only way by which a gate's value is committed."""
        values = decode_body(job.body).values
        if throttle := self._throttles.get(destination):
            throttle.accepted(job.device, values, job.sequence)
        for observer in self.observers:
            observer.accepted(destination, job.device, job.time_ms, values)

    def save_signal_spans(self, with_open: bool) -> None:
        if spans := [span for device in self.devices.values() for span in device.signals.take_spans(with_open)]:
            self._outbox.write(save_signal_spans, spans)

    def save_devices(self) -> None:
        for device in self.devices.values():
            self._save(device)

    def flush(self) -> None:
        for device in list(self.holding):
            self._release(device, FOREVER)
        self.save_signal_spans(with_open=True)

    def _readings(self, device: DeviceState, readings: Readings, arrival: Arrival) -> None:
        intake = device.intake
        frames = intake.readings(readings, arrival)
        if intake.refusal:
            device.signals.note(arrival.wall_ms, intake.refusal)
        if intake.refusal or readings.measured is None:
            device.note = intake.refusal or readings.note
        if intake.is_holding:
            self.holding.add(device)
        for frame in frames:
            self._frame(device, frame)

    def _release(self, device: DeviceState, monotonic_ms: int) -> None:
        for frame in device.intake.overdue(monotonic_ms):
            self._frame(device, frame)
        if not device.intake.is_holding:
            self.holding.discard(device)

    def _frame(self, device: DeviceState, frame: Frame) -> None:
        stamp, bed = frame.stamp, device.bed
        valid = len(frame.values) - list(frame.values.values()).count(None)
        if valid or device.intake.repeated_ms == stamp.arrived_ms:
            device.samples += valid
            device.good_ms = stamp.arrived_ms
        watch = self.ward.watch_for(bed, stamp)
        signals = device.signals.observe(frame, device.intake.normaliser.causes, device.note)
        if watch:
            if events := watch.observe(frame):
                self.ward.announce(bed, events, stamp.by_gateway)
            if signals or device.is_silent is not False or device.clock_fault != device.intake.clock.fault:
                self._technical(device, stamp.time_ms, stamp.by_gateway, signals)
        occupancy = bed.occupancy if watch else occupancy_at(bed.stays, lookup_ms(stamp))
        if occupancy is not device.occupancy:
            if not occupancy.is_same_as(device.occupancy):
                for throttle in self._throttles.values():
                    throttle.forget(device.name)
            device.occupancy = occupancy
        self._gate(device, frame)
        for observer in self.observers:
            observer.frame(frame)

    def _technical(
        self, device: DeviceState, time_ms: int, by_gateway: bool, signals: Iterable[tuple[str, bool]]
    ) -> None:
        bed, catalogue = device.bed, self._settings.catalogue
        device.is_silent, device.clock_fault = False, device.intake.clock.fault
        events = technical.device_silent(bed, device.name, time_ms, False)
        events += technical.clock_skew(bed, device.name, time_ms, device.clock_fault)
        for channel, lost in signals:
            label = catalogue[channel].label if channel in catalogue else channel
            events += technical.signal_lost(bed, device.name, time_ms, lost, channel, label)
        self.ward.announce(bed, events, by_gateway)

    def _gate(self, device: DeviceState, frame: Frame) -> None:
        self._sequence += 1
        shares: dict[tuple[tuple[str, Value], ...], dict[str, Unassigned]] = {}
        for name, throttle in self._throttles.items():
            if due := throttle.take(frame, self._sequence):
                shares.setdefault(tuple(due.items()), {})[name] = throttle.config.unassigned
        stamp = frame.stamp
        for values, destinations in shares.items():
            body = self._body(device, values=dict(values))
            if stamp.by_gateway:
                body.device_ms = stamp.device_ms
            else:
                body.received_ms = self._clock.arrival(stamp.arrived_ms).wall_ms
            patient_time_ms = max(stamp.time_ms, device.occupancy.since_ms)
            self._outbox.publish(
                Publication(
                    device.name,
                    frame.bed,
                    stamp.time_ms,
                    patient_time_ms,
                    stamp.by_gateway,
                    body,
                    destinations,
                    self._sequence,
                )
            )
        if frame.once:  # after the publication: a crash between the two then repeats a cuff result, and loses none
            self._save(device)

    def _publish_event(self, event: Event, patient_time_ms: int, by_gateway: bool) -> None:
        destinations = {name: t.config.unassigned for name, t in self._throttles.items() if t.wants(event)}
        body = self._body(self.devices.get(event.device), event=event)
        self._outbox.publish(
            Publication(event.device, event.bed, event.time_ms, patient_time_ms, by_gateway, body, destinations)
        )
        for observer in self.observers:
            observer.event(event)

    def _body(
        self, device: DeviceState | None, values: dict[str, Value] | None = None, event: Event | None = None
    ) -> Body:
        identity = device.identity if device else Identity()
        return Body(values or {}, event, identity.serial or "", identity.model or "")

    def _on_new_occupant(self, bed: Bed) -> None:
        for device in self.devices.values():
            if device.bed is bed:
                device.signals.forget_signals()
                device.clock_fault = None
        for observer in self.observers:
            observer.new_occupant(bed.name)

    def _save(self, device: DeviceState) -> None:
        entry = "" if device.is_retired else device.entry
        self._outbox.write(save_device, KnownDevice(device.name, entry, device.bed.name, device.intake.memory.dump()))
