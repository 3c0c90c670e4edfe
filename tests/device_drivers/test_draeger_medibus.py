"""What the bytes mean. Frames here are made up and sealed by the test's own checksum."""

import csv
import json
from datetime import datetime

import pytest

from adapter.core.catalogue import event_codes, standard_catalogue
from adapter.core.units import find_unit
from adapter.driver import Alarm, Alarms, Fault, Identity, Send, Waveform, shipped_table
from adapter.driver.testing import DriverSuite
from device_drivers.draeger_medibus import DraegerMedibus, decoding, realtime
from device_drivers.draeger_medibus.framing import Command, Receiver, Response
from tests.support.needs import shared
from tests.support.streams import values

CLASSIC, X = "8240'Old'01.00:04.00", "5000'New'01.00:06.00"
OFFER = "00   10000-  10   90064" + "01   10000- 100  1000C8"


def response(code, payload="", start=1):
    body = bytes([start, code]) + payload.encode()
    return body + b"%02X\r" % (sum(body) % 256)


def overheard(*chunks, **options):
    driver = DraegerMedibus(DraegerMedibus.Options(**options), listen_only=True)
    return [output for chunk in chunks for output in driver.on_bytes(chunk, 0)] + list(driver.on_close(0))


def samples(outputs, channel):
    return [x for block in outputs if isinstance(block, Waveform) and block.channel == channel for x in block.samples]


def capture(name):
    return shared(f"captures/draeger-medibus/{name}")


def received(name):
    return [bytes.fromhex(line.split("RX")[1]) for line in capture(name).read_text().splitlines() if "RX" in line]


def expected(name):
    return [json.loads(line) for line in capture(name).read_text().splitlines()]


class TestSimulated(DriverSuite):
    driver = DraegerMedibus
    checksum = True


class TestIncubatorCapture(DriverSuite):
    driver = DraegerMedibus
    checksum = True

    def sample(self):
        return capture("babyleo-tn500-a.bin").read_bytes()


class TestRealtimeCapture(DriverSuite):
    driver = DraegerMedibus
    options = {"waveforms": ["paw", "flow", "o2"]}  # noqa: RUF012

    def sample(self):
        return b"".join(received("atlan-realtime-a.txt"))


def test_the_incubator_capture_gives_its_expected_values():
    names = {
        "65": "temp_skin_peripheral",
        "66": "temp_skin",
        "C2": "temp_skin_difference",
        "6C": "incubator_humidity",
        "6D": "incubator_air_temp",
        "6E": "radiant_heater_power",
        "F1": "convective_heater_power",
        "E4": "incubator_light",
        "EC": "incubator_noise",
        "1A": "incubator_air_temp_setting",
    }
    frames = expected("babyleo-tn500-a.expected.jsonl")
    outputs = overheard(capture("babyleo-tn500-a.bin").read_bytes())

    numerics = filter(None, (frame.get("values") or frame.get("settings") for frame in frames))
    numbers = [found for found in values(outputs) if found.get("medibus_2a_13") != "Air Mode"]
    assert numbers == [{names[code]: float(v) for code, v in got.items() if code != "F3"} for got in numerics]
    assert not any("vent_mode" in found for found in values(outputs))
    assert [[(alarm.key, alarm.text, alarm.priority) for alarm in o.active] for o in outputs if type(o) is Alarms] == [
        [(f"27-{code}", text.strip(), {19: "medium", 5: "low"}[urgency]) for urgency, code, text in frame["alarms"]]
        for frame in frames
        if "alarms" in frame
    ]
    assert [output for output in outputs if isinstance(output, Fault)] == [Fault("cut-off frame")]
    clocks = [frame["text"] for frame in frames if frame.get("code") == "28"]
    assert [decoding.clock(text.encode()) for text in clocks] == [
        datetime.strptime(text, "%H:%M:%S%d-%b-%y") for text in clocks
    ]


def test_the_realtime_capture_gives_its_expected_frames_and_samples():
    chunks = received("atlan-realtime-a.txt")
    frames = [frame for frame in Receiver().feed(b"".join(chunks)) if not isinstance(frame, bytes)]
    wanted = expected("atlan-realtime-a.expected.jsonl")
    assert [(type(frame).__name__.lower(), f"{frame.code:X}") for frame in frames] == [
        (frame["type"], frame["code"]) for frame in wanted
    ]
    offer = {code: realtime.Scale(*scale) for code, *scale in wanted[4]["curves"]}
    assert realtime.read_offer(frames[4].payload) == offer

    outputs = overheard(*chunks, waveforms=["paw", "flow", "o2"])
    rows = list(csv.DictReader(capture("atlan-realtime-a.expected.csv").read_text().splitlines()))
    for channel, column in (("paw", "paw_mbar"), ("flow", "flow_l_min"), ("o2", "o2_percent")):
        assert samples(outputs, channel) == [float(row[column]) for row in rows]
    blocks = {(block.channel, block.unit, block.rate_hz) for block in outputs if isinstance(block, Waveform)}
    assert blocks == {("paw", "mbar", 50), ("flow", "L/min", 50), ("o2", "%", 50)}


def test_overheard_curves_are_named_by_the_other_hosts_request_or_not_at_all():
    assert overheard(*received("atlan-realtime-a.txt"))[1:] == [Fault("curves need the option waveforms")] * 2
    both_sides = [bytes.fromhex(line[16:]) for line in capture("atlan-realtime-a.txt").read_text().splitlines()]
    assert len(samples(overheard(*both_sides), "o2")) == 45


def test_a_real_command_inside_a_response_is_answered_and_both_are_read():
    driver = DraegerMedibus(DraegerMedibus.Options())
    outputs = [output for chunk in received("atlan-embedded-command.txt") for output in driver.on_bytes(chunk, 0)]
    answers = [next(Receiver().feed(output.data)).code for output in outputs if isinstance(output, Send)]
    assert answers == [0x52, 0x51]
    assert [output for output in outputs if not isinstance(output, Send)] == [
        Identity(model="A3XX", kind="anaesthesia"),
        Fault("command refused"),
    ]


@pytest.mark.parametrize(
    ("texts", "mode"),
    [("064SIMV\x0320;Mode Adults\x03", "SIMV"), ("F0<Mode PC-APRV\x03", "PC-APRV"), ("064SIMV\x031E3STB\x03", None)],
)
def test_the_mode_is_given_in_the_devices_words_and_not_in_standby(texts, mode):
    assert values(overheard(response(0x2A, texts)))[0]["vent_mode"] == mode


def test_the_transport_ventilator_capture_gives_settings_that_are_no_measurements():
    lines = [bytes.fromhex(line) for line in capture("oxylog3000plus-no-checksum.txt").read_text().splitlines()]
    identity, texts, settings, _ = overheard(*(response(line[1], line[2:].decode()) for line in lines))
    assert identity.model == "Oxylog_3000_plus"
    assert texts.values["vent_mode"] == "VC-CMV"
    assert settings.values == {
        "fio2_setting": 40,
        "vt_setting": 0.3,
        "rr_setting": 12,
        "peep_setting": 5,
        "pressure_limit_setting": 30,
        "plateau_share_setting": 0,
        "ie_ratio_setting": 66.7,
    }
    assert settings.units["vt_setting"] == "L"
    assert realtime.read_offer(lines[3][2:]) == {
        "00": realtime.Scale(20000, 0, 100, 1000),
        "01": realtime.Scale(20000, -120, 120, 2400),
    }


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 17 ", 17),
        ("   0", 0),
        ("-  3", -3),
        (" .5 ", 0.5),
        ("    ", None),
        ("----", None),
        (" nan", None),
        ("1  2", None),
    ],
)
def test_a_value_is_read_by_position_and_is_never_zero_for_lack_of_one(text, value):
    assert values(overheard(response(0x24, f"78{text}D6 22 "))) == [{"peep": value, "rr": 22}]


@pytest.mark.parametrize(
    ("identity", "options", "channel"),
    [
        (CLASSIC, {}, "compliance"),
        (X, {}, "mv_insp"),
        ("", {}, "medibus_24_06"),
        (X, {"variant": "classic"}, "compliance"),
    ],
)
def test_a_code_with_two_meanings_follows_the_variant(identity, options, channel):
    assert values(overheard(response(0x52, identity), response(0x24, "06 7.5"), **options)) == [{channel: 7.5}]


def test_one_quantity_under_two_codes_keeps_its_own_unit():
    first, second = overheard(response(0x24, "E3 5.1E6 38 "), response(0x24, "E3 5.1E6    "))
    assert (first.values, first.units) == ({"etco2": 38}, {"etco2": "mm[Hg]"})
    assert (second.values, second.units) == ({"etco2": 5.1}, {"etco2": "kPa"})


def test_a_code_that_disappears_is_marked_invalid_once():
    frames = [response(0x24, "D6 22 EB 96 "), response(0x24, "D6 22 "), response(0x24, "D6 22 ")]
    assert values(overheard(*frames)) == [{"rr": 22, "spo2": 96}, {"rr": 22, "spo2": None}, {"rr": 22}]


def test_limits_and_payloads_of_the_wrong_shape_give_no_values():
    assert overheard(response(0x26, "D6 40 "), response(0x24, "D6 22 EB 9")) == [Fault("malformed payload")]


def test_a_ventilator_in_standby_does_not_report_an_apnoea_of_its_own_making():
    poll = response(0x24, "D6  0 EB 96 ")
    outputs = overheard(response(0x2A, "1E4Wait\x03"), poll, response(0x2A, "543Off\x03"), poll, response(0x2A), poll)
    assert values(outputs) == [{"rr": None, "spo2": 96}, {"rr": None, "spo2": None}, {"rr": 0, "spo2": 96}]
    assert [output.note for output in outputs] == ["ventilator standby", "device standby", ""]


def test_alarms_of_all_pages_last_until_their_own_page_drops_them():
    apnoea = Alarm("27-00", "APNEA", "high", code="MDC_EVT_APNEA")
    unknown = Alarm("2E-37", "SOMETHING", "low")
    outputs = overheard(response(0x27, "I00APNEA       "), response(0x2E, ":37SOMETHING   "), response(0x27))
    assert [output.active for output in outputs] == [[apnoea], [apnoea, unknown], [unknown]]


@pytest.mark.parametrize(
    ("text", "time"),
    [
        (" 7:05:0921-OKT-26", datetime(2026, 10, 21, 7, 5, 9)),
        ("07:05 01-MAI-26", datetime(2026, 5, 1, 7, 5)),
        ("07:05:0931-FEB-26", None),
    ],
)
def test_spellings_of_the_clock(text, time):
    assert decoding.clock(text.encode()) == time


def test_flow_control_commands_and_realtime_bytes_may_fall_inside_a_response():
    frame = response(0x24, "D6 22 ")
    stream = frame[:3] + b"\x11\xd1\x81" + response(0x30, start=0x1B) + b"\x80\x13" + frame[3:]
    frames = [part for part in Receiver().feed(stream) if isinstance(part, Command | Response)]
    assert frames == [Command(0x30), Response(0x24, b"D6 22 ")]


@pytest.mark.parametrize(
    "damaged",
    [b"\xd3\x8a\x80\x8a", b"\xd3\x8a\x80\x8a\x80\x8a\x80", b"\xd3\xcf\xc0\x8a\x80\x8a\x80", b"\xd3\xbf\xbf\xbf\xbf"],
)
def test_a_damaged_record_leaves_a_gap(damaged):
    whole = b"\xd3\x9e\x80\xb2\x80"
    outputs = overheard(response(0x53, OFFER), response(0x54), whole + damaged + whole, waveforms=["paw", "flow"])
    assert (samples(outputs, "paw"), samples(outputs, "flow")) == ([20, None, 20], [-50, None, -50])


def test_the_tables_agree_with_the_catalogue():
    catalogue = standard_catalogue()
    for row in shipped_table("devices/draeger-values.csv") + shipped_table("devices/draeger-curves.csv"):
        if channel := catalogue.find(row["channel"]):
            assert channel.name == row["channel"]
            assert find_unit(row["unit"]).converts_to(channel.unit), row
    for row in shipped_table("devices/draeger-alarms.csv"):
        assert row["event"] in ("", *event_codes())
        assert row["channel"] in ("", *catalogue)
