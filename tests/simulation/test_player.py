"""Simulators against the daemon's own link, over pseudo-terminals and sockets."""

from contextlib import ExitStack, closing, suppress

import pytest

from adapter.core.errors import UsageError
from adapter.driver import Fault, Readings
from adapter.links.settings import Device
from adapter.links.stream.reader import StreamReader
from adapter.links.stream.transports import Opener
from adapter.simulation.player import Player
from tests.support.waiting import free_port, wait_for

LINKS = [
    ("draeger-medibus", "pty", {"waveforms": ["paw", "flow"]}),
    ("draeger-medibus", "socket", {}),
    ("philips-intellivue", "pty", {}),
    ("philips-intellivue", "udp", {}),
    ("ge-s5", "pty", {}),
    ("nonin", "pty", {}),
    ("hl7-monitor", "pty", {"family": "nihon-kohden"}),
    ("hl7-monitor", "socket", {"family": "mindray-pds"}),
    ("hl7-monitor", "listen", {"family": "mindray-pcd"}),
]


class Bed:
    def __init__(self, url, driver, options, pty):
        device = Device(driver=driver, url=url, bed="ICU^1", options=options)
        self.patient = {"hr": 70, "pulse": 70, "spo2": 96}
        self.player = Player(device, lambda _: self.patient, pty=pty)
        self.link = StreamReader(device, self)
        self.problem, self.spo2, self.faults = "not yet open", set(), set()

    def link_changed(self, problem):
        self.problem = problem

    def reported(self, outputs, monotonic_ms, reply):
        self.spo2 |= {output.values.get("spo2") for output in outputs if isinstance(output, Readings)}
        self.faults |= {output.cause for output in outputs if isinstance(output, Fault)}
        if reply:
            reply()


@pytest.mark.long
def test_every_conversational_driver_holds_its_link_across_a_disconnection(tmp_path):
    """All at once, as they run in real time."""
    beds = {}
    for driver, kind, options in LINKS:
        url = str(tmp_path / driver) if kind == "pty" else f"{kind}://127.0.0.1:{free_port()}"
        beds[driver, kind] = Bed(url, driver, options, pty=kind == "pty")

    def until_all(condition):
        try:
            wait_for(lambda: all(map(condition, beds.values())))
        except AssertionError:
            pytest.fail(str({name: vars(bed) for name, bed in beds.items() if not condition(bed)}))

    with ExitStack() as stack:
        for bed in beds.values():
            stack.enter_context(bed.player)
            bed.link.start()
            stack.callback(bed.link.join, 5)
            stack.callback(bed.link.stop)
        until_all(lambda bed: 96 in bed.spo2)
        for bed in beds.values():
            bed.player.unplug()
            bed.patient["spo2"] = 91
            wait_for(lambda bed=bed: bed.problem)
            bed.player.replug()
        until_all(lambda bed: 91 in bed.spo2)

    assert {name: bed.player.complaints for name, bed in beds.items() if bed.player.complaints} == {}
    assert {spo2 for bed in beds.values() for spo2 in bed.spo2} - {None} == {91, 96}
    assert list(tmp_path.iterdir()) == []


def test_a_port_with_parity_can_be_opened_a_second_time(tmp_path):
    device = Device(driver="json", url=str(tmp_path / "port"), bed="B", parity="even")

    def opens():
        with suppress(OSError), closing(Opener(device).open()):
            return True

    with Player(device, lambda _: {}, pty=True):
        assert opens()
        assert wait_for(opens, seconds=10)


def test_a_file_is_never_replaced_by_the_link(tmp_path):
    (taken := tmp_path / "port").write_text("mine")
    with pytest.raises(UsageError, match="exists"):
        Player(Device(driver="json", url=str(taken), bed="B"), dict, pty=True).replug()
    assert taken.read_text() == "mine"
