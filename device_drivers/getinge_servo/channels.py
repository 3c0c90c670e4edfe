"""Gives unlabelled raw numbers their names and scales, by the lists that the ventilator was given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from adapter.driver import Alarm, Alarms, Fault, Priority, Readings, Value, Waveform
from device_drivers.getinge_servo import decoding
from device_drivers.getinge_servo.decoding import NO_VALUE, NO_VALUE_ON_CIE, Malformed
from device_drivers.getinge_servo.tables import ALARMS, ANY_ALARM, MODES, VALUES, Dialect, Group, Scale

STANDBY = "ventilator standby"
UNLABELLED = "raw numbers: the stream does not name its channels, so give dialect and the lists as options"

_RAW = Scale(1, 0, "raw")
"""No channel has this unit, so a raw number is not charted even if it is renamed."""
_PRIORITIES: dict[int, Priority] = {1: "low", 2: "medium", 3: "high"}
_ACTIVE_STATES = (1, 2, 0xFF)
"""Active, active and silenced, and active in CIE's plain alarm block."""


@dataclass(frozen=True)
class ChannelLists:
    dialect: Dialect = "sci"
    lists: Mapping[Group, Sequence[int]] = field(default_factory=dict)
    scales: Mapping[int, Scale | None] = field(default_factory=dict)
    sample_period_ms: int = 0

    def readings(self, group: Group, raws: Sequence[int]) -> tuple[Readings, list[Fault]]:
        if not self.lists.get(group):
            unnamed = {f"servo_{group}_{place}": None if raw >= NO_VALUE else raw for place, raw in enumerate(raws, 1)}
            return Readings(unnamed, dict.fromkeys(unnamed, _RAW.unit), note=UNLABELLED), []
        values: dict[str, Value | None] = {}
        units, faults = {}, []
        for number, raw in self._numbered(group, raws):
            name, scale = self._name_and_scale(group, number)
            if raw >= NO_VALUE or (self.dialect == "cie" and raw in NO_VALUE_ON_CIE):
                if group == "breath":  # a setting without a value does not apply in this mode
                    values[name] = None
            elif name == "vent_mode":
                values[name] = MODES[self.dialect].get(raw)
                faults += [] if values[name] else [Fault("unknown ventilation mode")]
            else:
                values[name], units[name] = scale.value(raw), scale.unit
        return Readings(values, units), faults

    def standby(self) -> Readings:
        names = [self._name_and_scale("breath", number)[0] for number in self.lists.get("breath", ())]
        return Readings(dict.fromkeys(names), note=STANDBY)

    def alarms(self, raws: Sequence[int]) -> Alarms | Fault:
        """Read the active alarms. A raw alarm is its state, with SCI's priority in the high byte."""
        if not self.lists.get("alarms"):
            return Fault("alarm list not known")
        active = {}
        for number, raw in self._numbered("alarms", raws):
            priority, state = divmod(raw, 256)
            if raw != NO_VALUE and state in _ACTIVE_STATES:
                active[number] = self._alarm(number, _PRIORITIES.get(priority, "medium"))
        if len(active) > 1:  # it only stands in for an alarm that has no channel in the list
            active.pop(ANY_ALARM, None)
        return Alarms(list(active.values()))

    def waveforms(self, payload: bytes) -> Iterator[Waveform | Fault]:
        numbers = self.lists.get("curves")
        if numbers:
            for number, raws in zip(numbers, decoding.curves(payload, len(numbers)), strict=True):
                name, scale = self._name_and_scale("curves", number)
                samples = [None if raw is None else scale.value(raw) for raw in raws]
                yield Waveform(name, samples, 1000 / self.sample_period_ms, scale.unit)
        elif decoding.leading_absolute_samples(payload) == 1:
            yield Waveform("servo_curve_1", decoding.curves(payload, 1)[0], rate_hz=0, unit=_RAW.unit)
        else:
            yield Fault("curve list not known")

    def _numbered(self, group: Group, raws: Sequence[int]) -> Iterator[tuple[int, int]]:
        if len(raws) != len(self.lists[group]):
            raise Malformed
        return zip(self.lists[group], raws, strict=True)

    def _name_and_scale(self, group: Group, number: int) -> tuple[str, Scale]:
        row = VALUES[self.dialect].get(number)
        name = row["channel"] if row and row["group"] == group else f"servo_{number:03}"
        return name, self.scales.get(number) or _RAW

    def _alarm(self, number: int, priority: Priority) -> Alarm:
        if not (row := ALARMS[self.dialect].get(number)):
            return Alarm(str(number), f"Ventilator alarm {number}", priority)
        technical = bool(row["technical"])
        return Alarm(str(number), row["text"], priority, technical, row["event"] or None, row["channel"] or None)
