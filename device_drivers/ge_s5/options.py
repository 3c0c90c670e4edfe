"""The device's `options` table."""

from pydantic import field_validator

from adapter.driver import Section
from device_drivers.ge_s5.codes import WAVE_TYPES, WAVES
from device_drivers.multiparameter.options import known_waveforms

MOST_WAVES = 8
MOST_SAMPLES_A_SECOND = 600
"""A monitor silently leaves out the excess."""


class S5Options(Section):
    waveforms: tuple[str, ...] = ("ecg1", "pleth", "pressure1", "co2")

    @field_validator("waveforms")
    @classmethod
    def _fit_the_line(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = known_waveforms(names, WAVE_TYPES)
        rate_hz = sum(WAVES[WAVE_TYPES[name]].rate_hz for name in names)
        if len(names) > MOST_WAVES or rate_hz > MOST_SAMPLES_A_SECOND:
            raise ValueError(
                f"{len(names)} waveforms with {rate_hz} samples a second; "
                f"the monitor sends at most {MOST_WAVES} with {MOST_SAMPLES_A_SECOND}"
            )
        return names
