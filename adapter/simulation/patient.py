"""A made-up adult for demos and simulators. Its values depend on the seed and the time alone."""

import math
from random import Random

from adapter.core.times import MINUTE, SECOND
from adapter.driver import Source

CUFF_EVERY_MS = 3 * MINUTE
DESATURATION_EVERY_MS = 4 * MINUTE

# Channel: the middle, how far it strays either way, and its decimals.
_RESTING = {
    "hr": (76, 10, 0),
    "spo2": (97, 2, 0),
    "rr": (15, 3, 0),
    "etco2": (37, 3, 0),
    "temp": (36.9, 0.3, 1),
    "abp_sys": (120, 12, 0),
    "abp_dia": (72, 7, 0),
}
_LOWEST_SPO2 = 84
# Around the moment at which SpO2 passes below 90: the fall before it, the time below, the recovery after.
_FALL_MS, _LOW_MS, _RECOVERY_MS = 5 * SECOND, 25 * SECOND, 5 * SECOND


def synthetic(seed: int = 0, desaturation_at_ms: int | None = None) -> Source:
    """A stable patient. If asked, SpO2 is below 90 for 25 s from `desaturation_at_ms`, and again every 4 minutes."""
    random = Random(seed)
    phases = {channel: [random.uniform(0, math.tau) for _ in range(3)] for channel in _RESTING}

    def resting(channel: str, now_ms: int) -> float:
        middle, swing, decimals = _RESTING[channel]
        waves = zip((0.6, 0.3, 0.1), (610_000, 97_000, 13_000), phases[channel], strict=True)
        drift = sum(share * math.sin(math.tau * now_ms / period + phase) for share, period, phase in waves)
        return round(middle + swing * drift, decimals)

    def values_at(now_ms: int) -> dict[str, float]:
        values = {channel: resting(channel, now_ms) for channel in _RESTING}
        values["pulse"] = resting("hr", now_ms - 2 * SECOND)
        values["abp_mean"] = _mean_pressure(values["abp_sys"], values["abp_dia"])

        cuffs = now_ms // CUFF_EVERY_MS
        # Odd and even by turns: a cuff result counts as new only when it differs from the last.
        values["nibp_sys"] = resting("abp_sys", cuffs * CUFF_EVERY_MS) // 2 * 2 - cuffs % 2
        values["nibp_dia"] = resting("abp_dia", cuffs * CUFF_EVERY_MS) // 2 * 2 + cuffs % 2
        values["nibp_mean"] = _mean_pressure(values["nibp_sys"], values["nibp_dia"])

        if desaturation_at_ms is not None and now_ms >= desaturation_at_ms - _FALL_MS:
            values["spo2"] = _desaturated(values["spo2"], now_ms - desaturation_at_ms)
        return values

    return values_at


def _mean_pressure(systolic: float, diastolic: float) -> float:
    return round((systolic + 2 * diastolic) / 3, 0)


def _desaturated(resting: float, since_first_ms: int) -> float:
    since_ms = (since_first_ms + _FALL_MS) % DESATURATION_EVERY_MS - _FALL_MS
    if 0 <= since_ms < _LOW_MS:
        return round(89 - (89 - _LOWEST_SPO2) * math.sin(math.pi * since_ms / _LOW_MS), 0)
    recovered = -since_ms / _FALL_MS if since_ms < 0 else (since_ms - _LOW_MS) / _RECOVERY_MS
    return round(90 + (resting - 90) * min(recovered, 1), 0)
