from pathlib import Path

import pytest

from adapter.core.errors import UsageError
from adapter.core.settings import parse_section
from adapter.patients.settings import Patients


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"tls": {}}, "cert_file"),
        ({"allow": []}, "allow"),
        ({"allow": ["engine.example"]}, "allow"),
        ({"charset": "utf-16"}, "charset"),
        ({"charset": "klingon"}, "charset"),
        ({"retention": "0d"}, "retention"),
    ],
)
def test_a_mistake_is_named(table, named):
    with pytest.raises(UsageError, match=named):
        parse_section(Patients, table, Path("vitalgate.toml"))


def test_the_allow_list_takes_addresses_and_networks():
    config = Patients(allow=["192.0.2.0/28", "2001:db8::1"])
    hosts = ["192.0.2.15", "::ffff:192.0.2.1", "2001:db8::1", "192.0.2.16", "2001:db8::2"]
    assert [config.allows(host) for host in hosts] == [True, True, True, False, False]
