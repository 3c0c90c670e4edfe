import csv
import subprocess
import sys
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.core.catalogue import Channel
from adapter.core.entities import Device, Observation, Patient, SiteCode
from adapter.core.shipped import shipped_table
from adapter.core.times import HOUR, to_ms
from adapter.core.units import find_unit
from adapter.delivery.contract import Envelope
from adapter.delivery.settings import Destination
from adapter.destinations.hl7.destination import Hl7Destination
from adapter.hl7.mllp import frame
from tests.destinations.hl7.samples import (
    CHANNELS,
    DESATURATION,
    ENVELOPE,
    EVERY_DETAIL,
    MEASURED,
    alert,
    destination,
    encode,
    observe,
    technical,
    vitals,
)
from tests.support.hl7 import assert_valid, field, parse, readings
from tests.support.needs import ROOT, shared

VERSIONS = ("2.3", "2.3.1", "2.4", "2.5", "2.5.1", "2.6")
FORMATS = [{"format": "hl7-pcd"}, *({"format": "hl7-oru", "version": version} for version in VERSIONS)]
each_format = pytest.mark.parametrize("keys", FORMATS, ids=lambda keys: "-".join(keys.values()))
LATER = Envelope("MESSAGE2", MEASURED + HOUR, "SERIES1")


def rows(payload, *numbers):
    """These fields of each OBX that is not a device row."""
    segments = [row for row in parse(payload).segments("OBX") if field(row, 2)]
    return [tuple(field(row, number) for number in numbers) for row in segments]


def fields(payload, name, *numbers):
    return [field(parse(payload).segment(name), number) for number in numbers]


@each_format
def test_every_kind_of_message_passes_hl7apy(keys):
    encoder = destination(patient_details=EVERY_DETAIL, **keys).make_encoder("GENERAL")
    entities = [
        vitals(observe(hr=70, spco=1.5, vent_mode="PCV", acvpu="A")),
        vitals(patient=None),
        alert(phase="end", code=None),
        technical(),
    ]
    payloads = [encoder.encode(entity, ENVELOPE) for entity in entities]
    for payload in [*payloads, encoder.withdraw(payloads[0], LATER)]:
        assert_valid(payload)


def test_vitals_under_pcd():
    assert encode(vitals(observe(spo2=97, hr=70, pulse=72))).decode().split("\r") == [
        "MSH|^~\\&|vitalgate|GENERAL|||20260301101601.250+0000||ORU^R01^ORU_R01|MESSAGE1|P|2.6|||AL|NE||UNICODE UTF-8"
        "|||IHE_PCD_001^IHE PCD^1.3.6.1.4.1.19376.1.6.1.1.1^ISO",
        "PID|1||M123^^^GENERAL^MR||^^^^^^U",
        "PV1|1|I|ICU^07",
        "OBR|1|SERIES1^vitalgate|SERIES1^vitalgate|182777000^monitoring of patient^SCT|||20260301101500+0000",
        "OBX|1||69965^MDC_DEV_MON_PHYSIO_MULTI_PARAM_MDS^MDC|1.0.0.0|||||||X|||||||bed07-monitor~SN4711",
        "OBX|2||69798^MDC_DEV_ECG_VMD^MDC|1.1.0.0|||||||X",
        "OBX|3|NM|147842^MDC_ECG_HEART_RATE^MDC|1.1.0.147842|70|264864^MDC_DIM_BEAT_PER_MIN^MDC"
        "|||||R|||20260301101500+0000||||bed07-monitor~SN4711",
        "OBX|4||69642^MDC_DEV_ANALY_SAT_O2_VMD^MDC|1.2.0.0|||||||X",
        "OBX|5||69643^MDC_DEV_ANALY_SAT_O2_CHAN^MDC|1.2.1.0|||||||X",
        "OBX|6|NM|150456^MDC_PULS_OXIM_SAT_O2^MDC|1.2.1.150456|97|262688^MDC_DIM_PERCENT^MDC"
        "|||||R|||20260301101500+0000||||bed07-monitor~SN4711",
        "OBX|7|NM|149530^MDC_PULS_OXIM_PULS_RATE^MDC|1.2.1.149530|72|264864^MDC_DIM_BEAT_PER_MIN^MDC"
        "|||||R|||20260301101500+0000||||bed07-monitor~SN4711",
        "",
    ]


def test_every_channel_keeps_its_own_value_and_path():
    values = {name: position for position, name in enumerate(CHANNELS) if CHANNELS[name].value_type == "number"}
    payload = encode(vitals(observe(**values)))
    codes = {name: it.mdc.code if it.mdc else it.loinc or name for name, it in CHANNELS.items()}
    assert readings(parse(payload)) == {codes[name]: value for name, value in values.items()}
    paths = [field(row, 4) for row in parse(payload).segments("OBX")]
    assert len(set(paths)) == len(paths)


def test_the_device_and_alert_codes_are_the_verified_ones():
    with shared("standards/event-codes.csv").open() as file:
        verified = {f"{row['mdc_code']}^{row['mdc_refid']}^MDC" for row in csv.DictReader(file)}
    table = shipped_table("containment.csv")
    used = {f"{row[level]}^{row[f'{level}_refid']}^MDC" for row in table for level in ("vmd", "channel") if row[level]}
    used |= {field(row, 3) for row in parse(encode(technical())).segments("OBX")}
    assert used <= verified
    assert {channel.subsystem for channel in CHANNELS.values()} - {"score"} == {row["subsystem"] for row in table}


def test_plain_oru_prefers_loinc_then_mdc_then_a_local_code():
    assert rows(encode(vitals(observe(spo2=97, vt=450, spco=2)), format="hl7-oru"), 3, 4, 6) == [
        ("59408-5^SpO2^LN", "", "%^%^UCUM"),
        ("151868^MDC_VOL_AWAY_TIDAL^MDC", "", "mL^mL^UCUM"),
        ("spco^Carboxyhaemoglobin by oximeter^99VG", "", "%^%^UCUM"),
    ]


@each_format
def test_a_site_code_replaces_the_coding(keys):
    seen = Observation(CHANNELS["temp"], 99, find_unit("degF"), SiteCode("30401", "Temp & site", "FLO", "F"), 1)
    assert rows(encode(vitals([seen]), **keys), 3, 5, 6) == [("30401^Temp \\T\\ site^FLO", "99.0", "F")]


def test_what_was_prepared_for_one_unit_or_channel_is_not_used_for_another():
    encoder, temp = destination().make_encoder("GENERAL"), CHANNELS["temp"]
    for seen in [
        Observation(temp, 37, temp.unit),
        Observation(temp, 99, find_unit("degF")),
        Observation(temp, 37, temp.unit, SiteCode("1")),
        Observation(replace(temp, mdc=None), 37, temp.unit),
    ]:
        assert encoder.encode(vitals([seen]), ENVELOPE) == encode(vitals([seen]))


def test_the_header_follows_the_settings():
    payload = encode(
        vitals(),
        format="hl7-oru",
        version="2.3",
        production=False,
        result_status="F",
        sending_application="EDGE^0200000000000001^EUI-64",
        sending_facility="A&B",
        receiving_application="ENGINE",
        receiving_facility="MAIN",
    )
    assert fields(payload, "MSH", 3, 4, 5, 6) == ["EDGE^0200000000000001^EUI-64", "A\\T\\B", "ENGINE", "MAIN"]
    assert fields(payload, "MSH", 9, 11, 12, 15, 16, 21) == ["ORU^R01", "D", "2.3", "", "", ""]
    assert set(rows(payload, 11, 15, 18)) == {("F", "bed07-monitor", "")}


@pytest.mark.parametrize(
    ("detail", "name", "number", "value"),
    [
        ("other_ids", "PID", 3, "M123^^^GENERAL^MR~N9^^^STATE^NI"),
        ("name", "PID", 5, "Sample^Pat^^^^^L"),
        ("birth_date", "PID", 7, "19700101"),
        ("sex", "PID", 8, "F"),
        ("account", "PID", 18, "A789"),
        ("visit", "PV1", 19, "V456"),
    ],
)
def test_a_patient_detail_is_sent_only_on_request(detail, name, number, value):
    assert fields(encode(vitals(), patient_details=[detail]), name, number) == [value]
    assert fields(encode(vitals(), patient_details=set(EVERY_DETAIL) - {detail}), name, number) != [value]


def test_the_assigning_authority_never_replaces_the_one_that_came_with_the_id():
    for patient, sent in [(Patient("1"), "1^^^MAIN&2.999&ISO^MR"), (Patient("1", "CLINIC"), "1^^^CLINIC^MR")]:
        assert fields(encode(vitals(patient=patient), assigning_authority="MAIN^2.999^ISO"), "PID", 3) == [sent]


@pytest.mark.parametrize(("bed", "sent"), [("ICU&2.999.5&ISO^03", "ICU&2.999.5&ISO^03"), ("A&E^1", "A\\T\\E^1")])
def test_a_configured_bed_keeps_its_universal_id_without_the_feed(bed, sent):
    assert fields(encode(vitals(patient=None, bed=bed)), "PV1", 3) == [sent]


def test_an_empty_bed_carries_nothing_of_the_last_patient():
    encoder = destination(patient_details=EVERY_DETAIL).make_encoder("GENERAL")
    encoder.encode(vitals(), ENVELOPE)
    assert encoder.encode(vitals(patient=None), ENVELOPE).split(b"\r")[1:3] == [
        b'PID|1||""||^^^^^^U' + b"|" * 26 + b"Y",  # PID-31: identity unknown
        b"PV1|1|U|ICU^07",
    ]


def test_a_patient_alert_under_pcd():
    payload = encode(alert())
    assert fields(payload, "MSH", 9) == ["ORU^R40^ORU_R40"]
    assert fields(payload, "NTE", 3) == ["Patient alert, start: SpO2 low; Heart rate 48 /min; SpO2 86 %"]
    assert rows(payload, 2, 3, 4, 5) == [
        ("ST", "199854^MDC_EVT_DESAT^MDC", "1.2.1.150456.1", "SpO2 low"),
        ("NM", "150456^MDC_PULS_OXIM_SAT_O2^MDC", "1.2.1.150456.2", "86"),
        ("ST", "68481^MDC_ATTR_EVENT_PHASE^MDC", "1.2.1.150456.3", "start"),
        ("ST", "68482^MDC_ATTR_ALARM_STATE^MDC", "1.2.1.150456.4", "active"),
        ("ST", "68483^MDC_ATTR_ALARM_INACTIVATION_STATE^MDC", "1.2.1.150456.5", "enabled"),
        ("ST", "68484^MDC_ATTR_ALARM_PRIORITY^MDC", "1.2.1.150456.6", "PM"),
        ("ST", "68485^MDC_ATTR_ALERT_TYPE^MDC", "1.2.1.150456.7", "SP"),
    ]


def test_the_end_of_an_episode_names_its_start():
    start, end = encode(alert()), encode(alert(phase="end", time_ms=MEASURED + HOUR, reason="patient left"))
    assert fields(start, "OBR", 3, 29) == [f"{DESATURATION.alert_id}^vitalgate", ""]
    assert fields(end, "OBR", 3, 29) == ["SERIES1^vitalgate", f"^{DESATURATION.alert_id}&vitalgate"]
    assert rows(end, 5, 14)[2:4] == [("end", "20260301111500+0000"), ("inactive", "20260301111500+0000")]
    assert "patient left" in fields(end, "NTE", 3)[0]


def test_an_alert_whose_source_has_no_value_borrows_none():
    assert rows(encode(alert(observe(hr=48))), 3, 5, 11)[1] == ("150456^MDC_PULS_OXIM_SAT_O2^MDC", "", "X")


def test_a_rule_named_like_a_channel_does_not_take_its_local_code():
    assert rows(encode(alert(rule="spco", code=None)), 3)[0] == ("event.spco^spco^99VG",)


@pytest.mark.parametrize("keys", FORMATS[1:])
def test_an_alert_in_plain_oru_cannot_be_charted_as_a_reading(keys):
    payload = encode(alert([replace(observe(spo2=86)[0], site_code=SiteCode("30401"))]), **keys)
    assert readings(parse(payload)) == {}
    assert b"30401" not in payload
    assert all("^MDC_EVT_" in code or "^MDC_ATTR_" in code for (code,) in rows(payload, 3))


@each_format
def test_a_technical_event_never_looks_like_a_patient_event(keys):
    payload = encode(technical(), **keys)
    (code, value), *_, (_, kind) = rows(payload, 3, 5)
    assert (code, value.split("^")[1], kind) == ("196616^MDC_EVT_ALARM^MDC", "MDC_EVT_SENSOR_DISCONN", "ST")
    assert fields(payload, "NTE", 3) == ["Technical alert, start: Sensor off"]
    assert readings(parse(payload)) == {}


def test_a_withdrawal_is_the_same_content_under_a_new_id():
    sent = encode(vitals(bed="Süd^1"), charset="latin-1")
    withdrawal = destination().make_encoder("ANOTHER").withdraw(sent, LATER)
    expected = sent.replace(b"MESSAGE1", b"MESSAGE2").replace(b"101601.250", b"111500").replace(b"|R|", b"|W|")
    assert withdrawal == expected
    assert rows(withdrawal, 5, 11) == [("97", "W"), ("72", "W")]


HOSTILE = st.lists(
    st.sampled_from([*'|^~\\&\r\n\x0b\x1c\x00"', "\\F\\", "\\X0D\\", "Ward A&B", "10^3", "\rOBX|9", "{0}", "Ż"]),
    min_size=1,
    max_size=6,
).map("".join)


@settings(max_examples=60)
@given(HOSTILE)
def test_outside_text_comes_back_as_it_was(text):
    part, percent = text.replace("^", "-"), CHANNELS["spo2"].unit
    patient = Patient(text, text, text, ((text, text, text),), *[text] * 8)
    seen = [Observation(Channel(text, text, percent), 1, percent), Observation(CHANNELS["spo2"], 2, percent)]
    seen.append(replace(seen[1], site_code=SiteCode(text, text, text, text)))
    entity = vitals(seen, patient, f"{part}^{part}", Device(text, text))
    payload = encode(entity, facility=text, format="hl7-oru", patient_details=EVERY_DETAIL)
    message = parse(payload)
    assert [str(segment[0]) for segment in message] == ["MSH", "PID", "PV1", "OBR", "OBX", "OBX", "OBX"]
    assert frame(payload).count(b"\x0b") == frame(payload).count(b"\x1c") == 1
    for place in ["MSH.F4", "PID.F3.R1.C1", "PID.F3.R2.C4", "PID.F5.R1.C2", "PV1.F19", "OBX1.F3.R1.C2", "OBX3.F6"]:
        assert message[place] == text
    assert (message["OBX1.F18.R2"], message["PV1.F3.R1.C2"]) == (text, part)

    event = parse(encode(alert(text=text, reason=text, rule=text, code=None), format="hl7-oru"))
    assert (len(event), event["OBX1.F5"]) == (12, text)


def test_two_quotes_are_not_sent_as_the_null():
    assert fields(encode(vitals(bed='""')), "PV1", 3) == ["\\X22\\\\X22\\"]


@pytest.mark.parametrize(
    ("charset", "codec", "name", "unit"),
    [
        ("UNICODE UTF-8", "utf-8", "Żuraw^Zoë^李", "µV"),
        ("8859/1", "latin-1", "Zuraw^Zoë^?", "µV"),
        ("ASCII", "ascii", "Zuraw^Zoe^?", "\\XC2B5\\V"),
    ],
)
def test_msh_18_tells_the_truth_and_no_character_blocks_the_vitals(charset, codec, name, unit):
    seen = Observation(CHANNELS["st_ii"], 50, find_unit("uV"), SiteCode("ST2", unit_text="µV"))
    patient = Patient("1", family="Żuraw", given="Zoe\u0308", middle="李")
    payload = encode(vitals([seen], patient), charset=charset, patient_details=["name"])
    assert fields(payload, "MSH", 18) == [charset]
    assert f"|{name}^^^^L\r".encode(codec) in payload
    assert rows(payload, 5, 6) == [("50", unit)]


def test_an_id_that_does_not_fit_never_becomes_another_patients():
    ids = ["Z1", "Ż1", "Ž1", "?1", "\ud8001"]
    assert len({fields(encode(vitals(patient=Patient(it)), charset="ascii"), "PID", 3)[0] for it in ids}) == len(ids)


@pytest.mark.parametrize(
    ("instant", "zone", "sent"),
    [
        ("2026-10-25T00:30:00Z", "Europe/Berlin", "20261025023000+0200"),
        ("2026-10-25T01:30:00Z", "Europe/Berlin", "20261025023000+0100"),
        ("2026-01-01T00:00:59.007Z", "America/St_Johns", "20251231203059.007-0330"),
    ],
)
def test_obx_14_is_the_time_of_measurement_with_its_offset(instant, zone, sent):
    payload = encode(vitals(time_ms=to_ms(datetime.fromisoformat(instant))), timezone=zone)
    assert set(rows(payload, 14)) == {(sent,)}


@pytest.mark.parametrize(("value", "sent"), [(37.2, "37.2"), (1e2, "100"), (1e-5, "0.00001"), (-0.0, "0"), (-3, "-3")])
def test_numbers_are_plain_decimals(value, sent):
    assert rows(encode(vitals(observe(temp=value))), 5) == [(sent,)]


@pytest.mark.parametrize("value", ["nan", "inf"])
def test_what_is_not_a_number_is_refused(value):
    with pytest.raises(ValueError, match="temp is not a number"):
        encode(vitals(observe(temp=float(value))))


def test_encoding_never_loads_hl7apy():
    script = (
        "from tests.destinations.hl7.samples import *; import sys; encode(vitals()); print('hl7apy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "False\n"


def test_the_manual_shows_a_real_message_and_lists_every_key():
    manual = (ROOT / "docs/hl7.md").read_text(encoding="utf-8")
    assert encode(vitals(observe(spo2=97))).decode().replace("\r", "\n") in manual
    own_keys = Hl7Destination.model_fields.keys() - Destination.model_fields.keys()
    assert [key for key in own_keys if f"`{key}`" not in manual] == []
