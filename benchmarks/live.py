"""Beds that send in real time."""

import time

from adapter.core.settings import parse_section, read_toml
from adapter.service.config import Config
from adapter.simulation.patient import synthetic
from adapter.simulation.player import Player
from benchmarks.load import vitals
from benchmarks.report import require, target
from benchmarks.rig import Rig, free_port, usage_once_idle, wait_for

_CENTRAL_STATION = """
[devices."{{device}}"]
driver = "hl7-monitor"
url = "listen://127.0.0.1:{port}"
bed = "ICU^{{device}}"
options.device_field = "PV1-3.3"
"""
_MDC_TERMS_AND_UNITS = {
    "hr": (147842, 264864),
    "pulse": (149530, 264864),
    "spo2": (150456, 262688),
    "rr": (151562, 264928),
    "etco2": (151708, 266016),
    "temp": (150364, 268192),
    "abp_sys": (150037, 266016),
    "abp_mean": (150039, 266016),
}
_SERIAL_DRIVERS = {
    "philips-intellivue": "",
    "ge-s5": "",
    "draeger-medibus": 'options.waveforms = ["paw", "flow", "co2"]',
}


def hospital(beds: int = 1000, seconds: int = 60) -> None:
    """1,000 beds live at 1 Hz for a minute, on one core"""
    with Rig() as rig:
        receiver = rig.start_receiver()
        rig.start_daemon()
        before = rig.usage()
        rig.publisher.live(beds, seconds)
        ended_s = time.monotonic()
        wait_for(lambda: rig.messages_read() == beds * seconds, every_s=0.05, at_most_s=60)
        lag_s, after = time.monotonic() - ended_s, rig.usage()
        wait_for(lambda: not rig.queued())
        lost = beds * seconds // 60 - receiver.tally().distinct
        share = (after.cpu_s - before.cpu_s) / seconds
        target("share of the core", f"{share:.0%}, {after.peak_mb:.0f} MB", "keeps up", lag_s < 1)
        target("messages lost", str(lost), "none", not lost)


def serial(count: int = 16, seconds: int = 20) -> None:
    """16 simulated Philips, GE and Dräger devices with waveforms, on pseudo-terminals, for 20 s"""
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


def central(beds: int = 200, seconds: int = 30) -> None:
    """200 beds of one central station, each sending an HL7 message a second over one connection"""
    with Rig() as rig:
        receiver, port = rig.start_receiver(), free_port()
        rig.start_daemon(devices=_CENTRAL_STATION.format(port=port))
        station, before = rig.connect(port), usage_once_idle(rig.daemon.pid)
        first_s = int(time.time()) + 1
        for time_s in range(first_s, first_s + seconds):
            for bed in range(beds):
                time.sleep(max(0, time_s + bed / beds - time.time()))
                station.send(_monitor_report(bed, time_s))
        taken_s = time.time() - first_s
        share = (rig.usage().cpu_s - before.cpu_s) / seconds
        require(receiver.tally().distinct == beds and rig.messages_read() == beds * seconds, "not all was read")
        target("share of a core", f"{share:.0%}", "under 50%, and keeps up", share < 0.5 and taken_s < seconds + 1)


def _monitor_report(bed: int, time_s: int) -> bytes:
    at, values = time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(time_s)), vitals(bed, time_s)
    head = f"MSH|^~\\&|CENTRAL||||{at}||ORU^R01|{bed}-{time_s}|P|2.6\rPV1||I|ICU^^{bed}\rOBR|||||||{at}\r"
    rows = (
        f"OBX||NM|{code}^^MDC|1.1.1.{code}|{values[channel]:g}|{unit}^^MDC|||||R|||{at}\r"
        for channel, (code, unit) in _MDC_TERMS_AND_UNITS.items()
    )
    return "".join((head, *rows)).encode()
