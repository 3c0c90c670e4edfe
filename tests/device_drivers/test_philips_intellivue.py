"""Made-up messages for what no capture holds, and the simulator's strictness."""

import struct
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapter.driver import Alarm, Alarms, Fault, Identity, Readings, Send
from adapter.driver.testing import Conversation, DriverSuite
from device_drivers.philips_intellivue import PhilipsIntellivue, association
from device_drivers.philips_intellivue.fields import attribute_list, listed, read_float, sized
from device_drivers.philips_intellivue.framing import Framing, crc
from device_drivers.philips_intellivue.messages import MONITOR, Group, Message, Polled, confirmation, poll

SECOND = 8000
NOON = datetime(2026, 5, 6, 12)


def result(polled, objects, ticks=100 * SECOND, link=(0, 0)):
    entries = [handle.to_bytes(2) + attribute_list(attributes) for handle, attributes in objects.items()]
    head = struct.pack(">HHI8s3H", 1, ticks // SECOND % 999, ticks, b"\xff" * 8, 1, polled, 0)
    body = MONITOR + b"\xf1\x3b" + sized(head + listed([bytes(2) + listed(entries)]))
    return Message(5 if link[0] else 2, 1, 7, body, *link).to_bytes()


def clock(ticks=100 * SECOND, mode="4000"):
    attributes = {0x987: bytes.fromhex("2026050612000000"), 0x98F: ticks.to_bytes(4), 0x946: bytes.fromhex(mode)}
    return result(0x21, {0: attributes})


def number(physio_id, value, state=0, unit=0x0AA0):
    return {0x950: struct.pack(">3HI", physio_id, state, unit, value)}


def cuff(systolic, at, second, state=0):
    observations = listed([number(0x4A05, systolic, state, 0x0F20)[0x950]])
    return result(6, {9: {0x94B: observations, 0x990: bytes.fromhex(f"20260506{at}00")}}, second * SECOND)


def alarm(source, code, kind, state=0, text=None):
    info = bytes(10) + (sized(text.encode("utf-16-be")) if text else b"")
    return struct.pack(">8H", source, code, kind, state, 6, 0, 1, 0x204 if text else 0x201) + sized(info)


def decode(*messages):
    driver = PhilipsIntellivue(PhilipsIntellivue.Options(), listen_only=True, datagrams=True)
    return [output for message in messages for output in driver.on_bytes(message, 0)]


def test_the_crc_has_the_standard_check_value():
    assert crc(b"123456789") == (0x906E).to_bytes(2, "little")


@given(st.lists(st.sampled_from(b"\xc0\xc1\x7d\x5d\xe0\xe1"), min_size=1).map(bytes))
def test_stuffing_is_undone(message):
    assert Framing(False).feed(Framing(False).wrap(message)) == [message]


@pytest.mark.parametrize(
    ("field", "value"),
    [("FF00016E", 36.6), ("02000020", 3200), ("FFFFFFFD", -0.3)]
    + [(special, None) for special in ("FF7FFFFF", "00800000", "007FFFFE", "01800002")],
)
def test_numbers(field, value):
    assert read_float(bytes.fromhex(field)) == value


@pytest.mark.parametrize("state", [0x8000, 0x4000, 0x2000, 0x1000, 0x0800])
def test_a_doubtful_state_voids_a_plausible_number(state):
    assert decode(result(6, {1: number(0x4182, 70, state)}))[0].values == {"hr": None}


def test_unknown_codes_keep_names_of_their_own_and_units_are_the_monitors():
    (readings,) = decode(result(6, {1: number(0xF123, 5, unit=0x1234), 2: number(0x50B0, 5, unit=0x0F03)}))
    assert readings.units == {"philips_f123": "philips_unit_1234", "etco2": "kPa"}


def test_two_sensors_keep_their_names_in_any_order():
    (readings,) = decode(result(6, {8: number(0x4BB8, 88), 3: number(0x4BB8, 99)}))
    assert readings.values == {"spo2": 99, "spo2_2": 88}


def test_demo_mode_marks_values_that_do_not_say_so_themselves():
    heart_rate = result(6, {1: number(0x4182, 70)})
    assert [each.demo for each in decode(clock(mode="2000"), heart_rate, clock(), heart_rate)] == [True, False]


@pytest.mark.parametrize("lost", range(4))
def test_a_poll_with_a_lost_part_gives_a_fault_and_no_values(lost):
    def chain(second):
        links = [(1, 1), (2, 2), (3, 3), (0, 0)]
        return [result(6, {link[1]: number(0xF000 + link[1], second)}, second * SECOND, link) for link in links]

    broken = chain(1)
    del broken[lost]
    fault, readings = decode(*broken, *chain(2))
    assert fault == Fault("incomplete poll")
    assert list(readings.values.values()) == [2] * 4


def test_time_runs_on_when_the_tick_counter_wraps_and_stops_at_a_restart():
    polls = [result(6, {1: number(0x4182, 70)}, ticks) for ticks in (2 * SECOND, 2**31)]
    assert [each.time for each in decode(clock(2**32 - SECOND), *polls)] == [NOON.replace(second=3), None]


def test_an_old_cuff_result_keeps_its_own_time():
    (found,) = decode(clock(), cuff(140, "093000", 100), cuff(140, "093000", 101))
    assert (found.time, found.measured, found.new) == (NOON, datetime(2026, 5, 6, 9, 30), False)


def test_a_cuff_result_of_unknown_age_waits_for_the_monitors_clock():
    old = [cuff(140, "093000", second) for second in (98, 99)]
    assert decode(*old) == []
    assert [each.measured.hour for each in decode(*old, clock(), cuff(140, "093000", 100))] == [9]
    assert decode(*old, clock(), cuff(140, "120000", 100, state=0x20)) == []


def test_without_the_clock_only_a_result_seen_arriving_is_new():
    old, arrives, after_a_gap = cuff(140, "093000", 1), cuff(120, "120000", 2), cuff(110, "120500", 900)
    (new,) = decode(old, arrives, cuff(120, "120000", 3), after_a_gap)
    assert (new.values, new.new, new.measured) == ({"nibp_sys": 120}, True, None)


def test_a_cuff_that_is_still_measuring_gives_no_result():
    steps = [(140, "115000", 0), (140, "120001", 0x20), (150, "120001", 0x60), (133, "120001", 0)]
    polls = [cuff(value, at, second, state) for second, (value, at, state) in enumerate(steps, 100)]
    assert [each.values["nibp_sys"] for each in decode(clock(), *polls)] == [140, 133]


def test_alarms_are_merged_across_linked_parts():
    patient = [alarm(0x4182, 0x28, 0x400, text="***HR 190>150\0"), alarm(0x4BB8, 0x3E, 0x200, state=0x8000)]
    parts = {1: {0x902: listed(patient)}}, {1: {0x904: listed([alarm(0x4182, 0x113, 1)])}}
    (alarms,) = decode(result(0x36, parts[0], link=(3, 1)), result(0x36, parts[1]))
    assert alarms.active == [
        Alarm(alarms.active[0].key, "HR high", "high", False, "MDC_EVT_HI", "hr"),
        Alarm(alarms.active[1].key, "source 4182 leads off", "low", True, "MDC_EVT_LEADS_OFF", None),
    ]
    assert decode(result(0x36, parts[1])) == []


def test_demo_alarms_are_not_passed_on():
    lists = {0x916: b"\x01\x00" + bytes(8), 0x902: listed([alarm(0x4182, 0xC04, 0x400)]), 0x904: listed([])}
    assert decode(result(0x36, {1: lists})) == [Alarms([])]


def test_a_cut_datagram_gives_only_a_fault():
    message = cuff(120, "120000", 1)
    assert {type(output) for end in range(len(message)) for output in decode(message[:end])} == {Fault}


def monitor(datagrams=True):
    started = datetime(2026, 1, 1, tzinfo=UTC)
    return PhilipsIntellivue.simulator(PhilipsIntellivue.Options(), lambda _: {"hr": 60}, started, datagrams)


def link():
    return Conversation(PhilipsIntellivue(PhilipsIntellivue.Options(), datagrams=True), monitor())


@given(st.data())
def test_a_damaged_datagram_never_raises(data):
    message = bytearray(data.draw(st.sampled_from([clock(), cuff(120, "120000", 1)])))
    message[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    assert decode(bytes(message), clock(), result(6, {1: number(0x4182, 70)}))[-1].values == {"hr": 70}


def test_no_value_is_given_before_the_monitor_has_said_which_it_is():
    old = link()
    old.run(3_000)
    new = Conversation(link().driver, old.simulator, old.now_ms)
    first = next(output for output in new.run(8_000) if isinstance(output, Identity | Readings))
    assert first == Identity("02:00:00:00:00:01", "vitalgate simulator")


def test_a_lost_renewal_is_repeated_before_the_poll_runs_out():
    conversation = link()
    conversation.run(20_000)
    assert sum(isinstance(output, Send) for output in conversation.run(1_000, connected=False)) >= 3
    assert sum(isinstance(output, Readings) for output in conversation.run(20_000)) >= 19


def test_waves_that_are_not_granted_are_reported_and_not_asked_for():
    driver, simulator = link().driver, monitor()
    driver.on_open(0)
    accepted, created = simulator.on_bytes(association.request(0x8000_0000, True), 0)
    assert driver.on_bytes(accepted, 0) == [Fault("waves not granted")]
    driver.on_bytes(created, 0)
    for now_ms in range(0, 2_000, 50):
        for request in driver.on_tick(now_ms):
            simulator.on_bytes(request.data, now_ms)
    assert not simulator.complaints


REQUEST = association.request(0x8000_0000, True)
CONFIRM = confirmation(Message(1, 1, 1, MONITOR + bytes(4) + b"\x0d\x06")).to_bytes()
POLL = poll(1, Polled.NUMERICS, Group.ALL).to_bytes()
WAVE_POLL = poll(1, Polled.WAVES, Group.ALL, 1000).to_bytes()


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ([(0, POLL)], "data message without an association"),
        ([(0, REQUEST), (200, POLL)], "request before the create event was confirmed"),
        ([(0, association.RELEASE), (900, REQUEST)], "more than one association message a second"),
        ([(0, REQUEST), (0, CONFIRM), (0, POLL), (900, POLL)], "more than one poll a second for a class"),
        ([(0, REQUEST), *[(100, CONFIRM)] * 4], "more than 4 frames in 128 ms"),
        ([(0, REQUEST), (0, CONFIRM), (0, WAVE_POLL)], "poll of a kind that was not negotiated"),
        ([(0, REQUEST), (0, CONFIRM), (10_001, None)], "no keep-alive"),
        ([(0, REQUEST), (3_000, None), (6_000, None), (9_000, None)], "create event not confirmed"),
    ],
)
def test_the_simulator_is_strict(script, complaint):
    simulator = monitor(datagrams=False)
    for now_ms, message in script:
        assert not simulator.complaints
        simulator.on_bytes(Framing(False).wrap(message) if message else b"", now_ms)
    assert simulator.complaints == [complaint]


class TestSuite(DriverSuite):
    driver = PhilipsIntellivue
    checksum = True
    trials = 50
