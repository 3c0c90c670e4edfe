import pytest

from adapter.core.entities import SiteCode
from adapter.core.units import find_unit
from adapter.destinations.fhir.spec import columns, describe
from tests.support.fhir_samples import destination, reading

CLIENT = {"client_id": "ward|`7`", "token_url": "https://login.example/token"}


def test_the_description_follows_the_settings():
    usual = describe(destination(), "GENERAL")
    changed = describe(
        destination(patient_reference="logical", production=False, status="final", retry={"codes": {"409": "park"}}),
        "GENERAL",
    )
    assert [line for line in usual.splitlines() if line.startswith("#")] == [
        f"## {title}" for title in ("Transport", "Authentication", "Resources", "Answers")
    ]
    for text in ("HTEST", "`final` for readings", "For `409`"):
        assert (text in usual, text in changed) == (False, True)
    assert ("Patient?identifier" in usual, "Patient?identifier" in changed) == (True, False)


@pytest.mark.parametrize(
    ("auth", "text"),
    [
        ({"type": "bearer", "token_file": "hidden"}, "bearer token"),
        ({"type": "basic", "username": "ward", "password_file": "hidden"}, "as `ward`"),
        ({"type": "oauth2", "client_secret_file": "hidden"} | CLIENT, r"| Client id | ``` ward\|`7` ``` |"),
        ({"type": "smart", "key_file": "hidden", "key_id": "k1"} | CLIENT, "system/Observation.cus"),
    ],
)
def test_authentication_is_described_without_its_secrets(auth, text):
    description = describe(destination(auth=auth), "GENERAL")
    assert text in description
    assert "hidden" not in description


def test_columns_give_codes_and_unit_as_sent():
    core = reading("temp_core", 99, unit=find_unit("degF"), site_code=SiteCode("6", system="EHR", unit_text="F"))
    assert columns(destination(), core) == {
        "LOINC": "8310-5, 8329-5",
        "MDC": "150368",
        "Other code": "6 in urn:vitalgate:site:EHR",
        "UCUM": "[degF]",
        "Unit text": "F",
        "Category": "vital-signs",
        "Profile": "bodytemp",
    }
