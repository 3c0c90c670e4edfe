"""What the commands that are run most often cost."""

import time
from statistics import median

from benchmarks.load import recorded
from benchmarks.report import ratio_at_most
from benchmarks.rig import Rig
from benchmarks.versions import both_versions

_BEDS = 24
_ROUNDS = 15


def commands() -> None:
    """The CPU of a command's own process, beside a daemon with 24 beds"""
    release, current = both_versions()
    with Rig(release) as earlier_rig, Rig(current) as our_rig:
        for rig in (earlier_rig, our_rig):
            rig.start_receiver()
            rig.start_daemon()
            rig.publisher.flood(recorded(_BEDS, int(time.time()), 1))
            rig.wait_until_read(_BEDS)
        for command in ("--version", "status"):
            # The versions take turns, so that a slow spell of the machine falls on both.
            rounds = [[rig.run_command(command).cpu_s * 1000 for rig in (earlier_rig, our_rig)] for _ in range(_ROUNDS)]
            earlier, ours = map(median, zip(*rounds, strict=True))
            ratio_at_most(f"ms of `vitalgate {command}`, against the first release", ours, earlier, 0.5)
