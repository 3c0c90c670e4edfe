from datetime import datetime
from functools import reduce
from operator import xor
from pathlib import Path

import pytest

from adapter.core.catalogue import standard_catalogue
from adapter.driver import Alarms, Identity, Readings, Send, Waveform
from adapter.driver.testing import DriverSuite
from adapter.rules.load import load_rules
from device_drivers.capnostream import Capnostream
from tests.support.streams import alarm_keys, causes, converse, decode, make, only, values

ENABLE, START, STOP, DISABLE = (Send(bytes.fromhex(each)) for each in ("85010100", "85010405", "85010504", "85010203"))
CO2 = {"etco2": 41, "fico2": 2, "rr": 12}
OXIMETRY = {"spo2": 96, "pulse": 128}


def frame(code, data):
    content = bytes([len(data) + 1, code, *data])
    return b"\x85" + (content + bytes([reduce(xor, content)])).replace(b"\x80", b"\x80\0").replace(b"\x85", b"\x80\5")


def numerics(numbers=(41, 2, 12, 96, 128), status=0, co2=0, oximeter=0, unit=1, extended=0, more=()):
    return frame(1, [0, 0, 0, 0, *numbers, status, 0, 0, 0, co2, oximeter, *[50] * 10, unit, extended, *more])


def wave(counter=0, whole=40, status=0):
    return frame(0, [counter, whole, 64, status])


def samples(outputs):
    return [(list(block.samples), block.unit) for block in only(Waveform, outputs)]


class TestSimulated(DriverSuite):
    driver = Capnostream
    checksum = True


def test_frames_that_were_worked_out_from_the_specification_with_their_escapes():
    data = "851C01 6955B900 26 00 0E 61 8005 00 000000 00 08 1E 3C0F32030864557832 01 00 32  8505 00 07 25 8000 00 A7"
    outputs = decode(Capnostream, bytes.fromhex(data))
    [readings] = only(Readings, outputs)
    assert readings.values == {"etco2": 38, "fico2": 0, "rr": 14, "spo2": 97, "pulse": 133}
    assert readings.time == datetime(2026, 1, 1)
    assert (alarm_keys(outputs), samples(outputs)) == ([["pulse-rate-high"]], [([37.5], "mm[Hg]")])


def test_the_unit_is_read_from_every_message():
    outputs = decode(Capnostream, b"".join(numerics(unit=unit) for unit in (1, 2, 3)))
    found = [(each.values["etco2"], each.values["fico2"], each.units["etco2"]) for each in only(Readings, outputs)]
    assert found == [(41, 2, "mm[Hg]"), (4.1, 0.2, "kPa"), (4.1, 0.2, "%")]


def test_an_unknown_unit_costs_only_the_co2():
    outputs = decode(Capnostream, numerics(unit=9))
    assert values(outputs) == [CO2 | OXIMETRY | {"etco2": None, "fico2": None}]
    assert causes(outputs) == ["unknown CO2 unit"]


def test_apnoea_is_values_of_zero_and_an_alarm():
    outputs = decode(Capnostream, numerics((0, 0, 0, 255, 255), co2=1))
    assert values(outputs) == [dict.fromkeys(CO2, 0) | dict.fromkeys(OXIMETRY)]
    [alarm] = only(Alarms, outputs)[0].active
    assert (alarm.code, alarm.priority, alarm.technical) == ("MDC_EVT_APNEA", "high", False)


@pytest.mark.parametrize(
    ("data", "void"),
    [
        *((wave(status=bit) + numerics(), CO2) for bit in (0x02, 0x04, 0x10, 0x20, 0x40, 0x80)),
        (numerics(extended=4), CO2),
        *((numerics(oximeter=bit), OXIMETRY) for bit in (0x01, 0x20, 0x40)),
        (wave(status=0x09) + numerics(extended=0x83, more=[1, 2]), {}),
    ],
)
def test_numbers_are_withheld_while_their_sensor_measures_nothing(data, void):
    [readings] = only(Readings, decode(Capnostream, data))
    assert readings.values == CO2 | OXIMETRY | dict.fromkeys(void)
    assert readings.note


def test_alarms_of_wave_and_numerics_do_not_end_each_other():
    data = numerics(oximeter=4) + wave(0, status=4) + wave(1, status=4) + numerics() + wave(2)
    expected = [["spo2-low"], ["spo2-low", "sample-line-blocked"], ["sample-line-blocked"], []]
    assert alarm_keys(decode(Capnostream, data)) == expected


def test_an_alarm_that_sounds_without_a_named_cause_is_reported():
    data = numerics(status=0x08) + numerics(status=0x08, co2=2) + numerics(status=0x47)
    assert alarm_keys(decode(Capnostream, data)) == [["alarm"], ["end-tidal-co2-high"], []]


def test_lost_and_invalid_samples_stay_gaps():
    outputs = decode(Capnostream, numerics(unit=2) + wave(254) + wave(255, status=1) + wave(0, status=8) + wave(3))
    assert samples(outputs) == [([4.025, None, 4.025, None, None, 4.025], "kPa")]
    assert causes(outputs) == ["capnogram samples lost"]


def test_samples_whose_unit_is_in_doubt_are_counted_and_skipped():
    outputs = decode(Capnostream, wave(0) + numerics() + wave(1) + numerics(unit=2) + wave(2, 50) + numerics(unit=2))
    assert samples(outputs) == [([5.025], "kPa")]
    assert causes(outputs) == ["capnogram samples of unknown unit"] * 2


def test_the_last_samples_before_a_pause_do_not_wait_for_its_end():
    driver = make(Capnostream)
    driver.on_bytes(numerics() + wave(), 0)
    assert (samples(driver.on_tick(100)), samples(driver.on_tick(600))) == ([], [([40.25], "mm[Hg]")])


def test_a_breath_rate_in_the_place_of_spo2_is_not_a_desaturation():
    outputs = decode(Capnostream, numerics() + numerics((0, 41, 2, 12, 96)) * 2 + numerics())
    assert (values(outputs), causes(outputs)) == ([CO2 | OXIMETRY] * 2, ["values shifted by one place"] * 2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (frame(2, b"\0\0\0\0" + b"DOE".ljust(24)), "a patient identifier, which is not used"),
        (frame(55, [41] * 27), "a stored trend, which is not live data"),
        (frame(99, []), "an unknown message"),
        (frame(1, [41] * 26), "a message that is too short"),
        (numerics()[:-1] + b"\x11", "bad checksum"),
        (b"\x85\0\0", "bad checksum"),
        (numerics()[:9], "frame cut off"),
        (b"\x85\x05\x80\x01\x02", "bad escape"),
        (b"stray", "bytes outside a frame"),
    ],
)
def test_what_is_not_usable_is_counted_once_and_costs_no_later_frame(data, cause):
    outputs = decode(Capnostream, data + numerics())
    assert (causes(outputs), values(outputs)) == ([cause], [CO2 | OXIMETRY])


@pytest.mark.parametrize("date", [b"02/03/2019", b" " * 10])
def test_the_serial_number_is_read(date):
    outputs = decode(Capnostream, frame(4, b"V04.02 " + date + b" B201000123  "))
    assert only(Identity, outputs) == [Identity("B201000123", "Capnostream")]


def test_enable_is_repeated_until_it_is_answered_and_again_after_a_silence():
    conversation = converse(Capnostream, lambda _: {"etco2": 41, "fico2": 2, "rr": 12} | OXIMETRY)
    outputs = conversation.run(20_000)
    assert (only(Send, outputs), values(outputs)[-1], causes(outputs)) == ([ENABLE, ENABLE, START], CO2 | OXIMETRY, [])
    assert {sample for block, _ in samples(outputs) for sample in block} == {0, 41}
    assert set(only(Send, conversation.run(10_000, connected=False))) == {ENABLE}
    assert only(Send, conversation.run(3000)) == [ENABLE, START]
    assert only(Send, conversation.driver.on_close(conversation.now_ms)) == [STOP, DISABLE]
    assert not conversation.simulator.complaints


def test_the_breath_rate_is_given_once_and_in_the_channel_that_the_rule_packs_read():
    [apnoea] = [rule for rule in load_rules(["opioid"], Path(), standard_catalogue()) if rule.name == "opioid-apnoea"]
    [given] = values(decode(Capnostream, numerics()))
    [channel] = [name for name, value in given.items() if value == 12]
    assert channel in apnoea.channels
