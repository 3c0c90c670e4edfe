"""The `options` table of an `hl7-monitor` device."""

from typing import Literal

from pydantic import Field

from adapter.driver import Section


class Hl7MonitorOptions(Section):
    family: Literal["mindray-pds", "mindray-pcd", "nihon-kohden", "philips"] | None = None
    """Each message shows its own family. Only `mindray-pds` must be asked before it speaks."""
    monitor_bed: str | None = Field(None, pattern=r"[^\s^]", coerce_numbers_to_str=True)
    """The bed as the monitor names it in PV1-3. Messages about any other are skipped."""
