"""One device's intake: from its driver's readings to frames that are dated, checked and free of repeats.

Two things make a frame wait, each for a few seconds at most: a clock that has just gone far back, until it is clear
whether the clock or the order is wrong; and one pressure sent alone, until the rest of its panel has come.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import tzinfo

from msgspec.structs import replace

from adapter.core.catalogue import Catalogue, Panel
from adapter.core.ids import digest
from adapter.core.model import Arrival, Block, Frame, PatientId, Stamp, Value
from adapter.core.text import printable
from adapter.core.times import FOREVER, MINUTE, SECOND
from adapter.core.units import find_unit
from adapter.driver import DeviceTime, Readings, Waveform
from adapter.driver.outputs import NamedPatient
from adapter.patients.ids import MAX_ID_LENGTH
from adapter.pipeline.intake.clock import AHEAD_LIMIT_MS, DeviceClock
from adapter.pipeline.intake.episodic import EpisodicMemory
from adapter.pipeline.intake.values import FALSE_ZERO, UNIT_REFUSED, Normaliser

GATHER_MS = SECOND
MAX_UNDECIDED = 1000
MAX_IDS = 10
_PULSE_COUNTS_MS = 10 * SECOND

DEMO = "demo data"
STALE_RETAINED = "stale retained message"
UNDATABLE = "cannot be dated"
LEFT_OVER = "the previous patient's measurement, repeated for the next"


class DeviceIntake:
    def __init__(
        self,
        device: str,
        bed: str,
        catalogue: Catalogue,
        clock: DeviceClock | None = None,
        rename: Mapping[str, str] | None = None,
        memory: EpisodicMemory | None = None,
        many_patients: bool = False,
    ) -> None:
        self.device = device
        self.bed = bed
        self.clock = clock or DeviceClock()
        self.memory = memory or EpisodicMemory()
        self.faults: Counter[str] = Counter()
        self._rename = rename or {}
        self._many_patients = many_patients
        """Each reading names its own patient, so equal measurements of two are no repeat."""
        self.normaliser = Normaliser(catalogue, self._rename, self.faults)
        self.refusal = ""
        """Why the last readings were refused whole, if they were."""
        self.in_demo = False
        self.repeated_ms: int | None = None
        """When the device last repeated an episodic measurement, which is a sign of health though it is no news."""
        self._catalogue = catalogue
        self._undecided: list[tuple[Readings, int | None, Arrival]] = []
        self._partial: dict[Panel, tuple[Readings, Frame]] = {}
        self._pulse_ms = self._stamped_ms = -FOREVER

    def configure(self, catalogue: Catalogue, zone: tzinfo) -> None:
        self.clock.zone = zone
        if catalogue != self._catalogue:
            self._catalogue = catalogue
            self.normaliser = Normaliser(catalogue, self._rename, self.faults)

    def readings(self, readings: Readings, arrival: Arrival) -> list[Frame]:
        self.refusal, self.in_demo = "", readings.demo
        if readings.demo:
            return self._refuse(DEMO)
        time = readings.time
        device_ms = time if time is None or isinstance(time, int) else self.clock.instant(time, arrival)
        if arrival.retained and (device_ms is None or not self.clock.is_fresh(device_ms, arrival)):
            return self._refuse(STALE_RETAINED)
        if time is not None:
            self.clock.watch(device_ms, arrival)
        if not self._undecided and not self.clock.undecided:
            return self._frames(readings, device_ms, arrival)
        self._undecided.append((readings, device_ms, arrival))
        return [] if self.clock.undecided and len(self._undecided) < MAX_UNDECIDED else self._release_undecided()

    def waveform(self, waveform: Waveform, arrival: Arrival) -> Block | None:
        channel = self.normaliser.channel(waveform.channel)
        stamp = self.stamp(waveform.time, arrival)
        if not channel or channel.kind != "waveform" or not stamp or waveform.demo or self.clock.undecided:
            return None
        samples = waveform.samples
        unit = channel.unit if waveform.unit is None else find_unit(waveform.unit)
        if not unit or not unit.converts_to(channel.unit):
            self.normaliser.refuse(channel.name, UNIT_REFUSED)
            return None
        if unit.ucum != channel.unit.ucum:
            samples = [None if sample is None else unit.convert(sample, channel.unit) for sample in samples]
        return Block(self.device, self.bed, stamp, channel.name, samples, waveform.rate_hz)

    def stamp(self, time: DeviceTime | None, arrival: Arrival) -> Stamp | None:
        """Date something that has no say about the device's clock."""
        device_ms = None if time is None else self.clock.instant(time, arrival)
        if device_ms is not None and device_ms - arrival.wall_ms > AHEAD_LIMIT_MS and not arrival.in_doubt:
            device_ms = None
        return None if arrival.retained else self.clock.stamp(device_ms, arrival)

    @property
    def is_holding(self) -> bool:
        return bool(self._undecided or self._partial)

    @property
    def holds_new_measurement(self) -> bool:
        """Whether part of a cuff result is only in memory, so that its message must not be acknowledged yet."""
        return any(
            self._catalogue[panel.channels[0]].kind == "episodic"
            and not self.memory.is_repeat(self._group(panel.name, frame), frame.valid, frame.stamp)
            for panel, (_, frame) in self._partial.items()
        )

    def overdue(self, monotonic_ms: int) -> list[Frame]:
        """The frames that have waited long enough. FOREVER releases them all."""
        self.clock.give_up_waiting(monotonic_ms)
        frames = [] if self.clock.undecided else self._release_undecided()
        for panel, (_, frame) in list(self._partial.items()):
            if monotonic_ms - frame.stamp.arrived_ms >= GATHER_MS:
                frames += self._finish(*self._partial.pop(panel))
        return frames

    def _release_undecided(self) -> list[Frame]:
        waiting, self._undecided = self._undecided, []
        return [frame for held in waiting for frame in self._frames(*held)]

    def _frames(self, readings: Readings, device_ms: int | None, arrival: Arrival) -> list[Frame]:
        if readings.measured is None:
            stamp = self.clock.stamp(device_ms, arrival)
            if stamp and readings.age_ms:
                stamp = replace(stamp, time_ms=stamp.time_ms - readings.age_ms)
            elif stamp and stamp.by_gateway:
                stamp = self._distinct(stamp)
        else:
            stamp = self._stamp_measured(readings.measured, device_ms, arrival)
        if stamp is None:
            return self._refuse(UNDATABLE)
        given = readings.values
        if readings.spellings:
            given = self.normaliser.as_written(given, readings.spellings)
        values = self.normaliser.normalise(given, readings.units)
        frame = Frame(self.device, self.bed, stamp, values)
        if readings.patient or readings.operator:
            frame = replace(frame, patient_ids=ids_of(readings.patient), operator=_operator(readings.operator))
        if values.get("pulse"):
            self._pulse_ms = stamp.time_ms
        if values.get("hr") == 0 and abs(stamp.time_ms - self._pulse_ms) <= _PULSE_COUNTS_MS:
            values["hr"] = self.normaliser.refuse("hr", FALSE_ZERO)
        if len(values) == 1 and (panel := self._catalogue[next(iter(values))].panel):
            return self._gather(panel, readings, frame)
        return self._finish(readings, frame)

    def _distinct(self, stamp: Stamp) -> Stamp:
        """Give a frame a later time than the last, if both came in one read: they are different measurements."""
        if 0 <= self._stamped_ms - stamp.time_ms < SECOND:
            stamp = replace(stamp, time_ms=self._stamped_ms + 1)
        self._stamped_ms = stamp.time_ms
        return stamp

    def _stamp_measured(self, measured: DeviceTime, device_ms: int | None, arrival: Arrival) -> Stamp | None:
        if not (instant := self.clock.past_instant(measured, device_ms or arrival.wall_ms + (self.clock.skew_ms or 0))):
            return None
        measured_ms = instant.time_ms
        if self.clock.is_trusted and (arrival.in_doubt or measured_ms - arrival.wall_ms <= AHEAD_LIMIT_MS):
            return self.clock.stamp_past(measured_ms, instant.other_ms, arrival)
        # A wrong clock still knows how long ago the measurement was.
        if device_ms is None and self.clock.skew_ms is not None:
            device_ms = arrival.wall_ms + self.clock.skew_ms
        now = self.clock.stamp(None, arrival)
        if not now or device_ms is None or measured_ms - device_ms > AHEAD_LIMIT_MS:
            return None
        if now.behind and device_ms - measured_ms > AHEAD_LIMIT_MS:
            return None  # it may be the previous patient's, and this clock cannot tell
        return replace(now, time_ms=now.time_ms - max(0, device_ms - measured_ms), device_ms=measured_ms)

    def _gather(self, panel: Panel, readings: Readings, frame: Frame) -> list[Frame]:
        frames = []
        if panel in self._partial:
            first = self._partial[panel][1]
            is_later = abs(frame.stamp.time_ms - first.stamp.time_ms) > GATHER_MS
            if frame.values.keys() & first.values or is_later or frame.patient_ids != first.patient_ids:
                frames = self._finish(*self._partial.pop(panel))
        gathered = self._partial.setdefault(panel, (readings, frame))[1].values
        gathered.update(frame.values)
        return frames + self._finish(*self._partial.pop(panel)) if len(gathered) == len(panel.channels) else frames

    def _finish(self, readings: Readings, frame: Frame) -> list[Frame]:
        panels, episodic = self._catalogue.panels_and_episodic(tuple(frame.values))
        for panel in panels:
            self.normaliser.check_panel(frame.values, panel)
        if readings.new or readings.measured is not None:
            episodic = tuple(frame.values)
        if episodic:
            frame = self._without_repeats(readings, frame, episodic)
        return [frame]

    def _without_repeats(self, readings: Readings, frame: Frame, episodic: tuple[str, ...]) -> Frame:
        groups: dict[str, dict[str, Value]] = {}
        for channel in episodic:
            # No result, as while a cuff inflates, leaves the last result standing.
            if (value := frame.values.pop(channel)) is not None:
                panel = self._catalogue[channel].panel
                groups.setdefault(self._group(panel.name if panel else channel, frame), {})[channel] = value
        measured = None if readings.measured is None else str(readings.measured)
        new: dict[str, Value] = {}
        for group, values in groups.items():
            if measured and self._is_left_over(readings, frame, group, values):
                self.faults[LEFT_OVER] += 1
            elif (readings.new and not measured) or not self.memory.is_repeat(group, values, frame.stamp, measured):
                self.memory.remember(group, values, frame.stamp, measured)
                new |= values
            else:
                self.repeated_ms = frame.stamp.arrived_ms
        return replace(frame, values=frame.values | new, once=frozenset(new)) if new else frame

    def _group(self, name: str, frame: Frame) -> str:
        if not self._many_patients:
            return name
        return f"{digest([each.id for each in frame.patient_ids])[:12]}/{name}"

    def _is_left_over(self, readings: Readings, frame: Frame, group: str, values: dict[str, Value]) -> bool:
        """Whether a result is the last patient's.

        A monitor may repeat a result after the next wristband is scanned. No two are measured in one second.
        """
        is_exact_and_past = frame.stamp.time_ms % MINUTE and readings.time not in (None, readings.measured)
        return bool(
            self._many_patients
            and is_exact_and_past
            and self.memory.was_another_patients(group, values, str(readings.measured))
        )

    def _refuse(self, cause: str) -> list[Frame]:
        self.faults[cause] += 1
        self.refusal = cause
        return []


def ids_of(named: NamedPatient | None) -> tuple[PatientId, ...]:
    """The ids that a driver gave, without padding and without empty ones."""
    ids = [PatientId(named)] if isinstance(named, str) else named or ()
    return tuple(replace(each, id=each.id.strip()) for each in ids[:MAX_IDS] if each.id.strip())


def _operator(text: str | None) -> str:
    return printable((text or "").strip()[:MAX_ID_LENGTH])
