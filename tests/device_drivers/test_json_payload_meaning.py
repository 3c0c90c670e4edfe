"""Text values, patients, validity flags and SenML."""

import json

import pytest

from adapter.core.catalogue import standard_catalogue
from adapter.core.model import Arrival
from adapter.driver import Fault, Readings, Waveform
from adapter.pipeline.intake.device import DeviceIntake
from device_drivers.json_payload import JsonPayload
from tests.support.streams import make, only, values

NOON = 1778068800


def read(payload, **options):
    return list(make(JsonPayload, **options).on_message(json.dumps(payload).encode(), {}, 0))


def take_in(outputs):
    intake = DeviceIntake("d", "B", standard_catalogue())
    return intake, [frame for each in outputs for frame in intake.readings(each, Arrival(NOON * 1000, 0))]


@pytest.mark.parametrize("options", [{}, {"spot": False}], ids=["fast", "general"])
def test_text_reaches_its_channel_and_is_counted_anywhere_else(options):
    intake, (frame,) = take_in(read({"vent_mode": " PCV ", "hr": "off", "ward": "4W", "spo2": "97"}, **options))
    assert frame.values == {"vent_mode": "PCV", "hr": None, "spo2": 97}
    assert (intake.faults, intake.normaliser.unmapped) == ({"hr: text where a number belongs": 1}, {"ward": 1})


def test_a_flag_is_no_number_and_an_array_is_counted():
    assert read({"hr": True, "spo2": [97], "rr": "OFF"}, no_value=["OFF"]) == [
        Fault("an array that the option waveforms does not name"),
        Readings({"hr": "true", "spo2": None, "rr": None}),
    ]


def test_each_object_has_its_own_patient_and_operator():
    payload = [{"who": {"mrn": "007"}, "nurse": 12, "hr": 61}, {"who": {"mrn": 10**20}, "hr": 61}, {"hr": 61}]
    found = read(payload, patient_key="who.mrn", operator_key="nurse")
    assert [(each.patient, each.operator) for each in found] == [("007", "12"), (str(10**20), None), (None, None)]
    assert values(found) == [{"hr": 61}] * 3


@pytest.mark.parametrize("patient", [1.5, 1e21, True, ["7"], "7\ud83d", "\ufffd7"])
def test_an_id_that_may_be_garbled_names_nobody(patient):
    assert read({"id": patient, "hr": 61}, patient_key="id") == [
        Fault("unreadable patient or operator id"),
        Readings({"hr": 61}),
    ]


def test_a_waveform_has_its_patient():
    arrays = {"II": {"channel": "ecg_ii", "rate_hz": 250, "unit": "mV"}}
    assert only(Waveform, read({"id": "7", "II": [1]}, patient_key="id", waveforms=arrays))[0].patient == "7"


@pytest.mark.parametrize(
    ("flag", "hr"),
    [({"ok": True}, 0), ({"ok": 1}, 0), ({"ok": "1"}, 0), ({"ok": False}, None), ({"ok": "0"}, None), ({}, None)],
)
def test_only_a_value_that_its_flag_vouches_for_is_valid(flag, hr):
    assert values(read({"hr": 0, **flag}, valid_key="ok")) == [{"hr": hr}]
    payload = {"rate": 0, "spo2": 97, "flags": flag or None}
    options = {"channels": {"rate": "hr"}, "valid_key": {"heart_rate": "flags.ok"}, "ignore": "flags"}
    assert values(read(payload, **options)) == [{"hr": hr, "spo2": 97}]


def test_the_site_can_name_the_flags_that_mean_valid():
    rows = [{"n": "hr", "value": 0, "state": 1}, {"n": "rr", "value": 9, "state": "Good"}]
    assert values(read(rows, name_key="n", valid_key="state", valid_values=[0, "good"])) == [{"hr": None, "rr": 9}]


def senml(*pack, **options):
    return read(pack, preset="senml", **options)


def test_senml_base_fields_hold_until_they_are_replaced():
    found = senml(
        {"bn": "urn:dev:a:", "bt": NOON, "bu": "beat/min", "bver": 10},
        {"n": "hr", "v": 71, "t": 60},
        {"n": "hr", "v": 66, "unknown": 1},
        {"n": "rhythm", "vs": "Sinus"},
        {"bv": 36.1, "n": "temp", "u": "Cel", "v": 1.1},
        {"bn": "urn:dev:b:pulse", "bv": 0, "bt": NOON + 1, "v": 80, "t": -0.5},
        device_key="bn",
    )
    assert [(each.device, each.time - NOON * 1000, each.values) for each in found] == [
        ("urn:dev:a", 0, {"hr": 66, "rhythm": "Sinus", "temp": 37.2}),
        ("urn:dev:b", 500, {"pulse": 80}),
        ("urn:dev:a", 60_000, {"hr": 71}),
    ]
    assert found[0].units == {"hr": "beat/min", "temp": "Cel"}


def test_a_base_time_holds_where_the_rows_are_named_without_the_preset():
    found = read([{"bt": NOON, "n": "hr", "v": 66}, {"n": "hr", "t": 60, "v": 71}], name_key="n", value_key="v")
    assert [(each.time // 1000 - NOON, each.values) for each in found] == [(0, {"hr": 66}), (60, {"hr": 71})]


def test_a_relative_senml_time_counts_back_from_arrival():
    _, frames = take_in(senml({"n": "hr", "v": 72}, {"n": "hr", "v": 74, "t": -5}))
    assert [(it.stamp.time_ms - NOON * 1000, it.values["hr"]) for it in frames] == [(-5000, 74), (0, 72)]


@pytest.mark.parametrize(
    ("unit", "value", "option", "percent"),
    [("/", 0.97, None, 97), ("/100", 1, None, 1), ("%", 97, None, 97), ("%", 1, "ratio", 100), ("%", 1, "percent", 1)],
)
def test_senml_ratios_become_per_cent(unit, value, option, percent):
    found = senml({"n": "spo2", "u": unit, "v": value}, senml_percent=option)
    assert found == [Readings({"spo2": percent}, {"spo2": "%"})]


@pytest.mark.parametrize(
    ("record", "cause", "others_are_read"),
    [
        ({"n": "spo2", "u": "%", "v": 1}, "a % of at most 1 needs the option senml_percent", True),
        ({"n": "rr", "bs": 1, "s": 5}, "a SenML record with only a sum, data or a name", True),
        ({"n": "rr", "v": 5, "t": 60}, "implausible time", True),
        ({"n": "rr", "v": 5, "scale_": 2}, "a SenML field that must be understood, and is not", False),
        ({"bt": "noon"}, "a SenML field of the wrong type", False),
        ({"bver": 11}, "a later version of SenML", False),
        ({"bn": "other:", "n": "rr", "v": 5}, 'a pack from more than one device; set device_key = "bn"', False),
        (5, "not a SenML pack", False),
    ],
)
def test_what_cannot_be_read_in_a_senml_pack_is_counted(record, cause, others_are_read):
    found = senml({"n": "hr", "v": 61}, record)
    assert (only(Fault, found), values(found)) == ([Fault(cause)], [{"hr": 61}] * others_are_read)
