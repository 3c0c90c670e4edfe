"""Where a measurement sits in PCD's tree of device (MDS), subsystem (VMD), channel and metric: OBX-4."""

from functools import cache
from typing import NamedTuple
from zlib import crc32

from adapter.core.catalogue import Channel
from adapter.core.shipped import shipped_table


class Node(NamedTuple):
    path: str
    code: str


MDS = Node("1.0.0.0", "69965^MDC_DEV_MON_PHYSIO_MULTI_PARAM_MDS^MDC")

Branch = tuple[Node, ...]
"""The nodes between the device and a metric."""


def branch_of(channel: Channel) -> Branch:
    return _branches().get(channel.subsystem) or _branches()["general"]


def path_of(channel: Channel) -> str:
    """The same in every message, whichever other channels are in it."""
    metric = channel.mdc.code if channel.mdc else crc32(channel.name.encode()) >> 1  # receivers read a signed 32 bits
    return f"{branch_of(channel)[-1].path.removesuffix('.0')}.{metric}"


@cache
def _branches() -> dict[str, Branch]:
    return {
        row["subsystem"]: tuple(
            Node(f"1.{row['number']}.{depth}.0", f"{row[level]}^{row[f'{level}_refid']}^MDC")
            for depth, level in enumerate(("vmd", "channel"))
            if row[level]
        )
        for row in shipped_table("containment.csv")
    }
