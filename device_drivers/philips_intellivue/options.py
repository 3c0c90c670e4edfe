"""The device's `options` table."""

from pydantic import field_validator

from adapter.driver import Section
from device_drivers.multiparameter.options import known_waveforms
from device_drivers.philips_intellivue.codes import WAVE_IDS


class IntellivueOptions(Section):
    waveforms: tuple[str, ...] = ("ecg_ii", "pleth", "abp", "art_wave", "co2")

    @field_validator("waveforms")
    @classmethod
    def _are_known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return known_waveforms(names, WAVE_IDS)
