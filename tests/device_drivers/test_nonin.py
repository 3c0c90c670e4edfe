from datetime import datetime
from random import Random

import pytest
from pydantic import ValidationError

from adapter.driver import Readings, Send, Waveform
from adapter.driver.testing import DriverSuite
from device_drivers.nonin import Nonin
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, decode, make, only, oximetry

FORMATS = [2, 7, 8, 13, "text"]


def summed(*body):
    return bytes([*body, sum(body) % 256])


def packet(slots, status=0x80, wide=False):
    """Frames built from the layout alone, apart from the simulator."""
    frames = [(status | (number == 1), slots.get(number, 0)) for number in range(1, 26)]
    return b"".join(summed(flags, 0x12, 0x34, slot) if wide else summed(1, flags, 0x40, slot) for flags, slot in frames)


def spot(clock="2026050607080900", flags=(0, 0), extra=()):
    data = summed(*bytes.fromhex(clock), *flags, 1, 4, 0, 93, *extra)
    return bytes([0, 2, 0, 13, 0, len(data) - 1]) + data + b"\x03"


class TestCaptured(DriverSuite):
    driver = Nonin
    checksum = True
    buffer_limit = 256

    def sample(self):
        return shared("captures/nonin/9560-format2.bin").read_bytes()


class TestFormat7(DriverSuite):
    driver = Nonin
    options = {"format": 7}  # noqa: RUF012
    checksum = True
    buffer_limit = 256
    trials = 60


class TestFormat13(TestFormat7):
    def sample(self):
        return spot() + spot(extra=[5, 6])


class TestFormat8(DriverSuite):
    driver = Nonin
    options = {"format": 8}  # noqa: RUF012
    buffer_limit = 256


class TestText(TestFormat8):
    options = {"format": "text"}  # noqa: RUF012


def test_the_capture_gives_its_one_whole_packet():
    outputs = decode(Nonin, TestCaptured().sample())
    assert (oximetry(outputs), alarm_keys(outputs), causes(outputs)) == ([(96, 74)], [[]], [])
    [pleth] = only(Waveform, outputs)
    assert (pleth.channel, pleth.rate_hz, len(pleth.samples)) == ("pleth", 75, 25)
    assert pleth.samples[:7] + pleth.samples[-3:] == [67, 67, 67, 67, 67, 65, 62, 124, 144, 161]


@pytest.mark.parametrize(("wide", "pleth"), [(False, 0x40), (True, 0x1234)])
def test_a_pulse_above_127_spans_two_slots(wide, pleth):
    outputs = decode(Nonin, packet({1: 1, 2: 22, 3: 88}, wide=wide))
    assert oximetry(outputs) == [(88, 150)]
    assert set(only(Waveform, outputs)[0].samples) == {pleth}


def test_what_the_display_still_holds_is_never_read():
    outputs = decode(Nonin, packet({1: 3, 2: 127, 3: 127, 9: 95, 21: 70}) + packet({2: 70, 3: 95}, status=0x88))
    assert oximetry(outputs) == [(None, None)] * 2
    assert alarm_keys(outputs) == [[], ["sensor-alarm"]]
    assert set(only(Waveform, outputs)[1].samples) == {None}


def test_a_desaturation_under_artifact_is_kept():
    [readings] = only(Readings, decode(Nonin, packet({2: 70, 3: 71, 8: 1}, status=0xA0)))
    assert (readings.values["spo2"], readings.note) == (71, "artifact, battery low")


@pytest.mark.parametrize("lost", [slice(0, 1), slice(5, 10), slice(60, 61)])
def test_a_damaged_packet_is_dropped_and_counted_and_the_next_is_read(lost):
    damaged = bytearray(packet({2: 71, 3: 91}))
    del damaged[lost]
    outputs = decode(Nonin, packet({2: 70, 3: 90}) + damaged + packet({2: 72, 3: 92}))
    assert (oximetry(outputs), len(causes(outputs))) == ([(90, 70), (92, 72)], 1)


def test_a_spot_check_is_one_new_measurement():
    assert decode(Nonin, b"\x06" + spot()) == [
        Readings({"spo2": 93, "pulse": 260}, time=datetime(2026, 5, 6, 7, 8, 9), new=True)
    ]


def test_spot_checks_that_are_stored_empty_or_undated():
    outputs = decode(Nonin, spot(flags=(0, 0x10)) + spot(flags=(1, 0)) + spot(clock="00" * 8))
    assert causes(outputs) == ["stored reading, perhaps of another patient"]
    assert oximetry(outputs) == [(None, None), (93, 260)]
    assert only(Readings, outputs)[1].time is None


def test_format_8():
    outputs = decode(Nonin, bytes.fromhex("5d00 81165d00 84465a01 80465a08 837f7f00"), format=8)
    assert oximetry(outputs) == [(93, 150), (90, 70), (None, None), (None, None)]
    assert alarm_keys(outputs) == [[], ["battery-low"], ["sensor-alarm"], []]


def test_format_8_waits_for_the_rest_of_a_frame_and_then_for_silence():
    driver = make(Nonin, format=8)
    assert not [*driver.on_bytes(b"\x81\x16", 0), *driver.on_tick(500), *driver.on_bytes(b"\x5d\x00", 600)]
    assert oximetry(driver.on_tick(800)) == [(93, 150)]


@pytest.mark.parametrize("sent", [2, 7])
def test_another_format_is_not_mistaken_for_format_8(sent):
    conversation = converse(Nonin, lambda now_ms: {"spo2": 95, "pulse": 70}, format=sent)
    conversation.driver = make(Nonin, format=8)
    outputs = conversation.run(10_000)
    assert causes(outputs)
    assert not oximetry(outputs)


def test_noise_is_not_mistaken_for_a_packet():
    assert not oximetry(decode(Nonin, Random(0).randbytes(200_000)))


def test_text():
    lines = b"SPO2=091 HR=128\r\n07:08:09 SPO2= 88 HR= 60 F*\r\nSPO2=--- HR=---\r\nSPO2=091 HR=12\r\n"
    outputs = decode(Nonin, lines, format="text")
    assert (oximetry(outputs), causes(outputs)) == ([(91, 128), (88, 60), (None, None)], ["not a whole line"])


@pytest.mark.parametrize("chosen", FORMATS)
def test_each_format_outlives_a_pulled_cable(chosen):
    patient = {"spo2": 95, "pulse": 140}
    conversation = converse(Nonin, lambda now_ms: patient, format=chosen, set_format=chosen != "text")
    assert set(oximetry(conversation.run(2000))) == {(95, 140)}
    conversation.run(2000, connected=False)
    patient.update(spo2=None, pulse=None)
    assert set(oximetry(conversation.run(8000))) == {(None, None)}
    assert not conversation.simulator.complaints


def test_the_format_is_set_only_on_request():
    assert decode(Nonin, b"", format=7) == []
    assert decode(Nonin, b"", format=7, set_format=True) == [Send(bytes([2, 0x70, 2, 2, 7, 3]))]
    with pytest.raises(ValidationError, match="set_format needs format"):
        make(Nonin, set_format=True)
