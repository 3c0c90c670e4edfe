from datetime import datetime

import pytest

from adapter.driver import Readings, Send
from adapter.driver.testing import DriverSuite
from device_drivers.sentec import Sentec
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, decode, only, oximetry, values


def capture():
    return shared("captures/sentec/sdm-online.txt").read_bytes()


def line(spo2="91", co2="48.5", status=""):
    return f"2026-05-06 07:08:09\t{spo2}\t{co2}\t128\t1.25\t7{status}\r\n".encode()


class TestSimulated(DriverSuite):
    driver = Sentec
    options = {"co2_unit": "kPa"}  # noqa: RUF012


class TestCaptured(DriverSuite):
    driver = Sentec

    def sample(self):
        return capture()


def test_the_capture():
    outputs = decode(Sentec, capture())
    assert oximetry(outputs) == [(94, 114), (95, 114), (95, 114), (94, 114), (94, 114), (None, None)]
    assert [each["tcpco2"] for each in values(outputs)] == [72.6, 72.6, 72.8, None, None, None]
    assert ["spo2 doubtful" in each.note for each in only(Readings, outputs)] == [False] * 4 + [True, False]
    assert alarm_keys(outputs) == [[]] * 5 + [["sensor-off"]]
    assert not causes(outputs)


@pytest.mark.parametrize(
    ("options", "unit", "note"),
    [({"co2_unit": "kPa"}, "kPa", ""), ({}, "(unit not stated)", "tcpco2 needs the option co2_unit")],
)
def test_the_co2_unit_is_the_configured_one_and_never_assumed(options, unit, note):
    [readings] = only(Readings, decode(Sentec, line(), **options))
    assert (readings.units, readings.note, readings.time) == ({"tcpco2": unit}, note, datetime(2026, 5, 6, 7, 8, 9))


def test_numbers_beside_sensor_off_are_withheld():
    [numbers] = values(decode(Sentec, line(status="\tXY SO")))
    assert set(numbers.values()) == {None}


def test_spaces_and_a_byte_order_mark_change_nothing():
    assert decode(Sentec, b"\xef\xbb\xbf" + line().replace(b"\t", b"   ").replace(b"\r", b"")) == decode(Sentec, line())


@pytest.mark.parametrize(
    "text",
    [
        line(co2="48.5\t88.0"),
        line(status="\t12"),
        line(co2="485"),
        line().replace(b"91\t", b"91"),
        line()[:26] + line(),
    ],
    ids=["an oxygen column", "a further column", "a lost point", "a lost tab", "spliced"],
)
def test_a_line_that_does_not_fit_is_counted(text):
    outputs = decode(Sentec, text)
    assert (causes(outputs), values(outputs)) == (["not a whole data line"], [])


def test_a_restarted_monitor_is_asked_again_and_stopped_at_the_end():
    conversation = converse(Sentec, lambda _: {"spo2": 93, "pulse": 70, "tcpco2": 45}, co2_unit="kPa")
    outputs = conversation.run(10_000)
    assert only(Send, outputs) == [Send(b"/online=on\r\n")]
    assert (values(outputs)[-1]["tcpco2"], causes(outputs)) == (6.0, [])
    conversation.simulator.online = False
    assert oximetry(conversation.run(6000))[-1] == (93, 70)
    assert conversation.driver.on_close(conversation.now_ms) == [Send(b"/online=off\r\n")]
    assert not conversation.simulator.complaints


def test_it_sends_nothing_while_it_only_listens():
    driver = Sentec(Sentec.Options(), listen_only=True)
    assert [*driver.on_open(0), *driver.on_tick(60_000), *driver.on_close(60_000)] == []
