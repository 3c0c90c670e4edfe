"""Text, codes, categories, performers and devices in an Observation."""

from dataclasses import replace

from adapter.core.entities import Device, Patient
from tests.support.fhir import assert_valid
from tests.support.fhir_samples import alert, encode, encoder, reading, resources, vitals


def valid(entity, **settings):
    payload = encode(entity, **settings)
    encoder(**settings).validate(payload)
    assert_valid(resources(payload))
    return resources(payload)


def test_text_is_a_string_and_a_code_a_concept():
    mode, acvpu = valid(vitals(vent_mode="PC-BIPAP", acvpu="V"))
    assert mode["valueString"] == "PC-BIPAP"
    assert [it["code"] for it in acvpu["valueCodeableConcept"]["coding"]] == ["300202002", "V"]
    assert acvpu["identifier"] != valid(vitals(acvpu="P"))[0]["identifier"]
    assert valid(alert(reading("acvpu", "U")))[0]["component"][0]["valueCodeableConcept"]["text"] == "Unresponsive"


def test_a_setting_and_a_score_are_not_among_the_vital_signs_unless_the_site_says_so():
    score = reading("hr", 3)
    score.channel = replace(score.channel, name="score", subsystem="score", loinc="", mdc=None)
    entity = vitals(score, peep=5, peep_setting=5)

    def categories(**settings):
        return [it["category"][0]["coding"][0]["code"] for it in valid(entity, **settings)]

    assert categories() == ["survey", "vital-signs", "therapy"]
    assert categories(category="vital-signs") == ["vital-signs"] * 3


def test_a_weight_has_its_profile():
    assert valid(vitals(weight=70.5))[0]["meta"]["profile"][0].endswith("/bodyweight")


def test_the_operator_is_the_performer_and_the_default_stands_in_for_none():
    settings = {"default_performer": "Practitioner/7", "performer_function": "LA"}
    [[by_hand], [automatic]] = (valid(replace(vitals(hr=70), operator=it), **settings) for it in ("N1", ""))
    assert by_hand["performer"][0]["identifier"]["value"] == "N1"
    assert automatic["performer"][0]["reference"] == "Practitioner/7"
    assert "performer" not in valid(vitals(hr=70))[0]


def test_a_logical_encounter_is_the_visit_number_if_there_is_one():
    settings = {"encounter": "logical", "encounter_system": "urn:oid:2.999.2"}
    assert valid(vitals(hr=70, patient=Patient("1", visit="V1")), **settings)[0]["encounter"]["identifier"] == {
        "system": "urn:oid:2.999.2",
        "value": "V1",
    }
    assert "encounter" not in valid(vitals(hr=70), **settings)[0]


def test_two_devices_never_share_an_observation_or_a_panel():
    values = {"spo2": 97, "nibp_sys": 120, "nibp_dia": 80}
    sent = valid(vitals(*(reading(*it, device=Device(name)) for name in "AB" for it in values.items())))
    assert sorted(it["device"]["identifier"]["value"] for it in sent) == ["A", "A", "B", "B"]
    assert len({it["identifier"][0]["value"] for it in sent}) == 4
