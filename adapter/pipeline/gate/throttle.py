"""One destination's gate, with the four things that the daemon owes it.

Each publication has a sequence number, and these rise. A device's messages are settled in order, so comparing
two of them tells whether a value is still unacknowledged, however long the backlog is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from adapter.core.catalogue import Catalogue
from adapter.core.model import Event, Frame, Value
from adapter.core.times import FOREVER
from adapter.delivery.settings import Destination
from adapter.pipeline.gate.emission import EmissionGate


@dataclass(slots=True)
class _Slot:
    key: str
    interval_ms: int
    attempt_ms: int = -FOREVER
    change_sequence: int = 0
    """The last publication that may differ from the gate's committed value; 0 once it is acknowledged."""


@dataclass(slots=True)
class _Device:
    wanted: bool
    acked_sequence: int
    last_sequence: int = 0
    slots: dict[str, _Slot] = field(default_factory=dict)
    # From `quiet_from` to `quiet_until`, nothing is due in a frame that has only `quiet_channels`.
    quiet_channels: set[str] = field(default_factory=set)
    quiet_from: int = 0
    quiet_until: int = 0


class Throttle:
    def __init__(self, config: Destination, catalogue: Catalogue) -> None:
        self.config = config
        self._catalogue = catalogue
        self._gate = EmissionGate(config.on_change, config.min_interval)
        self._devices: dict[str, _Device] = {}

    def wants(self, event: Event) -> bool:
        return self.config.takes("technical" if event.technical else "events", event.bed)

    def take(self, frame: Frame, sequence: int) -> dict[str, Value] | None:
        """The values of a frame that are due. Their interval starts now, so the caller must publish them."""
        device = self._devices.get(frame.device) or self._add(frame, sequence)
        now_ms = frame.stamp.time_ms
        quiet = device.quiet_from <= now_ms < device.quiet_until and device.quiet_channels.issuperset(frame.values)
        if (quiet and not frame.once) or not device.wanted:
            return None

        channels = self.config.channels
        valid = {c: v for c, v in frame.values.items() if v is not None and (channels is None or c in channels)}
        slots = {channel: self._slot(frame.device, device, channel) for channel in valid}
        passed = {c for c, value in valid.items() if c in frame.once or self._passes(slots[c], value, now_ms)}
        panels = {panel.name for channel in passed if (panel := self._catalogue[channel].panel)}
        due = {c: v for c, v in valid.items() if c in passed or ((p := self._catalogue[c].panel) and p.name in panels)}
        for channel, value in due.items():
            slot = slots[channel]
            if slot.change_sequence or self._gate.allows(slot.key, value, FOREVER):
                slot.change_sequence = sequence
            self._gate.commit_attempt(slot.key, now_ms)
            slot.attempt_ms, device.last_sequence = now_ms, sequence

        device.quiet_channels = {c for c, value in frame.values.items() if c in valid or value is not None}
        device.quiet_from = max((slot.attempt_ms for slot in slots.values()), default=0)
        device.quiet_until = min((slot.attempt_ms + slot.interval_ms for slot in slots.values()), default=0)
        return due

    def accepted(self, device_name: str, values: Mapping[str, Value], sequence: int) -> None:
        """The receiver has accepted a publication. One from an earlier run or patient says nothing about now."""
        device = self._devices.get(device_name)
        if device and device.acked_sequence < sequence <= device.last_sequence:
            device.acked_sequence = sequence
            for channel in values.keys() & device.slots.keys():
                slot = device.slots[channel]
                self._gate.commit_value(slot.key, values[channel])
                if slot.change_sequence <= sequence:
                    slot.change_sequence = 0

    def forget(self, device_name: str) -> None:
        if device := self._devices.pop(device_name, None):
            for slot in device.slots.values():
                self._gate.forget(slot.key)

    def _passes(self, slot: _Slot, value: Value, now_ms: int) -> bool:
        needs_refresh = abs(now_ms - slot.attempt_ms) >= self.config.refresh
        return self._gate.allows(slot.key, None if slot.change_sequence or needs_refresh else value, now_ms)

    def _add(self, frame: Frame, sequence: int) -> _Device:
        wanted = self.config.takes("vitals", frame.bed)
        return self._devices.setdefault(frame.device, _Device(wanted, acked_sequence=sequence - 1))

    def _slot(self, device_name: str, device: _Device, channel: str) -> _Slot:
        if channel not in device.slots:
            key = EmissionGate.key_for(device_name, channel)
            filters = self.config.filters_for(channel)
            if self._catalogue[channel].value_type != "number":
                filters = self.config.filters_for_text(channel)
            self._gate.configure(key, *filters)
            device.slots[channel] = _Slot(key, filters.min_interval_ms)
        return device.slots[channel]
