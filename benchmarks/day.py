"""What a day costs a small ward in memory, disk space and writes to the disk."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load import recorded
from benchmarks.report import at_most, figure, ratio_at_most
from benchmarks.rig import Rig, usage_once_idle, wait_for
from benchmarks.versions import Version, both_versions

BEDS = 24
_LIVE_MINUTES = 11
"""Long enough for a checkpoint of the log, and for each of the daemon's periodic saves."""


def day() -> None:
    """24 hours of sample time for 24 beds"""
    with Rig() as rig:
        receiver = rig.start_receiver()
        rig.start_daemon()
        first_s, memory_mb = int(time.time()) - 24 * 3600, []
        for hour in range(24):
            rig.publisher.flood(recorded(BEDS, first_s + hour * 3600, 3600))
            rig.wait_until_read(BEDS * 3600 * (hour + 1))
            memory_mb.append(rig.usage().memory_mb)
        wait_for(lambda: receiver.tally().distinct == BEDS * 24 * 60, at_most_s=30)
        ratio_at_most("MB of memory, at most against after the first hour", max(memory_mb), memory_mb[0], 1.05)
        figure("kept in the store, a bed and day", f"{rig.status()['store']['used_bytes'] / BEDS / 1e6:.1f} MB")


def writes() -> None:
    """24 beds live for 11 minutes, each charted at its own second"""
    with ThreadPoolExecutor() as pool:  # bytes are counted, so the two versions can run side by side
        earlier, ours = pool.map(_written_mb_a_bed_and_day, both_versions())
    at_most("written to disk, a bed and day", ours, 20, "MB", earlier)


def _written_mb_a_bed_and_day(version: Version) -> float:
    """This runs live, since a replay would share each commit among many messages."""
    with Rig(version) as rig:
        rig.start_receiver()
        rig.start_daemon()
        now_s = int(time.time())
        for bed in range(BEDS):
            rig.publisher.flood(message for message in recorded(BEDS, now_s - bed * 60 // BEDS, 1) if message[0] == bed)
        rig.wait_until_read(BEDS)
        before = usage_once_idle(rig.daemon.pid)
        rig.publisher.live(BEDS, 60 * _LIVE_MINUTES)
        return (rig.usage().written_bytes - before.written_bytes) / 1e6 / BEDS / _LIVE_MINUTES * 24 * 60
