from datetime import datetime

import pytest

from adapter.driver import Alarms, Identity, Readings
from adapter.driver.testing import DriverSuite
from device_drivers.masimo_ascii import MasimoAscii
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, decode, only, oximetry, values


def capture(name):
    return shared(f"captures/masimo/{name}.txt").read_bytes()


def line(spo2="091%", more="", alarm="0000", exc="000800", clock="05/06/26 07:08:09"):
    return f"{clock} SN=0000123456 SPO2={spo2} BPM=128 PI=01.25% {more}ALARM={alarm} EXC={exc}\r\n".encode()


class TestSimulated(DriverSuite):
    driver = MasimoAscii


class TestCaptured(DriverSuite):
    driver = MasimoAscii

    def sample(self):
        return b"".join(map(capture, ["rad8-alarm", "rad8-no-sensor", "radical7-rainbow"]))


def test_steady_capture():
    outputs = decode(MasimoAscii, capture("rad8-steady"))
    assert oximetry(outputs) == [(98, 97), (98, 96), (98, 96), (98, 96), (98, 97)]
    assert [each["pi"] for each in values(outputs)] == [3.6, 3.95, 4.25, 3.19, 2.41]
    assert only(Readings, outputs)[0].time == datetime(2016, 2, 22, 22, 47, 45)
    assert alarm_keys(outputs) == [[]] * 5


@pytest.mark.parametrize(
    ("name", "numbers", "note", "alarms", "has_serial"),
    [
        ("rad8-alarm", (98, 57), "", ["pulse-rate-low"], True),
        ("rad8-no-sensor", (None, None), "no sensor connected", ["no-sensor-connected"], True),
        ("radical7-rainbow", (98, 123), "low signal IQ", [], False),
    ],
)
def test_single_line_captures(name, numbers, note, alarms, has_serial):
    outputs = decode(MasimoAscii, capture(name))
    assert (oximetry(outputs), alarm_keys(outputs)) == ([numbers], [alarms])
    assert only(Readings, outputs)[0].note == note
    assert isinstance(outputs[0], Identity) == has_serial


@pytest.mark.parametrize("exc", ["000801", "000802", "000808", "000824", "000880", "000900"])
def test_numbers_are_withheld_when_the_sensor_measures_nothing(exc):
    [readings] = only(Readings, decode(MasimoAscii, line(exc=exc)))
    assert readings.values == {"spo2": None, "pulse": None, "pi": None}
    assert readings.note


@pytest.mark.parametrize("exc", ["000804", "000810", "000840", "000C00"])
def test_a_desaturation_under_a_poor_signal_is_kept_with_a_note(exc):
    [readings] = only(Readings, decode(MasimoAscii, line("071%", exc=exc)))
    assert readings.values["spo2"] == 71
    assert readings.note


def test_low_confidence_withholds_that_value_alone():
    more = "SPCO=04% SPMET=01.1% PIDELTA=-07 PVI=--- "
    assert values(decode(MasimoAscii, line(more=more, exc="200800"))) == [
        {"spo2": 91, "pulse": 128, "pi": 1.25, "spco": None, "spmet": 1.1, "pi_delta": -7, "pvi": None}
    ]


def test_zero_is_no_saturation():
    assert oximetry(decode(MasimoAscii, line("000%"))) == [(None, 128)]


def test_alarms_start_and_end():
    outputs = decode(MasimoAscii, line(alarm="0016") + line(alarm="0010") + line(alarm="0020"))
    assert alarm_keys(outputs) == [["spo2-low", "pulse-rate-high"], ["alarm"], []]
    low = only(Alarms, outputs)[0].active[0]
    assert (low.code, low.channel, low.technical) == ("MDC_EVT_LO", "spo2", False)


def test_a_lost_byte_never_changes_a_number_or_the_serial():
    whole = line()
    for place in range(len(whole) - 2):
        outputs = decode(MasimoAscii, whole[:place] + whole[place + 1 :])
        assert all(each.items() <= {"spo2": 91, "pulse": 128, "pi": 1.25}.items() for each in values(outputs))
        assert only(Identity, outputs) in ([], [Identity(serial="0000123456")])


@pytest.mark.parametrize(
    "text",
    [
        b"05/06/26 07:08:09 SpO2=091% PR=128 PI=01.25% EXC=820:OffPat,SET\r\n",
        line(more="SPO2=099% "),
        line()[:40] + line(),
        line().replace(b" EXC=000800", b""),
        line(spo2="0\x1c91%"),
    ],
    ids=["trend download", "repeated key", "spliced", "no status", "control character"],
)
def test_other_lines_are_refused(text):
    outputs = decode(MasimoAscii, text)
    assert causes(outputs) == ["not a whole ASCII 1 line"]
    assert not values(outputs)


def test_the_short_form_and_an_unset_clock_are_read():
    [readings] = only(Readings, decode(MasimoAscii, b"00/00/00 00:00:00 SPO2=093% BPM=055 ALARM=00 EXC=800\n\r"))
    assert (readings.values, readings.time) == ({"spo2": 93, "pulse": 55}, None)


def test_the_simulator_takes_the_sensor_off():
    conversation = converse(MasimoAscii, lambda now_ms: {"spo2": 94.4 if now_ms < 2000 else None, "pulse": 61})
    assert oximetry(conversation.run(3000)) == [(94, 61), (94, 61), (None, None)]
