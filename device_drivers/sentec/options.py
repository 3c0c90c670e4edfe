"""The `options` table of a SenTec monitor."""

from typing import Literal

from adapter.driver import Section


class SentecOptions(Section):
    co2_unit: Literal["mmHg", "kPa"] | None = None
    """The unit on the monitor's screen. The lines do not state it, so without this their CO2 is not charted."""
