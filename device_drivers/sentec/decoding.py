"""Reads one line of online text: a time, five columns and any status codes.

That `SO` means "sensor off" is inferred from the dashes that came with it. The units of the pulsation index and of the
heating power are not known, so they have no channel.
"""

import re
from datetime import datetime

from msgspec.structs import replace

from adapter.driver import Fault, Output, shipped_table
from device_drivers.toolbox.conditions import Condition, alarms_under, load_conditions, readings_under

CLOCK = "%Y-%m-%d %H:%M:%S"
BANNER = "***SENTEC DIGITAL MONITOR ON-LINE DATA***"
UNIT_NOT_STATED = "(unit not stated)"
"""Intake cannot convert this, so it counts the value and does not chart it."""

_COLUMNS = shipped_table("devices/sentec-columns.csv")
_CONDITIONS = load_conditions("devices/sentec-status.csv")
_NO_VALUE = ("u", "i", "---", "-/-")
_DOUBTFUL = "?"
_LINE = re.compile(
    r"(?P<time>\d{4}-\d\d-\d\d\s+\d\d:\d\d:\d\d)"
    + "".join(rf"\s+(?P<{each['channel']}>{each['form']}\??|{'|'.join(_NO_VALUE)})" for each in _COLUMNS)
    + r"(?P<status>(?:[\s,]+[A-Z][A-Z0-9]{1,3})*)",
    re.ASCII,
)


def decode_line(raw: bytes, co2_unit: str | None) -> list[Output]:
    line = raw.decode("utf-8-sig", "replace").strip()
    if not line or line == BANNER or line.startswith("/"):  # a reply to a command starts with a slash
        return []
    if not (match := _LINE.fullmatch(line)):
        return [Fault("not a whole data line")]
    texts = {column["channel"]: match[column["channel"]] for column in _COLUMNS}
    values = {name: None if text in _NO_VALUE else float(text.rstrip(_DOUBTFUL)) for name, text in texts.items()}
    codes = match["status"].replace(",", " ").split()
    conditions = [_CONDITIONS.get(code, Condition("unknown status code")) for code in codes]
    conditions += [Condition(f"{name} doubtful") for name, text in texts.items() if text.endswith(_DOUBTFUL)]
    if not co2_unit:
        conditions.append(Condition("tcpco2 needs the option co2_unit"))
    time = _time(match["time"])
    readings = replace(readings_under(conditions, values, time), units={"tcpco2": co2_unit or UNIT_NOT_STATED})
    return [readings, alarms_under(conditions, time)]


def _time(text: str) -> datetime | None:
    try:
        return datetime.strptime(text, CLOCK)
    except ValueError:
        return None  # an unset clock does not spoil live values
