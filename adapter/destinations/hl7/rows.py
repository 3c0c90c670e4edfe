"""What all OBX segments have in common: their last fields, and the rows of PCD's device tree."""

from collections.abc import Mapping
from functools import lru_cache

from adapter.core.entities import Device, Observation
from adapter.destinations.hl7.containment import MDS_PATH, Branch, mds_code
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.hl7.syntax import Escaper

Row = tuple[str, Observation | None]
"""An OBX from OBX-2 on, with the reading that it holds, if any. The encoder numbers the rows."""


class RowWriter:
    """The base of the writers of a reading's, an event's and a waveform's rows."""

    def __init__(self, destination: Hl7Settings) -> None:
        self._destination = destination
        self._is_pcd = destination.is_pcd
        self._escape = Escaper(destination.codec)
        self._coded_type = "CWE" if destination.version == "2.6" else "CE"
        self._equipment = lru_cache(maxsize=1024)(self._name_equipment)

    def _sub_id(self, path: str, device_number: int = 1) -> str:
        """OBX-4. Plain ORU has no use for it, but version 2.3.1 requires it."""
        if self._is_pcd:
            return f"{device_number}.{path}"
        return str(device_number) if self._destination.version == "2.3.1" else ""

    def _ending(self, time: str, device: Device, operator: str = "", method: str = "") -> str:
        """The fields from OBX-12 on. Where there is no OBX-18 for the equipment, it is named as the producer."""
        equipment, operator = self._equipment(device), operator and self._escape.identifier(operator)
        if self._destination.has_obx_18:
            return f"|||{time}||{operator}|{method}|{equipment}"
        return f"|||{time}|{equipment}|{operator}|{method}".rstrip("|")

    def _tree(self, device: Device, branches: Mapping[Branch, list[Row]], device_number: int = 1) -> list[Row]:
        """One device's rows. Under PCD, each branch follows the rows that name the device and its parts."""
        if not self._is_pcd:
            return [row for rows in branches.values() for row in rows]
        rows = [self._device_row(device, device_number)]
        for branch in sorted(branches):
            rows += [(text, None) for text in self._branch_rows(branch, device_number)]
            rows += branches[branch]
        return rows

    def _device_row(self, device: Device, device_number: int) -> Row:
        return f"|{mds_code(device.kind)}|{device_number}.{MDS_PATH}|||||||X|||||||{self._equipment(device)}", None

    def _branch_rows(self, branch: Branch, device_number: int) -> list[str]:
        return [f"|{node.code}|{device_number}.{node.path}|||||||X" for node in branch]

    def _name_equipment(self, device: Device) -> str:
        name, serial = self._escape.identifier(device.name), self._escape.identifier(device.serial)
        if not self._destination.has_obx_18:
            return name
        if device.eui64:
            name += f"^^{self._escape.identifier(device.eui64)}^EUI-64"
        return f"{name}~{serial}" if serial else name
