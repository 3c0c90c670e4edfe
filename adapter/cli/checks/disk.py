"""Whether the disk has the room that the configuration counts on."""

from collections.abc import Iterator

from adapter.cli.checks.finding import Finding
from adapter.service.config import Config
from adapter.store.database import FILE
from adapter.store.space import room_bytes


def disk_findings(config: Config) -> Iterator[Finding]:
    room, wanted = room_bytes(config.state_dir / FILE), config.store.max_size
    if room < wanted:
        text = f"the disk of {config.state_dir} has room for {room / 1e6:.0f} MB, not {wanted / 1e6:g} MB"
        yield Finding("warning", "store.max_size", f"{text}; the oldest vitals are given up when that is used")
