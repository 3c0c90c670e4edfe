"""What an OBX says beside a plain number: text, codes, settings, pairs, operators, devices and times."""

from dataclasses import replace
from typing import get_args

import pytest

from adapter.core.entities import Device, Patient, SiteCode
from adapter.core.model import DeviceKind
from adapter.core.shipped import shipped_table
from adapter.core.units import find_unit
from tests.destinations.hl7.samples import ENVELOPE, MEASURED, alert, destination, encode, observe, technical, vitals
from tests.destinations.hl7.test_encoder import each_format, fields, rows
from tests.support.hl7 import assert_valid, field, parse
from tests.support.needs import shared

CUFF = {"nibp_sys": 120, "nibp_dia": 80, "nibp_mean": 93}


def test_text_goes_as_st_and_a_code_as_cwe_both_without_a_unit():
    assert rows(encode(vitals(observe(rhythm="A^V|paced", acvpu="V")), format="hl7-oru"), 2, 5, 6) == [
        ("ST", "A\\S\\V\\F\\paced", ""),
        ("CWE", "300202002^Responds to voice^SCT^V^Responds to voice^99VG", ""),
    ]


@pytest.mark.parametrize("values", [{"hr": "72"}, {"rhythm": 3}, {"acvpu": "X"}])
def test_a_value_that_does_not_fit_its_channel_is_refused(values):
    with pytest.raises(ValueError, match="the value of"):
        encode(vitals(observe(**values)))


@each_format
def test_a_setting_and_an_operator_are_named(keys):
    payload = encode(replace(vitals(observe(peep=5, peep_setting=6)), operator="N&1"), **keys)
    assert_valid(payload)
    assert rows(payload, 5, 16, 17) == [("5", "N\\T\\1", ""), ("6", "N\\T\\1", "MSET^manual-setting^MDC")]


def test_an_event_about_a_text_channel_has_no_numeric_row():
    payload = encode(alert(observe(acvpu="U"), channel="acvpu"))
    assert_valid(payload)
    assert fields(payload, "NTE", 3)[0].endswith("Consciousness (ACVPU) Unresponsive")


@each_format
def test_each_row_names_the_device_that_gave_it(keys):
    hr, spo2, pulse = observe(hr=70, spo2=97, pulse=71)
    oximeter = Device("oximeter", kind="oximeter")
    payload = encode(vitals([replace(spo2, device=oximeter), hr, replace(pulse, device=oximeter)]), **keys)
    assert_valid(payload)
    named = {value: (old or new).partition("~")[0] for value, old, new in rows(payload, 5, 15, 18)}
    assert named == {"70": "bed07-monitor", "97": "oximeter", "71": "oximeter"}


def test_each_device_has_a_tree_of_its_own_kind():
    hr, peep = observe(hr=70, peep=5)
    ventilator = Device("vent", "S1", kind="ventilator", eui64="0200000000000002")
    message = parse(encode(vitals([hr, replace(peep, device=ventilator)])))
    tops = [(field(row, 3), field(row, 4), field(row, 18)) for row in message.segments("OBX") if "_MDS" in str(row)]
    assert tops == [
        ("69965^MDC_DEV_MON_PHYSIO_MULTI_PARAM_MDS^MDC", "1.0.0.0", "bed07-monitor~SN4711"),
        ("70001^MDC_DEV_SYS_PT_VENT_MDS^MDC", "2.0.0.0", "vent^^0200000000000002^EUI-64~S1"),
    ]
    assert field(message[-1], 4) == "2.6.1.151976"
    assert b"70001^" in encode(replace(technical(channel=None), device=ventilator))


def test_every_kind_of_device_has_the_code_of_the_sheet():
    table, sheet = shipped_table("device-kinds.csv"), shared("standards/ehr-profiles.md").read_text()
    assert {row["kind"] for row in table} == set(get_args(DeviceKind))
    for row in table:
        assert f"`{row['mds_refid'].removeprefix('MDC_DEV_').removesuffix('_MDS')}` | {row['mds']} |" in sheet


@each_format
def test_a_combined_pressure_is_one_row_and_the_mean_another(keys):
    payload = encode(vitals(observe(**CUFF)), blood_pressure="combined", **keys)
    assert_valid(payload)
    (kind, code, value, unit), mean = rows(payload, 2, 3, 5, 6)
    assert (kind, value, mean[2], unit) == ("ST", "120/80", "93", mean[3])
    assert code.startswith("150020^" if keys["format"] == "hl7-pcd" else "85354-9^")


def test_half_a_pressure_is_never_filled_up_or_sent_under_the_code_of_the_pair():
    systolic, diastolic, other = observe(nibp_sys=120, nibp_dia=80, abp_dia=60)
    systolic = replace(systolic, site_code=SiteCode("BP"))

    def sent(*observations):
        payload = encode(vitals(observations), format="hl7-oru", blood_pressure="combined")
        return [(code.partition("^")[0], value) for code, value in rows(payload, 3, 5)]

    assert sent(diastolic, systolic) == [("BP", "120/80")]
    assert sent(systolic, other) == [("76534-7", "120"), ("76213-8", "60")]
    assert len(sent(systolic, replace(diastolic, device=Device("another")))) == 2
    assert len(sent(systolic, replace(diastolic, unit=find_unit("kPa")))) == 2


@pytest.mark.parametrize(
    ("keys", "ms", "sent"),
    [
        ({"time_precision": "minute"}, 59_999, "202603011115+0100"),
        ({"time_precision": "second"}, 59_999, "20260301111559+0100"),
        ({"time_precision": "millisecond"}, 0, "20260301111500.000+0100"),
        ({"time_precision": "millisecond", "time_offset": False}, 7, "20260301111500.007"),
        ({"time_offset": False}, 0, "20260301111500"),
    ],
)
def test_every_time_has_the_precision_and_offset_that_the_site_asks_for(keys, ms, sent):
    encoder = destination(timezone="Europe/Berlin", **keys).make_encoder("GENERAL")
    envelope = replace(ENVELOPE, built_ms=MEASURED + ms)
    payload = encoder.encode(vitals(observe(hr=70), time_ms=MEASURED + ms), envelope)
    encoder.validate(payload)
    times = [*fields(payload, "MSH", 7), *fields(payload, "OBR", 7), *rows(payload, 14)[0]]
    assert times + fields(encoder.withdraw(payload, envelope), "MSH", 7) == [sent] * 4


def test_obx_14_can_be_left_to_episodic_values():
    payload = encode(vitals(observe(hr=70, nibp_mean=93)), obx_time="episodic")
    assert rows(payload, 5, 14) == [("70", ""), ("93", "20260301101500+0000")]


@each_format
def test_readings_without_a_bed_have_an_empty_pv1_3(keys):
    payload = encode(vitals(bed=""), **keys)
    assert_valid(payload)
    assert fields(payload, "PV1", 3) == [""]


@pytest.mark.parametrize(
    ("bed", "sent"),
    [("4W&1.2&ISO^A&B", "4W&1.2&ISO^A\\T\\B"), ("4W^A&B", "4W&1.2&ISO^A\\T\\B"), ("A&E^1", "A\\T\\E^1")],
)
def test_subcomponents_go_out_as_they_came_but_only_for_that_bed(bed, sent):
    patient = Patient("1", location=(("4W", "1.2", "ISO"), ("A&B",)))
    assert fields(encode(vitals(patient=patient, bed=bed)), "PV1", 3) == [sent]


def test_a_full_name_as_facility_is_sent_and_check_names_the_keys_for_a_shorter_one():
    name, settings = "St Bartholomew's University Hospital", destination()
    payload = encode(vitals(), facility=name)
    settings.make_encoder(name).validate(payload)
    assert fields(payload, "MSH", 4) == [name]
    assert [key for key, _ in settings.advice(name)] == ["sending_facility", "assigning_authority"]
    assert not list(destination(sending_facility="SBH", assigning_authority="SBH").advice(name))


def test_check_warns_of_times_that_a_chart_cannot_tell_apart():
    keys = {"time_offset": False, "time_precision": "minute"}
    assert not list(destination(**keys).advice(""))
    warned = destination(timezone="Europe/Berlin", gate={"hr": {"min_interval": "5s"}}, **keys).advice("")
    assert [key for key, _ in warned] == list(keys)
