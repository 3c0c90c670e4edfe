"""Single mode, encounters and capabilities, against the stand-ins."""

import pytest

from adapter.core.entities import Patient
from adapter.delivery.contract import Verdict
from tests.support.ehrs import CSN, Ehr, Epic, OpenMrs, OracleHealth
from tests.support.fhir_samples import encode, vitals

SINGLE = {"patient_reference": "search", "mode": "single"}
VISIT = {"encounter": "search", "encounter_system": CSN}
DUPLICATES = {"duplicate_answers": [{"code": "59189", "expression": "code/instant"}]}
PATIENT = Patient("M000123", visit="V1")


@pytest.fixture
def start(cleanup):
    def started(kind=Ehr, visit="V1"):
        ehr = cleanup.enter_context(kind())
        ehr.admit(PATIENT.id, visit)
        return ehr

    return started


def values(ehr):
    return sorted(it["valueQuantity"]["value"] for it in ehr.observations)


@pytest.mark.parametrize("lost", [1, 2, 3])
@pytest.mark.parametrize("restarts", [False, True])
async def test_after_a_lost_answer_each_value_is_stored_once(start, sender_to, lost, restarts):
    ehr, payload = start(), encode(vitals(hr=70, pulse=70, spo2=97))  # two with a code and their value in common
    ehr.lose_answers, sender = {lost}, sender_to(ehr, **SINGLE)
    first = await sender.send("1", payload)
    assert (first.verdict, first.may_be_stored) == (Verdict.UNAVAILABLE, True)
    sender = sender_to(ehr, **SINGLE) if restarts else sender
    assert (await sender.repeat("1", payload)).verdict is Verdict.ACCEPTED
    assert (values(ehr), len({str(it["code"]) for it in ehr.observations})) == ([70, 70, 97], 3)


async def test_another_value_at_the_same_time_is_not_taken_for_ours(start, sender_to):
    sender = sender_to(ehr := start(), **SINGLE)
    await sender.send("1", encode(vitals(hr=70)))
    await sender.repeat("2", encode(vitals(hr=71)))
    assert values(ehr) == [70, 71]


async def test_what_the_server_has_lost_is_posted_again_on_request(start, sender_to):
    sender, payload = sender_to(ehr := start(), **SINGLE), encode(vitals(hr=70))
    await sender.send("1", payload)
    ehr.observations.clear()
    await sender.repeat("1", payload)
    assert values(ehr) == [70]


async def test_a_duplicate_answer_means_delivered_only_after_an_unknown_outcome(start, sender_to):
    sender = sender_to(ehr := start(Epic), **SINGLE | VISIT | DUPLICATES)
    first, other = (encode(vitals(hr=rate, patient=PATIENT), **VISIT) for rate in (70, 71))
    ehr.lose_answers = {1}
    await sender.send("1", first)
    assert (await sender.repeat("1", first)).verdict is Verdict.ACCEPTED
    clash = await sender.send("2", other)
    assert (clash.verdict, clash.may_be_stored, values(ehr)) == (Verdict.REJECTED, False, [70])


async def test_a_refused_value_neither_holds_back_nor_doubles_the_others(start, sender_to):
    sender = sender_to(ehr := start(Epic), **SINGLE | VISIT | DUPLICATES)
    payload = encode(vitals(spo2=97, hr=70, patient=PATIENT), **VISIT)  # the codes of SpO2 lead to two rows
    for outcome in (await sender.send("1", payload), await sender.repeat("1", payload)):
        assert (outcome.verdict, outcome.may_be_stored, "59188" in outcome.reason) == (Verdict.REJECTED, True, True)
    assert values(ehr) == [70]


async def test_a_visit_is_waited_for_and_never_taken_from_another_patient(start, sender_to):
    sender = sender_to(ehr := start(visit=None), patient_wait="2m", **SINGLE | VISIT)
    payload = encode(vitals(hr=70, patient=PATIENT), **VISIT)
    assert (await sender.send("1", payload)).patient_wait_ms == 120_000
    ehr.open_visit("SOMEONE-ELSE", "V1")
    assert "belongs to another patient" in (await sender.send("1", payload)).cause
    assert not ehr.observations


@pytest.mark.parametrize("kind", [Epic, OracleHealth, OpenMrs])
async def test_a_server_without_batches_says_so_and_refuses_them(start, sender_to, kind):
    sender = sender_to(ehr := start(kind), "search")
    assert any(it.prevents_delivery and 'mode = "single"' in it.text for it in await sender.shortcomings())
    assert (await sender.send("1", encode(vitals(hr=70)))).verdict is not Verdict.ACCEPTED
    assert await sender_to(ehr, **SINGLE | VISIT).shortcomings() == []
    [lacking] = await sender_to(ehr, "logical", mode="single").shortcomings()
    assert "no Observation search by identifier" in lacking.text


async def test_a_statement_that_lists_no_search_parameters_is_only_warned_of(peer, sender_to):
    observation = {"type": "Observation", "interaction": [{"code": "create"}, {"code": "search-type"}]}
    peer.answer({"resourceType": "CapabilityStatement", "rest": [{"mode": "server", "resource": [observation]}]})
    assert [it.prevents_delivery for it in await sender_to(peer, **SINGLE).shortcomings()] == [False, False]


async def test_a_visit_number_without_a_system_finds_only_the_patients_own_encounter(start, sender_to):
    sender = sender_to(ehr := start(), **SINGLE, encounter="search")
    ehr.admit("M000999", "V2")
    own, anothers = (
        encode(vitals(hr=70, patient=Patient(PATIENT.id, visit=it)), encounter="search") for it in ("V1", "V2")
    )
    assert (await sender.send("1", own)).verdict is Verdict.ACCEPTED
    assert "belongs to another patient" in (await sender.send("2", anothers)).cause
    assert [it["encounter"] for it in ehr.observations] == [
        {"type": "Encounter", "identifier": {"value": "V1"}, "reference": "Encounter/e-V1"}
    ]


@pytest.mark.parametrize("kind", [Epic, OracleHealth, OpenMrs])
async def test_each_stand_in_refuses_the_default_observation(start, sender_to, kind):
    assert (await sender_to(start(kind), **SINGLE).send("1", encode(vitals(spo2=97)))).verdict is Verdict.REJECTED


@pytest.mark.parametrize(
    ("body", "headers", "verdict"),
    [
        ("<html>Sign in", {"ETag": "x"}, Verdict.UNAVAILABLE),
        ({"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}, {}, Verdict.REJECTED),
        ({"resourceType": "OperationOutcome", "issue": [{"severity": "information"}]}, {}, Verdict.ACCEPTED),
        (None, {"Location": "Observation/1"}, Verdict.ACCEPTED),
    ],
)
async def test_status_200_alone_is_no_delivery(peer, sender_to, body, headers, verdict):
    peer.answer(body, headers=headers)
    assert (await sender_to(peer, mode="single").send("1", encode(vitals(hr=70)))).verdict is verdict


@pytest.mark.parametrize("of_entry", [False, True])
async def test_the_wait_in_a_ratelimit_header_is_honoured(peer, sender_to, of_entry):
    headers = {"RateLimit": '"requests";r=5999;t=60, "fhirInteractions";r=0;t=42'}
    if of_entry:
        peer.answer_entries("429", headers=headers)
    else:
        peer.answer(status=429, headers=headers)
    peer.answer_entries("201", headers=headers)
    sender = sender_to(peer)
    assert [(await sender.send("1", encode(vitals(hr=70)))).retry_after_ms for _ in range(2)] == [42_000, 0]
