"""What a driver reports, as lines for people and programs. Values are the driver's own, before any conversion."""

from collections.abc import Iterator, Mapping
from typing import Any

from adapter.core.catalogue import Catalogue, Channel
from adapter.core.model import DeviceKind, Stamp, Value
from adapter.core.times import SECOND, to_iso
from adapter.core.units import find_unit
from adapter.driver import Alarms, DeviceTime, Fault, Identity, Output, Readings, Waveform
from adapter.pipeline.intake.episodic import EpisodicMemory

Row = dict[str, Any]
"""`channel`, `value` or `samples`, `unit` and `time`; and what else docs/commissioning.md lists, where it applies."""

_UNDATED = Stamp(0, 0, by_gateway=True)


class Transcript:
    def __init__(self, catalogue: Catalogue, kind: DeviceKind, rename: Mapping[str, str] | None = None) -> None:
        self._catalogue = catalogue
        self._kind = kind
        self._rename = {name.casefold(): channel for name, channel in (rename or {}).items()}
        self._memories: dict[tuple[str | None, str], EpisodicMemory] = {}
        self._last_said: dict[tuple[type[Output], str | None], str] = {}

    def rows(self, output: Output) -> Iterator[Row]:
        if isinstance(output, Waveform):
            samples = [None if output.demo else sample for sample in output.samples]
            yield self._row(output, output.channel, output.unit, output.time, samples=samples, rate_hz=output.rate_hz)
        elif isinstance(output, Readings):
            repeats = set() if output.demo else self._repeats(output)
            time = output.time if output.measured is None else output.measured
            for name, value in output.values.items():
                if name not in repeats:
                    unit = (output.units or {}).get(name)
                    yield self._row(output, name, unit, time, value=None if output.demo else value)

    def remark(self, output: Output) -> str:
        """What is not a value: a fault, or news of the device's identity, alarms or state."""
        match output:
            case Fault(cause):
                return _of_device(output.device, f"skipped: {cause}")
            case Identity(serial, model, kind):
                said = f"device: {model or 'model unknown'} ({kind or self._kind}), serial number {serial or 'unknown'}"
            case Alarms(active):
                said = f"alarms: {', '.join(f'{alarm.text} ({alarm.priority})' for alarm in active) or 'none'}"
                said += f"; patient {_patient_ids(output)}" if active and output.patient else ""
            case Readings(demo=demo, note=note):
                said = "note: demo data" if demo else note and f"note: {note}"
            case _:
                return ""
        subject = type(output), output.device
        before, self._last_said[subject] = self._last_said.get(subject, "alarms: none"), said
        return _of_device(output.device, said) if said and said != before else ""

    def _channel(self, name: str) -> Channel | None:
        return self._catalogue.find(self._rename.get(name.casefold(), name))

    def _row(
        self, output: Readings | Waveform, name: str, unit: str | None, time: DeviceTime | None, **content: object
    ) -> Row:
        channel = self._channel(name)
        known_unit = channel and channel.unit if unit is None else find_unit(unit)
        is_text = isinstance(content.get("value"), str) or (channel and channel.value_type != "number")
        optional: Row = {
            "device": output.device,
            "patient": _patient_ids(output),
            "setting": channel and channel.is_setting,
        }
        if isinstance(output, Readings):
            optional |= {"operator": output.operator, "age_s": output.age_ms / SECOND}
        return {
            "channel": channel.name if channel else name,
            **content,
            "unit": None if is_text else known_unit.ucum if known_unit else unit,
            "time": to_iso(time) if isinstance(time, int) else time and time.isoformat(),
            **{key: given for key, given in optional.items() if given},
        }

    def _repeats(self, readings: Readings) -> set[str]:
        """The names whose value is a single measurement that has been shown before."""
        measured = None if readings.measured is None else str(readings.measured)
        groups: dict[str, dict[str, Value]] = {}
        for name, value in readings.values.items():
            channel = self._channel(name)
            if value is not None and (measured or (channel and channel.kind == "episodic")):
                groups.setdefault(channel.panel.name if channel and channel.panel else name, {})[name] = value
        memory = self._memories.setdefault((readings.device, _patient_ids(readings)), EpisodicMemory())
        repeats: set[str] = set()
        for group, values in groups.items():
            if (measured or not readings.new) and memory.is_repeat(group, values, _UNDATED, measured):
                repeats.update(values)
            else:
                memory.remember(group, values, _UNDATED, measured)
        return repeats


def _patient_ids(output: Readings | Waveform | Alarms) -> str:
    """The ids that the device names, spelled as in PID-3."""
    if isinstance(output.patient, str):
        return output.patient
    return "~".join(f"{each.id}^^^{each.authority}^{each.id_type}".rstrip("^") for each in output.patient or ())


def _shown(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _of_device(device: str | None, text: str) -> str:
    return f"{device}  {text}" if device else text


def in_words(rows: list[Row]) -> str:
    """One frame on one line."""
    parts = []
    for row in rows:
        unit = "" if row["unit"] in (None, "1") else f" {row['unit']}"
        if "samples" in row:
            parts.append(f"{row['channel']} {len(row['samples'])} samples at {row['rate_hz']:g} Hz")
        else:
            parts.append(f"{row['channel']} " + ("--" if row["value"] is None else f"{_shown(row['value'])}{unit}"))
    first = rows[0]
    when = f"{first['age_s']:g} s ago" if "age_s" in first else first["time"]
    people = [f"{role} {first[role]}" for role in ("patient", "operator") if role in first]
    return "  ".join(filter(None, [when, first.get("device"), *people, ", ".join(parts)]))
