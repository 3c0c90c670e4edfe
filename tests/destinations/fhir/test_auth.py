import ssl
import time
from base64 import b64decode
from urllib.parse import parse_qsl

import jwt
import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from adapter.core.errors import UsageError
from adapter.delivery.contract import Verdict
from tests.support.fhir_samples import destination, encode, vitals

PAYLOAD = encode(vitals(hr=70))
SMART = {"type": "smart", "client_id": "ward", "key_id": "k1"}


@pytest.fixture
def secret(tmp_path):
    def write(content, name="secret"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return write


@pytest.fixture
async def issuer(start_peer):
    return await start_peer()


@pytest.fixture
def oauth2(issuer, secret):
    return {"type": "oauth2", "token_url": issuer.url, "client_id": "ward 7", "client_secret_file": secret("a&b:c\n")}


def pem(key):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def authorizations(peer):
    return [request.headers.get("Authorization") for request in peer.requests]


def form(request):
    return dict(parse_qsl(request.body.decode()))


async def test_a_replaced_bearer_token_is_picked_up_after_401(peer, sender_to, secret):
    sender = sender_to(peer, auth={"type": "bearer", "token_file": secret("old\n")})
    await sender.send("1", PAYLOAD)
    secret("Bearer new\r\n")
    peer.answer(status=401)
    assert (await sender.send("2", PAYLOAD)).verdict is Verdict.ACCEPTED
    assert authorizations(peer) == ["Bearer old", "Bearer old", "Bearer new"]


async def test_basic(peer, sender_to, secret):
    await sender_to(peer, auth={"type": "basic", "username": "ward", "password_file": secret("p:ä")}).connect()
    assert b64decode(authorizations(peer)[0].removeprefix("Basic ")).decode() == "ward:p:ä"


async def test_a_token_is_kept_and_renewed_before_it_expires(peer, issuer, sender_to, oauth2, clock):
    issuer.answer({"access_token": "first", "expires_in": "100"})
    issuer.answer({"access_token": "second"})
    sender = sender_to(peer, auth=oauth2 | {"scope": "write"})
    for clock.seconds in (0, 70, 90, 10**6):
        await sender.send("1", PAYLOAD)
    assert authorizations(peer) == ["Bearer first", "Bearer first", "Bearer second", "Bearer second"]
    assert form(issuer.requests[0]) == {"grant_type": "client_credentials", "scope": "write"}
    assert b64decode(authorizations(issuer)[0].removeprefix("Basic ")) == b"ward+7:a%26b%3Ac"


async def test_the_secret_can_go_in_the_body(peer, issuer, sender_to, oauth2):
    issuer.answer({"access_token": "first"})
    assert await sender_to(peer, auth=oauth2 | {"secret_in": "body"}).connect() is None
    assert form(issuer.requests[0]) == {
        "grant_type": "client_credentials",
        "client_id": "ward 7",
        "client_secret": "a&b:c",
    }
    assert authorizations(issuer) == [None]


@pytest.mark.parametrize("patient_reference", ["logical", "search"])
async def test_401_renews_the_token_once(peer, issuer, sender_to, oauth2, patient_reference):
    for token in ("first", "second"):
        issuer.answer({"access_token": token})
        peer.answer(status=401)
    outcome = await sender_to(peer, patient_reference, auth=oauth2).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.code, outcome.may_be_stored) == (Verdict.UNAVAILABLE, "401", False)
    assert authorizations(peer) == ["Bearer first", "Bearer second"]


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (400, {"error": "invalid_client"}, "HTTP 400 (invalid_client)"),
        (400, {"error": "their own words"}, "HTTP 400;"),
        (200, {"access_token": "a\r\nX-Added: 1"}, "HTTP 200;"),
        (307, [], "HTTP 307;"),
    ],
)
async def test_no_token_is_never_held_against_the_message(peer, issuer, sender_to, oauth2, status, body, cause):
    issuer.answer(body, status, {"Location": peer.url})
    outcome = await sender_to(peer, auth=oauth2).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.code, outcome.may_be_stored) == (Verdict.UNAVAILABLE, "", False)
    assert cause in outcome.cause
    assert not peer.requests


@pytest.mark.parametrize("algorithm", ["RS384", "ES384"])
async def test_smart_signs_a_fresh_assertion_for_the_endpoint_it_finds(peer, issuer, sender_to, secret, algorithm):
    key = rsa.generate_private_key(65537, 2048) if algorithm == "RS384" else ec.generate_private_key(ec.SECP384R1())
    for token in ("first", "second"):
        issuer.answer({"access_token": token, "expires_in": 300})
        peer.answer({"token_endpoint": issuer.url})
        peer.answer_entries("401" if token == "first" else "201")
    outcome = await sender_to(peer, auth=SMART | {"key_file": secret(pem(key))}).send("1", PAYLOAD)
    assert (outcome.verdict, peer.paths[0]) == (Verdict.ACCEPTED, "/r4/.well-known/smart-configuration")
    assertions = [form(request)["client_assertion"] for request in issuer.requests]
    first, second = (
        jwt.decode(each, key.public_key(), [algorithm], audience=issuer.url, issuer="ward", subject="ward")
        for each in assertions
    )
    assert first["jti"] != second["jti"]
    assert first["exp"] < time.time() + 300
    assert jwt.get_unverified_header(assertions[0]) == {"alg": algorithm, "kid": "k1", "typ": "JWT"}


@pytest.mark.parametrize(("text", "cause"), [("", "the file is empty"), ("two\nlines", "the token alone")])
def test_an_unusable_token_shows_at_start_up(secret, text, cause):
    with pytest.raises(UsageError, match=cause):
        destination(auth={"type": "bearer", "token_file": secret(text)}).make_sender(None)


@pytest.mark.parametrize(("key", "message"), [(b"{}", "not a PEM"), (None, "or a P-384 key")])
def test_an_unusable_key_shows_at_start_up(secret, key, message):
    key_file = secret(key or pem(ec.generate_private_key(ec.SECP256R1())))
    with pytest.raises(UsageError, match=message):
        destination(auth=SMART | {"key_file": key_file}).make_sender(None)


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def trust(authority, secret):
    return {"ca_file": secret(authority.cert_pem.bytes(), "ca.pem")}


def server_tls(authority, name="127.0.0.1", verify_mode=ssl.CERT_NONE):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = verify_mode
    return context


async def test_tls_with_a_client_certificate(start_peer, sender_to, authority, trust, secret):
    peer = await start_peer(server_tls(authority, verify_mode=ssl.CERT_REQUIRED))
    refused = await sender_to(peer, tls=trust).connect()
    assert (refused.verdict, refused.may_be_stored, peer.requests) == (Verdict.UNAVAILABLE, False, [])
    cert_file = secret(authority.issue_cert("ward.example").private_key_and_cert_chain_pem.bytes())
    assert (await sender_to(peer, tls=trust | {"cert_file": cert_file}).send("1", PAYLOAD)).verdict is Verdict.ACCEPTED


@pytest.mark.parametrize("fault", ["authority", "name"])
async def test_tls_verifies_the_server(start_peer, sender_to, authority, trust, fault):
    peer = await start_peer(server_tls(trustme.CA()) if fault == "authority" else server_tls(authority, "fhir.example"))
    outcome = await sender_to(peer, tls=trust).send("1", PAYLOAD)
    assert (outcome.verdict, outcome.may_be_stored, peer.requests) == (Verdict.UNAVAILABLE, False, [])
    assert "certificate is not trusted" in outcome.cause


async def test_smart_discovery_cannot_leave_tls(start_peer, issuer, sender_to, authority, trust, secret):
    peer = await start_peer(server_tls(authority))
    peer.answer({"token_endpoint": issuer.url})
    auth = SMART | {"key_file": secret(pem(ec.generate_private_key(ec.SECP384R1())))}
    assert "not https://" in (await sender_to(peer, tls=trust, auth=auth).connect()).cause
    assert not issuer.requests
