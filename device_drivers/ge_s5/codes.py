"""The vendor's layouts and code tables, from `mappings/devices/`."""

from typing import NamedTuple

from adapter.driver import shipped_table


class Field(NamedTuple):
    position: int
    channel: str
    """`{label}` stands for the name of its group's label."""
    counts_per_unit: int
    unit: str


class Layout(NamedTuple):
    """Where a group of values lies."""

    data_class: int
    offset: int
    name: str
    void_if_status: int
    fields: list[Field]


class Wave(NamedTuple):
    name: str
    rate_hz: int
    counts_per_unit: int
    unit: str


def _table(name: str) -> list[dict[str, str]]:
    return shipped_table(f"devices/ge-s5-{name}.csv")


_FIELDS = [
    (row["group"], Field(int(row["index"]), row["channel"], int(row["counts_per_unit"]), row["unit"]))
    for row in _table("numerics")
]
LAYOUTS = [
    Layout(
        int(row["class"]),
        int(row["offset"]),
        row["group"],
        int(row["void_if_status"], 16),
        [field for group, field in _FIELDS if group == row["group"]],
    )
    for row in _table("groups")
]
WAVES = {
    int(row["type"]): Wave(row["name"], int(row["rate_hz"]), int(row["counts_per_unit"]), row["unit"])
    for row in _table("waves")
}
WAVE_TYPES = {wave.name: wave_type for wave_type, wave in WAVES.items()}
_LABELS = {(row["list"], int(row["code"])): row["name"] for row in _table("labels")}


def label_names(kind: str) -> list[str]:
    return [name for (its_kind, _), name in _LABELS.items() if its_kind == kind]


def label_name(kind: str, code: int) -> str:
    return _LABELS.get((kind, code)) or f"{kind}_label{code}"
