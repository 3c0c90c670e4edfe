"""`fields` and `event_fields`: templates for any field, and Z segments."""

from dataclasses import replace

import pytest
from hypothesis import given, settings

from adapter.core.entities import Device, Patient
from adapter.core.errors import UsageError
from adapter.destinations.hl7.spec import describe
from tests.destinations.hl7.samples import ENVELOPE, alert, destination, encode, observe, vitals
from tests.destinations.hl7.test_encoder import HOSTILE, LATER, each_format, fields, rows
from tests.destinations.hl7.test_settings import read
from tests.support.hl7 import parse

FIELDS = {
    "PV1-3": "{device}",
    "PID-18": "{visit}^^^GH^VN",
    "OBR-4": "VITALS^Vital signs",
    "MSH-11": "T",
    "ZDV-1": "{serial}",
    "ZDV-3.2": "{bed.2}",
    "ORC-1": "RE",
    "ORC-7.6": "R",
}


@each_format
def test_templates_set_fields_and_add_segments_in_their_place(keys):
    encoder = destination(fields=FIELDS, **keys).make_encoder("GENERAL")
    payload = encoder.encode(vitals(), ENVELOPE)
    encoder.validate(payload)
    message = parse(payload)
    assert list(dict.fromkeys(str(it[0]) for it in message)) == ["MSH", "PID", "PV1", "ORC", "OBR", "OBX", "ZDV"]
    assert [message[it] for it in ("PV1.F3", "PID.F18.R1.C1", "OBR.F4.R1.C2", "MSH.F11")] == [
        *("bed07-monitor", "V456", "Vital signs", "T")
    ]
    assert str(message[-1]) == "ZDV|SN4711||^07"
    assert str(parse(encoder.withdraw(payload, LATER))[-1]) == "ZDV|SN4711||^07"


def test_a_component_leaves_the_rest_of_its_field_alone():
    templates = {"PID-3.4.2": "2.999", "PID-3.5": "EPI", "PV1-3.4": "{facility}", "PID-5.7": ""}
    payload = encode(vitals(), fields=templates, patient_details=["other_ids"])
    assert fields(payload, "PID", 3, 5) == ["M123^^^GENERAL&2.999^EPI~N9^^^STATE^NI", ""]
    assert fields(payload, "PV1", 3) == ["ICU^07^^GENERAL"]


def test_an_empty_bed_fills_no_template_with_the_last_patient():
    encoder = destination(fields=FIELDS | {"PID-3": "{account}^^^GH"}).make_encoder("GENERAL")
    assert fields(encoder.encode(vitals(), ENVELOPE), "PID", 3) == ["A789^^^GH"]
    assert fields(encoder.encode(vitals(patient=None), ENVELOPE), "PID", 3, 18) == ['""', ""]


def test_a_destination_that_needs_a_patient_is_never_sent_an_id_that_a_template_left_empty():
    with pytest.raises(ValueError, match="PID-3 would name nobody"):
        encode(vitals(patient=Patient("1")), fields={"PID-3": "{account}"}, unassigned="hold")


def test_a_row_may_be_left_without_its_unit_and_time():
    assert set(rows(encode(vitals(), fields={"OBX-6": "", "OBX-14": ""}), 6, 14)) == {("", "")}


def test_a_template_of_obx_sees_each_reading_and_leaves_the_device_tree_alone():
    hr, acvpu = observe(hr=70, acvpu="A")
    entity = vitals([hr, replace(acvpu, device=Device("spot"))])
    templates = {"OBX-2": "ST", "OBX-3": "VS.{channel}^{code}", "OBX-5": "{value}", "OBX-6": "{unit}"}
    payload = encode(entity, fields=templates | {"OBX-18": "{device}"})
    assert rows(payload, 2, 3, 5, 6, 18) == [
        ("ST", "VS.hr^147842", "70", "/min", "bed07-monitor"),
        ("ST", "VS.acvpu^67775-7", "A", "", "spot"),
    ]


def test_an_event_never_takes_the_order_or_results_of_vitals():
    payload = encode(alert(), fields=FIELDS | {"OBX-3": "{channel}"}, event_fields={"MSH-5": "PAGER", "MSH-11": "D"})
    assert fields(payload, "OBR", 4) == ["196616^MDC_EVT_ALARM^MDC"]
    assert rows(payload, 3) == rows(encode(alert()), 3)
    assert fields(payload, "MSH", 5, 11) + fields(payload, "ZDV", 1) == ["PAGER", "D", "SN4711"]


def test_a_bed_keeps_its_components_only_where_there_is_room_for_them():
    assert fields(encode(vitals(), fields={"ZBD-1": "{bed}", "ZBD-2.1": "{bed}"}), "ZBD", 1, 2) == [
        *("ICU^07", "ICU\\S\\07")
    ]


def test_a_template_in_a_narrow_character_set_holds_no_message_back():
    assert fields(encode(vitals(), charset="ascii", fields={"ZBD-1": "Süd^1"}), "ZBD", 1) == ["S\\XC3BC\\d^1"]


@settings(max_examples=40)
@given(HOSTILE)
def test_what_is_filled_in_stays_text(text):
    entity = vitals(patient=Patient("1", family=text, visit=text), device=Device("d", text))
    message = parse(encode(entity, fields={"ZDV-1": "{serial}^{family}", "PID-18.1": "{visit}"}))
    assert [message[it] for it in ("ZDV.F1.R1.C1", "ZDV.F1.R1.C2", "PID.F18")] == [text] * 3


@pytest.mark.parametrize(
    ("key", "template", "message"),
    [
        ("MSH-10", "{device}", "MSH-10: this field cannot be set: an ACK"),
        ("MSH-10.1", "x", "cannot be set"),
        ("MSH-18", "ASCII", "set charset"),
        ("OBX-11", "F", "set result_status"),
        ("PID-99", "x", "PID-99: in version 2.6, PID ends at PID-39"),
        ("PV1-3.12", "x", "PV1-3 ends at PV1-3.11"),
        ("PID-8.2", "x", "PID-8 ends at PID-8.1"),
        ("OXB-3", "x", "did you mean 'OBX'"),
        ("PV1.3", "x", 'such as "PV1-3"'),
        ("PV1-0", "x", 'such as "PV1-3"'),
        ("PV1-3", {"1": "x"}, 'in quotes: "PV1-3.1"'),
        ("PV1-3", "{devise}", "unknown placeholder {devise}; did you mean 'device'"),
        ("PV1-3", "{value}", "unknown placeholder"),
        ("PV1-3", "{}", "unknown placeholder"),
        ("PV1-3", "{device!r}", "nothing more"),
        ("PV1-3", "{device", "no partner"),
        ("PV1-3", "a|b", "its own key"),
        ("PV1-3", "a\rOBX", "its own key"),
        ("PV1-3.1", "a^b", "its own key"),
        ("PV1-3", "a\\b", "backslash"),
        ("PID-3", "12345", "the same in every message; use {patient}"),
        ("OBX-5", "1", "use {value}"),
        ("OBX-6", "mmHg", "use {unit}"),
        ("OBR-7", "202001010000", "use {time}"),
        ("OBX-14", "202001010000", "use {time}"),
        ("NTE-3", "Bed {bed}", 'NTE-3: it has no components; to have {bed} as text, set "NTE-3.1"'),
    ],
)
def test_a_mistake_in_a_template_is_named(key, template, message):
    with pytest.raises(UsageError, match="fields") as raised:
        read(fields={key: template})
    assert message in str(raised.value)


def test_the_specification_lists_the_templates():
    text = describe(destination(fields=FIELDS, event_fields={"MSH-5": "PAGER"}), "GENERAL")
    for row in ("PV1-3 | `{device}` | all messages", "OBR-4 | `VITALS^Vital signs` | vitals", "`PAGER` | events"):
        assert row in text
