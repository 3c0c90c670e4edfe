"""Finds the device that a link's output is from, and gives the output to the pipeline."""

from collections.abc import Callable, Iterable

from adapter.core.beds import normal_bed
from adapter.core.model import Arrival
from adapter.core.times import FOREVER, MINUTE, SECOND
from adapter.driver import Fault, Output
from adapter.links.contract import Source
from adapter.links.placeholders import DEVICE_PLACEHOLDER, PLACEHOLDER, fill
from adapter.pipeline.device import DeviceState
from adapter.pipeline.pipeline import Pipeline
from adapter.pipeline.subject import occupancy_at
from adapter.store.outbox import Outbox

_LONG_SILENCE_MS = 5 * MINUTE
"""After this long, a device that has no `silent_after` counts as silent when room is needed."""
_NO_SENDER = "nothing fills {device}; name it in the topic, or in an option such as device_field or device_key"


class Router:
    """The receiver of every link."""

    def __init__(self, pipeline: Pipeline, outbox: Outbox) -> None:
        self.max_devices = 0
        self._pipeline, self._outbox = pipeline, outbox
        self._expendable: list[tuple[int, DeviceState]] = []
        """The devices that may make way, each with the time from which it is long silent; the first to go is last."""
        self._searched_ms: int | None = None

    def report(self, source: Source, outputs: Iterable[Output], arrival: Arrival) -> None:
        pipeline = self._pipeline
        for output in outputs:
            device = pipeline.devices.get(source.device) if source.device else None
            if not device or device.link is not source.entry:
                device = self._find(source, output, arrival)
            if device:
                pipeline.handle(device, output, arrival)

    def link_changed(self, source: Source) -> None:
        for device in self._pipeline.devices.values():
            if device.link is source.entry:
                self._pipeline.link_changed(device)

    def write_number(self) -> int | None:
        gathering = any(device.intake.holds_new_measurement for device in self._pipeline.holding)
        return None if gathering else self._outbox.submitted

    def is_stored(self, write_number: int) -> bool:
        return self._outbox.stored >= write_number

    def when_stored(self, callback: Callable[[], object]) -> None:
        self._outbox.when_stored(callback)

    def is_behind(self) -> bool:
        return self._outbox.is_behind

    def is_full(self) -> bool:
        return self._outbox.is_full

    def _find(self, source: Source, output: Output, arrival: Arrival) -> DeviceState | None:
        """The output's device, which is added if it is new. None, with the cause counted, if there can be none."""
        entry, devices = source.entry, self._pipeline.devices
        if entry.link.entries.get(entry.name) is not entry:  # a reload has ended it
            return None
        driver_names_it = DEVICE_PLACEHOLDER in set(PLACEHOLDER.findall(entry.name)) - source.captures.keys()
        sender = getattr(output, "device", None) if driver_names_it else None
        captures = source.captures | ({DEVICE_PLACEHOLDER: sender} if sender else {})
        name, bed = fill(entry.name, captures), fill(entry.config.bed, captures)
        device = devices.get(name or "")
        if name is None or bed is None:
            cause = _NO_SENDER if driver_names_it and not sender else "the topic or payload names no usable device"
            entry.link.refuse(output.cause if isinstance(output, Fault) else cause)
            return None
        if device and device.entry != entry.name:
            entry.link.refuse("two entries give one device name")
            return None
        if device and device.bed != normal_bed(bed):
            self._pipeline.remove_device(device)
        if name not in devices:
            if len(devices) >= self.max_devices and not self._make_room(normal_bed(bed), arrival):
                entry.link.refuse("more devices than max_devices")
                return None
            self._pipeline.add_device(name, entry.name, normal_bed(bed), entry.config, entry)
        source.device = None if driver_names_it else name
        return devices[name]

    def _make_room(self, for_bed: str, arrival: Arrival) -> bool:
        """Forget the device that has been silent longest, among those that a placeholder made and no patient has.

        It must have been silent for long, unless the room is for a bed that has a patient.
        """
        now_ms = arrival.monotonic_ms
        if self._searched_ms is None or now_ms - self._searched_ms >= SECOND:  # a flood must not search each time
            found = (device for device in self._pipeline.devices.values() if self._is_expendable(device, arrival))
            self._expendable = sorted(((_silent_from_ms(it), it) for it in found), key=lambda pair: -pair[0])
            self._searched_ms = now_ms
        stays = self._pipeline.ward.whereabouts.stays.get(for_bed, ())
        silent_by_ms = FOREVER if occupancy_at(stays, arrival.wall_ms).patient_id else now_ms
        while self._expendable and self._expendable[-1][0] < silent_by_ms:
            _, device = self._expendable.pop()
            if self._is_expendable(device, arrival) and _silent_from_ms(device) < silent_by_ms:
                self._pipeline.remove_device(device)
                return True
        return False

    def _is_expendable(self, device: DeviceState, arrival: Arrival) -> bool:
        is_made = device.name != device.entry and not device.is_retired
        return is_made and not self._pipeline.placement.patient_of(device, arrival.wall_ms)


def _silent_from_ms(device: DeviceState) -> int:
    """When the device counts as long silent, on the monotonic clock, if it says no more."""
    return (device.heard_ms or device.added_ms) + (device.silent_after_ms or _LONG_SILENCE_MS)
