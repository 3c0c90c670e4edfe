"""Made-up records for what no capture holds, the requests, and the simulator's strictness."""

import struct
from datetime import UTC, datetime
from typing import ClassVar

import pytest
from pydantic import ValidationError

from adapter.driver import Fault
from adapter.driver.testing import DriverSuite
from device_drivers.ge_s5 import GeS5
from device_drivers.ge_s5.framing import Framing, Record

NONE = -32767
ECG, PRESSURE_1, PRESSURE_2, CUFF, SPO2, CO2, OUTPUT = 0, 16, 30, 72, 118, 132, 200


def basic(*groups, level=10, ecg_rate=NONE):
    """A group is offset, status, label and counts."""
    data = bytearray(278)
    for offset, status, label, *counts in groups:
        struct.pack_into(f"<IH{len(counts)}h", data, 4 + offset, status, label, *counts)
    struct.pack_into("<h", data, 4 + 226, ecg_rate)
    return Record(0, [(1, bytes(data))], level)


def wave(wave_type, *samples, status=0):
    return Record(1, [(wave_type, struct.pack(f"<hHH{len(samples)}h", len(samples), status, 0, *samples))])


def decode(*records):
    return GeS5(GeS5.Options(), listen_only=True).on_bytes(b"".join(map(Framing().wrap, records)), 0)


def values(*groups, **record):
    return decode(basic(*groups, **record))[0].values


def cuff_results(*steps):
    outputs = decode(*(basic((CUFF, 3, label, *counts, NONE)) for label, *counts in steps))
    return [(each.values["nibp_mean"], each.new) for each in outputs if "nibp_mean" in each.values]


@pytest.mark.parametrize("code", [-32768, -32767, -32766, -32765, -32764, -32763, -32762, -32001])
def test_a_code_is_no_value(code):
    assert values((SPO2, 3, 0, code, 61)).items() >= {"spo2": None, "pulse": 61}.items()


def test_status_decides_before_the_number():
    assert values((SPO2, 0, 0, 9700)) == {}
    assert values((SPO2, 1, 0, 9700))["spo2"] is None
    assert values((PRESSURE_1, 7, 1, 100, 50, 70))["abp_mean"] is None  # being zeroed


def test_hr_is_never_a_pulse_rate():
    from_spo2 = ECG, 3 | 6 << 3, 0, 66
    assert values(from_spo2, ecg_rate=130).items() >= {"hr": 130, "pulse_any": 66}.items()
    assert values(from_spo2)["hr"] is None
    assert values(from_spo2, ecg_rate=0, level=5)["hr"] is None


def test_co2_needs_the_ambient_pressure():
    assert values((CO2, 3, 1, 500, 0, 12, 7000)).items() >= {"etco2": 35, "fico2": 0, "rr": 12}.items()
    assert values((CO2, 3, 1, 500, 0, 12, NONE))["etco2"] is None
    assert values((CO2, 3, 1, NONE, 0, 12, NONE))["etco2"] is None


def test_st_is_named_by_its_lead_and_stays_in_millimetres():
    (readings,) = decode(basic((ECG, 3, 0x0370, 60, -150, 20, 99)))
    levels = {name: (value, readings.units[name]) for name, value in readings.values.items() if name[:3] == "st_"}
    assert levels == {"st_iii_mm": (-1.5, "mm"), "st_v_mm": (0.2, "mm")}


def test_the_label_names_a_pressure_and_its_curve():
    labels = basic((PRESSURE_1, 3, 3, 2500, 1000, 1500), (PRESSURE_2, 3, 1, 12000, 7000, 9000))
    before, readings, first, second = decode(wave(4, 2000), labels, wave(4, 2000), wave(5, 9050, -32000))
    assert readings.values.items() >= {"pap_sys": 25, "abp_sys": 120}.items()
    assert [block.channel for block in (before, first, second)] == ["pressure1", "pap_wave", "abp"]
    assert second.samples == [90.5, None]


def test_a_lead_that_is_off_gives_no_curve():
    assert [block.samples for block in decode(wave(1, 1500), wave(1, 1500, status=8))] == [[1.5], [None]]


def test_a_cuff_result_is_new_only_if_it_was_seen_arriving():
    result, no_result = (12000, 8000, 9000), (NONE, NONE, NONE)
    assert cuff_results((0x100, *result), (0x120, *result)) == []
    assert cuff_results((0, *result), (0x20, *result), (0x20, *no_result), (0, *result)) == [(90, False)]
    assert cuff_results((0x100, *result), (0x20, *result), (0, *result)) == [(90, True)]
    assert cuff_results((0x100, *no_result), (0, *result)) == [(90, True)]


def test_a_cuff_gives_a_mean_alone_but_no_estimate_and_no_calibration():
    assert cuff_results((0x20, 9000, NONE, NONE), (0x80, 200, 100, 150), (0, NONE, NONE, 4000)) == [(40, False)]


def test_cardiac_output_and_wedge_are_held_like_a_cuff():
    outputs = decode(*(basic((OUTPUT, 3, label, 5200, 3700, NONE, 1200)) for label in (7, 6, 6, 5, 5)))
    assert [(each.values, each.new) for each in outputs if "temp_blood" not in each.values] == [
        ({"cardiac_output": 5.2, "rv_ejection_fraction": None}, True),
        ({"pawp": 12}, True),
    ]
    assert values((OUTPUT, 3, 2 << 2, 5200, 3700, NONE, NONE))["cardiac_output_cont"] == 5.2


def test_trends_are_not_taken_for_displayed_values():
    assert decode(Record(0, [(3, basic((SPO2, 3, 0, 9700)).subrecords[0][1])])) == []


def test_alarms():
    data = bytearray(510)
    for slot, (text, colour) in enumerate([(b"Asystole\0old text", 3), (b"Check\nprobe", 1), (b"Ended", 0)]):
        struct.pack_into("<80s2xh", data, 10 + 98 * slot, text, colour)
    (alarms,) = decode(Record(4, [(1, bytes(data))]))
    assert [(alarm.text, alarm.priority) for alarm in alarms.active] == [("Asystole", "high"), ("Check probe", "low")]


@pytest.mark.parametrize("main_type", [0, 1, 4])
def test_a_subrecord_that_is_cut_short_gives_only_a_fault(main_type):
    assert decode(Record(main_type, [(1, b"\x70" * 100)])) == [Fault("malformed record")]


def request(main_type, body):
    """By the offsets of the specification, without the driver's own packing."""
    record = bytearray(40) + body
    record[0], record[14], record[21] = len(record), main_type, 0xFF
    return b"~" + record + bytes([sum(record) % 256]) + b"~"


def test_requests_follow_the_specification():
    driver = GeS5(GeS5.Options(waveforms=["ecg1"]))
    stop_waves = request(1, b"\x01\0\0\0\xff" + bytes(27))
    assert [send.data for send in driver.on_open(0)] == [
        stop_waves,
        request(0, b"\x01\x05\0\x0e" + bytes(5)),
        request(1, b"\0\0\0\0\x01\xff" + bytes(26)),
    ]
    assert [send.data for send in driver.on_close(0)] == [request(0, b"\x01" + bytes(8)), stop_waves]


@pytest.mark.parametrize(("level", "requests"), [(9, []), (10, [request(4, b"\x02" + bytes(11))])])
def test_alarms_are_asked_only_of_a_monitor_that_has_them(level, requests):
    driver = GeS5(GeS5.Options())
    driver.on_open(0)
    driver.on_bytes(Framing().wrap(basic(level=level)), 100)
    assert [send.data for send in driver.on_tick(150)] == requests


def test_more_waveforms_than_the_monitor_sends_are_refused():
    with pytest.raises(ValidationError, match="700 samples a second"):
        GeS5.Options(waveforms=["ecg1", "ecg2", "pleth"])


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (request(0, b"\x01\x04" + bytes(7)), "interval under 5 s"),
        (request(0, b"\x01\xff\xff" + bytes(6)) * 2, "second single request within 5 s"),
        (request(1, b"\0\0\0\0\x01\x02\x03\xff" + bytes(24)), "more than 600 samples a second"),
        (request(0, bytes(8)), "malformed request"),
        (request(0, bytes(9)).replace(b"\xff\0", b"\xff\x01"), "bad checksum"),
    ],
)
def test_the_simulator_is_strict(data, complaint):
    simulator = GeS5.simulator(GeS5.Options(), lambda _: {"hr": 60}, datetime(2026, 1, 1, tzinfo=UTC))
    assert not simulator.on_tick(0)
    simulator.on_bytes(data, 0)
    assert simulator.complaints == [complaint]


class TestSuite(DriverSuite):
    driver = GeS5
    checksum = True
    trials = 50
    # The other default curves take their names from a numerics record, so a stream cut after it names them by socket.
    options: ClassVar = {"waveforms": ["pleth"]}
