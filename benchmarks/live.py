"""Beds that send in real time."""

import time
from statistics import median, quantiles

from adapter.core.settings import parse_section, read_toml
from adapter.service.config import Config
from adapter.simulation.patient import synthetic
from adapter.simulation.player import Player
from benchmarks.backlog import fill
from benchmarks.load import recorded
from benchmarks.report import figure, require, target
from benchmarks.rig import Rig, wait_for

_HOLD_S = 15
"""Of the `adult` pack's desaturation."""
_SERIAL_DRIVERS = {
    "philips-intellivue": "",
    "ge-s5": "",
    "draeger-medibus": 'options.waveforms = ["paw", "flow", "co2"]',
}


def latency() -> None:
    """From the deciding sample's publication to the event at the receiver: 500 beds live, each desaturating once"""
    for label, queued in (("idle queue", 0), ("while a backlog drains", 400_000)):
        delays_ms = _event_delays_ms(queued)
        p99 = quantiles(delays_ms, n=100, method="inclusive")[98]
        target(f"p99, {label} (median {median(delays_ms):.1f} ms)", f"{p99:.1f} ms", "at most 50", p99 <= 50)


def hospital(beds: int = 1000, seconds: int = 600) -> None:
    """1,000 beds live at 1 Hz for 10 minutes, on one core"""
    with Rig() as rig:
        receiver = rig.start_receiver()
        rig.start_daemon()
        before = rig.usage()
        rig.publisher.live(beds, seconds)
        ended_s = time.monotonic()
        wait_for(lambda: rig.messages_read() == beds * seconds, every_s=0.05, at_most_s=60)
        lag_s, after = time.monotonic() - ended_s, rig.usage()
        wait_for(lambda: not rig.status()["destinations"]["engine"]["queued"])
        lost = beds * seconds // 60 - receiver.tally().distinct
        share = (after.cpu_s - before.cpu_s) / seconds
        target("share of the core", f"{share:.0%}, {after.peak_mb:.0f} MB", "keeps up", lag_s < 1)
        target("messages lost", str(lost), "none", not lost)


def serial(count: int = 16, seconds: int = 60) -> None:
    """16 simulated Philips, GE and Dräger devices with waveforms, on pseudo-terminals, for a minute"""
    drivers = list(_SERIAL_DRIVERS.items())
    with Rig() as rig:
        entries = rig.folder / "devices.toml"
        entries.write_text(
            "\n".join(
                f'[devices.d{n}]\ndriver = "{driver}"\nurl = "{rig.folder}/tty{n}"\nbed = "ICU^{n}"\n{options}'
                for n, (driver, options) in zip(range(count), drivers * count, strict=False)
            )
        )
        devices = parse_section(Config, read_toml(entries), entries).devices.values()
        players = [rig.enter_context(Player(device, synthetic(n), pty=True)) for n, device in enumerate(devices)]
        rig.start_receiver()
        rig.start_daemon(devices=entries.read_text())
        wait_for(lambda: all(device["state"] == "live" for device in rig.status()["devices"].values()), at_most_s=30)
        before = rig.usage()
        time.sleep(seconds)
        after = rig.usage()
        share = (after.cpu_s - before.cpu_s) / seconds
        require(all(device["state"] == "live" for device in rig.status()["devices"].values()), "a device dropped out")
        missed = [complaint for player in players for complaint in player.complaints]
        target("share of a core", f"{share:.1%}, {after.peak_mb:.0f} MB", "at most 25%", share <= 0.25)
        target("missed keep-alives and other complaints", str(missed or 0), "none", not missed)


def day(beds: int = 24) -> None:
    """24 hours of sample time for 24 beds; then the same beds live, for the disk writes"""
    with Rig() as rig:
        receiver = rig.start_receiver()
        rig.start_daemon()
        first_s, memory_mb = int(time.time()) - 24 * 3600, []
        for hour in range(24):
            rig.publisher.flood(recorded(beds, first_s + hour * 3600, 3600))
            rig.wait_until_read(beds * 3600 * (hour + 1))
            memory_mb.append(rig.usage().memory_mb)
        wait_for(lambda: receiver.tally().distinct == beds * 24 * 60, at_most_s=30)
        growth = f"{memory_mb[0]:.1f} -> {memory_mb[-1]:.1f} MB"
        target("memory after the first and the last hour", growth, "within 5%", max(memory_mb) <= 1.05 * memory_mb[0])
        figure("kept in the store, a bed and day", f"{rig.status()['store']['used_bytes'] / beds / 1e6:.1f} MB")
    figure("written to disk live, a bed and day", f"{_written_a_bed_and_day(beds) / 1e6:.0f} MB")


def _written_a_bed_and_day(beds: int, minutes: int = 2) -> float:
    """A replay shares each commit among many messages, so this runs live, with every bed on its own second."""
    with Rig() as rig:
        rig.start_receiver()
        rig.start_daemon()
        now_s = int(time.time())
        for bed in range(beds):
            rig.publisher.flood(message for message in recorded(beds, now_s - bed * 60 // beds, 1) if message[0] == bed)
        rig.wait_until_read(beds)
        before = rig.usage()
        rig.publisher.live(beds, 60 * minutes)
        return (rig.usage().written_bytes - before.written_bytes) / beds / minutes * 24 * 60


def _event_delays_ms(queued: int, beds: int = 500, spread_s: int = 20) -> list[float]:
    decided_s: dict[bytes, float] = {}

    def desaturate(bed: int, second: int, payload: dict[str, float]) -> None:
        low_for_s = second - 1 - bed % spread_s
        if low_for_s >= 0:
            payload["spo2"] = 85
        if low_for_s == _HOLD_S:
            decided_s[b"ICU^%d" % bed] = time.monotonic()

    with Rig() as rig:
        fill(rig.state_dir, queued)
        receiver = rig.start_receiver()
        rig.start_daemon()
        rig.publisher.live(beds, spread_s + _HOLD_S + 2, desaturate)
        require(not queued or rig.status()["destinations"]["engine"]["queued"] > 0, "the backlog drained too soon")
        wait_for(lambda: len(receiver.tally().event_starts) == beds, at_most_s=30)
        return [(came_s - decided_s[bed]) * 1000 for bed, came_s in receiver.tally().event_starts]
