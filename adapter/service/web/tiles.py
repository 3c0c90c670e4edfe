"""What each bed's tile shows: which readings, from which device, and whether they are still current."""

import asyncio
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from adapter.core.catalogue import Catalogue, Channel
from adapter.core.clock import BoxClock
from adapter.core.model import Frame
from adapter.core.text import format_value
from adapter.core.times import MINUTE, SECOND
from adapter.delivery.builtin_emitters import DEVICE_DECIMALS
from adapter.pipeline.signal_tracker import GAP_MS
from adapter.service.status.model import DeviceStatus
from adapter.service.status.trends import SLOT_MS, History, Trends

TRENDS_PER_TILE = 4
_SLOW_CLOCK_MS = 2 * MINUTE
"""How far behind a device's clock may run and still be believed."""
_SLOWEST_PACE_MS = 2 * MINUTE
"""A value from a monitor that sends once a minute is not stale between two messages."""
_GIVING_READINGS = ("live", "clock fault")
_FIRST = {
    "hr": "HR",
    "pulse": "Pulse",
    "spo2": "SpO₂",
    "rr": "RR",
    "abp": "ABP",
    "art": "ART",
    "nibp": "NIBP",
    "etco2": "EtCO₂",
    "temp": "Temp",
    "cvp": "CVP",
}
"""Channels and pressures that lead a tile, in this order and with these short labels."""
_RANK = {name: rank for rank, name in enumerate(_FIRST)}


class Reading(NamedTuple):
    name: str
    """The name of the channel, or of the pressure that it is part of."""
    channel: Channel
    history: History
    text: str
    age_ms: int
    is_stale: bool


async def tiles(
    devices: Mapping[str, DeviceStatus], trends: Trends, catalogue: Catalogue, clock: BoxClock
) -> list[dict[str, Any]]:
    beds: dict[str, dict[str, str]] = {}
    for name, device in devices.items():
        beds.setdefault(device.bed, {})[name] = device.state
    made = []
    for bed, states in beds.items():
        readings = [
            reading
            for device, state in states.items()
            if (history := trends.of(device))
            for reading in _readings(history, state in _GIVING_READINGS, catalogue, clock)
        ]
        made.append({"name": bed, "devices": list(states), "readings": _shown(readings, clock.wall_ms() // SLOT_MS)})
        await asyncio.sleep(0)  # a large ward must not hold up the pipeline
    return made


def _readings(history: History, gives_readings: bool, catalogue: Catalogue, clock: BoxClock) -> Iterator[Reading]:
    history.write_slot()
    wall_ms, monotonic_ms = clock.wall_ms(), clock.monotonic_ms()
    for name, frame in history.latest.items():
        if channel := catalogue.get(name):
            stamp = frame.stamp
            arrived_ago_ms = monotonic_ms - stamp.arrived_ms
            age_ms = max(arrived_ago_ms, wall_ms - stamp.time_ms)
            late_ms = max(arrived_ago_ms, age_ms - (0 if stamp.waited else _SLOW_CLOCK_MS))
            is_old = late_ms > GAP_MS and late_ms > GAP_MS + min(history.measured[name].pace_ms(), _SLOWEST_PACE_MS)
            is_stale = not gives_readings or (is_old and channel.kind != "episodic")
            shown_as = channel.panel.name if channel.panel else name
            yield Reading(shown_as, channel, history, _text(channel, frame), age_ms, is_stale)


def _text(channel: Channel, frame: Frame) -> str:
    """The value as it is shown, or empty if it is not valid. The parts of a pressure come from one frame."""
    decimals = max(channel.precision, DEVICE_DECIMALS)  # as the chart gets it
    names = channel.panel.channels if channel.panel else (channel.name,)
    parts = [None if (value := frame.values.get(name)) is None else format_value(value, decimals) for name in names]
    if not channel.panel or not any(parts):
        return parts[0] or ""
    systolic, diastolic, mean = parts
    return f"{systolic or '-'}/{diastolic or '-'}" + (f" ({mean})" if mean else "")


def _shown(readings: list[Reading], slot: int) -> list[dict[str, Any]]:
    """Choose one reading of each name. If two devices give it, the second is shown only when the first fails."""
    best: dict[str, Reading] = {}
    for reading in sorted(readings, key=_preference):
        # Some devices report every option that is not fitted, without a value.
        if reading.text or reading.name in _FIRST or reading.history.had_value(reading.channel.name):
            best.setdefault(reading.name, reading)
    # Beside a heart rate, the oximeter's pulse says little more.
    ranks = _RANK | {"pulse": len(_RANK)} if "hr" in best else _RANK
    ordered = sorted(best.values(), key=lambda reading: ranks.get(reading.name, math.inf))
    return [_described(it) | (_trend(it, slot) if n < TRENDS_PER_TILE else {}) for n, it in enumerate(ordered)]


def _preference(reading: Reading) -> tuple[bool, bool, int, bool]:
    is_dated = reading.is_stale or reading.channel.kind == "episodic"
    is_systolic = reading.channel.name.endswith("_sys")
    return reading.is_stale, not reading.text, reading.age_ms // SECOND if is_dated else 0, not is_systolic


def _described(reading: Reading) -> dict[str, Any]:
    channel = reading.channel
    return {
        "name": reading.name,
        "label": _FIRST.get(reading.name) or (channel.panel or channel).label,
        "unit": "" if channel.unit.ucum == "1" else channel.unit.label,
        "text": reading.text,
        "age_s": reading.age_ms // SECOND,
        "stale": reading.is_stale,
        "episodic": channel.kind == "episodic",
    }


def _trend(reading: Reading, slot: int) -> dict[str, Any]:
    """The measured and the charted values up to the present slot. A gap is NaN, which becomes null."""
    history, name = reading.history, reading.channel.name
    charted = enumerate(history.charted[name].up_to(slot))
    return {
        "trend": history.measured[name].up_to(slot).tolist(),
        "charted": [(index, value) for index, value in charted if not math.isnan(value)],
    }
