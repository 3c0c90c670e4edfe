"""The `options` table of an `hl7-monitor` device."""

import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from adapter.driver import Section

FIELD_NAME = re.compile(r"(MSH|PID|PV1|ORC|OBR|OBX)-([1-9]\d?)(?:\.([1-9]\d?))?(?:\.([1-9]\d?))?", re.ASCII)


def _field_name(given: str) -> str:
    if not FIELD_NAME.fullmatch(name := given.strip().upper()):
        raise ValueError('name a field of MSH, PID, PV1, ORC, OBR or OBX, such as "PV1-3.3" or "OBX-18.1"')
    return name


def _charset(name: str) -> str:
    with suppress(LookupError, ValueError):
        if b"MSH|^~\\&\xff".decode(name, "replace").startswith("MSH|^~\\&"):
            return name
    raise ValueError('name a character set that extends ASCII, such as "utf-8" or "cp1251"')


class Hl7MonitorOptions(Section):
    family: Literal["mindray-pds", "mindray-pcd", "nihon-kohden", "philips"] | None = None
    """Each message shows its own family. Only `mindray-pds` must be asked before it speaks."""
    monitor_bed: str | None = Field(None, pattern=r"[^\s^]", coerce_numbers_to_str=True)
    """The bed as the monitor names it in PV1-3. Messages about any other are skipped."""
    device_field: Annotated[str, AfterValidator(_field_name)] | None = None
    """The field that tells a central station's monitors apart, and fills `{device}`."""
    spot: bool = False
    """Every report is one single measurement, whether or not OBR-4 says so."""
    charset: Annotated[str, AfterValidator(_charset)] | None = None
    """For messages that name none in MSH-18."""
