import csv
import json
import struct
from datetime import datetime

import pytest

from adapter.driver import Alarms, Identity, Readings, Send
from adapter.driver.testing import DriverSuite
from device_drivers.medtronic_bis import MedtronicBis
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, decode, only, values

NAMES = {
    "bis": "bis",
    "sqi": "bis_signal_quality",
    "sr": "bis_suppression_ratio",
    "sef": "bis_spectral_edge",
    "total_power": "bis_total_power",
    "emg": "bis_emg",
}
NUMBERS = dict(zip(NAMES.values(), [52.5, 88.0, 3.0, 17.5, 64.0, 31.5], strict=True))
NOTHING = dict.fromkeys(NUMBERS)
COLUMNS = ["SR12", "SEF08", "BISBIT00", "BIS", "TOTPOW08", "EMGLOW01", "SQI10", "IMPEDNCE", "ARTF2"]


def capture(name):
    return shared(f"captures/medtronic-bis/{name}")


def row(*fields):
    return ("".join(f"{field:>8}|" for field in fields) + "\r\n\0").encode()


def line(bis=52.5, sqi=88.0, alarm="None", extra=()):
    single = [9.0, 9.0, "0000", 9.0, 9.0, 9.0, 99.0, 5, "00000000", *extra]
    combined = [*extra, 3.0, 17.5, "00a0", bis, 64.0, 31.5, sqi, 0, "00000000"]
    return row("05/06/2026 07:08:09", 10, 27, "On", alarm, "Off", "Off", "No", *single, *single, *combined)


def header(last="Ch. 12", extra=()):
    labels = [each for label in ("Ch. 1", "Ch. 2", last) for each in [label, *[""] * (8 + len(extra))]]
    return row("S_HDR3", *[""] * 7, *labels) + row("TIME", *["x"] * 7, *[*extra, *COLUMNS] * 3)


def packet(message=52, length=120, combined=96, bis=525, sqi=880):
    body = bytearray(b"\xba\xab" * (length // 2))  # the start bytes may occur anywhere
    struct.pack_into("<hhHhhhhhi", body, combined, 30, 1750, 0, bis, -32768, -32768, 6400, 3150, sqi)
    content = struct.pack("<HHHIIHH", 7, length + 12, 1, 255, message, 7, length) + body
    return b"\xba\xab" + content + struct.pack("<H", sum(content) % 65536)


class TestSimulatedAscii(DriverSuite):
    driver = MedtronicBis


class TestSimulatedBinary(DriverSuite):
    driver = MedtronicBis
    options = {"protocol": "binary"}  # noqa: RUF012
    checksum = True


class TestCapturedAscii(DriverSuite):
    driver = MedtronicBis

    def sample(self):
        return capture("vista-ascii-no-signal.bin").read_bytes() + capture("vista-ascii.txt").read_bytes()


class TestCapturedBinary(DriverSuite):
    driver = MedtronicBis
    checksum = True

    def sample(self):
        return capture("vista-binary.bin").read_bytes()


@pytest.mark.parametrize(
    ("name", "expected", "parse"),
    [
        ("vista-ascii.txt", "vista-ascii.expected.csv", csv.DictReader),
        ("vista-binary.bin", "vista-binary.expected.jsonl", lambda lines: map(json.loads, lines)),
    ],
)
def test_captures_give_their_expected_values_with_no_option(name, expected, parse):
    outputs = decode(MedtronicBis, capture(name).read_bytes())
    rows = parse(capture(expected).read_text().splitlines())
    assert values(outputs) == [{channel: float(each[key]) for key, channel in NAMES.items()} for each in rows]
    assert not causes(outputs)


def test_the_capture_without_a_signal_gives_no_value():
    outputs = decode(MedtronicBis, capture("vista-ascii-no-signal.bin").read_bytes())
    assert (values(outputs), causes(outputs)) == ([NOTHING] * 2, [])


@pytest.mark.parametrize("frame", [line, lambda bis, sqi: packet(bis=round(bis * 10), sqi=round(sqi * 10))])
@pytest.mark.parametrize(
    ("bis", "sqi", "expected", "note"),
    [
        (0.0, 88.0, NUMBERS | {"bis": 0}, ""),  # a flat EEG
        (0.0, 0.0, NOTHING, "no signal"),
        (52.5, -3276.8, NOTHING, "no signal"),
        (52.5, 14.9, NOTHING | {"bis_signal_quality": 14.9}, "signal quality too low"),
        (52.5, 15.0, NUMBERS | {"bis_signal_quality": 15}, "poor signal quality"),
        (-3276.8, 88.0, NUMBERS | {"bis": None}, ""),
    ],
)
def test_signal_quality_decides_what_is_a_value(frame, bis, sqi, expected, note):
    [readings] = only(Readings, decode(MedtronicBis, frame(bis, sqi)))
    assert (readings.values, readings.note) == (expected, note)


def test_the_time_is_month_first():
    assert only(Readings, decode(MedtronicBis, line()))[0].time == datetime(2026, 5, 6, 7, 8, 9)


def test_further_columns_are_found_by_the_header_and_refused_without_it():
    wide = line(extra=[1.0])
    assert values(decode(MedtronicBis, header(extra=["BURST"]) + wide)) == [NUMBERS]
    assert causes(decode(MedtronicBis, wide)) == ["not a whole data line"]


def test_a_header_without_the_combined_channel_stops_the_values():
    outputs = decode(MedtronicBis, header(last="Ch. 3") + line())
    assert (values(outputs), causes(outputs)) == ([], ["the header has no combined channel that is known"])


def test_a_lost_byte_never_changes_a_number_or_raises_an_alarm():
    whole = header() + line()
    for place in range(len(whole)):
        outputs = decode(MedtronicBis, whole[:place] + whole[place + 1 :])
        assert values(outputs) in ([], [NUMBERS])
        assert not any(alarm_keys(outputs))


def test_alarms_start_and_end():
    outputs = decode(MedtronicBis, b"".join(line(alarm=each) for each in ("Low", "High", "Other", "None")))
    assert alarm_keys(outputs) == [["bis-low"], ["bis-high"], ["alarm"], []]
    assert only(Alarms, outputs)[0].active[0].code == "MDC_EVT_LO"


@pytest.mark.parametrize(("message", "length", "combined"), [(53, 364, 96), (1120, 156, 120), (1121, 400, 120)])
def test_each_message_of_processed_variables_is_read(message, length, combined):
    assert values(decode(MedtronicBis, packet(message, length, combined))) == [NUMBERS]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (packet(1122), "data of a bilateral sensor, which is not read"),
        (packet(52, 156), "a message of the wrong length"),
        (packet(50), "a message that is not live data"),
        (packet()[:-1] + b"\0", "bad checksum"),
        (packet()[:70], "bad checksum"),
        (b"stray", "not a whole data line"),
        (row("05/06/2026 07:08:00", *[255.0] * 14), "not a whole data line"),
        (row("ERROR", "05/06/2026 07:08:00", 13), "error report from the monitor"),
    ],
    ids=["bilateral", "length", "raw EEG", "sum", "cut off", "stray bytes", "history", "error"],
)
def test_what_is_not_usable_is_counted_and_costs_no_later_packet(data, cause):
    outputs = decode(MedtronicBis, data + packet())
    assert (causes(outputs)[0], values(outputs)) == (cause, [NUMBERS])


def test_the_binary_request_is_the_known_one():
    request = bytes.fromhex("BAAB 0000 0D00 0100 04000000 73000000 0000 0100 00 8600")
    assert decode(MedtronicBis, b"", protocol="binary")[0] == Send(request)


@pytest.mark.parametrize(("protocol", "requests"), [("ascii", 2), ("binary", 1)])
def test_a_restarted_monitor_is_asked_again_and_stopped_at_the_end(protocol, requests):
    patient = dict(NUMBERS)
    conversation = converse(MedtronicBis, lambda _: patient, protocol=protocol)
    outputs = conversation.run(30_000)
    assert (len(only(Send, outputs)), values(outputs)[-1], causes(outputs)) == (requests, NUMBERS, [])
    conversation.simulator.sending, patient["bis"] = False, None
    assert values(conversation.run(20_000))[-1] == NOTHING
    [goodbye] = conversation.driver.on_close(conversation.now_ms)
    conversation.simulator.on_bytes(goodbye.data, conversation.now_ms)
    assert (conversation.simulator.sending, conversation.simulator.complaints) == (False, [])


def test_the_serial_number_comes_before_the_values():
    outputs = converse(MedtronicBis, lambda _: {}).run(1000)
    assert only(Identity | Readings, outputs)[0] == Identity(serial="SIMULATED")


def test_a_monitor_that_does_not_tell_its_version_is_asked_for_data_all_the_same():
    outputs = converse(MedtronicBis, lambda _: {}).run(2000, connected=False)
    assert outputs == [Send(b"V"), Send(b"D")]
