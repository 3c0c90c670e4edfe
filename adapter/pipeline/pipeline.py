"""Leads what drivers report through intake, to the rules of its subject, and to the publisher."""

from collections.abc import Iterable

from msgspec.structs import replace

from adapter.core.clock import BoxClock
from adapter.core.model import Arrival, Event, Frame, Value
from adapter.core.text import printable
from adapter.core.times import FOREVER
from adapter.driver import Alarms, Fault, Identity, Output, Readings, Waveform
from adapter.links.settings import Device
from adapter.patients.subjects import device_subject
from adapter.pipeline import technical
from adapter.pipeline.device import DeviceState, LinkState
from adapter.pipeline.intake.clock import DeviceClock
from adapter.pipeline.intake.device import DeviceIntake, ids_of
from adapter.pipeline.intake.episodic import EpisodicMemory
from adapter.pipeline.placement import Placement
from adapter.pipeline.progress import ProgressSaver
from adapter.pipeline.publisher import Publisher
from adapter.pipeline.scores import ScorePublisher
from adapter.pipeline.settings import PipelineSettings
from adapter.pipeline.signal_tracker import SignalTracker
from adapter.pipeline.strips import StripPublisher
from adapter.pipeline.subject import Origin, Subject
from adapter.pipeline.ward import QUIET_MS, Ward
from adapter.store.jobs import Job
from adapter.store.outbox import Outbox
from adapter.store.pipeline_state import KnownDevice, save_device, save_signal_spans
from adapter.store.records import decode_body

_LONGEST_TEXT = 200
_TICKED_AT_ONCE = 100


class Observer:
    """Sees what passes, as the status page and the demo do. It must be quick, and must not raise."""

    def frame(self, frame: Frame, subject: Subject) -> None: ...

    def event(self, event: Event) -> None: ...

    def accepted(self, destination: str, device: str, time_ms: int, values: dict[str, Value]) -> None: ...

    def new_occupant(self, subject: Subject) -> None:
        """Note that the subject's patient has left, or that the subject itself is forgotten."""


class Pipeline:
    def __init__(self, settings: PipelineSettings, outbox: Outbox, clock: BoxClock) -> None:
        self.devices: dict[str, DeviceState] = {}
        self.publisher = Publisher(outbox, clock)
        self.ward = Ward(self._publish_event, self._on_new_occupant, lambda subject: self._scores.publish(subject))
        self.placement = Placement(self.ward, settings.patients, self._on_new_patient)
        self._scores: ScorePublisher = ScorePublisher(self.devices, self.placement, self.publisher, self._show)
        self._strips = StripPublisher(self.devices, self.placement, self.publisher)
        self.progress = ProgressSaver(self.ward, outbox)
        self.observers: list[Observer] = []
        self.holding: set[DeviceState] = set()
        """The devices whose intake keeps a frame waiting."""
        self._absent: dict[str, KnownDevice] = {}
        """What is saved of the devices that are not in `devices` now."""
        self._outbox, self._clock = outbox, clock
        self._settings = settings
        self.ward.set_rules(settings.rules, settings.scores, settings.catalogue)
        self.configure(settings)

    def restore_devices(self, devices: Iterable[KnownDevice]) -> None:
        """Take over what an earlier run saved, so that no measurement is charted again or dated differently."""
        self._absent = {device.name: device for device in devices}

    def configure(self, settings: PipelineSettings) -> None:
        """Switch to new settings. What has not changed keeps its state."""
        old, self._settings = self._settings, settings
        if settings.rules_as_written != old.rules_as_written:
            self.ward.set_rules(settings.rules, settings.scores, settings.catalogue)
        self.placement.patients = settings.patients
        self.publisher.configure(settings.routes, settings.catalogue)
        for device in self.devices.values():
            device.intake.configure(settings.catalogue, settings.zone_of(device.config))
            if device.named_ids:  # which of them counts may have changed
                device.evidence = self.placement.evidence(device.config, device.bed, device.named_ids)

    def add_device(self, name: str, entry: str, bed: str, config: Device, link: LinkState) -> DeviceState:
        saved = self._absent.pop(name, None) or KnownDevice(name, entry, bed, b"{}")
        clock = DeviceClock(self._settings.zone_of(config), config.charts_device_time, saved.clock)
        many_patients, memory = config.patient_from == "reading", EpisodicMemory(saved.memory)
        intake = DeviceIntake(name, bed, self._settings.catalogue, clock, config.rename, memory, many_patients)
        evidence, now = self.placement.evidence(config, bed, ()), self._clock.arrival()
        subject = self.placement.first_subject(name, bed, evidence, now.wall_ms)
        signals = SignalTracker(name, device_subject(name) if evidence.follows_patient else bed)
        device = self.devices[name] = DeviceState(
            *(name, entry, config, bed, subject, link, intake, signals, config.driver_class.kind),
            silent_after_ms=config.silent_after_ms,
            added_ms=now.monotonic_ms,
            expected_ms=now.monotonic_ms,
            evidence=evidence,
        )
        self._save(device)
        return device

    def remove_device(self, device: DeviceState) -> None:
        self._release(device, FOREVER)
        for subject in self.ward.subjects.values():
            if subject is device.subject or device.name in subject.evidence:
                self.ward.flush_scores(subject)
        self.ward.end_episodes_of(device.subject, device.name, self._clock.wall_ms(), "device removed")
        self._outbox.write(save_signal_spans, device.signals.take_spans(with_open=True))
        self.publisher.forget(device)
        device.subject.evidence.pop(device.name, None)
        device.is_retired = True
        del self.devices[device.name]
        if (saved := self._save(device)).memory != b"{}":
            self._absent[device.name] = saved

    def link_changed(self, device: DeviceState) -> None:
        problem = device.link.problem
        device.signals.note(self._clock.wall_ms(), f"link down: {problem}" if problem else "link open")
        if problem:
            device.identity = Identity()  # another device may be there when it opens again

    def handle(self, device: DeviceState, output: Output, arrival: Arrival) -> None:
        """Take one of a driver's outputs. Here its text is made safe, once, for all that will show or store it."""
        if isinstance(output, Fault):
            device.count_fault(_safe(output.cause), arrival.monotonic_ms)
            return
        if not arrival.retained:
            device.heard_ms = device.expected_ms = arrival.monotonic_ms
        if isinstance(output, Identity):
            device.identity = replace(
                output, serial=_safe(output.serial or "") or None, model=_safe(output.model or "")
            )
        elif device.config.serial_number and device.wrong_device:
            device.count_fault(device.wrong_device, arrival.monotonic_ms)
            device.signals.note(arrival.wall_ms, device.wrong_device)
        elif isinstance(output, Readings):
            self._readings(device, output, arrival)
        elif isinstance(output, Waveform):
            block = device.intake.waveform(output, arrival)
            if block and (watch := self.placement.place(device, ids_of(output.patient) or None, block.stamp)[1]):
                device.good_ms = arrival.monotonic_ms
                if self.publisher.wants_strips and not self.placement.is_in_doubt(device):
                    self._strips.keep(device, watch, block)
                self.ward.announce(device.subject, watch.observe_block(block), block.stamp.by_gateway)
        elif isinstance(output, Alarms):
            self._alarms(device, output, arrival)

    @property
    def tick_parts(self) -> int:
        """Into how many parts a tick must be split, so that no event waits long for one."""
        return 1 + max(len(self.devices), len(self.ward.subjects)) // _TICKED_AT_ONCE

    def tick(self, part: int = 0, parts: int = 1) -> None:
        """Act on the passing of time: silence, deadlines, and patients leaving. Each part takes its share of them."""
        now, share = self._clock.arrival(), slice(part, None, parts)
        if part == 0:
            for device in list(self.holding):
                self._release(device, now.monotonic_ms)
            self.publisher.tick(now.monotonic_ms)
            self._strips.flush()
        devices = list(self.devices.values())
        links = {link for link in {device.link for device in devices} if link.is_waiting}
        waiting = {device.name: device.subject.key for device in devices if device.link in links} if links else {}
        self.ward.tick(now, waiting, set(waiting.values()), share)
        self.progress.tick(now)
        for device in devices[share]:
            if device.name in waiting:
                device.expected_ms = now.monotonic_ms
            elif now.monotonic_ms - device.expected_ms > QUIET_MS:
                self._on_quiet(device, now)

    def accepted(self, destination: str, job: Job) -> None:
        body = decode_body(job.body)
        self.publisher.accepted(destination, job.device, body, job.sequence)
        for observer in self.observers:
            for device, values in body.values_by_device(job.device).items():
                observer.accepted(destination, device, job.time_ms, values)

    def save_signal_spans(self, with_open: bool) -> None:
        if spans := [span for device in self.devices.values() for span in device.signals.take_spans(with_open)]:
            self._outbox.write(save_signal_spans, spans)

    def save_devices(self) -> None:
        for device in self.devices.values():
            self._save(device)

    def tidy(self) -> None:
        """Save the clocks that have changed, and drop the subjects that are no longer used. Call it once a minute."""
        for device in self.devices.values():
            if device.intake.clock.dump() != device.saved_clock:
                self._save(device)
        self.ward.forget_stays(self._clock.wall_ms() - self._settings.patients.retention)
        in_use = {device.subject for device in self.devices.values()}
        for subject in self.ward.forget_unused(in_use, self._clock.arrival()):
            for observer in self.observers:
                observer.new_occupant(subject)

    def flush(self) -> None:
        """Publish and save all that is only in memory, as the daemon stops."""
        for device in list(self.holding):
            self._release(device, FOREVER)
        for subject in self.ward.subjects.values():
            self.ward.flush_scores(subject)
        self._strips.flush()
        self.publisher.flush()
        self.progress.flush(self._clock.arrival())
        self.save_signal_spans(with_open=True)
        self.tidy()

    def _readings(self, device: DeviceState, readings: Readings, arrival: Arrival) -> None:
        intake = device.intake
        frames = intake.readings(readings, arrival)
        if intake.refusal:
            device.signals.note(arrival.wall_ms, intake.refusal)
        if intake.refusal or readings.measured is None:
            device.note = intake.refusal or (readings.note and _safe(readings.note))
        if intake.is_holding:
            self.holding.add(device)
        for frame in frames:
            self._frame(device, frame)

    def _alarms(self, device: DeviceState, alarms: Alarms, arrival: Arrival) -> None:
        stamp = device.intake.stamp(alarms.time, arrival)
        if (
            stamp
            and not device.intake.in_demo
            and self.placement.place(device, ids_of(alarms.patient) or None, stamp)[1]
        ):
            active = alarms.active[: technical.MAX_ALARMS]
            safe = Alarms([replace(alarm, key=_safe(alarm.key), text=_safe(alarm.text)) for alarm in active])
            events = technical.device_alarms(device.subject, device.name, stamp.time_ms, safe, self._settings.catalogue)
            self.ward.announce(device.subject, events, stamp.by_gateway)

    def _release(self, device: DeviceState, monotonic_ms: int) -> None:
        for frame in device.intake.overdue(monotonic_ms):
            self._frame(device, frame)
        if not device.intake.is_holding:
            self.holding.discard(device)

    def _frame(self, device: DeviceState, frame: Frame) -> None:
        stamp = frame.stamp
        subject, watch = self.placement.place(device, frame.patient_ids, stamp)
        if subject.bed != frame.bed:
            frame = replace(frame, bed=subject.bed)
        values = frame.values.values()
        invalid = 0 if all(values) else list(values).count(None)  # comparing each number with None is slow
        valid = len(values) - invalid
        if valid or device.intake.repeated_ms == stamp.arrived_ms:
            device.samples += valid
            device.good_ms = stamp.arrived_ms
        signals = device.signals.observe(frame, not invalid, device.intake.normaliser.causes, device.note)
        if watch:
            if events := watch.observe(frame, device.evidence.named is not None and self.placement.is_in_doubt(device)):
                self.ward.announce(subject, events, stamp.by_gateway)
            if signals or device.is_silent is not False or device.clock_fault != device.intake.clock.fault:
                self._technical(device, stamp.time_ms, stamp.by_gateway, signals)
        if frame.values:  # else it may be a repeated cuff result of an earlier stay, which must not restart the gates
            self.placement.note_occupancy(device, subject, watch, stamp, valid > 0)
        self.publisher.offer(device, subject, device.evidence, frame)
        # After the publication: a crash between the two then repeats a cuff result, and loses none.
        if frame.once or device.intake.clock.must_be_saved:
            self._save(device)
        self._show(frame, subject)
        if watch and watch.scored:
            self._scores.publish(subject)

    def _show(self, frame: Frame, subject: Subject) -> None:
        for observer in self.observers:
            observer.frame(frame, subject)

    def _on_quiet(self, device: DeviceState, now: Arrival) -> None:
        self.placement.follow_in_silence(device, now)
        if device.is_silent is False and 0 < device.silent_after_ms < now.monotonic_ms - device.expected_ms:
            device.is_silent = True
            if device.subject.watch:  # else the patient has left, and a monitor that is switched off is no news
                events = technical.device_silent(device.subject, device.name, now.wall_ms, True)
                self.ward.announce(device.subject, events, by_gateway=True)

    def _technical(
        self, device: DeviceState, time_ms: int, by_gateway: bool, signals: Iterable[tuple[str, bool]]
    ) -> None:
        subject, catalogue = device.subject, self._settings.catalogue
        device.is_silent, device.clock_fault = False, device.intake.clock.fault
        events = technical.device_silent(subject, device.name, time_ms, False)
        events += technical.clock_skew(subject, device.name, time_ms, device.clock_fault)
        for name, lost in signals:
            channel = catalogue.get(name)
            if not channel or (channel.value_type == "number" and not channel.is_setting):  # those have no sensor
                events += technical.signal_lost(
                    subject, device.name, time_ms, lost, name, channel.label if channel else name
                )
        self.ward.announce(subject, events, by_gateway)

    def _publish_event(self, event: Event, origin: Origin, by_gateway: bool) -> None:
        self.publisher.publish_event(event, origin, by_gateway, device := self.devices.get(event.device))
        if self.publisher.wants_strips:
            self._strips.note(self.ward.subjects[event.subject_key], event, origin, by_gateway, device)
        for observer in self.observers:
            observer.event(event)

    def _on_new_occupant(self, subject: Subject) -> None:
        for device in self.devices.values():
            if device.subject is subject:
                self._on_new_patient(device)
        for observer in self.observers:
            observer.new_occupant(subject)

    def _on_new_patient(self, device: DeviceState) -> None:
        device.signals.forget_signals()
        device.clock_fault = None

    def _save(self, device: DeviceState) -> KnownDevice:
        device.saved_clock, device.intake.clock.must_be_saved = device.intake.clock.dump(), False
        entry = "" if device.is_retired else device.entry
        saved = KnownDevice(device.name, entry, device.bed, device.intake.memory.dump(), device.saved_clock)
        self._outbox.write(save_device, saved)
        return saved


def _safe(text: str) -> str:
    return printable(text[:_LONGEST_TEXT])
