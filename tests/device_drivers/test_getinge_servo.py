"""Made-up frames are sealed by the test's own checksums; the real stream comes from the capture."""

import json
import subprocess
import sys
from functools import reduce
from operator import xor

import pytest
from pydantic import ValidationError

from adapter.driver import Alarms, Identity, Readings, Send, Waveform
from adapter.driver.testing import DriverSuite
from device_drivers.getinge_servo import GetingeServo
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, make, only, values

CAPTURED = {"dialect": "cie", "breath_channels": [200, 205, 209], "curve_channels": [100], "sample_period": "10ms"}
both_dialects = pytest.mark.parametrize("dialect", ["sci", "cie"])


def text(words):
    return words.encode() + b"%02X\x04" % reduce(xor, words.encode())


def binary(digits):
    data = bytes.fromhex(digits + "7f")
    return data + bytes([reduce(xor, data)])


def capture(name="servo-i-radc.bin"):
    return shared(f"captures/getinge-servo/{name}")


def overheard(data, **options):
    driver = GetingeServo(GetingeServo.Options(**options), listen_only=True)
    return [*driver.on_open(0), *driver.on_bytes(data, 0), *driver.on_tick(60_000)]


def valid(outputs):
    return {name: value for each in values(outputs) for name, value in each.items() if value is not None}


def sent(outputs):
    return [each.data for each in only(Send, outputs)]


class TestSci(DriverSuite):
    driver = GetingeServo
    checksum = True
    trials = 100


class TestCie(TestSci):
    options = {"dialect": "cie"}  # noqa: RUF012


class TestRealStream(DriverSuite):
    driver = GetingeServo
    checksum = True
    options = CAPTURED

    def sample(self):
        return capture().read_bytes()


def decoded(*options):
    command = [sys.executable, "-m", "adapter", "decode", "--json", "--driver", "getinge-servo", capture()]
    done = subprocess.run([*command, *(f"--option={each}" for each in options)], capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode()


def expected(kind):
    blocks = map(json.loads, capture("servo-i-radc.expected.jsonl").read_text().splitlines())
    return [block for block in blocks if (block["kind"], block["checksum"]) == (kind, "good")]


def test_decode_with_no_option_gives_the_captures_raw_numbers_and_guesses_no_channel():
    rows, remarks = decoded()
    curves = [row["samples"] for row in rows if "samples" in row]
    assert [row["value"] for row in rows if "value" in row] == [raw for b in expected("breath") for raw in b["raw"]]
    assert [(len(each), each[0], each[-1], min(each), max(each)) for each in curves] == [
        (b["samples"], b["first"], b["last"], b["min"], b["max"]) for b in expected("curve")
    ]
    assert {row["unit"] for row in rows} == {"raw"}
    assert [line for line in remarks.splitlines() if "skipped" in line] == [
        "skipped: bad checksum",
        "skipped: cut-off frame",
    ]
    assert "give dialect and the lists" in remarks


def test_decode_with_the_lists_gives_the_captures_values():
    rows, _ = decoded(*(f"{key}={value}" for key, value in CAPTURED.items()))
    for channel, key in {"rr_total": "rate", "paw_peak": "peak_pressure", "fio2": "oxygen"}.items():
        assert [row["value"] for row in rows if row["channel"] == channel] == [b[key] for b in expected("breath")]
    first, second = (row for row in rows if row["channel"] == "flow")
    assert (round(first["samples"][0], 1), first["unit"], len(second["samples"])) == (144.0, "mL/s", 326)


class Script:
    """The driver against a ventilator whose replies the test writes."""

    def __init__(self, **options):
        self.driver, self.now_ms = make(GetingeServo, **options), 0
        self.outputs = list(self.driver.on_open(0))
        self.wait(750)

    def wait(self, duration_ms):
        for _ in range(duration_ms // 50):
            self.now_ms += 50
            self.outputs += self.driver.on_tick(self.now_ms)

    def answer(self, command, reply):
        assert sent(self.outputs)[-1] == text(command)
        self.outputs += self.driver.on_bytes(text(reply) if isinstance(reply, str) else reply, self.now_ms)


SCI_OFFER = (
    "010;100,+1000E-004,+0000E+000,06,BR;101,+2000E-004,+0000E+000,01,BR;105,+1000E-004,+2000E-001,04,BR;"
    "108,+1000E-004,+2000E-001,04,BR;199,+1000E-004,+0000E+000,04,BR;410,----------,----------,--,SD;"
    "805,----------,----------,--,AD;999,----------,----------,--,AD;"
)


def sci_script(offer=SCI_OFFER):
    script = Script()
    for exchange in [("RCTY", "SERVO-air0"), ("RHVE", "0012"), ("SPVE0010", "*"), ("RSEN", "4711"), ("RCCO", offer)]:
        script.answer(*exchange)
    for definition in ("SDADS410", "SDADB100101105108", "SDADA805999"):
        script.answer(definition, "*")
    script.wait(750)
    return script


def test_an_sci_exchange_asks_only_for_what_is_offered_and_scales_as_told():
    script = sci_script()
    script.answer("RADAS", binary("0007"))
    script.answer("RADAB", binary("008c 047f 08b6 7eff"))
    script.answer("RADAA", binary("0302 0301"))
    assert values(script.outputs) == [
        {"rr_total": 14, "vt_exp": 230.2, "paw_peak": 23, "peep": None, "vent_mode": "PRVC"}
    ]
    assert [(alarm.code, alarm.priority) for alarm in only(Alarms, script.outputs)[0].active] == [
        ("MDC_EVT_APNEA", "high")
    ]
    assert (only(Identity, script.outputs), causes(script.outputs)) == ([Identity("4711", "SERVO-air")], [])


def test_an_old_servo_i_that_refuses_the_optional_commands_is_still_read():
    script = Script()
    offer = "020;204,+1000E-004,+0000E+000,08,BT,--;208,+1000E-004,+0000E+000,12,BT,--;"
    offer += "310,----------,----------,--,SD,--;412,----------,----------,--,AD,--;"
    for exchange in [("RCTY", "Servo-i0"), ("RHVE", "ER10"), ("RSEN", "ER10"), ("RCCO", offer), ("SDADS310", "*")]:
        script.answer(*exchange)
    for exchange in [("SDADB204208", "*"), ("SDADE412", "ER11"), ("SDADA412", "*")]:
        script.answer(*exchange)
    script.wait(750)
    for exchange in [("RADAS", "0007"), ("RADAB", "99990050"), ("RADAA", "1")]:
        script.answer(*exchange)
    (readings,) = only(Readings, script.outputs)
    assert (readings.values, readings.units) == (
        {"mv_exp": None, "peep": 5, "vent_mode": "SIMV (PC)"},
        {"peep": "mbar"},
    )
    assert alarm_keys(script.outputs) == [["412"]]


def test_an_alarm_outside_the_list_and_an_unknown_mode_are_not_lost():
    script = sci_script()
    script.answer("RADAS", binary("0063"))
    script.answer("RADAB", binary("008c" * 4))
    script.answer("RADAA", binary("7eff 0101"))
    assert (alarm_keys(script.outputs), causes(script.outputs)) == ([["999"]], ["unknown ventilation mode"])
    assert values(script.outputs)[0]["vent_mode"] is None


@pytest.mark.parametrize(
    ("reply", "cause", "next_command"),
    [
        (binary("008c" * 4)[:-1] + b"\0", "bad checksum", "RADAS"),
        (text("ER18"), "ventilator error: bad checksum", "RADAS"),
        (binary("008c" * 3), "unexpected reply", "RCTY"),
        (binary("e010"), "ventilator error: no channel list", "RCTY"),
    ],
)
def test_a_bad_reply_gives_no_value_and_what_follows_it_is_not_taken_for_the_next(reply, cause, next_command):
    script = sci_script()
    script.answer("RADAS", binary("0007"))
    script.answer("RADAB", reply)
    script.outputs += script.driver.on_bytes(binary("008c" * 4), script.now_ms)
    script.wait(750)
    assert (values(script.outputs), causes(script.outputs)) == ([], [cause])
    assert sent(script.outputs)[-2:] == [b"\x1b", text(next_command)]


@pytest.mark.parametrize(("model", "cause"), [("SERVO-U1", "internal fault"), ("Servo-x0", "unknown model")])
def test_a_faulty_or_unknown_ventilator_is_not_read(model, cause):
    script = Script()
    script.answer("RCTY", model)
    assert cause in causes(script.outputs)[0]
    assert sent(script.outputs)[-1] == b"\x1b"


@both_dialects
def test_each_poll_is_one_set_of_readings_and_the_device_has_no_complaint(dialect):
    link = converse(GetingeServo, lambda _: {"rr": 14, "peep": None}, dialect=dialect)
    outputs = link.run(20_000)
    wanted = {"rr_total": 14, "mv_exp": 6.72, "peep": None, "peep_setting": 5, "vent_mode": "Volume control"}
    assert [wanted.items() <= each.items() for each in values(outputs)] == [True] * 10
    assert (causes(outputs), link.simulator.complaints) == ([], [])
    assert values(overheard(bytes(link.heard))) == values(outputs)


@both_dialects
@pytest.mark.parametrize("waveforms", [[], ["paw"]])
def test_standby_gives_no_value_and_ventilation_is_read_again_after_it(dialect, waveforms):
    patient = {"rr": 0}
    link = converse(GetingeServo, lambda _: patient, dialect=dialect, waveforms=waveforms)
    assert [alarm.code for alarm in only(Alarms, link.run(3000))[-1].active] == ["MDC_EVT_APNEA"]
    patient["rr"] = None
    outputs = link.run(10_000)
    assert (valid(outputs), {each.note for each in only(Readings, outputs)}) == ({}, {"ventilator standby"})
    assert (alarm_keys(outputs)[-1], causes(outputs)) == ([], [])
    patient["rr"] = 16
    assert valid(link.run(3000))["rr_total"] == 16


@both_dialects
def test_a_stream_gives_curves_breaths_with_their_settings_and_alarms(dialect):
    patient = {"rr": 14}
    link = converse(GetingeServo, lambda _: patient, dialect=dialect, waveforms=["paw", "flow"])
    link.run(2000)
    outputs = link.run(8000)
    curves = {block.channel: block for block in only(Waveform, outputs)}
    assert (len(curves["paw"].samples), curves["paw"].rate_hz) == (200, 50)
    assert [round(max(curves["paw"].samples)), round(min(curves["flow"].samples))] == [22, -1000]
    assert [(each["rr_total"], each["vt_setting"]) for each in values(outputs)] == [(14, 500)] * 2
    patient["rr"] = 0
    assert len(alarm_keys(link.run(100))[-1]) == 1
    assert (sent(outputs), causes(outputs), sent(link.driver.on_close(link.now_ms))) == ([], [], [b"\x1b"])


def test_an_alarm_that_was_lost_in_a_damaged_stream_is_asked_for():
    patient = {"rr": 14}
    link = converse(GetingeServo, lambda _: patient, waveforms=["paw"])
    link.run(3000)
    patient["rr"] = 0
    link.run(100, connected=False)
    outputs = link.run(5000)
    assert (alarm_keys(outputs)[-1], causes(outputs)[0]) == (["805"], "bad checksum")


@both_dialects
@pytest.mark.parametrize("waveforms", [[], ["flow"]])
@pytest.mark.parametrize("before_ms", [100, 1000, 5000])
def test_values_return_after_a_pulled_cable_and_after_a_restart(dialect, waveforms, before_ms):
    link = converse(GetingeServo, lambda _: {"rr": 14}, dialect=dialect, waveforms=waveforms)
    link.run(before_ms)
    assert not values(link.run(10_000, connected=False))
    assert valid(link.run(8000))["rr_total"] == 14
    link.simulator = converse(GetingeServo, lambda _: {"rr": 20}, dialect=dialect).simulator
    assert valid(link.run(8000))["rr_total"] == 20


def test_another_hosts_stream_is_read_only_where_it_fits_the_lists():
    stream = text("Servo-i0") + binary("42 00a7 0050 0001") + binary("42 00a7") + binary("4c 0001") + binary("41 ff")
    outputs = overheard(stream, dialect="cie", breath_channels=[200, 204, 299], alarm_channels=[433])
    (readings,) = only(Readings, outputs)
    assert readings.values == {"rr_total": 16.7, "mv_exp": 80, "servo_299": 1}
    assert readings.units == {"rr_total": "/min", "mv_exp": "raw", "servo_299": "raw"}  # 204's gain is not known
    assert causes(outputs) == ["does not fit the channel list", "block of a kind that is not read"]
    assert alarm_keys(outputs) == [["433"]]


def test_curves_take_turns_and_a_step_from_no_value_is_no_value():
    block = binary("8110 803e80 807eff 04 01 8130 fc 8007d0")
    flow, pressure = overheard(block, dialect="sci", curve_channels=[0, 1], sample_period="10ms")
    assert (flow.samples, pressure.samples) == ([0, 1, 0], [None, None, 0])
    assert causes(overheard(block)) == ["curve list not known"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"breath_channels": [200]}, "needs dialect"),
        ({"dialect": "cie", "curve_channels": [100]}, "needs sample_period"),
        ({"waveforms": ["paw", "paw"]}, "once"),
    ],
)
def test_incomplete_options_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        GetingeServo.Options(**options)
