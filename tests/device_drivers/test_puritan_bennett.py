"""Made-up replies are framed by the test's own code; real ones come from the captures."""

import json
import subprocess
import sys

import pytest

from adapter.driver import Alarms, Identity, Readings, Send, Waveform
from adapter.driver.testing import DriverSuite
from device_drivers.puritan_bennett import PuritanBennett
from tests.support.needs import shared
from tests.support.streams import alarm_keys, causes, converse, decode, make, only, values


def reply(fields, letter="F"):
    last = 173 if letter == "F" else 101
    body = "".join(f"{({6: '840 1'} | fields).get(number, ''):6}," for number in range(5, last + 1))
    return f"MISC{letter},{len(body)},{last - 4} ,\x02{body}\x03\r".encode()


def capture(name):
    return shared(f"captures/puritan-bennett/{name}")


def overheard(data):
    return list(PuritanBennett(PuritanBennett.Options(), listen_only=True).on_bytes(data, 0))


def valid(outputs):
    return {name: value for each in values(outputs) for name, value in each.items() if value is not None}


def samples(outputs, channel):
    return [each for block in only(Waveform, outputs) if block.channel == channel for each in block.samples]


class TestSimulated(DriverSuite):
    driver = PuritanBennett


class TestRealReplies(DriverSuite):
    driver = PuritanBennett

    def sample(self):
        return capture("pb980-sndf.bin").read_bytes()


class TestRealWaveforms(DriverSuite):
    driver = PuritanBennett
    trials = 40

    def sample(self):
        return capture("pb840-waveform.txt").read_bytes()


SNDF = {"rr_total": 70, "vt_exp": 71, "mv_exp": 72, "paw_peak": 73, "paw_mean": 74, "peep": 87, "compliance_dyn": 96}
SNDF |= {"rr_setting": 13, "vt_setting": 14, "fio2_setting": 16, "peep_setting": 18}
SNDA = {"rr_total": 34, "vt_exp": 35, "mv_exp": 36, "paw_peak": 38, "paw_mean": 39}
SNDA |= {"rr_setting": 10, "vt_setting": 11, "fio2_setting": 13, "peep_setting": 15}


@pytest.mark.parametrize(("name", "fields"), [("pb840-sndf", SNDF), ("pb980-sndf", SNDF), ("pb840-snda", SNDA)])
def test_decode_gives_each_replys_expected_values_with_no_option(name, fields):
    command = [sys.executable, "-m", "adapter", "decode", "--json", "--driver", "puritan-bennett"]
    done = subprocess.run([*command, capture(f"{name}.bin")], capture_output=True, text=True, check=True)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    expected = [json.loads(line) for line in capture(f"{name}.expected.jsonl").read_text().splitlines()]
    for channel, number in fields.items():
        assert [row["value"] for row in rows if row["channel"] == channel] == [float(e[str(number)]) for e in expected]
    assert [row["value"] for row in rows if row["channel"] == "vent_mode"] == [each["9"] for each in expected]
    assert {row["unit"] for row in rows if row["channel"] in ("vt_exp", "vt_setting")} == {"L"}
    assert not [row for row in rows if row["channel"] == "fio2" and row["value"] is not None]
    assert "skipped" not in done.stderr


def test_a_real_840_has_one_low_priority_alarm_and_no_manoeuvre_result():
    outputs = overheard(capture("pb840-sndf.bin").read_bytes())
    assert {(alarm.key, alarm.priority) for each in only(Alarms, outputs) for alarm in each.active} == {
        ("oxygen-supply", "low")
    }
    assert only(Identity, outputs) == [Identity("0000000001", "Puritan Bennett 840")]
    assert not valid(outputs).keys() & {"paw_plateau", "compliance_static", "peep_intrinsic"}


def test_a_real_980_has_manoeuvre_results_and_an_alarm_that_is_over():
    outputs = overheard(capture("pb980-sndf.bin").read_bytes())
    assert {"paw_plateau": 14, "compliance_static": 28, "pressure_support_setting": 10}.items() <= valid(
        outputs
    ).items()
    assert alarm_keys(outputs) == [[]]


def test_the_short_reply_gives_no_setting_that_does_not_apply():
    found = valid(overheard(capture("pb840-snda.bin").read_bytes()))
    assert found["ie_ratio"] == 0.2
    assert not found.keys() & {"pressure_support_setting", "pressure_insp_setting", "time_insp_setting", "peep"}


def test_the_waveform_capture_gives_three_breaths_with_no_option():
    outputs = decode(PuritanBennett, capture("pb840-waveform.txt").read_bytes())
    flow, pressure = samples(outputs, "flow"), samples(outputs, "paw")
    assert (len(flow), flow[0], pressure[0], causes(outputs)) == (372 + 278 + 327, 6.14, 8.4, [])
    assert [max(pressure[:372]), max(pressure[372:650]), max(pressure[650:])] == [16.33, 16.31, 16.34]


def test_a_breath_needs_its_start_but_not_its_end():
    outputs = decode(PuritanBennett, b"6.00, 1.00\nBS, S:1,\n1.00, 2.00\n1.0?, 2.00\nBS, S:2,\r\n-3.00, 4.00\r\n")
    assert (samples(outputs, "flow"), causes(outputs)) == ([1, -3], ["sample outside a breath", "unknown line"])


def test_lines_on_either_side_of_a_pause_are_not_joined():
    driver = make(PuritanBennett, port="waveform")
    outputs = [*driver.on_bytes(b"BS, S:1,\n1.00, 2.00\n5", 0), *driver.on_tick(1500)]
    outputs += [*driver.on_bytes(b"7.00, 2.00\n", 1600), *driver.on_close(1700)]
    assert (samples(outputs, "flow"), causes(outputs)) == ([1], ["cut-off frame", "sample outside a breath"])


@pytest.mark.parametrize(("old", "new"), [(b"123 ", b"13 "), (b"123 ", b"1,3 "), (b"123 ", b"1\xb23 ")])
def test_a_reply_with_a_lost_or_garbled_byte_is_refused_whole(old, new):
    outputs = decode(PuritanBennett, reply({70: "12", 73: "123"}).replace(old, new))
    assert (values(outputs), len(causes(outputs))) == ([], 1)


def test_a_field_that_is_no_number_is_counted_and_an_unknown_one_is_named():
    outputs = decode(PuritanBennett, reply({70: "1e3", 73: "20", 42: "OFF", 99: "83.0"}))
    assert (valid(outputs), causes(outputs)) == ({"paw_peak": 20, "miscf_99": 83}, ["unreadable number"])


def test_zero_is_a_value_only_where_it_can_be_one():
    fields = {34: "0", 15: "0.0", 26: "0", 65: "0.0"}
    assert valid(decode(PuritanBennett, reply(fields, "A"))) == {"rr_total": 0, "peep_setting": 0}


def test_an_inverse_ratio_is_above_one():
    assert valid(decode(PuritanBennett, reply({75: "1.00", 76: "2.00:1"}))) == {"ie_ratio": 2}


def test_bilevel_pressures_in_the_short_reply_are_the_two_peep_levels():
    found = valid(decode(PuritanBennett, reply({9: "BILEVL", 85: "20", 15: "5"}, "A")))
    assert found == {"vent_mode": "BILEVL", "peep_high_setting": 20, "peep_low_setting": 5}


@pytest.mark.parametrize(
    ("state", "note"),
    [({9: "STDBY"}, "ventilator standby"), ({172: "STNDBY"}, "ventilator standby"), ({172: "X"}, "not known")],
)
def test_standby_or_an_unknown_state_gives_alarms_but_no_value(state, note):
    outputs = overheard(reply({9: "A/C", 70: "12", 13: "12", 94: "20", 99: "3", 115: "LOW"} | state))
    assert (valid(outputs), alarm_keys(outputs)) == ({}, [["battery-low"]])
    assert note in only(Readings, outputs)[0].note


def plateaus(outputs):
    return [(each.values["paw_plateau"], each.new) for each in only(Readings, outputs) if "paw_plateau" in each.values]


def test_a_manoeuvre_result_is_given_once_and_only_if_it_was_seen_to_be_new():
    outputs = decode(PuritanBennett, b"".join(reply({94: text}) for text in ("14", "14", "18", "", "18", "0.0", "18")))
    assert plateaus(outputs) == [(18, True), (18, True)]
    assert causes(outputs) == ["manoeuvre result from before the connection"]


@pytest.mark.parametrize(("serial", "later_ms"), [("840 2", 2000), ("840 1", 600_000)])
def test_a_manoeuvre_result_of_another_ventilator_or_from_a_long_gap_is_not_new(serial, later_ms):
    driver = make(PuritanBennett)
    outputs = [*driver.on_bytes(reply({94: "0.0"}), 0), *driver.on_bytes(reply({6: serial, 94: "18"}), later_ms)]
    assert (plateaus(outputs), len(causes(outputs))) == ([], 1)


def test_an_alarm_stays_while_its_field_is_unreadable_and_ends_at_reset():
    outputs = decode(PuritanBennett, b"".join(reply({124: word}) for word in ("HIGH", "HIGX", "RESET")))
    assert alarm_keys(outputs) == [["disconnection"], ["disconnection"], []]
    assert causes(outputs) == ["unreadable alarm state"]


def test_fields_of_one_alarm_give_its_highest_priority_and_an_unknown_field_is_an_alarm_too():
    (alarms,) = only(Alarms, decode(PuritanBennett, reply({137: "HIGH", 140: "LOW", 160: "MEDIUM"})))
    assert {alarm.key: alarm.priority for alarm in alarms.active} == {"technical-fault": "high", "miscf-160": "medium"}


@pytest.mark.parametrize("command", ["SNDF", "SNDA"])
def test_it_polls_every_two_seconds_and_reports_apnoea(command):
    link = converse(PuritanBennett, lambda _: {"rr": 0}, request=command)
    outputs = link.run(10_000)
    assert [each.data for each in only(Send, outputs)] == [f"{command}\r".encode()] * 5
    assert [each["rr_total"] for each in values(outputs)] == [0] * 5
    assert (alarm_keys(outputs), causes(outputs), link.simulator.complaints) == ([["apnoea"]] * 5, [], [])


def test_values_return_after_a_pulled_cable():
    link = converse(PuritanBennett, lambda _: {"rr": 14})
    link.run(1000)
    assert not values(link.run(20_000, connected=False))
    assert valid(link.run(3500))["rr_total"] == 14


def test_it_does_not_ask_again_while_a_slow_reply_is_coming():
    driver, data = make(PuritanBennett), reply({70: "12"})
    outputs = list(driver.on_open(0))
    for start in range(0, len(data), 100):
        outputs += [*driver.on_tick(start * 8), *driver.on_bytes(data[start : start + 100], start * 8)]
    assert (len(only(Send, outputs)), valid(outputs)) == (1, {"rr_total": 12})


def test_the_waveform_port_is_not_polled():
    outputs = converse(PuritanBennett, lambda _: {}, port="waveform").run(8050)
    assert (len(samples(outputs, "paw")), only(Send, outputs), causes(outputs)) == (400, [], [])
