"""What reaches the chart of the values that a driver reports."""

import pytest

from adapter.core.times import FOREVER
from adapter.driver import Identity, Readings
from adapter.patients.model import Patient, Stay
from adapter.pipeline.intake.values import MAX_NAMES
from tests.pipeline.rig import T0, Box

CUFF = {"nibp_sys": 121, "nibp_dia": 78, "nibp_mean": 92}


@pytest.fixture
def box(tmp_path):
    return Box(tmp_path)


@pytest.mark.parametrize(
    ("channel", "value", "unit", "expected"),
    [
        ("temp", 98.6, "degF", 37.0),
        ("temp", 100.4, "°F", 38.0),
        ("etco2", 5.0, "kPa", 38),
        ("peep", 10, "mbar", 10.2),
        ("vt", 0.45, "L", 450),
        ("hr", 72, "BPM", 72),
    ],
)
def test_units_are_converted(box, channel, value, unit, expected):
    box.report(Readings({channel: value}, {channel: unit}))
    assert box.vitals == [(0, {channel: expected})]


@pytest.mark.parametrize(("channel", "unit"), [("etco2", "%"), ("st_ii", "mm"), ("temp", "furlong")])
def test_a_unit_that_would_need_a_guess_is_refused(box, channel, unit):
    box.report(Readings({channel: 37, "hr": 72}, {channel: unit}))
    assert box.vitals == [(0, {"hr": 72})]
    assert box.faults == {f"{channel}: unit cannot be converted": 1}


@pytest.mark.parametrize(
    "artefact",
    [
        {"nibp_sys": 2047},
        {"spo2": 127},
        {"spo2": -32767},
        {"temp": 98.6},
        {"st_ii": float("inf")},
        {"st_ii": float("nan")},
        {"abp_sys": 80, "abp_dia": 120, "abp_mean": 90},
        {"abp_sys": 2, "abp_dia": 0, "abp_mean": 1},
        {"hr": 0},
        {"etco2": 35, "EtCO2": 41},
    ],
)
def test_an_artefact_is_counted_and_the_value_beside_it_goes_on(box, artefact):
    box.report(Readings(artefact | {"pulse": 64}))
    assert box.vitals == [(0, {"pulse": 64})]
    assert box.faults


@pytest.mark.parametrize(
    "values", [{"hr": 0}, {"hr": 280}, {"rr": 0}, {"spo2": 45}, {"abp_sys": 35, "abp_dia": 15, "abp_mean": 21}]
)
def test_an_extreme_but_possible_value_passes(box, values):
    box.send(**values)
    assert box.vitals == [(0, values)]


def test_aliases_and_renamed_names_map_and_the_rest_is_named(tmp_path):
    box = Box(tmp_path, device='rename = { oxy = "spo2" }')
    box.send(OXY=97, HR=70, mood=3)
    assert box.vitals == [(0, {"spo2": 97, "hr": 70})]
    assert box.device.intake.normaliser.unmapped == {"mood": 1}


def test_names_past_the_limit_are_only_counted(box):
    for number in range(MAX_NAMES + 5):
        box.send(**{f"name{number}": 1})
    assert len(box.device.intake.normaliser.unmapped) == MAX_NAMES
    assert box.faults == {"too many channel names": 5}


def test_demo_data_reaches_neither_chart_nor_rules(tmp_path):
    box = Box(tmp_path, top='rules = ["adult"]')
    for _ in range(20):
        box.report(Readings({"spo2": 80}, demo=True))
        box.wait(1)
    assert (box.vitals, box.events, box.faults) == ([], [], {"demo data": 20})


def test_readings_wait_for_the_right_serial_number(tmp_path):
    box = Box(tmp_path, device='serial_number = "A1"')
    for identity, hr in ((Identity(), 70), (Identity("B2"), 71), (Identity("A1"), 72)):
        box.report(identity)
        box.send(hr=hr)
    assert box.vitals == [(0, {"hr": 72})]


def test_a_repeated_cuff_result_is_given_once_across_blanks_restarts_and_patients(box):
    box.stream(3, **CUFF)
    box.stream(3, **dict.fromkeys(CUFF))
    box.stream(3, **CUFF)
    box.restart(box.device.intake.memory.dump())
    box.pipeline.ward.set_stays({"ICU^07": [Stay("ICU^07", Patient("NEXT"), (T0 + 10) * 1000, FOREVER, "adt", "", 0)]})
    box.stream(3, **CUFF)
    box.stream(3, **CUFF | {"nibp_dia": 77})
    assert box.vitals == [(0, CUFF), (12, CUFF | {"nibp_dia": 77})]


def test_an_equal_cuff_result_is_new_if_its_time_or_its_device_says_so(box):
    for measured in (-300, -300, -10):
        box.report(Readings(CUFF, time=T0 * 1000, measured=(T0 + measured) * 1000))
    box.report(Readings(CUFF, new=True))
    assert box.times == [-300, -10, 0]


def test_a_redelivered_cuff_result_is_not_new(box):
    box.stream(2, **CUFF)
    box.stream(2, **CUFF | {"nibp_sys": 130})
    box.send(1, waited=True, **CUFF)
    assert box.times == [0, 2]


def test_pressures_sent_one_by_one_go_together(box):
    for channel, value in CUFF.items():
        box.send(0, **{channel: value})
    box.send(0, abp_mean=90)
    box.wait(1)
    assert box.vitals == [(0, CUFF), (0, {"abp_mean": 90})]


def test_a_repeat_of_the_previous_patients_cuff_result_does_not_start_the_gate_anew(tmp_path):
    box = Box(tmp_path, destination='min_interval = "60s"')
    box.pipeline.ward.set_stays({"ICU^07": [Stay("ICU^07", Patient("NEXT"), (T0 - 60) * 1000, FOREVER, "adt", "", 0)]})
    for _ in range(10):
        box.report(Readings({"nibp_sys": 120, "nibp_dia": 80}, measured=(T0 - 600) * 1000))
        box.stream(1, hr=70)
    assert box.times == [-600, 0]
