"""What the Servo's channel numbers and codes mean. One number can mean different things in the two dialects."""

from dataclasses import dataclass
from typing import Literal

from adapter.driver import shipped_table

Dialect = Literal["sci", "cie"]
Group = Literal["settings", "breath", "alarms", "curves"]
"""The ventilator keeps one list of channels for each group, and sends their values in that order, unlabelled."""

DIALECTS: tuple[Dialect, ...] = ("sci", "cie")
MODELS: dict[str, Dialect] = {"u": "sci", "n": "sci", "air": "sci", "c": "sci", "i": "cie", "s": "cie"}
NEWEST_VERSION: dict[Dialect, str] = {"sci": "0010", "cie": "005"}
"""The newest protocol versions that the tables describe."""
ANY_ALARM = 999


@dataclass(frozen=True)
class Scale:
    gain: float
    offset: float
    unit: str

    def value(self, raw: int) -> float:
        return round(raw * self.gain - self.offset, 4)

    def raw(self, value: float) -> int:
        return round((value + self.offset) / self.gain)


VALUES = {
    dialect: {
        int(row["number"]): row
        for row in shipped_table("devices/getinge-servo-values.csv")
        if row["dialect"] == dialect
    }
    for dialect in DIALECTS
}
FIXED_SCALES = {
    dialect: {
        number: Scale(float(row["gain"]), float(row["offset"]), row["unit"])
        for number, row in rows.items()
        if row["gain"]
    }
    for dialect, rows in VALUES.items()
}
"""The scales that no protocol version changes. They serve only where the ventilator cannot be asked."""
ALARMS = {
    dialect: {int(row[dialect]): row for row in shipped_table("devices/getinge-servo-alarms.csv") if row[dialect]}
    for dialect in DIALECTS
}
MODES = {
    dialect: {
        int(row[dialect]): row["mode"] for row in shipped_table("devices/getinge-servo-modes.csv") if row[dialect]
    }
    for dialect in DIALECTS
}
UNITS = {row["code"]: row["unit"] for row in shipped_table("devices/getinge-servo-units.csv")}


def numbers(dialect: Dialect, group: Group) -> list[int]:
    """The channels of a group that the tables know."""
    if group == "alarms":
        return list(ALARMS[dialect])
    return [number for number, row in VALUES[dialect].items() if row["group"] == group]
