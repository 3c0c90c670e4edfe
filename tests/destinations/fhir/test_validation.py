import json

import pytest

from adapter.core.units import find_unit
from tests.support.fhir import complaints
from tests.support.fhir_samples import encode, encoder, reading, resources, vitals

ABSENT = {"text": "unknown"}
DEFECTS = {
    "made-up status": ("hr", lambda it: it.update(status="done")),
    "value and absent reason": ("hr", lambda it: it.update(dataAbsentReason=ABSENT)),
    "neither": ("hr", lambda it: it.pop("valueQuantity")),
    "unit not UCUM": ("hr", lambda it: it["valueQuantity"].update(code="bpm")),
    "unit not the profile's": ("hr", lambda it: it["valueQuantity"].update(code="{beat}/min")),
    "number as text": ("hr", lambda it: it["valueQuantity"].update(value="72")),
    "no category": ("hr", lambda it: it.pop("category")),
    "no subject": ("hr", lambda it: it.pop("subject")),
    "no offset": ("hr", lambda it: it.update(effectiveDateTime="2026-03-01T10:15:00")),
    "unknown element": ("hr", lambda it: it.update(colour="red")),
    "empty array": ("hr", lambda it: it.update(note=[])),
    "no required code": ("spo2", lambda it: it["code"]["coding"].pop(0)),
    "no diastolic": ("nibp_sys", lambda it: it["component"].pop()),
}


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_known_defect_fails_our_check_and_the_independent_ones(defect):
    channel, damage = DEFECTS[defect]
    bundle = json.loads(encode(vitals(reading(channel, 72))))
    damage(observation := bundle["entry"][0]["resource"])
    with pytest.raises(ValueError):
        encoder().validate(json.dumps(bundle).encode())
    assert complaints([observation]) != [[]]


@pytest.mark.parametrize(
    ("channel", "unit", "message"),
    [
        ("nibp_mean", "kPa", r"Cuff blood pressure: FHIR's bp profile needs a value in mm\[Hg\], not in kPa"),
        ("pulse", "/s", "Pulse rate: FHIR's heartrate profile needs a value in /min, not in /s"),
    ],
)
def test_a_site_unit_that_the_profile_forbids_is_named(channel, unit, message):
    payload = encode(vitals(reading(channel, 10, unit=find_unit(unit))))
    with pytest.raises(ValueError, match=message):
        encoder().validate(payload)
    assert complaints(resources(payload)) != [[]]


def test_a_unit_that_is_not_ucum_fails_outside_the_profiles_too():
    [peep] = resources(encode(vitals(peep=5)))
    peep["valueQuantity"]["code"] = "cmH2O"
    assert complaints([peep]) == [["'cmH2O' is not UCUM"]]


@pytest.mark.parametrize("payload", [b"", b"[]", b'{"resourceType": "Bundle", "type": "batch"}', encode(vitals())])
def test_what_is_no_batch_is_refused(payload):
    with pytest.raises(ValueError):
        encoder().validate(payload)


@pytest.mark.parametrize("kind", ["Patient", "Nonsense"])
def test_only_observations_are_allowed(kind):
    bundle = {"resourceType": "Bundle", "type": "batch", "entry": [{"resource": {"resourceType": kind}}]}
    with pytest.raises(ValueError, match="an entry"):
        encoder().validate(json.dumps(bundle).encode())
