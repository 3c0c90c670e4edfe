"""What the codes in an OBX row stand for. Labels are never read: they are translated, and some are wrong."""

import re

from adapter.driver.hl7 import Repeat, Segment
from device_drivers.hl7_monitor.messages import MonitorMessage
from device_drivers.multiparameter import terms
from device_drivers.multiparameter.terms import Term

_MDIL = re.compile(r"([0-9a-f]{4})-([0-9a-f]{4})")
_FIRST_PRIVATE_TERM = 0xF000
_SET = ("mset", "aset")
"""IHE PCD's methods for a value that a person or the device has set."""


def term(message: MonitorMessage, row: Segment) -> Term:
    system, code = _coded(row.first(3))
    if not system and message.is_pds:
        system = "mindray"
    elif not system and message.header.text(3).upper() == "NIHON KOHDEN":
        system = "nihon_kohden"
    found = terms.find_term(system, code)
    # Temperature probes share one code. The third number of OBX-4 is the channel that each is plugged into.
    if found.channel == "temp_probe" and (probe := re.fullmatch(r"\d+\.\d+\.([2-9])\.\d+", row.field(4))):
        found = found._replace(channel=f"temp_probe_{probe[1]}")
    for system, method in map(_coded, row.repeats(17)):
        if method in _SET:
            return terms.as_setting(found)
        if system == "mdc":
            found = terms.by_source(found, method)
    return found


def unit(row: Segment) -> str:
    """The unit in OBX-6. Empty if the monitor states none."""
    system, code = _coded(row.first(6))
    return terms.mdc_unit(code) if system == "mdc" else row.text(6)


def _coded(field: Repeat) -> tuple[str, str]:
    """A coded field's system and code. Philips' MDIL spells an MDC code as its partition and term, in hex."""
    code, system = field.text(1).lower(), field.text(3).lower()
    if system == "mdil" and (match := _MDIL.fullmatch(code)):
        partition, number = (int(part, 16) for part in match.groups())
        return ("mdc", str(partition << 16 | number)) if number < _FIRST_PRIVATE_TERM else ("philips", code)
    return system, code
