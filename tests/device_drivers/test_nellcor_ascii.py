import csv
from datetime import datetime

import pytest

from adapter.driver import Identity, Readings, Send
from adapter.driver.testing import DriverSuite
from device_drivers.nellcor_ascii import NellcorAscii
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, decode, make, only, oximetry

CAPTURE = "captures/nellcor/n560-desat-sensor-off"


def row(spo2="91 ", pulse="128 ", status="", clock="06-May-26 07:08:10"):
    return f"{clock}{spo2:>7}{pulse:>8}     33    {status:17}\r\n".encode()


class TestSimulated(DriverSuite):
    driver = NellcorAscii


class TestCaptured(DriverSuite):
    driver = NellcorAscii
    trials = 40

    def sample(self):
        return shared(f"{CAPTURE}.txt").read_bytes()


def test_the_capture_gives_its_expected_values():
    outputs = decode(NellcorAscii, shared(f"{CAPTURE}.txt").read_bytes())
    printed = list(csv.DictReader(shared(f"{CAPTURE}.expected.csv").read_text().splitlines()))
    real = [each["spo2"].isdigit() and each["spo2"] != "0" for each in printed]
    assert sum(real) == 26
    assert oximetry(outputs) == [
        (int(each["spo2"]), int(each["bpm"])) if is_real else (None, None)
        for each, is_real in zip(printed, real, strict=True)
    ]
    times = [datetime.strptime(each["time"], "%d-%b-%y %H:%M:%S") for each in printed]
    assert [readings.time for readings in only(Readings, outputs)] == times
    assert [keys == ["spo2-low"] for keys in alarm_keys(outputs)] == ["SL" in each["status"] for each in printed]
    assert only(Identity, outputs) == [Identity(model="N-560")] * 2
    assert not causes(outputs)


@pytest.mark.parametrize(
    ("text", "numbers", "note", "alarms"),
    [
        (row("71*", status="MO SL"), (71, 128), "motion", ["spo2-low"]),
        (row(pulse="190*"), (91, 190), "", ["pulse-rate-in-alarm"]),
        (row(status="PS"), (None, None), "pulse search", []),
        (row(status="LP"), (None, None), "loss of pulse", ["loss-of-pulse"]),
        (row("0 ", "0 "), (None, None), "", []),
        (row("--- "), (None, 128), "", []),
        (row(status="ZQ"), (91, 128), "status ZQ", []),
        (row(clock="06-NOV-26 07:08:10"), (91, 128), "", []),
    ],
)
def test_rows(text, numbers, note, alarms):
    outputs = decode(NellcorAscii, text)
    [readings] = only(Readings, outputs)
    assert (oximetry(outputs), readings.note, alarm_keys(outputs)) == ([numbers], note, [alarms])
    assert readings.time


def test_a_lost_byte_never_changes_a_number_even_twice_in_a_row():
    whole = row()
    for place in range(len(whole) - 2):
        damaged = whole[:place] + whole[place + 1 :]
        assert set(oximetry(decode(NellcorAscii, damaged + whole + damaged + damaged))) == {(91, 128)}


def test_other_columns_are_learnt_from_two_rows():
    rows = b"".join(b"06-May-26 07:08:%d  %s  128  33\n" % each for each in [(10, b"91"), (12, b"92"), (14, b"9")])
    assert oximetry(decode(NellcorAscii, rows)) == [(92, 128)]


def play(*rows):
    driver = make(NellcorAscii)
    return [
        output
        for now_ms, clock, spo2 in rows
        for output in driver.on_bytes(row(f"{spo2} ", clock=f"06-May-26 {clock}"), now_ms)
    ]


def test_a_printed_trend_is_not_taken_for_live_rows():
    trend = [(2000 + 65 * step, f"03:00:{2 * step:02}", 70) for step in range(20)]
    outputs = play((0, "07:08:10", 91), *trend, (6000, "07:08:16", 92))
    assert oximetry(outputs) == [(91, 128), (92, 128)]
    assert causes(outputs) == ["row from the past"] * 20


def test_setting_the_clock_back_costs_one_row():
    outputs = play((0, "07:08:10", 91), (2000, "06:08:12", 92), (4050, "06:08:14", 93), (6000, "06:08:16", 94))
    assert [spo2 for spo2, _ in oximetry(outputs)] == [91, 93, 94]


def test_the_simulator_is_read_and_never_spoken_to():
    outputs = converse(NellcorAscii, lambda now_ms: {"spo2": None if now_ms else 100, "pulse": 61}).run(4000)
    assert oximetry(outputs) == [(100, 61), (None, None)]
    assert not only(Send, outputs)
