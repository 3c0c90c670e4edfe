"""The listener: who is answered, and what a reload or a busy port does to it."""

import asyncio
import json
import resource
import socket
import ssl
from base64 import b64encode
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from types import SimpleNamespace
from urllib.error import URLError

import pytest
import trustme
from pydantic import ValidationError

from adapter.service.web.guard import WrongPasswords
from adapter.service.web.listener import IDLE_MS, Listener
from adapter.service.web_settings import Web
from tests.service.web.ward import fetch
from tests.support.waiting import eventually, free_port, wait_for

ROUTES = ("", "page.js", "page.json", "bed.json", "runbooks", "metrics", "healthz")
TLS, PASSWORD = 'tls.cert_file = "web.pem"\n', 'password_file = "password"\n'


def login(user, password):
    return {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "ward.example", "localhost.example"])
def test_off_loopback_it_demands_both_tls_and_a_password(host, tmp_path):
    def read(**keys):
        return Web.model_validate({"listen": f"{host}:8457", **keys}, context={"folder": tmp_path})

    tls, password = {"tls": {"cert_file": "web.pem"}}, {"password_file": "password"}
    for keys in ({}, tls, password):
        with pytest.raises(ValidationError, match="set both password_file and tls"):
            read(**keys)
    assert read(**tls, **password).listen[1] == 8457


def with_certificate(ward):
    """Gives a client's context that trusts it."""
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(ward.vitalgate.folder / "web.pem")
    return trusting


def test_with_tls_and_a_password_every_route_needs_both(ward):
    trusting, folder = with_certificate(ward), ward.vitalgate.folder
    (folder / "password").write_text("sésame\n")
    ward.start(web=TLS + PASSWORD).publish(hr=72)
    ward.wait_until_well()
    url = ward.url.replace("http", "https")

    for route in ROUTES:
        logins = ({}, login("vitalgate", "sesame"), login("root", "sésame"), login("vitalgate", "sésame"))
        assert [fetch(url + route, trusting, headers=it)[0] for it in logins] == [401, 401, 401, 200]
    with pytest.raises(OSError):
        fetch(ward.url)

    (folder / "password").write_text("renewed")
    ward.vitalgate.reload()
    wait_for(lambda: ward.vitalgate.log.count("status page: https") == 2)
    assert [fetch(url, trusting, headers=login("vitalgate", it))[0] for it in ("sésame", "renewed")] == [401, 200]
    assert "ERROR" not in ward.vitalgate.log


def test_wrong_passwords_make_their_address_wait_and_no_other(ward):
    (ward.vitalgate.folder / "password").write_text("right")
    ward.start(web=PASSWORD)
    assert {fetch(ward.url, headers=login("vitalgate", "the old one"))[0] for _ in range(15)} == {401}
    assert fetch(ward.url, headers=login("vitalgate", "right"))[0] == 200

    answers = [fetch(ward.url, headers=login("vitalgate", number))[0] for number in range(12)]
    assert answers == [401] * 9 + [429] * 3
    status, headers, _ = fetch(ward.url, headers=login("vitalgate", "right"))
    assert (status, 0 < int(headers["Retry-After"]) <= 60) == (429, True)
    assert ward.vitalgate.log.count("too many wrong passwords from 127.0.0.1") == 1
    with closing(HTTPConnection("127.0.0.1", ward.port, source_address=("127.0.0.2", 0))) as other:
        other.request("GET", "/", headers=login("vitalgate", "right"))
        assert other.getresponse().status == 200


def test_the_wait_after_wrong_passwords_ends_and_many_addresses_share_one_count():
    clock = SimpleNamespace(ms=0)
    wrong = WrongPasswords(lambda: clock.ms)
    for number in range(110):
        assert not wrong.wait_s(f"192.0.2.{number}")
        wrong.add(f"192.0.2.{number}", bytes([number]))
    assert (wrong.wait_s("192.0.2.0"), wrong.wait_s("192.0.2.200")) == (0, 60)
    clock.ms = 60_000
    assert not wrong.wait_s("192.0.2.200")


@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "TLS"])
def test_thousands_of_idle_connections_hurt_neither_the_daemon_nor_a_viewer(ward, has_tls):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    trusting = with_certificate(ward) if has_tls else None
    ward.start(web=TLS if has_tls else "").publish(hr=71)
    resource.prlimit(ward.vitalgate.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    viewer = (partial(HTTPSConnection, context=trusting) if has_tls else HTTPConnection)("127.0.0.1", ward.port)
    with ExitStack() as stack:
        stack.callback(viewer.close)
        for number in range(min(8200, most_files - 200)):
            if number % 50 == 0:  # on one connection throughout; it also keeps the kernel's queue from overflowing
                viewer.request("GET", "/icon.svg")
                assert viewer.getresponse().read().startswith(b"<svg")
            stack.enter_context(socket.create_connection(("127.0.0.1", ward.port)))
        assert fetch(ward.url.replace("http", "https" if has_tls else "http"), trusting)[0] == 200
        ward.publish(hr=72)
        wait_for(lambda: len(ward.engine.accepted) == 2)
    assert "ERROR" not in ward.vitalgate.log
    assert len(ward.vitalgate.log.splitlines()) < 20


async def test_a_connection_is_closed_once_it_has_sent_no_whole_request_for_too_long():
    clock, port, protocols = SimpleNamespace(ms=1), free_port(), []
    listener = Listener(None, lambda: clock.ms)
    server = await listener.open("127.0.0.1", port, lambda: protocols.append(asyncio.Protocol()) or protocols[-1])
    serving = asyncio.create_task(listener.serve(server))
    (viewer, viewer_out), (idler, idler_out) = [await asyncio.open_connection("127.0.0.1", port) for _ in range(2)]
    await eventually(lambda: len(protocols) == 2)
    clock.ms += IDLE_MS
    listener.note_request(protocols[0])
    clock.ms += 1
    assert await idler.read() == b""
    assert not viewer.at_eof()
    serving.cancel()
    assert await viewer.read() == b""
    viewer_out.close()
    idler_out.close()


def test_half_an_emoji_in_a_payload_breaks_neither_status_nor_the_page_nor_the_metrics(ward):
    ward.start().broker.publish("icu/07/vitals", rb'{"hr":70,"note\ud83d":1}')
    wait_for(lambda: ward.engine.accepted)
    assert r"unmapped: note\ud83d (1)" in ward.vitalgate.run("status")
    assert json.loads(ward.vitalgate.run("status", "--json"))["devices"]["07-monitor"]["samples"] == 1
    assert ward.readings()["hr"]["text"] == "70"
    assert ward.metrics()["device_unmapped_names 07-monitor"] == 1


def test_it_is_read_only_and_answers_only_to_its_own_name(ward):
    ward.start()
    for route in ROUTES:
        assert {fetch(ward.url + route, method=it)[0] for it in ("POST", "PUT", "PATCH", "DELETE")} == {405}
        assert fetch(ward.url + route, headers={"Host": "ward.example"})[0] == 403
    assert fetch(ward.url, headers={"Host": "localhost:8457"})[0] == 200
    assert fetch(ward.url + "../vitalgate.toml")[0] == 404
    with socket.create_connection(("127.0.0.1", ward.port)) as stranger:
        stranger.sendall(b"\x16\x03 not HTTP\r\n\r\n")
        assert b" 400 " in stranger.recv(100)
    assert "ERROR" not in ward.vitalgate.log


def test_a_reload_keeps_moves_and_removes_the_listener_and_a_busy_port_is_a_problem(ward):
    vitalgate = ward.start().vitalgate
    ward.publish(hr=72)
    vitalgate.reload()
    wait_for(lambda: vitalgate.log.count(f"status page: {ward.url}") == 2)
    assert ward.readings()["hr"]["text"] == "72"

    old_url, ward.port = ward.url, free_port()
    problem = f"status page: cannot listen on 127.0.0.1:{ward.port}: Address already in use"
    with socket.create_server(("127.0.0.1", ward.port)):
        ward.configure().reload()
        wait_for(lambda: vitalgate.status()["problems"] == [problem])
        ward.publish(hr=73)
        wait_for(lambda: len(ward.engine.accepted) == 2)
    wait_for(lambda: vitalgate.status()["ok"])
    assert ward.readings()["hr"]["text"] == "73"
    assert vitalgate.log.count(problem) == 1

    vitalgate.configure(vitalgate.file.read_text().partition("[web]")[0]).reload()
    for url in (old_url, ward.url):
        with pytest.raises(URLError, match="refused"):
            fetch(url)
