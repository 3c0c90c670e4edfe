import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from adapter.driver import Readings
from adapter.driver.testing import DriverSuite
from device_drivers.bluetooth_health import BluetoothHealth
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, decode, make, only, values

TIME, MEASURED = "ea07 05 06 07 08 09", datetime(2026, 5, 6, 7, 8, 9)
UNKNOWN_TIME = "a measurement of unknown time: set the device's clock"
NO_OXIMETRY = {"spo2": None, "pulse": None}


def capture():
    return shared("captures/bluetooth-health/notifications.jsonl").read_bytes()


def publish(payload, level=None, **options):
    return make(BluetoothHealth, **options).on_message(payload, {"characteristic": level} if level else {}, 0)


def notify(characteristic, digits):
    return publish(bytes.fromhex(digits), characteristic, encoding="raw")


class TestSimulated(DriverSuite):
    driver = BluetoothHealth


class TestCaptured(DriverSuite):
    driver = BluetoothHealth

    def sample(self):
        return capture()


def test_the_real_notifications_give_their_expected_values_with_no_option():
    names = {"rate": "pulse_any", "celsius": "temp", "pulse": "nibp_pulse"}
    names |= {"systolic": "nibp_sys", "diastolic": "nibp_dia", "mean": "nibp_mean"}
    wanted = []
    for expected in (json.loads(line)["expected"] for line in capture().splitlines()):
        time = datetime.fromisoformat(expected["time"]) if "time" in expected else None
        wanted.append(({names[key]: value for key, value in expected.items() if key in names}, time))
        wanted += [({"beat_interval": steps * 1000 / 1024}, None) for steps in expected.get("intervals_1024", [])]
    assert [(each.values, each.measured) for each in only(Readings, decode(BluetoothHealth, capture()))] == wanted


@pytest.mark.parametrize(
    ("characteristic", "digits", "expected"),
    [
        ("2A37", "00 48", {"pulse_any": 72}),
        ("2A37", "0b 0401 ffff", {"pulse_any": 260}),
        ("2A37", "14 48 0004", {"pulse_any": None}),
        ("2A37", "06 00", {"pulse_any": None}),
        ("2A35", "0c 7800 5000 ff07 4800 01", {"nibp_sys": 120, "nibp_dia": 80, "nibp_mean": None, "nibp_pulse": 72}),
        ("2A1C", "04 740e00fe 07", {"temp_rectal": 37.0}),
        ("2A1C", "04 2c0100ff 04", {"temp_finger": 30.0}),
        ("2A1C", "04 2c0100ff 63", {"temp_probe": 30.0}),
        ("2A1C", "00 f6ffffff", {"temp": -1.0}),
        ("2A5F", "10 6000 4600 19f0", {"spo2": 96, "pulse": 70, "pi": 2.5}),
        ("2A5F", "1f 6000 4600 5000 5100 5200 5300 8000 200000 19f0", {"spo2": 96, "pulse": 70, "pi": 2.5}),
        ("2A5E", f"0f 6000 4600 {TIME} 0002 000000 19f0", {"spo2": 96, "pulse": 70, "pi": 2.5}),
        ("2A5F", "04 6000 4600 0080", NO_OXIMETRY),
        ("2A5F", "08 6000 4600 800000", NO_OXIMETRY),
        ("2A5E", "04 6000 4600 000800", NO_OXIMETRY),
    ],
)
def test_flags_decide_what_follows_and_what_is_a_value(characteristic, digits, expected):
    assert values(notify(characteristic, digits)) == [expected]


@pytest.mark.parametrize(
    ("short", "long"),
    [("ff07", "ffff7f"), ("0008", "000080"), ("fe07", "feff7f"), ("0208", "020080"), ("0108", "010080")],
)
def test_no_value_marks_are_not_numbers(short, long):
    assert values(notify("2A5F", f"00 {short} {short}")) == [NO_OXIMETRY]
    outputs = notify("2A1C", f"00 {long}00")
    assert (values(outputs), causes(outputs)) == ([{"temp": None}], ["a measurement without a value"])


def test_units_follow_the_flags():
    [pressure], [temperature] = notify("2A35", "01 a0f0 6bf0 7df0"), notify("2A1C", "01 da0300ff")
    assert (pressure.values["nibp_sys"], pressure.units["nibp_sys"]) == (16.0, "kPa")
    assert (temperature.values, temperature.units) == ({"temp": 98.6}, {"temp": "[degF]"})


def test_a_measurement_has_its_own_time_or_else_is_new():
    [stored], [live] = notify("2A1C", f"02 720100ff {TIME}"), notify("2A1C", "00 720100ff")
    assert (stored.measured, stored.time, stored.new) == (MEASURED, None, False)
    assert (live.measured, live.new) == (None, True)


def test_a_cuff_that_breaks_the_layout_gives_only_pressures_and_time():
    readings, fault = notify("2A35", f"56 8200 5500 0000 {TIME} 0048 00 0000")
    assert (readings.values, readings.measured) == ({"nibp_sys": 130, "nibp_dia": 85, "nibp_mean": None}, MEASURED)
    assert fault.cause == "pulse and status that do not fit their flags"


def test_a_doubtful_result_is_kept_with_a_note():
    [readings] = notify("2A35", "10 8200 5500 6400 0300")
    assert (readings.values["nibp_sys"], readings.note) == (130, "body moved, cuff loose")


@pytest.mark.parametrize(
    ("characteristic", "digits"), [("2A5F", "0c 6000 4600 0004 000800"), ("2A5E", "02 6000 4600 0008")]
)
def test_demonstration_and_test_data_are_marked_and_raise_no_alarm(characteristic, digits):
    [readings] = notify(characteristic, digits)
    assert readings.demo


def test_a_sensor_alarm_starts_and_ends():
    outputs = notify("2A5F", "08 ff07 ff07 000800") + notify("2A5F", "00 6000 4600")
    assert alarm_keys(outputs) == [["sensor-off-patient"], []]


@pytest.mark.parametrize(
    ("characteristic", "digits", "cause"),
    [
        ("2A1C", "02 720100ff 0000 00 00 000000", UNKNOWN_TIME),
        ("2A5E", f"11 6000 4600 {TIME}", UNKNOWN_TIME),
        ("2A5E", "02 6000 4600 0002", UNKNOWN_TIME),
        ("2A5F", "04 6000 4600 0002", "a stored value without a time"),
        ("2A36", "00 9600 ff07 ff07", "an intermediate value, which is not a result"),
        ("2A1E", "00 400100ff", "an intermediate value, which is not a result"),
        ("BatteryLevel", "55", "a characteristic that is not read"),
        ("2A35", "02 8200 5500 6400 ea07", "a notification that is shorter than its flags say"),
        ("2A37", "", "a notification that is shorter than its flags say"),
        ("2A37", f"06 720100ff {TIME} 02", "a notification that is longer than its flags say"),  # a temperature
    ],
)
def test_a_notification_that_is_not_usable_is_counted(characteristic, digits, cause):
    outputs = notify(characteristic, digits)
    assert (causes(outputs), values(outputs)) == ([cause], [])


@pytest.mark.parametrize(
    ("payload", "options"),
    [
        *((text, {"encoding": "hex"}) for text in (b"064a", b"06 4A\r\n", b"06-4A", b"0x06, 0x4a", b'"0x064A"')),
        *((text, {"encoding": "decimal"}) for text in (b"6,74", b"[6, 74]", b"6 74")),
        (b"Bko=", {"encoding": "base64"}),
        (b'{"value": [6, 74]}', {"encoding": "decimal", "key": "value"}),
        (b'\xef\xbb\xbf{"base64": "Bko="}', {}),
    ],
)
def test_each_way_to_write_the_bytes(payload, options):
    assert values(publish(payload, "2A37", **options)) == [{"pulse_any": 74}]


@pytest.mark.parametrize("name", ["2a37", "0x2A37", "00002a37-0000-1000-8000-00805f9b34fb", "HeartRateMeasurement"])
def test_topic_option_or_payload_names_the_characteristic(name):
    assert (
        values(publish(b"064a", name, encoding="hex"))
        == values(publish(b"064a", characteristic=name, encoding="hex"))
        == values(publish(json.dumps({"characteristic": name, "hex": "064a"}).encode()))
        == [{"pulse_any": 74}]
    )


@pytest.mark.parametrize(
    ("payload", "level", "options", "cause"),
    [
        (b"06 74", "2A37", {}, "check the options encoding and key"),
        (b"064a", None, {"encoding": "hex"}, "nothing names the characteristic"),
        (b'{"characteristic": "2A1C", "hex": "064a"}', "2A37", {}, "different characteristics"),
        (b"0,124.000000,86.000000,2047.000000", "2A35", {"encoding": "decimal"}, "not plain bytes in decimal"),
        (b"6,300", "2A37", {"encoding": "decimal"}, "not plain bytes in decimal"),
        (b'{"decimal": [6, true]}', "2A37", {}, "not plain bytes in decimal"),
        (b"0 64 a", "2A37", {"encoding": "hex"}, "not plain bytes in hex"),
        (b'{"hex": "\xff"}', "2A37", {}, "not valid JSON"),
        (b'{"a":' + b"[" * 8000, "2A37", {}, "not valid JSON"),
        (b"0" * 9000, "2A37", {"encoding": "hex"}, "payload too large"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_payload_is_never_guessed_at(payload, level, options, cause):
    [fault] = publish(payload, level, **options)
    assert cause in fault.cause


@pytest.mark.parametrize("options", [{"key": "value"}, {"key": "value", "encoding": "raw"}, {"characteristic": "2A19"}])
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(ValidationError):
        make(BluetoothHealth, **options)


def test_a_last_line_without_a_line_end_is_read_only_if_it_shows_that_it_is_whole():
    assert values(decode(BluetoothHealth, b'{"hex": "064a"}', characteristic="2A37")) == [{"pulse_any": 74}]
    outputs = decode(BluetoothHealth, b"6,74\n6,7", characteristic="2A37", encoding="decimal")
    assert (values(outputs), causes(outputs)) == ([{"pulse_any": 74}], ["a last line without a line end"])


@given(st.sampled_from(["2A37", "2A35", "2A1C", "2A5E", "2A5F"]), st.binary(max_size=24))
def test_any_bytes_give_readings_or_a_fault(characteristic, notification):
    outputs = notify(characteristic, notification.hex())
    assert values(outputs) or causes(outputs)


@pytest.mark.parametrize(
    "options",
    [{"encoding": "raw"}, {"encoding": "decimal"}, {"encoding": "base64", "key": "value"}, {}],
    ids=str,
)
def test_the_simulator_writes_as_the_options_say(options):
    conversation = converse(BluetoothHealth, lambda _: {"temp": 37.2}, characteristic="2A1C", **options)
    [payload] = conversation.simulator.on_tick(0)
    [readings] = conversation.driver.on_message(payload, {}, 0)
    assert (readings.values, readings.measured) == ({"temp": 37.2}, MEASURED)
