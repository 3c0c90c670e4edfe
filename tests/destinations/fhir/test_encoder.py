import json
from dataclasses import replace

import pytest

from adapter.core.catalogue import Channel, standard_catalogue
from adapter.core.entities import Device, Observation, Patient, SiteCode
from adapter.core.units import find_unit
from adapter.delivery.contract import Envelope
from tests.support.fhir import assert_valid
from tests.support.fhir_samples import ENVELOPE, SYSTEM, alert, encode, encoder, reading, resources, vitals

CHARTABLE = [
    name
    for name, channel in standard_catalogue().items()
    if channel.kind != "waveform" and channel.value_type == "number"
]
ODD_TEXT = 'a "b" \\ \x00\r\n\u00a0 Żuraw \ud800'
ENTITIES = {
    "every channel": vitals(**dict.fromkeys(CHARTABLE, 36.5), rhythm="Sinus", oxygen="air"),
    "mean alone": vitals(abp_mean=80),
    "systolic alone": vitals(nibp_sys=120),
    "nobody": vitals(hr=70, nibp_sys=120, nibp_dia=80, etco2=35, patient=None),
    "site codes": vitals(
        reading("temp", 98.6, unit=find_unit("degF"), site_code=SiteCode("row  6", "Temp", "99 EHR", "°F")),
        reading("hr", 70, site_code=SiteCode("8867-4", system="http://loinc.org")),
        reading("nibp_sys", 120, site_code=SiteCode("", unit_text="mm Hg")),
    ),
    "event": alert(reading("spo2", 86), reading("bis", 40)),
    "local event": alert(code=None, channel=None, phase="end", reason="patient left", text=" "),
    "technical event": alert(technical=True, code="MDC_EVT_COMM_LOST", rule="silent/monitor", patient=None),
    "odd text": replace(alert(text=ODD_TEXT, rule=ODD_TEXT, code=None), device=Device(ODD_TEXT, ODD_TEXT)),
}


def codes(part):
    return [coding["code"] for coding in part["code"]["coding"]]


def identifiers(entity, envelope=ENVELOPE, **settings):
    return [resource["identifier"][0]["value"] for resource in resources(encode(entity, envelope, **settings))]


@pytest.mark.parametrize("name", ENTITIES)
def test_every_kind_of_resource_and_its_withdrawal_is_valid_r4(name):
    payload = encode(ENTITIES[name], production=name == "every channel")
    for message in (payload, encoder().withdraw(payload, ENVELOPE)):
        encoder().validate(message)
        assert_valid(resources(message))


def test_every_channel_keeps_its_own_value():
    values = {name: float(index) for index, name in enumerate(CHARTABLE)}
    parts = [part for each in resources(encode(vitals(**values))) for part in each.get("component", [each])]
    assert {part["code"]["text"]: part["valueQuantity"]["value"] for part in parts} == {
        standard_catalogue()[name].label: value for name, value in values.items()
    }


def test_a_vital_sign_names_patient_time_device_and_codes():
    [spo2] = resources(encode(vitals(spo2=97), timezone="Europe/Berlin", status="final"))
    assert codes(spo2) == ["2708-6", "59408-5", "150456"]
    assert spo2["valueQuantity"] == {"value": 97, "unit": "%", "system": "http://unitsofmeasure.org", "code": "%"}
    assert spo2["subject"] == {"type": "Patient", "identifier": {"system": SYSTEM, "value": "M000123"}}
    assert (spo2["effectiveDateTime"], spo2["status"]) == ("2026-04-03T14:05:10+02:00", "final")
    assert spo2["device"]["display"] == "Monitor SN42 at ICU^07"
    assert "security" not in spo2["meta"]


def test_each_systemic_pressure_is_one_panel_and_a_gap_stays_a_gap():
    pulmonary, cuff, line = resources(encode(vitals(nibp_sys=121, abp_mean=70, nibp_dia=79, pap_sys=25)))
    assert [(codes(part)[0], part["valueQuantity"]["value"]) for part in cuff["component"]] == [
        ("8480-6", 121),
        ("8462-4", 79),
    ]
    assert ["valueQuantity" in part for part in line["component"]] == [False, False, True]
    assert codes(pulmonary) == ["8440-0", "150045"]
    assert "meta" not in pulmonary


@pytest.mark.parametrize(("value", "decimals", "text"), [(7.4, 2, b"7.40"), (0.1 + 0.2, None, b"0.3"), (0, None, b"0")])
def test_decimals_survive_sending_and_withdrawing(value, decimals, text):
    payload = encode(vitals(reading("pi", value, decimals=decimals)))
    assert b'"value":%s,' % text in payload
    assert b'"value":%s,' % text in encoder().withdraw(payload, ENVELOPE)


def test_local_and_site_codes():
    site = SiteCode("301", "CO", "urn:oid:2.999.7", "per cent")
    [spco] = resources(encode(vitals(reading("spco", 2, site_code=site))))
    assert spco["code"]["coding"] == [
        {"system": "urn:vitalgate:channel", "code": "spco"},
        {"system": "urn:oid:2.999.7", "code": "301", "display": "CO"},
    ]
    assert (spco["valueQuantity"]["unit"], spco["valueQuantity"]["code"]) == ("per cent", "%")


@pytest.mark.parametrize("entity", [vitals(hr=70, etco2=35), alert()])
def test_test_data_is_marked(entity):
    assert {each["meta"]["security"][0]["code"] for each in resources(encode(entity, production=False))} == {"HTEST"}


def test_an_empty_bed_has_no_identity():
    [heart_rate] = resources(encode(vitals(hr=70, patient=None)))
    assert heart_rate["subject"].keys() == {"extension"}


def test_the_value_behind_an_event_cannot_be_charted_as_a_reading():
    payload = encode(alert(reading("spo2", 86, site_code=SiteCode("FLOWSHEET")), reading("bis", 40)))
    assert not [word for word in (b"loinc", b"vital-signs", b"FLOWSHEET") if word in payload]
    assert resources(payload)[0]["component"][0]["valueQuantity"]["value"] == 86


def test_the_phases_of_an_episode_are_distinct_and_tied_together():
    start, end = (resources(encode(alert(phase=phase)))[0] for phase in ("start", "end"))
    assert start["identifier"][0] != end["identifier"][0]
    assert start["identifier"][1] == end["identifier"][1]
    assert [part.get("valueString") for part in start["component"][:4]] == ["start", "active", "PM", "SP"]
    assert [part.get("valueString") for part in end["component"][:4]] == ["end", "inactive", "PM", "SP"]


def test_a_technical_event_is_about_the_device():
    [bound], [unbound] = (resources(encode(alert(technical=True, patient=who))) for who in (Patient("1"), None))
    assert bound["focus"] == [bound["device"]]
    assert bound["category"][0]["coding"][0]["code"] == "technical"
    assert bound["component"][3]["valueString"] == "ST"
    assert (bound["subject"]["type"], unbound["subject"]["type"]) == ("Patient", "Device")


def test_a_fresh_rendering_changes_only_the_identifiers_of_what_changed():
    first = identifiers(vitals(hr=70, spo2=97, temp=37))
    again = identifiers(
        vitals(reading("hr", 70, decimals=1), reading("spo2", 97, site_code=SiteCode("301")), temp=37.1),
        Envelope("MESSAGE2", 0, ENVELOPE.series),
        timezone="Asia/Tokyo",
        status="final",
    )
    assert [old == new for old, new in zip(first, again, strict=True)] == [True, False, False]


def test_different_claims_never_share_an_identifier():
    base = vitals(temp=37)
    twins = [Observation(Channel(name, name, find_unit("1"), loinc="75918-3"), 1, find_unit("1")) for name in "ab"]
    found = [
        *identifiers(base),
        *identifiers(base, replace(ENVELOPE, series="SERIES2")),
        *identifiers(base, patient_system="urn:oid:2.999.2"),
        *identifiers(base, production=False),
        *identifiers(replace(base, patient=Patient("M000124"))),
        *identifiers(replace(base, patient=None)),
        *identifiers(replace(base, time_ms=base.time_ms + 1)),
        *identifiers(vitals(reading("temp", 37, unit=find_unit("degF")))),
        *identifiers(vitals(nibp_sys=120)),
        *identifiers(vitals(nibp_sys=120, nibp_dia=80)),
        *identifiers(vitals(*twins)),
    ]
    assert len(set(found)) == len(found) == 12


def test_identifiers_are_the_same_in_every_release():
    """Otherwise a message resent after an upgrade would be charted twice."""
    [entry] = json.loads(encode(vitals(hr=70)))["entry"]
    assert entry["request"]["ifNoneExist"] == "identifier=urn%3Avitalgate%3Aobservation%7CIIQMDGRPQS3T53LI66B5"
