"""What a simulated monitor makes of its patient's numbers: curves, cuff results and alarms. All shapes are made up."""

import math
from collections.abc import Mapping

from adapter.driver import Source

Vitals = Mapping[str, float | None]

LOW_SPO2 = 90
"""The simulated monitors' alarm limit."""
CUFF_EVERY_MS = 120_000


class Cuff:
    """A simulated blood pressure cuff. It measures at intervals and repeats its last result in between."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.result: Vitals = {}
        self.measured_ms = 0

    def update(self, now_ms: int) -> None:
        if not self.result or now_ms >= self.measured_ms + CUFF_EVERY_MS:
            cuff = {name: value for name, value in self._source(now_ms).items() if name.startswith("nibp_")}
            self.result, self.measured_ms = cuff, now_ms


def is_desaturated(vitals: Vitals) -> bool:
    return (spo2 := vitals.get("spo2")) is not None and spo2 < LOW_SPO2


def has_leads_off(vitals: Vitals) -> bool:
    return vitals.get("hr", 0) is None


def curve(kind: str, vitals: Vitals, start_ms: int, rate_hz: float, count: int) -> list[float] | None:
    """Samples of `ecg` (mV), `pleth` (0 to 1), `abp` or `co2` (mmHg); None if that sensor is off."""
    per_minute, low, high, sharpness = {
        "ecg": (vitals.get("hr"), 0, 1, 200),
        "pleth": (vitals.get("spo2") and (vitals.get("pulse") or vitals.get("hr")), 0, 1, 2),
        "abp": (vitals.get("hr") or vitals.get("pulse"), vitals.get("abp_dia"), vitals.get("abp_sys"), 4),
        "co2": (vitals.get("rr"), 0, vitals.get("etco2"), 2),
    }[kind]
    if per_minute is None or low is None or high is None:
        return None
    angles = (math.pi * per_minute / 60 * (start_ms / 1000 + index / rate_hz) for index in range(count))
    return [low + (high - low) * math.sin(angle) ** sharpness for angle in angles]
