from pathlib import Path

import pytest

from adapter.core.errors import UsageError
from adapter.core.settings import parse_section
from adapter.destinations.hl7.destination import Hl7Destination


def read(**keys):
    table = {"format": "hl7-pcd", "url": "mllp://engine.example:2575"} | keys
    return parse_section(Hl7Destination, table, Path("site.toml"))


def test_a_minimal_table_sends_the_patient_id_alone():
    destination = read(min_interval="60s", on_change=False, ack_timeout="30s")
    assert destination.address == ("engine.example", 2575)
    assert (destination.version, destination.is_encrypted, destination.patient_details) == ("2.6", False, set())


@pytest.mark.parametrize(
    ("typed", "sent"),
    [("UTF8", "UNICODE UTF-8"), ("unicode utf-8", "UNICODE UTF-8"), ("Latin-1", "8859/1"), ("ISO-8859-15", "8859/15")],
)
def test_a_character_set_may_be_spelled_in_any_usual_way(typed, sent):
    assert read(charset=typed).charset == sent


def test_a_version_may_be_typed_as_a_number_and_a_scheme_in_capitals():
    destination = read(format="hl7-oru", version=2.3, url="MLLPS://[::1]:2575/")
    assert (destination.version, destination.address, destination.is_encrypted) == ("2.3", ("::1", 2575), True)


@pytest.mark.parametrize(
    ("keys", "asked"),
    [
        ({}, ("AL", "NE")),
        ({"settled_by": "application"}, ("AL", "AL")),
        ({"format": "hl7-oru"}, ("", "")),
        ({"ack_mode": "application"}, ("NE", "AL")),
    ],
)
def test_the_header_asks_for_the_ack_that_settles(keys, asked):
    assert read(**keys).ack_request == asked


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "mllp://engine.example"}, "url: write .mllp://HOST:PORT"),
        ({"url": "mllp://engine.example:99999"}, "url: write"),
        ({"url": "mllp://engine..example:2575"}, "url: write"),
        ({"url": "https://engine.example:2575"}, "url: write"),
        ({"version": "2.3"}, "hl7-pcd is always version 2.6"),
        ({"charset": "utf-16"}, "charset: 'utf-16' is not one of UNICODE UTF-8, ASCII"),
        ({"charset": "klingon"}, "charset: 'klingon' is not one of"),
        ({"sending_application": "a^b^c^d"}, "too many parts"),
        ({"format": "hl7-oru", "alert_profile": "X"}, "only hl7-pcd sends"),
        ({"tls": {"ca_file": "ca.pem"}}, "write mllps://"),
        ({"ack_mode": "commit", "settled_by": "application"}, "does not ask for"),
        ({"ack_mode": "both", "connect_per_message": True}, "before the second ACK"),
        ({"retry": {"codes": {"ae": "park"}}}, "did you mean 'AE'"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(UsageError, match=message):
        read(**keys)
