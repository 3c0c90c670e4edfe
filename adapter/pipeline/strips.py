"""Gives waveforms to a subject's memory, and publishes the strip of each patient event a moment after the event."""

from collections.abc import Mapping
from typing import NamedTuple

from adapter.core.model import Block, Event
from adapter.core.times import FOREVER
from adapter.pipeline.device import DeviceState
from adapter.pipeline.placement import Placement
from adapter.pipeline.publisher import Publisher
from adapter.pipeline.subject import Origin, Subject
from adapter.rules.timeline import JITTER_MS
from adapter.rules.watch import BedWatch
from adapter.rules.waves import MOST_WAVES, WaveMemory

TOO_MANY_WAVES = f"more than {MOST_WAVES} waveforms for one patient; strips leave the others out"


class _DueStrip(NamedTuple):
    event: Event
    origin: Origin
    by_gateway: bool
    device: DeviceState | None
    memory: WaveMemory
    patient_since_ms: int


class StripPublisher:
    """Publishes the strip of each event.

    Cutting a strip takes milliseconds, so it is left to `flush` and no alert waits for it.
    """

    def __init__(self, devices: Mapping[str, DeviceState], placement: Placement, publisher: Publisher) -> None:
        self._devices, self._placement, self._publisher = devices, placement, publisher
        self._due: list[_DueStrip] = []

    def keep(self, device: DeviceState, watch: BedWatch, block: Block) -> None:
        if any(due.memory is watch.waves and block.stamp.time_ms > due.event.time_ms + JITTER_MS for due in self._due):
            self.flush()  # a backlog comes so fast that it would push the strip out of the memory
        if not watch.waves.keep(block):
            device.count_fault(TOO_MANY_WAVES, block.stamp.arrived_ms)

    def note(
        self, subject: Subject, event: Event, origin: Origin, by_gateway: bool, device: DeviceState | None
    ) -> None:
        if subject.watch and event.phase != "end" and not event.technical:
            giving = {name: self._devices[name] for name in subject.watch.waves.devices & self._devices.keys()}
            evidence = self._placement.combined_evidence(event.device, subject, giving, origin.time_ms)
            if evidence.other_sources:
                origin = Origin(origin.time_ms, {event.device: evidence})
            # On a clock that has fallen behind, the event itself is timed before the patient came.
            since_ms = subject.occupancy.since_ms if subject.occupancy.since_ms <= event.time_ms else -FOREVER
            self._due.append(_DueStrip(event, origin, by_gateway, device, subject.watch.waves, since_ms))

    def flush(self) -> None:
        due, self._due = self._due, []
        for event, origin, by_gateway, device, memory, patient_since_ms in due:
            if waves := memory.strip(event, patient_since_ms):
                self._publisher.publish_event(event, origin, by_gateway, device, waves)
