import pytest

from adapter.core.entities import Patient
from adapter.delivery.contract import Verdict
from adapter.destinations.fhir import references as cache
from tests.support.fhir_samples import SYSTEM, alert, encode, resources, vitals

PAYLOAD = encode(vitals(hr=70, spo2=97))


def record(value="M000123", system=SYSTEM, **changes):
    return {"resourceType": "Patient", "id": "p1", "identifier": [{"system": system, "value": value}]} | changes


def found(*matches, **more):
    return {"resourceType": "Bundle", "type": "searchset", "entry": [{"resource": each} for each in matches]} | more


def references(request):
    return {resource["subject"].get("reference") for resource in resources(request.body)}


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (found(), "knows no Patient"),
        (found({"resourceType": "OperationOutcome"}), "knows no Patient"),
        (found(record(), record(id="p2")), "several"),
        (found(record(), total=2), "several"),
        (found(record(), link=[{"relation": "next"}]), "several"),
        (found(record("M0001234")), "does not carry"),
        (found(record("m000123")), "does not carry"),
        (found(record(system="urn:oid:2.999.2")), "does not carry"),
        (found(record(link=[{"type": "replaced-by"}])), "merged"),
        (found(record(id="../Patient/p2")), "no valid id"),
    ],
)
async def test_nothing_is_posted_without_exactly_one_true_match(peer, sender_to, result, cause):
    peer.answer(result)
    outcome = await sender_to(peer, "search").send("1", PAYLOAD)
    assert (outcome.verdict, outcome.may_be_stored, peer.paths) == (Verdict.REJECTED, False, ["/r4/Patient"])
    assert cause in outcome.cause
    assert "M000123" not in outcome.cause


@pytest.mark.parametrize("status", [200, 403, 500])
async def test_a_failing_search_is_an_outage_with_nothing_stored(peer, sender_to, status):
    peer.answer("no search for M000123", status)
    outcome = await sender_to(peer, "search").send("1", PAYLOAD)
    assert (outcome.verdict, outcome.may_be_stored) == (Verdict.UNAVAILABLE, False)
    assert "M000123" not in outcome.cause


async def test_an_id_stays_text_in_the_query(peer, sender_to):
    patient = Patient("a,b|c$d\\e&_id=1#f+ %41/é")
    peer.answer(found(record(patient.id), {"resourceType": "OperationOutcome"}))
    await sender_to(peer, "search").send("1", encode(vitals(hr=70, patient=patient)))
    assert list(peer.requests[0].query.items()) == [("identifier", SYSTEM + r"|a\,b\|c\$d\\e&_id=1#f+ %41/é")]
    assert references(peer.requests[1]) == {"Patient/p1"}


async def test_a_match_is_kept_until_it_expires_or_is_refused(peer, sender_to, clock):
    sender = sender_to(peer, "search")
    peer.answer(found(record()))
    await sender.send("1", PAYLOAD)
    await sender.send("2", PAYLOAD)
    clock.seconds += cache.CACHE_LIFETIME_S
    peer.answer(found(record(id="p2")))
    peer.answer(status=422)
    await sender.send("3", PAYLOAD)
    peer.answer(found(record(id="p3")))
    await sender.send("3", PAYLOAD)
    posted = [references(request) for request in peer.requests if request.body]
    assert posted == [{"Patient/p1"}, {"Patient/p1"}, {"Patient/p2"}, {"Patient/p3"}]


async def test_the_cache_is_bounded(peer, sender_to, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_SIZE", 2)
    sender = sender_to(peer, "search")
    for name in "ABCA":
        peer.answer(found(record(name, id=name)))
        await sender.send(name, encode(vitals(hr=70, patient=Patient(name))))
        assert references(peer.requests[-1]) == {f"Patient/{name}"}
    assert peer.paths.count("/r4/Patient") == 4


@pytest.mark.parametrize("entity", [vitals(hr=70, patient=None), alert(technical=True, patient=None)])
async def test_nobody_is_looked_up_for_an_empty_bed(peer, sender_to, entity):
    assert (await sender_to(peer, "search").send("1", encode(entity))).verdict is Verdict.ACCEPTED
    assert peer.paths == ["/r4"]
