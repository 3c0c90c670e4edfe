import pytest
from pydantic import ValidationError

from adapter.driver import Readings, Send
from adapter.driver.testing import DriverSuite
from device_drivers.ascii_line import AsciiLine
from tests.support.streams import causes, converse, decode, make, only, values

SCALE = {"pattern": r"(?P<weight>[-\d.,]+|ERR) *(?P<weight_unit>kg|lb)?", "no_value": ["err"], "spot": True}
COLUMNS = {"columns": ["pulse", "", "spo2"], "no_value": [255]}


class TestColumns(DriverSuite):
    driver = AsciiLine
    options = COLUMNS
    buffer_limit = 1024


class TestPattern(TestColumns):
    options = SCALE

    def sample(self):
        return b"172.5 lb\r\n-10.25 kg\r\n71.5 kg\r\n"


def read(line, **options):
    return decode(AsciiLine, b"\n" + line + b"\n", **options)


@pytest.mark.parametrize("line", [b"71.5 kg", b"  071.50kg ", b"71,5 kg"])
def test_a_scale(line):
    assert read(line, **SCALE) == [Readings({"weight": 71.5}, {"weight": "kg"}, new=True)]


@pytest.mark.parametrize(
    ("line", "options", "expected"),
    [
        (b"128, x, 91", COLUMNS, {"pulse": 128, "spo2": 91}),
        (b"255.0,x,---", COLUMNS, {"pulse": None, "spo2": None}),
        (b"128;;", COLUMNS | {"separator": ";"}, {"pulse": 128, "spo2": None}),
        (b" 128   x\t91", COLUMNS | {"separator": " "}, {"pulse": 128, "spo2": 91}),
        (b"Err", SCALE, {"weight": None}),
        (b"3,450 KG", SCALE | {"decimal_comma": True}, {"weight": 3.45}),
        (b"T=36.6", {"pattern": "T=(?P<temp>.+)|P=(?P<pulse>.+)"}, {"temp": 36.6}),
    ],
)
def test_values(line, options, expected):
    assert values(read(line, **options)) == [expected]


@pytest.mark.parametrize(
    ("line", "options", "cause"),
    [
        (b"128,91", COLUMNS, "does not fit"),
        (b"128,x,91,5", COLUMNS, "does not fit"),
        (b"128,x,nan", COLUMNS, "neither a number"),
        (b"1_28,x,91", COLUMNS, "neither a number"),
        (b"71.5 kg unstable", SCALE, "does not fit"),
        (b"71.5", SCALE, "no unit"),
        (b"3,450 kg", SCALE, "decimal_comma"),
        (b"1" * 600, SCALE, "too long"),
    ],
)
def test_a_bad_line_gives_only_its_cause(line, options, cause):
    [fault] = read(line, **options)
    assert cause in fault.cause


def test_units_terminator_and_ignored_lines():
    options = {"pattern": r"\x02(?P<temp>.+)", "terminator": "\x03", "units": {"temp": "F"}, "ignore": "model"}
    assert decode(AsciiLine, b"\x0298.6\x03MODEL 3\x03", **options) == [Readings({"temp": 98.6}, {"temp": "F"})]


@pytest.mark.parametrize(
    ("pattern", "line", "after_ms", "expected"),
    [
        (r"(?P<weight>[\d.]+) kg", b"2.5 kg", 10, []),
        (r"(?P<weight>[\d.]+) kg", b"2.5 kg", 600, [{"weight": 2.5}]),
        (r"W (?P<weight>[\d.]+) kg", b"W 2.5 kg", 10, [{"weight": 2.5}]),
        (r"(?P<weight>\d{3}\.\d) kg", b"002.5 kg", 10, [{"weight": 2.5}]),
    ],
)
def test_a_first_line_counts_only_if_it_is_surely_whole(pattern, line, after_ms, expected):
    driver = make(AsciiLine, pattern=pattern)
    driver.on_open(5000)
    outputs = [*driver.on_bytes(line, 5000 + after_ms), *driver.on_bytes(b"\r\n", 9000)]
    assert values(outputs) == expected
    assert causes(outputs) == ([] if expected else ["first line may be cut off"])


def test_an_mqtt_payload_is_a_whole_line():
    assert values(make(AsciiLine, **COLUMNS).on_message(b"128,x,91", {}, 0)) == [{"pulse": 128, "spo2": 91}]


def test_polling_goes_on_through_a_pulled_cable():
    options = {"pattern": "T (?P<temp>.+)", "simulated_line": "T {temp:05.1f}", "poll": "T?\r", "poll_interval": "2s"}
    conversation = converse(AsciiLine, lambda now_ms: {"temp": 36 + now_ms // 2000}, **options)
    assert values(conversation.run(4000)) == [{"temp": 36}, {"temp": 37}]
    assert conversation.run(2000, connected=False) == [Send(b"T?\r")]
    assert values(conversation.run(2000)) == [{"temp": 39}]


def test_nothing_is_sent_without_poll():
    outputs = converse(AsciiLine, lambda now_ms: {"pulse": 60}, **COLUMNS).run(2000)
    assert values(outputs)[-1] == {"pulse": 60, "spo2": None}
    assert not only(Send, outputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either pattern or columns"),
        (SCALE | COLUMNS, "either pattern or columns"),
        ({"pattern": "(?P<temp>"}, "not a regular expression"),
        ({"pattern": r"(\d+)"}, "name a channel"),
        ({"columns": ["hr", "HR"]}, "named twice"),
        (COLUMNS | {"units": {"temp": "F"}}, "a unit for 'temp'"),
        (COLUMNS | {"poll_interval": "1s"}, "needs poll"),
    ],
)
def test_mistakes_in_the_options(options, message):
    with pytest.raises(ValidationError, match=message):
        make(AsciiLine, **options)
