import pytest
from hl7apy.exceptions import HL7apyException

from tests.destinations.hl7.samples import alert, destination, encode, observe, vitals
from tests.support.hl7 import assert_valid

GOOD = encode(vitals(observe(spo2=97)), format="hl7-oru", version="2.5.1")
validate = destination().make_encoder("GENERAL").validate


def test_good_messages_pass():
    for payload in [GOOD, encode(alert()), encode(vitals(bed="Süd^1"), charset="latin-1")]:
        assert validate(payload) is None


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        (b"|97|", b"|1e-05|", "OBX-5"),
        (b"|97|", b"|nan|", "OBX-5"),
        (b"|R|", b"|Z|", "OBX-11"),
        (b"|R|||20260301101500+0000", b"|R|||2026-03-01", "OBX-14"),
        (b"MESSAGE1", b"M" * 21, "MSH-10"),
        (b"\rOBX", b"\nOBX", "control character"),
        (b"\rOBX", b"\rFOO|1\rOBX", "a segment is not one of"),
        (b"ICU", b"S\xfcd", "MSH-18"),
        (b"||^^^^^^U", b"", "hl7apy.*PID_5"),
        (b"59408-5^SpO2^LN", b"", "hl7apy.*OBX_3"),
    ],
)
def test_a_known_bad_message_fails_both_checks(right, wrong, complaint):
    bad = GOOD.replace(right, wrong)
    with pytest.raises(ValueError, match=complaint):
        validate(bad)
    with pytest.raises((AssertionError, HL7apyException, ValueError, KeyError)):
        assert_valid(bad)


@pytest.mark.parametrize("payload", [b"", b"hello", b"MSH|^~\\&", GOOD.partition(b"\r")[0]])
def test_what_is_no_message_gets_a_complaint_too(payload):
    with pytest.raises(ValueError, match=r"hl7apy|MSH"):
        validate(payload)
