"""One destination's gate, with the four things that the daemon owes it.

Each publication has a sequence number, and these rise. A device's messages are settled in order, so comparing
two of them tells whether a value is still unacknowledged, however long the backlog is.

The gate's state is kept for each *stream*: a device or, where each reading names its patient, a device and a patient.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from adapter.core.catalogue import Catalogue
from adapter.core.model import RANK, Event, Frame, Value
from adapter.core.times import FOREVER
from adapter.delivery.settings import Destination
from adapter.pipeline.gate.emission import EmissionGate

MAX_STREAMS = 20_000
_SLOW_PACE = 5
"""A channel is slow if it speaks fewer than this many times in an interval."""
EARLY_SHARE = 9
"""A slow channel may be early by this part of its pause. Jitter of a twentieth can make a pause a tenth shorter."""


@dataclass(slots=True)
class _Slot:
    key: str
    interval_ms: int
    sends_changes_at_once: bool
    attempt_ms: int = -FOREVER
    value: Value | None = None
    """The last that was published."""
    change_sequence: int = 0
    """The last publication that may differ from the gate's committed value; 0 once it is acknowledged."""


@dataclass(slots=True)
class _Stream:
    patient: object
    bed: str
    wanted: bool
    acked_sequence: int
    last_sequence: int = 0
    slots: dict[str, _Slot] = field(default_factory=dict)
    seen_ms: dict[str, int] = field(default_factory=dict)
    """When each channel last spoke."""
    texts: dict[str, Value | None] = field(default_factory=dict)
    """The last published value of each channel whose changes go at once."""
    # From `quiet_from` to `quiet_until`, nothing is due in a frame that has only `quiet_channels`, unless a text has
    # changed. From `early_from` on, that holds only for the channels that spoke within `slow_ms`.
    quiet_channels: set[str] = field(default_factory=set)
    quiet_from: int = 0
    early_from: int = 0
    quiet_until: int = 0
    slow_ms: int = 0
    routine: tuple[str, ...] = ()
    """The last frame's channels, if they are all among `quiet_channels` and there are no `texts`."""
    routine_ms: int = 0
    """When such a frame last came. To save work, `seen_ms` learns of it only when another kind of frame comes."""

    def note_seen(self, channels: tuple[str, ...], time_ms: int) -> None:
        for channel in channels:
            self.seen_ms[channel] = time_ms

    def is_quiet(self, values: Mapping[str, Value | None], now_ms: int) -> bool:
        if not (self.quiet_from <= now_ms < self.quiet_until and self.quiet_channels.issuperset(values)):
            return False
        if self.texts and any(values.get(channel) not in (None, text) for channel, text in self.texts.items()):
            return False
        return now_ms < self.early_from or now_ms - min(map(self.seen_ms.__getitem__, values)) <= self.slow_ms


class Throttle:
    def __init__(self, config: Destination, catalogue: Catalogue) -> None:
        self.config = config
        self._catalogue = catalogue
        self._gate = EmissionGate(config.on_change, config.min_interval)
        self._streams: dict[str, _Stream] = {}

    def wants(self, event: Event) -> bool:
        """Whether the destination takes this event.

        A receiver that was told of an episode also gets its later phases, or it would never learn of the end.
        """
        is_urgent_enough = RANK[event.earlier_priority or event.priority] >= RANK[self.config.min_priority]
        return is_urgent_enough and self.config.takes("technical" if event.technical else "events", event.bed)

    def take(self, frame: Frame, sequence: int, name: str = "", patient: object = None) -> dict[str, Value] | None:
        """The values of a frame that are due. Their interval starts now, so the caller must publish them.

        `name` is the stream's, by default the device's. It starts anew whenever `patient` is another than before.
        """
        name, now_ms = name or frame.device, frame.stamp.time_ms
        stream = self._streams.get(name)
        if not stream or stream.patient != patient:
            stream = self._add(name, patient, frame, sequence)
        if stream.bed != frame.bed:
            stream.bed, stream.wanted = frame.bed, self.config.takes("vitals", frame.bed)
        if not (stream.wanted and frame.values):
            return None
        channels = tuple(frame.values)
        is_routine = channels == stream.routine and stream.quiet_from <= now_ms < stream.quiet_until and not frame.once
        if is_routine and (now_ms < stream.early_from or now_ms - stream.routine_ms <= stream.slow_ms):
            stream.routine_ms = now_ms
            return None
        stream.note_seen(stream.routine, stream.routine_ms)
        is_quiet = not frame.once and stream.is_quiet(frame.values, now_ms)
        due = None if is_quiet else self._take(name, stream, frame, sequence)
        if not stream.texts and stream.quiet_channels.issuperset(channels):
            stream.routine, stream.routine_ms = channels, now_ms
        else:
            stream.routine = ()
            stream.note_seen(channels, now_ms)
        return due

    def accepted(self, stream_name: str, values: Mapping[str, Value], sequence: int) -> None:
        """Commit the values that the receiver has accepted, unless they are from an earlier run or patient."""
        stream = self._streams.get(stream_name)
        if stream and stream.acked_sequence < sequence <= stream.last_sequence:
            stream.acked_sequence = sequence
            for channel in values.keys() & stream.slots.keys():
                slot = stream.slots[channel]
                self._gate.commit_value(slot.key, values[channel])
                if slot.change_sequence <= sequence:
                    slot.change_sequence = 0

    def forget(self, stream_name: str) -> None:
        if stream := self._streams.pop(stream_name, None):
            for slot in stream.slots.values():
                self._gate.forget(slot.key)

    def _take(self, name: str, stream: _Stream, frame: Frame, sequence: int) -> dict[str, Value]:
        channels, now_ms = self.config.channels, frame.stamp.time_ms
        valid = {c: v for c, v in frame.values.items() if v is not None and (channels is None or c in channels)}
        slots = {channel: stream.slots.get(channel) or self._add_slot(name, stream, channel) for channel in valid}
        passed = {
            channel
            for channel, value in valid.items()
            if channel in frame.once or self._passes(slots[channel], value, now_ms, stream.seen_ms.get(channel, now_ms))
        }
        due_groups = set(map(self._group_of, passed))
        due = {channel: value for channel, value in valid.items() if self._group_of(channel) in due_groups}
        for channel, value in due.items():
            slot = slots[channel]
            if slot.change_sequence or self._gate.allows(slot.key, value, FOREVER):
                slot.change_sequence = sequence
            self._gate.commit_attempt(slot.key, now_ms)
            slot.attempt_ms, slot.value, stream.last_sequence = now_ms, value, sequence
            if slot.sends_changes_at_once:
                stream.texts[channel] = value

        stream.quiet_channels = {c for c, value in frame.values.items() if c in valid or value is not None}
        stream.quiet_from = max((slot.attempt_ms for slot in slots.values()), default=0)
        stream.quiet_until = min((slot.attempt_ms + slot.interval_ms for slot in slots.values()), default=0)
        stream.early_from = min((slot.attempt_ms + slot.interval_ms * 8 // 9 for slot in slots.values()), default=0)
        stream.slow_ms = min((slot.interval_ms for slot in slots.values()), default=0) // _SLOW_PACE
        return due

    def _group_of(self, name: str) -> tuple[str, ...]:
        """What a channel has in common with those that are due whenever it is: a pressure's three, or a score's."""
        channel = self._catalogue[name]
        if channel.is_score:
            return ()  # a frame holds at most one score
        return channel.members

    def _passes(self, slot: _Slot, value: Value, now_ms: int, seen_ms: int) -> bool:
        if slot.sends_changes_at_once and value != slot.value:
            return True
        # Turned away for being a little early, a slow channel would have no other sample for much of the next interval.
        if now_ms >= slot.attempt_ms and (pause_ms := now_ms - seen_ms) * _SLOW_PACE > slot.interval_ms:
            now_ms += min(pause_ms, slot.interval_ms) // EARLY_SHARE
        needs_refresh = abs(now_ms - slot.attempt_ms) >= self.config.refresh
        return self._gate.allows(slot.key, None if slot.change_sequence or needs_refresh else value, now_ms)

    def _add(self, name: str, patient: object, frame: Frame, sequence: int) -> _Stream:
        self.forget(name)
        if len(self._streams) >= MAX_STREAMS:
            self.forget(next(iter(self._streams)))
        stream = self._streams[name] = _Stream(patient, frame.bed, self.config.takes("vitals", frame.bed), sequence - 1)
        return stream

    def _add_slot(self, name: str, stream: _Stream, channel: str) -> _Slot:
        key, is_text = EmissionGate.key_for(name, channel), self._catalogue[channel].value_type != "number"
        filters, own = self.config.filters_for(channel, is_text), self.config.gate.get(channel)
        if own or is_text:
            self._gate.configure(key, *filters)
        at_once = is_text and filters.on_change and not (own and own.min_interval)
        slot = stream.slots[channel] = _Slot(key, filters.min_interval_ms, at_once)
        return slot
