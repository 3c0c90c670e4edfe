"""Where a measurement sits in PCD's tree of device (MDS), subsystem (VMD), channel and metric: OBX-4.

The paths here lack their first number, which counts the devices in a message.
"""

from functools import cache
from typing import NamedTuple
from zlib import crc32

from adapter.core.catalogue import Channel
from adapter.core.model import DeviceKind
from adapter.core.shipped import shipped_table

MDS_PATH = "0.0.0"


class Node(NamedTuple):
    path: str
    code: str


Branch = tuple[Node, ...]
"""The nodes between the device and a metric."""


@cache
def mds_code(kind: DeviceKind) -> str:
    """The code that names a kind of device."""
    codes = {row["kind"]: f"{row['mds']}^{row['mds_refid']}^MDC" for row in shipped_table("device-kinds.csv")}
    return codes[kind]


def branch_of(channel: Channel) -> Branch:
    return _branches().get(channel.subsystem) or _branches()["general"]


def path_of(channel: Channel) -> str:
    """A channel's path, which does not depend on the other channels in the message."""
    metric = channel.mdc.code if channel.mdc else crc32(channel.name.encode()) >> 1  # receivers read a signed 32 bits
    return f"{branch_of(channel)[-1].path.removesuffix('.0')}.{metric}"


@cache
def _branches() -> dict[str, Branch]:
    return {
        row["subsystem"]: tuple(
            Node(f"{row['number']}.{depth}.0", f"{row[level]}^{row[f'{level}_refid']}^MDC")
            for depth, level in enumerate(("vmd", "channel"))
            if row[level]
        )
        for row in shipped_table("containment.csv")
    }
