"""The real process on pseudo-terminals, reached through symbolic links as under /dev/serial."""

import os
import select
import time
import tty
from pathlib import Path

import pytest

from tests.delivery.rig import QUICK
from tests.support.hl7 import field, readings
from tests.support.plugins import install_driver
from tests.support.waiting import wait_for

PULSE = "149530"
FRAGILE_DRIVER = """
import sys
from adapter.driver import Driver, Readings

class Plugin(Driver):
    def on_bytes(self, data, now_ms):
        if data == b"exit":
            sys.exit("Jane Doe")
        return [Readings({"pulse": float(data)})]
"""


class Adapter:
    """A USB adapter, with the device's end of its cable."""

    def __init__(self, name):
        self.name = name
        self._ends = ()

    def plug(self):
        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        self.name.symlink_to(os.ttyname(self._ends[1]))

    def pull(self):
        self.name.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def send(self, data):
        os.write(self._ends[0], data)

    def hear(self):
        assert select.select(self._ends[:1], [], [], 30)[0]
        return os.read(self._ends[0], 100)


@pytest.fixture
def adapters(tmp_path):
    both = Adapter(tmp_path / "by-id-a"), Adapter(tmp_path / "by-id-b")
    for adapter in both:
        adapter.plug()
    yield both
    for adapter in both:
        adapter.pull()


def device(bed, adapter, driver="masimo-ascii", more=""):
    return f'[devices.{bed}]\ndriver = "{driver}"\nurl = "{adapter.name}"\nbed = "ICU^{bed}"\n{more}\n'


def start(vitalgate, engine, *devices, **options):
    destination = f'[destinations.engine]\nformat = "hl7-pcd"\nurl = "{engine.url}"\n{QUICK}'
    vitalgate.configure("\n".join(['state_dir = "state"', *devices, destination])).start(**options)


def becomes(vitalgate, name, *states):
    return wait_for(lambda: (report := vitalgate.device(name))["state"] in states and report)


def opens(vitalgate, *names):
    for name in names:
        becomes(vitalgate, name, "waiting", "live", "garbled", "refused", "silent")


def line(pulse, serial="0000000001"):
    return f"01/02/26 03:04:05 SN={serial} SPO2=097% BPM={pulse:03} PI=03.60% ALARM=0000 EXC=000800\r\n".encode()


def charted(engine, count):
    wait_for(lambda: len(engine.accepted) >= count)
    return [(field(m.segment("PV1"), 3).removeprefix("ICU^"), readings(m)[PULSE]) for m in engine.accepted]


def processor_seconds(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def test_a_pulled_adapter_is_reopened_without_spinning_and_the_gap_stays(vitalgate, engine, adapters):
    a, b = adapters
    polled = 'options = { columns = ["", "pulse"], poll = "R\\r", poll_interval = "1h" }'
    start(vitalgate, engine, device("a", a), device("b", b, "ascii-line", polled))
    opens(vitalgate, "a")
    assert b.hear() == b"R\r"
    a.send(line(70) + line(128)[:45])
    charted(engine, 1)

    a.pull()
    b.pull()
    wait_for(lambda: all("No such file" in vitalgate.device(name)["cause"] for name in "ab"))
    assert vitalgate.device("a")["state"] == "down"
    before = processor_seconds(vitalgate.process)
    time.sleep(1)
    assert processor_seconds(vitalgate.process) - before < 0.2

    a.plug()
    b.plug()
    assert b.hear() == b"R\r"
    opens(vitalgate, "a")
    a.send(line(128)[45:] + line(71))
    assert charted(engine, 2) == [("a", 70), ("a", 71)]


def test_names_are_resolved_at_each_open_and_a_swapped_device_is_refused(vitalgate, engine, adapters):
    a, b = adapters
    serials = {"a": "000000000A", "b": "000000000B"}
    start(vitalgate, engine, device("a", a, more=f'serial_number = "{serials["a"]}"'), device("b", b))
    opens(vitalgate, "a", "b")
    a.send(line(70, serials["a"]))
    charted(engine, 1)

    a.pull()
    b.pull()
    for name in "ab":
        becomes(vitalgate, name, "down")
    b.plug()  # the lowest free number, which was the other's
    a.plug()
    opens(vitalgate, "a", "b")
    a.send(line(60, "-" * 10))
    assert becomes(vitalgate, "a", "refused")["cause"] == "serial number not reported"
    a.send(line(61, serials["b"]))
    wait_for(lambda: vitalgate.device("a")["cause"] == "wrong serial number")
    b.send(line(80, serials["b"]))
    charted(engine, 2)
    a.send(line(71, serials["a"]))
    assert charted(engine, 3) == [("a", 70), ("b", 80), ("a", 71)]


def test_noise_is_told_apart_from_silence_and_a_split_frame_is_read_whole(vitalgate, engine, adapters):
    a, b = adapters
    start(vitalgate, engine, *(device(n, x, more='silent_after = "500ms"') for n, x in (("a", a), ("b", b))))
    opens(vitalgate, "a", "b")
    wait_for(lambda: a.send(b"\xf8") or vitalgate.device("a")["state"] == "garbled")
    assert vitalgate.device("a")["cause"].startswith("bytes but no valid frames")
    assert becomes(vitalgate, "b", "silent")["cause"].startswith("nothing has come")

    a.send(b"\xf8\x80" * 50_000 + b"\r\n")
    head, tail = line(128).split(b"8", 1)
    a.send(head)
    time.sleep(0.2)  # several of the link's read time-outs
    a.send(b"8" + tail)
    assert charted(engine, 1) == [("a", 128)]


def test_a_crashing_driver_is_restarted_and_disturbs_no_other(vitalgate, engine, adapters, tmp_path):
    a, b = adapters
    env = install_driver(tmp_path / "plug-in", "fragile", FRAGILE_DRIVER)
    start(vitalgate, engine, device("a", a, "fragile"), device("b", b), env=env)
    opens(vitalgate, "a", "b")
    for count, (poison, error) in enumerate([(b"Jane Doe", "ValueError"), (b"exit", "SystemExit")], 1):
        a.send(poison)
        wait_for(lambda error=error: any(error in cause for cause in vitalgate.device("a")["errors"]))
        b.send(line(80 + count))
        charted(engine, count)
        opens(vitalgate, "a")
    a.send(b"70")
    assert charted(engine, 3) == [("b", 81), ("b", 82), ("a", 70)]
    assert "Jane" not in vitalgate.log
