"""What the commands that are run most often cost."""

import time
from statistics import median

from benchmarks.load import recorded
from benchmarks.report import ratio_at_most
from benchmarks.rig import Rig
from benchmarks.versions import Version, both_versions

_COMMANDS = ("--version", "status")


def commands() -> None:
    """The CPU of a command's own process, beside a daemon with 24 beds"""
    earlier, ours = map(_cpu_ms, both_versions())
    for command in _COMMANDS:
        ratio_at_most(f"ms of `vitalgate {command}`, against the first release", ours[command], earlier[command], 0.5)


def _cpu_ms(version: Version, beds: int = 24) -> dict[str, float]:
    with Rig(version) as rig:
        rig.start_receiver()
        rig.start_daemon()
        rig.publisher.flood(recorded(beds, int(time.time()), 1))
        rig.wait_until_read(beds)
        return {command: median(rig.run_command(command).cpu_s for _ in range(7)) * 1000 for command in _COMMANDS}
