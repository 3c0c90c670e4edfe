"""What the codes in OBX-3 and OBX-6 stand for. Labels are never read: they are translated, and some are wrong."""

import re
from typing import NamedTuple

from adapter.driver import shipped_table
from device_drivers.hl7_monitor.framing import Message, Segment

_MDIL = re.compile(r"([0-9a-f]{4})-([0-9a-f]{4})")
_FIRST_PRIVATE_TERM = 0xF000


class Term(NamedTuple):
    rank: int
    """Of two terms for one channel, the one with the lower rank gets it."""
    channel: str
    otherwise: str = ""
    """Its name when another term has taken the channel."""
    unit: str = ""
    """Applies when the monitor states none."""
    episodic: bool = False


_TERMS = {
    (row["system"], row["code"]): Term(rank, row["channel"], row["otherwise"], row["unit"], bool(row["episodic"]))
    for rank, row in enumerate(shipped_table("devices/hl7-monitor-codes.csv"))
}
_MDC_UNITS = {row["mdc_unit"]: row["unit"] for row in shipped_table("channels.csv") if row["mdc_unit"]} | {
    row["mdc"]: row["ucum"] for row in shipped_table("units.csv") if row["mdc"]
}


def term(message: Message, row: Segment) -> Term:
    system, code = _coded(row, 3)
    if not system and message.is_pds:
        system = "mindray"
    elif not system and message.header.component(3).upper() == "NIHON KOHDEN":
        system = "nihon_kohden"
    if found := _TERMS.get((system, code)):
        # Temperature probes share one code. The third number of OBX-4 is the channel that each is plugged into.
        probe = re.fullmatch(r"\d+\.\d+\.([2-9])\.\d+", row.field(4)) if found.channel == "temp_probe" else None
        return found._replace(channel=f"temp_probe_{probe[1]}") if probe else found
    if system == "mdc" and code.isdecimal():
        return Term(len(_TERMS), f"mdc:{code[:12]}")
    return Term(len(_TERMS), re.sub(r"[^a-z0-9]+", "_", f"{system or 'local'}_{code}")[:40])


def unit(row: Segment) -> str:
    """Empty if the monitor states none."""
    system, code = _coded(row, 6)
    if system == "mdc":
        return _MDC_UNITS.get(code, f"mdc:{code}")
    return row.component(6)


def _coded(row: Segment, field: int) -> tuple[str, str]:
    code, system = row.component(field).lower(), row.component(field, 3).lower()
    if system == "mdil" and (match := _MDIL.fullmatch(code)):
        partition, number = (int(part, 16) for part in match.groups())
        return ("mdc", str(partition << 16 | number)) if number < _FIRST_PRIVATE_TERM else ("philips", code)
    return system, code
