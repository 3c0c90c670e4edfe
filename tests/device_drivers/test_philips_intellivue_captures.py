"""Traffic of real monitors against its expected values."""

import json
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from adapter.driver import Alarms, Fault, Identity, Readings, Send, Waveform
from adapter.driver.testing import DriverSuite
from device_drivers.philips_intellivue import PhilipsIntellivue, association
from device_drivers.philips_intellivue.framing import Framing
from device_drivers.philips_intellivue.messages import Group, Polled, choose_waves, poll
from tests.support.needs import shared

CHANNELS = {"4182": "hr", "4261": "pvc", "4BB8": "spo2", "4822": "pulse", "4BB0": "perf_number", "480A": "pulse_any"}
CHANNELS |= {"500A": "rr", "4A15": "abp_sys", "4A16": "abp_dia", "4A17": "abp_mean"}
LEADS = {"0301": "i", "0302": "ii", "033D": "iii", "033E": "avr", "033F": "avl", "0340": "avf", "0343": "v"}
CHANNELS |= {physio_id: f"st_{lead}_mm" for physio_id, lead in (LEADS | {"034B": "mcl"}).items()}
UNITS = {"0AA0": "/min", "0AE0": "/min", "0512": "mm", "0220": "%", "0200": "1", "0F20": "mm[Hg]"}


def capture(name):
    return shared(f"captures/philips-intellivue/{name}")


def expected(name):
    return [json.loads(line) for line in capture(f"{name}.expected.jsonl").read_text().splitlines()]


def datagrams(direction):
    lines = map(str.split, capture("udp-a.txt").read_text().splitlines())
    return {int(number): bytes.fromhex(payload) for number, _, way, payload in lines if way == direction}


def decode(chunks, kind, **link):
    driver = PhilipsIntellivue(PhilipsIntellivue.Options(), listen_only=True, **link)
    return [output for chunk in chunks for output in driver.on_bytes(chunk, 0) if isinstance(output, kind)]


def expected_polls(name):
    """Value and unit by channel, for each poll; without the cuff, which carries a time of its own."""
    polls = {}
    for message in expected(name):
        for physio_id, _, unit, value, *measured in message.get("numerics", []):
            if not measured:
                values = polls.setdefault((message["invoke"], message["rel_time"]), {})
                values[CHANNELS[physio_id]] = None if value == "NaN" else float(value), UNITS[unit]
    return list(polls.values())


def with_units(readings):
    return {channel: (value, readings.units[channel]) for channel, value in readings.values.items()}


def test_serial_numerics():
    identity, *polls = decode([capture("serial-a.bin").read_bytes()], Identity | Readings | Fault)
    assert identity.model == "Philips M8000"
    assert [with_units(readings) for readings in polls] == expected_polls("serial-a")
    assert len(polls) == 59
    assert not any(readings.demo for readings in polls)
    assert polls[0].time == datetime(2021, 4, 22, 11, 47, 26) + timedelta(seconds=(1963008 - 1950208) / 8000)


def test_serial_waves():
    blocks = decode([capture("serial-a.bin").read_bytes()], Waveform)
    waves = [wave for message in expected("serial-a") for wave in message.get("waves", [])]
    assert len(blocks) == len(waves) == 4 * 231
    for block, (physio_id, _, count, first, total) in zip(blocks, waves, strict=True):
        assert block.channel == {"0102": "ecg_ii", "0143": "ecg_v", "013E": "ecg_avr", "4BB4": "pleth"}[physio_id]
        assert (block.unit, block.rate_hz) == (("1", 125) if block.channel == "pleth" else ("mV", 250))
        counts = block.samples if block.channel == "pleth" else [round(8192 + 200 * mv) for mv in block.samples]
        # The expected counts still have the two marker bits.
        assert (len(counts), counts[0], sum(counts) % 0x4000) == (count, first % 0x4000, total % 0x4000)
    times = [block.time for block in blocks if block.channel == "ecg_ii"]
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(milliseconds=256)}


def test_serial_decodes_from_the_middle_of_a_frame():
    outputs = decode([capture("serial-a.bin").read_bytes()[200_001:]], Readings | Waveform)
    polls = [with_units(output) for output in outputs if isinstance(output, Readings)]
    assert len(polls) > 10
    assert polls == expected_polls("serial-a")[-len(polls) :]
    assert {output.channel for output in outputs if isinstance(output, Waveform)} >= {"ecg_ii", "pleth"}


def test_udp_is_all_demo_data():
    outputs = decode(datagrams("RX").values(), Readings | Waveform | Alarms | Fault, datagrams=True)
    readings = [output for output in outputs if isinstance(output, Readings)]
    blocks = [output for output in outputs if isinstance(output, Waveform)]
    assert all(output.demo for output in readings + blocks)
    assert [with_units(each) for each in readings if not each.measured] == expected_polls("udp-a")
    (cuff,) = [each for each in readings if each.measured]
    assert cuff.values == {"nibp_sys": 120, "nibp_dia": 80, "nibp_mean": 90, "nibp_pulse": 60}
    assert cuff.measured == datetime(2017, 11, 4, 14, 45)
    assert {tuple(output.active) for output in outputs if not isinstance(output, Readings | Waveform)} == {()}
    arterial = [sample for block in blocks if block.channel == "abp" for sample in block.samples]
    assert (min(arterial), max(arterial)) == pytest.approx((70, 120), abs=3)
    assert {(block.channel, block.rate_hz) for block in blocks} >= {("ecg_i", 500), ("resp_wave", 62.5)}


def test_requests_equal_those_that_a_real_monitor_obeyed():
    sent = datagrams("TX")
    assert sent[3] == association.RELEASE
    assert sent[101] == choose_waves(0x3EF, [0x0102, 0x013D]).to_bytes()
    ours, theirs = association.request(association.extensions_of(sent[5]), True), sent[5]
    assert ours[:186] + ours[202:] == theirs[:186] + theirs[202:]  # between them: poll period, sizes, bandwidth
    ours, theirs = poll(2, Polled.NUMERICS, Group.OBSERVED_VALUES, 180_000).to_bytes(), sent[145]
    assert ours[:28] + ours[30:] == theirs[:28] + theirs[30:]  # between them: the poll number


def test_the_driver_accepts_a_real_monitors_handshake():
    driver = PhilipsIntellivue(PhilipsIntellivue.Options(), datagrams=True)
    driver.on_open(0)
    received = datagrams("RX")
    assert [type(output) for number in (6, 7) for output in driver.on_bytes(received[number], 100)] == [Identity]
    theirs = datagrams("TX")[9]
    assert driver.on_tick(150) == [Send(theirs[:20] + received[7][20:24] + theirs[24:])]


def test_framing_reproduces_the_real_stream():
    stream, framing = capture("serial-a.bin").read_bytes(), Framing(datagrams=False)
    assert b"".join(map(framing.wrap, framing.feed(stream))) == stream


class TestSuiteOnTheCapture(DriverSuite):
    driver = PhilipsIntellivue
    checksum = True
    trials = 30

    def sample(self):
        return capture("serial-a.bin").read_bytes()[:14_000]
