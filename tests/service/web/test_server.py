"""The listener: who is answered, and what a reload or a busy port does to it."""

import socket
import ssl
from base64 import b64encode
from urllib.error import URLError

import pytest
import trustme
from pydantic import ValidationError

from adapter.service.web_settings import Web
from tests.service.web.ward import fetch
from tests.support.waiting import free_port, wait_for

ROUTES = ("", "page.js", "page.json", "metrics", "healthz")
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


def test_with_tls_and_a_password_every_route_needs_both(ward):
    authority, trusting, folder = trustme.CA(), ssl.create_default_context(), ward.vitalgate.folder
    authority.configure_trust(trusting)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "web.pem")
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
