"""Units of measure, from `mappings/units.csv`. One is converted into another only within its dimension."""

from dataclasses import dataclass
from functools import cache

from adapter.core.shipped import shipped_table


@dataclass(frozen=True, slots=True)
class Mdc:
    """An ISO/IEEE 11073-10101 term."""

    code: str
    refid: str

    @classmethod
    def of(cls, code: str, refid: str) -> "Mdc | None":
        return cls(code, refid) if code else None


@dataclass(frozen=True, slots=True)
class Unit:
    ucum: str
    label: str
    dimension: str
    factor: float = 1
    offset: float = 0
    mdc: Mdc | None = None

    def converts_to(self, other: "Unit") -> bool:
        return self.dimension == other.dimension

    def convert(self, value: float, to: "Unit") -> float:
        return (value + self.offset) * self.factor / to.factor - to.offset


def find_unit(spelling: str) -> Unit | None:
    """The unit with this UCUM code, label or alias, in any letter case."""
    return _by_spelling().get(spelling.replace(" ", "").casefold())


@cache
def _by_spelling() -> dict[str, Unit]:
    units = {}
    for row in shipped_table("units.csv"):
        mdc = Mdc.of(row["mdc"], row["mdc_refid"])
        unit = Unit(row["ucum"], row["label"], row["dimension"], float(row["factor"]), float(row["offset"]), mdc)
        for spelling in (unit.ucum, unit.label, *row["aliases"].split()):
            units[spelling.casefold()] = unit
    return units
