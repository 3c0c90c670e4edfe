"""The conversation, on an injected clock."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

from adapter.driver import Alarms, Fault, Readings, Send, Waveform
from adapter.driver.testing import Conversation
from device_drivers.draeger_medibus import DraegerMedibus
from device_drivers.draeger_medibus.framing import Code, Command, Response
from tests.support.streams import only

STARTED = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
PATIENT = {"rr": 14, "etco2": 36, "spo2": 95, "pulse": None}
INITIALISE, NOP, IDENTIFY = (Command(code).to_bytes() for code in (Code.INITIALISE, Code.NOP, Code.IDENTIFY))


def ventilator(patient=PATIENT):
    return DraegerMedibus.simulator(DraegerMedibus.Options(), lambda _: patient, STARTED)


def wired(patient=PATIENT, **options):
    return Conversation(DraegerMedibus(DraegerMedibus.Options(**options)), ventilator(patient))


def sent(outputs):
    return [output.data for output in only(Send, outputs)]


def test_each_poll_is_one_set_of_readings_and_the_device_has_no_complaint():
    link = wired()
    outputs = link.run(30_000)
    polls = only(Readings, outputs)
    assert len(polls) == 30
    assert {"rr": 14, "etco2": 36, "spo2": 95, "peep": 5, "vt_exp": 480, "vt_setting": 0.5}.items() <= polls[
        0
    ].values.items()
    assert "pulse" not in polls[0].values
    assert polls[0].time == STARTED.replace(tzinfo=None)
    assert (only(Fault, outputs), link.simulator.complaints) == ([], [])


def test_a_slow_poll_keeps_the_line_alive():
    link = wired(poll_interval="20s")
    outputs = link.run(30_000)
    assert (len(only(Readings, outputs)), link.simulator.complaints) == (2, [])
    assert NOP in sent(outputs)


def test_an_alarm_is_reported():
    assert [alarm.code for alarm in only(Alarms, wired({"rr": 0}).run(2000))[0].active] == ["MDC_EVT_APNEA"]


@pytest.mark.parametrize("gap_ms", [300, 2000, 3500, 20_000])
@pytest.mark.parametrize("before_ms", [100, 400, 2000, 2300])
def test_values_and_curves_return_after_a_pulled_cable(before_ms, gap_ms):
    link = wired(waveforms=["paw"])
    link.run(before_ms)
    assert not only(Readings, link.run(gap_ms, connected=False))
    link.run(16_000)  # a command lost in the gap ends the session only 10 s later
    link.simulator.complaints.clear()
    outputs = link.run(5000)
    assert [poll.values.get("rr") for poll in only(Readings, outputs)] == [14] * 5
    assert (len(only(Waveform, outputs)), link.simulator.complaints) == (10, [])


def test_values_return_after_the_device_restarts():
    link = wired()
    link.run(2300)
    link.simulator = ventilator({"rr": 30})
    assert only(Readings, link.run(2000))[0].values["rr"] == 30
    assert link.simulator.complaints == []


def test_curves_come_as_blocks_in_the_order_asked_for_and_are_set_up_again_when_they_change():
    link = wired(waveforms=["flow", "pleth", "PAW"])
    outputs = link.run(6000)
    assert only(Fault, outputs) == [Fault("waveform not offered")]
    pressure = [sample for block in only(Waveform, outputs) if block.channel == "paw" for sample in block.samples]
    assert (min(pressure), max(pressure)) == pytest.approx((5, 20), abs=0.05)
    assert {(len(block.samples), block.rate_hz) for block in only(Waveform, outputs)} == {(25, 50)}

    answer = sent(link.driver.on_bytes(Command(Code.CURVES_CHANGED).to_bytes(), link.now_ms))
    assert answer[:2] == [Response(Code.CURVES_CHANGED).to_bytes(), bytes.fromhex("D0 C1 C0 C0 C0")]
    link.simulator.on_bytes, deliver = (lambda *_: ()), link.simulator.on_bytes
    assert not only(Waveform, link.run(600))
    link.simulator.on_bytes = deliver
    assert only(Waveform, link.run(13_000))


def test_goodbye_raises_no_alarm_at_the_bedside_but_vanishing_does():
    for says_goodbye in (True, False):
        link = wired()
        link.run(2000)
        for data in sent(link.driver.on_close(link.now_ms)) if says_goodbye else ():
            list(link.simulator.on_bytes(data, link.now_ms))
        link.run(5000, connected=False)
        assert bool(link.simulator.complaints) != says_goodbye


def test_every_command_is_answered_and_a_corrupt_one_is_refused():
    driver = DraegerMedibus(DraegerMedibus.Options())
    answers = sent(driver.on_bytes(Command(0x6C, b"12").to_bytes() + b"\x1b\x3000\r", 0))
    assert answers == [b"\x01\x6c6D\r", b"\x01\x1516\r"]


def test_nothing_is_sent_while_the_device_has_suspended_us():
    driver = DraegerMedibus(DraegerMedibus.Options())
    assert not sent(driver.on_bytes(b"\x11" + NOP, 0))
    assert sent(driver.on_bytes(b"\x13", 500)) == [Response(Code.NOP).to_bytes()]
    list(driver.on_bytes(b"\x11", 1000))
    assert (sent(driver.on_tick(3900)), sent(driver.on_tick(4000))) == ([], [INITIALISE])


def commands_to(answer, duration_ms):
    """Each command with its time, from a host whose device answers with `answer(code)` and never stops its curves."""
    driver = DraegerMedibus(DraegerMedibus.Options())
    incoming, commands = INITIALISE, []
    for now_ms in range(0, duration_ms, 50):
        writes = sent([*driver.on_bytes(incoming + b"\xd0", now_ms), *driver.on_tick(now_ms)])
        codes = [data[1] for data in writes if data[0] == 0x1B]
        commands += [(now_ms, code) for code in codes]
        incoming = b"".join(Response(reply).to_bytes() for reply in map(answer, codes) if reply)
    return commands


def test_a_device_that_refuses_everything_is_initialised_again():
    assert Code.INITIALISE in [code for _, code in commands_to(lambda _: Code.NAK, 2000)]


@pytest.mark.parametrize("reply", [Code.NAK, None])
def test_a_page_that_the_device_does_not_serve_is_dropped_and_the_line_never_goes_quiet(reply):
    commands = commands_to(lambda code: reply if code == Code.MEASURED_2 else code, 20_000)
    codes = [code for _, code in commands]
    assert (codes.count(Code.MEASURED_2), codes.count(Code.INITIALISE)) == (3, 0)
    assert codes.count(Code.MEASURED_1) > 10
    assert max(later - earlier for (earlier, _), (later, _) in pairwise(commands)) < 3000


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ([NOP + NOP], "before the last one was answered"),
        ([IDENTIFY, NOP], "no pause"),
        ([b"\x1b\x3000\r"], "bad checksum"),
        ([NOP] * 110, "52 was not answered"),
    ],
)
def test_the_simulator_finds_out_a_careless_host(steps, complaint):
    device = ventilator()
    for turn, data in enumerate([INITIALISE, *steps]):
        list(device.on_bytes(data, 100 * turn))
        list(device.on_tick(100 * turn))
    assert any(complaint in said for said in device.complaints)
