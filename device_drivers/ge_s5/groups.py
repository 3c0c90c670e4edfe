"""The groups of values in a numerics record, each from one of the monitor's modules."""

import struct
from dataclasses import dataclass

from device_drivers.ge_s5 import codes
from device_drivers.ge_s5.conversation import DISPLAYED_VALUES
from device_drivers.ge_s5.framing import Record

BASIC_CLASS = 0
PRESENT, ACTIVE = 1, 2
SUBRECORD = struct.Struct("<4x270s2xH")
_HIGHEST_CODE = -32001


@dataclass(frozen=True, slots=True)
class Group:
    layout: codes.Layout
    status: int
    label: int
    counts: tuple[int, ...]

    @property
    def is_present(self) -> bool:
        return bool(self.status & PRESENT)

    @property
    def is_measuring(self) -> bool:
        return self.status & (PRESENT | ACTIVE | self.layout.void_if_status) == PRESENT | ACTIVE

    def value(self, position: int, counts_per_unit: int = 1) -> float | None:
        return scaled(self.counts[position], counts_per_unit) if self.is_measuring else None

    def numerics(self) -> dict[str, tuple[float | None, str]]:
        """Value and unit by channel. The label names a site or an agent; the group's place never does."""
        label = codes.label_name(self.layout.name, self.label)
        return {
            channel.format(label=label): (self.value(position, counts_per_unit), unit)
            for position, channel, counts_per_unit, unit in self.layout.fields
        }


def scaled(count: int, counts_per_unit: int = 1) -> float | None:
    return count / counts_per_unit if count > _HIGHEST_CODE else None


def read_classes(record: Record) -> dict[int, bytes]:
    """The displayed values by class, which each subrecord states: a monitor leaves out those that it lacks."""
    subrecords = [SUBRECORD.unpack_from(data) for kind, data in record.subrecords if kind == DISPLAYED_VALUES]
    return {tail >> 8 & 0xF: data for data, tail in subrecords}


def read_groups(classes: dict[int, bytes]) -> list[Group]:
    groups = []
    for layout in codes.LAYOUTS:
        if data := classes.get(layout.data_class):
            status, label, *counts = struct.unpack_from(f"<IH{layout.fields[-1].position + 1}h", data, layout.offset)
            groups.append(Group(layout, status, label, tuple(counts)))
    return groups
