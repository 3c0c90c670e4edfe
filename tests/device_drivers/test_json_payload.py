import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from pydantic import ValidationError

from adapter.driver import Fault, Readings, Waveform
from adapter.driver.testing import DriverSuite
from device_drivers.json_payload import JsonPayload
from tests.support.streams import STARTED, causes, converse, decode, make, values

NOON = datetime(2026, 5, 6, 12, tzinfo=UTC)
NOON_MS = 1778068800_000
# Any option at all turns the fast path off.
both_paths = pytest.mark.parametrize("options", [{}, {"spot": False}], ids=["fast", "general"])


def read(payload, levels=None, **options):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return list(make(JsonPayload, **options).on_message(data, levels or {}, 0))


class TestLines(DriverSuite):
    driver = JsonPayload


class TestBareLines(DriverSuite):
    driver = JsonPayload
    options = {"channel": "hr"}  # noqa: RUF012

    def sample(self):
        return b"128\n129\n130\n"


@both_paths
@pytest.mark.parametrize("key", ["time", "Time", "timestamp"])
@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (NOON_MS // 1000, NOON_MS),
        (NOON_MS / 1000 + 0.25, NOON_MS + 250),
        (NOON_MS + 1, NOON_MS + 1),
        (str(NOON_MS), NOON_MS),
        ("2026-05-06T12:00:00Z", NOON),
        ("2026-05-06 14:00:00+02:00", NOON),
        ("2026-05-06t12:00:00", NOON.replace(tzinfo=None)),
        (None, None),
    ],
)
def test_times(key, time, expected, options):
    assert read({key: time, "hr": 61, "spo2": None}, **options) == [Readings({"hr": 61, "spo2": None}, time=expected)]


@both_paths
@pytest.mark.parametrize(
    "time", [0, 5123, -1, 5e10, 1e18, 10**400, True, [], {}, {"s": 5}, "", "noon", "2026-05-06", "1970-01-01T00:00:09Z"]
)
def test_a_bad_time_costs_the_payload(time, options):
    assert read({"time": time, "hr": 61}, **options) in ([Fault("implausible time")], [Fault("unreadable time")])


@both_paths
@pytest.mark.parametrize(
    "raw", ["NaN", "-Infinity", "nan", "-inf", "1e999", "9" * 5000, '"nan"', '"--"', "[61]", '"1,234"']
)
def test_what_is_no_number_is_no_value_and_spoils_nothing(raw, options):
    assert values(read(b'{"spo2": %s, "HR": "61"}' % raw.encode(), **options)) == [{"spo2": None, "HR": 61}]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"hr": 6', "not JSON"),
        (b"\xff\xfe", "not JSON"),
        (b"61", "not a JSON object"),
        (b"[" * 60_000, "nested too deeply"),
        (b'{"a":' * 9 + b"1" + b"}" * 9, "nested too deeply"),
        ({f"k{number}": 1 for number in range(1001)}, "too many keys"),
        ([{}] * 1001, "too many records"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals(payload, cause):
    assert read(payload) == [Fault(cause)]


keys = st.sampled_from(["time", "Time", "hr", "spo2", "value", "PhysioID", "unit", ""])
scalars = st.none() | st.booleans() | st.floats() | st.integers() | st.text("01,.-T: e") | st.just(NOON_MS)


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8))
def test_the_fast_path_agrees_with_the_general_one(document):
    assert read(document) == read(document, spot=False)


def vscapture_row(name, value, time="05-06-2026 12:00:00"):
    return {"Timestamp": time, "PhysioID": name, "Value": value, "DeviceID": "theatre9"}


def test_vscapture_rows_of_one_time_go_together():
    rows = [("ECG_HR", "61"), ("RR", "12"), ("T1_Temp", "36,600"), ("NIBP_Mean", "-"), ("P1_Mean", "80"), (None, "4")]
    late = vscapture_row("NOM_PULS_OXIM_SAT_O2", "93", "05-06-2026 12:00:01.500")
    assert read([*(vscapture_row(*row) for row in rows), late], preset="vscapture") == [
        Fault("row without a name"),
        Readings(
            {"hr": 61, "rr_flow": 12, "temp_probe": 36.6, "nibp_mean": None, "P1_Mean": 80},
            time=datetime(2026, 6, 5, 12),
            device="theatre9",
            spellings={"temp_probe": "36,600"},
        ),
        Readings({"spo2": 93}, time=datetime(2026, 6, 5, 12, 0, 1, 500_000), device="theatre9"),
    ]


def test_a_preset_is_extended_by_the_options():
    rows = [vscapture_row("P1_Mean", "80"), vscapture_row("ECG_HR", "61")]
    assert values(read(rows, preset="vscapture", channels={"p1_mean": "abp_mean"})) == [{"abp_mean": 80, "hr": 61}]


def test_rows_that_disagree_give_no_value():
    rows = [vscapture_row("ECG_HR", value) for value in ("61", "90", "61")] + [vscapture_row("SpO2", "93")] * 2
    assert values(read(rows, preset="vscapture")) == [{"hr": None, "spo2": 93}]


def test_framed():
    row = {"timestamp": "2026-05-06T12:00:00.000000", "value": 4.9, "channelID": "etCO2", "deviceID": "v7"}
    assert read(row | {"unit": "kPa"}, preset="framed") == [
        Readings({"etCO2": 4.9}, {"etCO2": "kPa"}, NOON, device="v7")
    ]
    assert values(read(row, preset="framed")) == [{"etCO2": None}]
    assert values(read(row | {"channelID": "SpO2", "value": 93}, preset="framed")) == [{"SpO2": 93}]


@pytest.mark.parametrize("channels", [{"body.rate": "pulse"}, {"body": {"rate": "pulse"}}])
def test_paths_markers_and_a_device_id(channels):
    payload = {"unit": {"id": 12345678901234567890}, "body": {"Rate": 61, "sat": -1, "chip": 31}}
    assert read(payload, channels=channels, ignore="body.chip", no_value=-1, device_key="unit.id", spot=True) == [
        Readings({"pulse": 61, "body.sat": None}, new=True, device="12345678901234567890")
    ]


def test_a_named_time_or_device_is_required():
    assert read({"hr": 61}, time_key="at") == [Fault("no time")]
    assert read({"hr": 61}, device_key="id") == [Fault("no device id")]


@pytest.mark.parametrize("key", ["etco2", "ET_CO2", "capno"])
def test_a_unit_follows_its_channel_under_any_name(key):
    [readings] = read({key: 4.9}, units={"EtCO2": "kPa"}, channels={"capno": "etco2"})
    assert [readings.units[name] for name in readings.values] == ["kPa"]


def test_an_uptime_can_be_ignored():
    assert read({"time": 5123, "hr": 61}, ignore="time") == [Readings({"hr": 61})]


@pytest.mark.parametrize(
    ("payload", "value"),
    [(b"61.00", 61), (b"061\r\n", 61), (b'"61"', 61), (b"36,6", 36.6), (b'{"value": 61}', 61), (b"nan", None)],
)
def test_bare_values(payload, value):
    outputs = read(payload, channel="hr")
    assert read(payload, {"channel": "hr"}) == outputs
    assert [replace(each, spellings=None) for each in outputs] == [Readings({"hr": value})]


def test_an_empty_payload_is_nothing():
    assert read(b"", {"channel": "hr"}) == read(b"") == []


def test_sample_arrays():
    lead = {"channel": "ecg_ii", "rate_hz": 250, "unit": "mV", "zero": 100, "scale": 0.5}
    assert read({"II": [100, 104, 0], "time": NOON_MS, "hr": 61}, waveforms={"ii": lead}, no_value=0) == [
        Waveform("ecg_ii", [0, 2, None], 250, "mV", NOON_MS),
        Readings({"hr": 61}, time=NOON_MS),
    ]


def test_a_file_with_a_byte_order_mark_empty_lines_and_no_last_line_end():
    outputs = decode(JsonPayload, b'\xef\xbb\xbf{"hr": 61}\r\n \r\n\r\n{"hr": 6\n{"hr": 63}')
    assert (values(outputs), causes(outputs)) == ([{"hr": 61}, {"hr": 63}], ["not JSON"])


def test_the_simulator_gives_a_timed_line_a_second():
    conversation = converse(JsonPayload, lambda now_ms: {"hr": 61, "spo2": None})
    start_ms = STARTED.timestamp() * 1000
    assert conversation.run(2000) == [Readings({"hr": 61, "spo2": None}, time=start_ms + ms) for ms in (0, 1000)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "other"}, "'framed' or 'senml'"),
        ({"time_format": "%H:%M:%S"}, "must give year"),
        ({"time_format": "dd-MM-yyyy HH:mm"}, "must give year"),
        ({"time_format": "%d-%m-%Y %H:%m"}, "repeats a field"),
    ],
)
def test_mistakes_in_the_options(options, message):
    with pytest.raises(ValidationError, match=message):
        make(JsonPayload, **options)
