"""The `options` table of a `draeger-medibus` device."""

from pydantic import Field, field_validator

from adapter.driver import Duration, Section
from device_drivers.draeger_medibus.decoding import Variant
from device_drivers.draeger_medibus.realtime import CURVE_CODES, MAX_STREAMS


class MedibusOptions(Section):
    variant: Variant | None = None
    """Overrides what the device's id says."""
    poll_interval: Duration = Field(1000, ge=500)
    waveforms: tuple[str, ...] = Field((), max_length=MAX_STREAMS)
    """The curves to ask for. With `listen_only`: those that the other host asks for, in its order.

    Three curves at 50 Hz take 350 of the 872 bytes a second that 9600 baud with parity carries.
    """

    @field_validator("waveforms")
    @classmethod
    def _are_curves(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.lower() for name in names)
        if unknown := [name for name in names if name not in CURVE_CODES]:
            raise ValueError(f"unknown waveform {unknown[0]!r}; choose from {', '.join(CURVE_CODES)}")
        if len(set(names)) < len(names):
            raise ValueError("name each waveform once")
        return names
