import pytest

from adapter.delivery.contract import Verdict
from adapter.destinations.hl7.ack import Ack

HEADER = "MSH|^~\\&|ENGINE||||20260301101500||ACK|9|P|2.5.1\r"


def outcome(text):
    return Ack.parse((HEADER + text).encode()).outcome("engine:2575")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "MSA|AA|ID1\r",
        HEADER.replace("\r", "\r\n") + "MSA|AA|ID1\r\n",
        HEADER.replace("\r", "\n") + "MSA|AA|ID1",
        "\ufeffMSA|aa| ID1 |fine\0\0",
        "MSH#^~\\&#ENGINE\rMSA#AA#ID1\r",
    ],
)
def test_msa_is_read_tolerantly(text):
    ack = Ack.parse(text.encode())
    assert (ack.code, ack.message_id, ack.text) == ("AA", "ID1", text)


@pytest.mark.parametrize("text", ["", "OK", "\x06", HEADER, "MSA", "MSA|", "MSA|OK|ID1", "NTE|1||MSA|AA|ID1"])
def test_what_cannot_be_read_is_no_acknowledgement(text):
    assert Ack.parse(text.encode()) is None


@pytest.mark.parametrize(
    ("text", "verdict", "may_be_stored"),
    [
        ("MSA|AA|1", Verdict.ACCEPTED, True),
        ("MSA|CA|1", Verdict.ACCEPTED, True),
        ("MSA|AE|1", Verdict.REJECTED, False),
        ("MSA|CE|1", Verdict.REJECTED, False),
        ("MSA|AR|1\rERR|||207^Internal^HL70357|E", Verdict.REJECTED, False),
        ("MSA|AR|1\rERR|||205|E", Verdict.REJECTED, True),
        ("MSA|CR|1", Verdict.UNAVAILABLE, False),
        ("MSA|AR|1\rERR|||101|W\rERR||MSH^1^12|203^Version^HL70357|E", Verdict.UNAVAILABLE, False),
        ("MSA|AR|1\rERR|PID^1^3~MSH^1^9^200&Type&HL70357", Verdict.UNAVAILABLE, False),
    ],
)
def test_each_code_has_its_verdict(text, verdict, may_be_stored):
    result = outcome(text)
    assert (result.verdict, result.code, result.may_be_stored) == (verdict, text[4:6], may_be_stored)
    assert result.answer == HEADER + text


def test_the_receivers_words_are_kept_but_stay_out_of_the_cause():
    result = outcome("MSA|AE|1|Sample\\S\\Pat unknown\rERR|||204^No M123^HL70357|E|||A \\T\\ B|Call us\rERR|||M123")
    assert result.reason == "Sample^Pat unknown; No M123; A & B; Call us"
    assert result.cause == "engine:2575 answered AE (unknown key)"


@pytest.mark.parametrize("msa", ["MSA|AA|ID1", "MSA|CA|ID1\r", "MSA|AE|ID1\r", "MSA|AE|ID1\rMSA|AA|ID1\r"])
def test_an_acknowledgement_means_the_same_with_and_without_a_final_blank_line(msa):
    plain, padded = (Ack.parse((HEADER + msa + ending).encode()) for ending in ("", "\r\n"))
    assert plain == padded._replace(text=HEADER + msa)
