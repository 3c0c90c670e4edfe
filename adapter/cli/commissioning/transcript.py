"""What a driver reports, as lines for people and programs. Values are the driver's own, before any conversion."""

from collections.abc import Iterator, Mapping
from typing import Any

from adapter.core.catalogue import Catalogue, Channel
from adapter.core.model import Stamp, Value
from adapter.core.times import to_iso
from adapter.core.units import find_unit
from adapter.driver import Alarms, DeviceTime, Fault, Identity, Output, Readings, Waveform
from adapter.pipeline.intake.episodic import EpisodicMemory

Row = dict[str, Any]
"""`channel`, `value` or `samples`, `unit` and `time`."""

_UNDATED = Stamp(0, 0, by_gateway=True)


class Transcript:
    def __init__(self, catalogue: Catalogue, rename: Mapping[str, str] | None = None) -> None:
        self._catalogue = catalogue
        self._rename = rename or {}
        self._memories: dict[str | None, EpisodicMemory] = {}
        self._last_said: dict[type[Output], str] = {Alarms: "alarms: none"}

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
                return f"skipped: {cause}"
            case Identity(serial, model):
                said = f"device: {model or 'model unknown'}, serial number {serial or 'unknown'}"
            case Alarms(active):
                said = f"alarms: {', '.join(f'{alarm.text} ({alarm.priority})' for alarm in active) or 'none'}"
            case Readings(demo=demo, note=note):
                said = "note: demo data" if demo else note and f"note: {note}"
            case _:
                return ""
        before, self._last_said[type(output)] = self._last_said.get(type(output)), said
        return "" if said == before else said

    def _channel(self, name: str) -> Channel | None:
        return self._catalogue.find(self._rename.get(name, name))

    def _row(
        self, output: Readings | Waveform, name: str, unit: str | None, time: DeviceTime | None, **content: object
    ) -> Row:
        channel = self._channel(name)
        known_unit = channel and channel.unit if unit is None else find_unit(unit)
        return {
            "channel": channel.name if channel else name,
            **content,
            "unit": known_unit.ucum if known_unit else unit,
            "time": to_iso(time) if isinstance(time, int) else time and time.isoformat(),
            **({"device": output.device} if output.device else {}),
        }

    def _repeats(self, readings: Readings) -> set[str]:
        """The names whose value is a single measurement that has been shown before."""
        measured = None if readings.measured is None else str(readings.measured)
        groups: dict[str, dict[str, Value]] = {}
        for name, value in readings.values.items():
            channel = self._channel(name)
            if value is not None and (measured or (channel and channel.kind == "episodic")):
                groups.setdefault(channel.panel.name if channel and channel.panel else name, {})[name] = value
        memory = self._memories.setdefault(readings.device, EpisodicMemory())
        repeats: set[str] = set()
        for group, values in groups.items():
            if (measured or not readings.new) and memory.is_repeat(group, values, _UNDATED, measured):
                repeats.update(values)
            else:
                memory.remember(group, values, _UNDATED, measured)
        return repeats


def in_words(rows: list[Row]) -> str:
    """One frame on one line."""
    parts = []
    for row in rows:
        unit = "" if row["unit"] in (None, "1") else f" {row['unit']}"
        if "samples" in row:
            parts.append(f"{row['channel']} {len(row['samples'])} samples at {row['rate_hz']:g} Hz")
        else:
            parts.append(f"{row['channel']} " + ("--" if row["value"] is None else f"{row['value']:g}{unit}"))
    return "  ".join(filter(None, [rows[0]["time"], rows[0].get("device"), ", ".join(parts)]))
