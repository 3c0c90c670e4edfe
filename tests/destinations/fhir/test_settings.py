import subprocess
import sys
from pathlib import Path

import pytest

from adapter.core.errors import UsageError
from adapter.core.settings import parse_section
from adapter.destinations.fhir.destination import FhirDestination

TABLE = {"format": "fhir", "url": "https://fhir.example/r4/", "patient_system": "urn:oid:2.999.1"}
BEARER = {"type": "bearer", "token_file": "token"}
OAUTH2 = {"type": "oauth2", "client_id": "ward", "client_secret_file": "secret"}


def parse(**changes):
    return parse_section(FhirDestination, TABLE | changes, Path("/site/vitalgate.toml"))


def test_defaults_hold_unassigned_readings_and_look_patients_up():
    parsed = parse()
    assert (parsed.unassigned, parsed.patient_reference, parsed.status) == ("hold", "search", "preliminary")
    assert parsed.url == "https://fhir.example/r4"


@pytest.mark.parametrize("host", ["127.0.0.1:8080", "localhost", "[::1]:8080"])
def test_credentials_may_go_in_the_clear_on_loopback(host):
    assert parse(url=f"http://{host}", auth=BEARER).auth.token_file.path == Path("/site/token")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"url": "mllp://fhir.example"}, "url: write a URL"),
        ({"url": "https://fhir..example"}, "url: write a URL"),
        ({"url": "https://fhir.example/r 4"}, "url: write a URL"),
        ({"url": "https://fhir.example:99999"}, "url: Port out of range"),
        ({"url": "https://ward:hunter2@fhir.example"}, "use the auth table"),
        ({"url": "https://fhir.example/r4?key=hunter2"}, "base URL"),
        ({"url": "http://fhir.example", "auth": BEARER}, "https:// only"),
        ({"url": "http://127.0.0.1.example", "auth": BEARER}, "https:// only"),
        ({"url": "http://fhir.example", "tls": {"ca_file": "ca.pem"}}, "tls is set"),
        ({"auth": OAUTH2 | {"token_url": "http://login.example"}}, "token_url: credentials go over https:// only"),
        ({"auth": BEARER | {"token": "hunter2"}}, "did you mean 'token_file'"),
        ({"auth": {"token_file": "token"}}, "auth: needs a type"),
        ({"auth": {"type": "basic", "username": "a:b", "password_file": "p"}}, "no colon"),
        ({"patient_system": "2.999.1"}, "patient_system: '2.999.1' is not a URI"),
        ({"status": "done"}, "status:"),
    ],
)
def test_a_mistake_is_named_without_repeating_a_secret(changes, message):
    with pytest.raises(UsageError, match=message) as caught:
        parse(**changes)
    assert "hunter2" not in str(caught.value)


def test_reading_the_configuration_loads_no_fhir_library():
    loaded = "{'aiohttp', 'jwt', 'fhir.resources'} & set(sys.modules)"
    script = f"import sys, adapter.destinations.fhir.settings; print(*{loaded}, end='')"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""
