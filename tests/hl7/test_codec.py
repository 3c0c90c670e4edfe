import hl7
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.hl7.acknowledgement import acknowledgement
from adapter.hl7.message import MAX_SEGMENTS, TooManySegments, parse
from adapter.hl7.mllp import Deframer, Frame, FrameError, frame
from adapter.hl7.segment import MAX_REPEATS, NULL, Hl7Error, Segment
from adapter.hl7.syntax import Escaper

HEADER = b"MSH|^~\\&|HIS|GH|VG|ICU|202603101000||ADT^A01^ADT_A01|C1|T|2.5"
PID = b'PID|1||7^^^GH&1.2&ISO^MR~8^^^X||O\\T\\N^""| a ^b'


@pytest.mark.parametrize(
    "data",
    [
        HEADER + b"\r" + PID + b"\r",
        HEADER + b"\r\n" + PID + b"\r\n\0",
        b"\xef\xbb\xbf" + HEADER + b"\n\n" + PID,
        b"BHS|^~\\&\r" + HEADER + b"\r" + PID,
        HEADER.replace(b"\\&", b"\\&#") + b"\r" + PID,
        HEADER.replace(b"\\&", b"\\\\&") + b"\r" + PID,
        HEADER.replace(b"\\&", b"&") + b"\r" + PID,
        (HEADER + b"\r" + PID).translate(bytes.maketrans(b"|^~", b"#$*")),
    ],
)
def test_a_message_is_read_in_its_own_delimiters_and_line_ends(data):
    message = parse(data)
    pid = message.first("PID")
    assert (message.header.text(9, 2), message.header.field(10)) == ("A01", "C1")
    assert [(each.text(1), each.text(4, 1)) for each in pid.repeats(3)] == [("7", "GH"), ("8", "X")]
    assert (pid.text(5), pid.text(5, 2), pid.text(5, 2, null=NULL), pid.text(6)) == ("O&N", "", NULL, "a")
    assert (pid.text(40, 2, 3), pid.repeats(40), bool(message.first("PV1"))) == ("", [], False)


@pytest.mark.parametrize("data", [b"", b"MSA|AA|1", b"MSH", b"MSH|||||||", b"MSH|^^^^|A"])
def test_a_message_needs_a_header(data):
    with pytest.raises(Hl7Error, match="no MSH segment"):
        parse(data)


def test_an_answer_may_be_read_without_a_header():
    assert parse(b"\xef\xbb\xbfMSA|AA| 1 \0", needs_header=False).first("MSA").text(2) == "1"


@pytest.mark.parametrize(
    ("named", "sent", "read"),
    [
        (b"8859/1", b"M\xdc\\Xe9\\", "MÜé"),
        (b"BIG-5", "會功".encode("big5"), "會功"),  # their second bytes are a bar and a backslash
        (b"", "Ł".encode(), "Ł"),
        (b"", b"M\xdc", "M\ufffd"),
        (b"", b"\\H\\a\\N\\ \\.br\\ \\E\\S\\E\\", "a \\.br\\ \\S\\"),
    ],
)
def test_text_is_read_in_the_character_set_that_the_header_names(named, sent, read):
    message = parse(HEADER + b"||||||" + named + b"\rNTE|" + sent + b"|next")
    assert (message.first("NTE").text(1), message.first("NTE").text(2)) == (read, "next")
    assert message.names_charset == bool(named)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.sampled_from('|^~\\&\r\x0b\x1c"XFé字a')))
def test_what_is_escaped_reads_back_as_the_same_text(text):
    assert Segment("NTE|" + Escaper("ascii").identifier(f"<{text}>")).text(1) == f"<{text}>"


def test_a_field_with_too_many_repeats_is_refused_and_the_rest_stays_readable():
    def patient(repeats):
        return parse(HEADER + b"\rPID|||7||" + b"~".join([b"A^B"] * repeats)).first("PID")

    assert len(patient(MAX_REPEATS).repeats(5)) == MAX_REPEATS
    for repeats in (MAX_REPEATS + 1, 200_000):
        assert patient(repeats).text(3) == "7"
        with pytest.raises(Hl7Error, match=r"^PID-5 has more than 100 repeats$"):
            patient(repeats).repeats(5)


def test_a_message_with_too_many_segments_is_refused_and_can_be_answered():
    assert len(parse(HEADER + b"\rNTE|" * (MAX_SEGMENTS - 1)).segments) == MAX_SEGMENTS
    with pytest.raises(TooManySegments, match="more than 5000 segments") as refusal:
        parse(HEADER + b"\rNTE|" * MAX_SEGMENTS)
    assert refusal.value.beginning.header.field(10) == "C1"


def test_an_acknowledgement_goes_back_to_the_sender_and_its_text_stays_one_field():
    answer = hl7.parse(acknowledgement(parse(HEADER), "AE", "a|b^c\rd", time="2026", control_id="9").decode())
    header = [str(answer.segment("MSH")[number]) for number in range(3, 13)]
    assert header == ["VG", "ICU", "HIS", "GH", "2026", "", "ACK^A01", "9", "T", "2.5"]
    assert str(answer.segment("MSA")) == "MSA|AE|C1|a b c d"


def test_an_acknowledgement_returns_the_senders_own_bytes():
    message = parse(HEADER.replace(b"C1", b"\xff1").replace(b"|", b"#"))
    assert acknowledgement(message, "AA", time="", control_id="9").endswith(b"\rMSA#AA#\xff1\r")


def test_what_could_not_be_parsed_can_be_answered():
    assert hl7.parse(acknowledgement(None, "AR", time="", control_id="9").decode())["MSA.F1"] == "AR"


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_frames_and_their_errors_do_not_depend_on_how_the_stream_is_cut(binary, size):
    stream = frame(b"MSH1") + b"\n\x0bMSHcut" + frame(b"MSH2") + b"tail\x1c\r" + frame(b"MSH" + b"x" * 99)
    stream += frame(b"MSH3")
    deframer = Deframer(20, binary=binary)
    frames = [each for start in range(0, len(stream), size) for each in deframer.feed(stream[start : start + size])]
    assert [(each.data[:6], each.error) for each in frames] == [
        (b"MSH1", None),
        (b"MSHcut", FrameError.CUT_OFF),
        (b"MSH2", None),
        (b"tail", FrameError.NO_START),
        (b"MSHxxx", FrameError.TOO_LONG),
        (b"MSH3", None),
    ]


def test_a_frame_is_refused_as_soon_as_it_passes_the_limit():
    assert [each.error for each in Deframer(20).feed(b"\x0b" + b"x" * 20)] == [FrameError.TOO_LONG]


def test_the_marks_may_occur_inside_binary_data_and_otherwise_need_no_carriage_return():
    assert Deframer(99, binary=True).feed(frame(b"MSH\x0b\x1c\0")) == [Frame(b"MSH\x0b\x1c\0")]
    assert Deframer(99).feed(b"\x0bOK\x1c") == [Frame(b"OK")]
