"""The `options` table of a `puritan-bennett` device."""

from typing import Literal

from pydantic import Field

from adapter.driver import Duration, Section


class PuritanBennettOptions(Section):
    port: Literal["dci", "waveform"] = "dci"
    """What the ventilator's port is set to. A waveform port is not polled."""
    request: Literal["SNDF", "SNDA"] = "SNDF"
    poll_interval: Duration = Field(2000, ge=2000)
    """A reply to SNDF takes 1.3 s at 9600 baud."""
