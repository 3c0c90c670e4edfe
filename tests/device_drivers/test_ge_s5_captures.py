"""Recordings of real monitors against their expected values."""

import csv
from datetime import datetime
from functools import cache

import pytest

from adapter.driver import Fault, Readings, Waveform
from adapter.driver.testing import DriverSuite
from device_drivers.ge_s5 import GeS5
from tests.support.needs import shared

COLUMNS = {"hr": "hr", "imp_rr": "rr_impedance", "p1_sys": "abp_sys", "p1_dia": "abp_dia", "p1_mean": "abp_mean"}
COLUMNS |= {"spo2": "spo2", "spo2_pr": "pulse", "ir_amp": "pleth_modulation", "co2_rr": "rr_co2", "eto2": "eto2"}
COLUMNS |= {"etco2_pct": "etco2_percent", "fico2_pct": "fico2_percent", "fio2": "fio2", "vent_rr": "rr_flow"}
COLUMNS |= {"ppeak": "paw_peak", "peep": "peep", "tv_exp": "vt", "t1": "temp_naso", "t2": "temp_rectal"}
LEVEL_10, LEVEL_9, LEVEL_8 = "level10-numerics-waves", "level9-no-ext2", "level8-bare-record"


def stream(name):
    data = shared(f"captures/ge-s5/{name}.bin").read_bytes()
    if name != LEVEL_8:
        return data
    frame = data + bytes([sum(data) % 256])
    return b"~" + frame.replace(b"}", b"}]").replace(b"~", b"}^") + b"~"


@cache
def outputs(name, start=0):
    return GeS5(GeS5.Options(), listen_only=True).on_bytes(stream(name)[start:], 0)


def readings_with(channel, name, start=0):
    return [output for output in outputs(name, start) if isinstance(output, Readings) and channel in output.values]


@pytest.mark.parametrize("name", [LEVEL_10, LEVEL_9, LEVEL_8])
def test_numerics(name):
    rows = csv.DictReader(shared(f"captures/ge-s5/{name}.expected.csv").read_text().splitlines())
    for readings, row in zip(readings_with("hr", name), rows, strict=True):
        assert readings.time == datetime.fromisoformat(row["time_text"])
        expected = {channel: None if row[key][0].isalpha() else float(row[key]) for key, channel in COLUMNS.items()}
        assert {channel: readings.values.get(channel) for channel in expected} == expected


def test_exactly_the_three_new_cuff_results_are_given():
    results = readings_with("nibp_sys", LEVEL_10)
    assert [(f"{each.time:%X}", each.new, *each.values.values()) for each in results] == [
        ("14:30:28", True, 86, 58, 71, None),
        ("14:32:59", True, 91, 57, 69, None),
        ("14:35:29", True, 79, 55, 65, None),
    ]


def test_a_result_that_is_old_where_the_stream_starts_is_left_out():
    assert [each.values["nibp_sys"] for each in readings_with("nibp_sys", LEVEL_10, start=400_001)] == [79]


def test_waves_and_further_classes():
    blocks = [output for output in outputs(LEVEL_10) if isinstance(output, Waveform)]
    assert [(block.channel, block.rate_hz) for block in blocks] == [("pleth", 100), ("entropy_eeg", 100)] * 347
    assert sum(len(block.samples) for block in blocks) == pytest.approx(2 * 347 * 100, abs=4)
    assert readings_with("hr", LEVEL_10)[0].values.items() >= {"rr": 21, "state_entropy": 87}.items()


def test_a_missing_class_does_not_shift_the_next():
    assert not readings_with("bis", LEVEL_9)
    assert readings_with("pulse_pressure_variation", LEVEL_9)
    assert not any(each.values["temp_probe"] for each in readings_with("hr", LEVEL_9))
    assert sum(isinstance(output, Fault) for output in outputs(LEVEL_9)) == 2


def test_labels_name_the_sites():
    (readings,) = outputs(LEVEL_8)
    assert readings.values.items() >= {"cvp": 2.21, "pap_mean": None, "st_ii_mm": None}.items()
    assert (readings.values["ambient_pressure"], readings.values["bis_signal_quality"]) == (755.1, 92)


class TestSuiteOnTheCapture(DriverSuite):
    driver = GeS5
    checksum = True
    trials = 30

    def sample(self):
        return stream(LEVEL_10)[:16_000]
