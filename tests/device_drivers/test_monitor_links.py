"""Each monitor driver against its simulator, on an injected clock."""

from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from adapter.core.catalogue import event_codes, standard_catalogue
from adapter.driver import Alarms, Fault, Readings, Send, Waveform, shipped_table
from adapter.driver.testing import Conversation
from device_drivers.ge_s5 import GeS5
from device_drivers.multiparameter.naming import Numerics, alarm_text
from device_drivers.philips_intellivue import PhilipsIntellivue

STARTED = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
CUFF = {"nibp_sys": 131, "nibp_dia": 77, "nibp_mean": 95}
VITALS = {"hr": 72, "pulse": 71, "spo2": 97, "rr": 14, "etco2": 38, "temp": 36.6, "cvp": 7}
VITALS |= {"abp_sys": 125, "abp_dia": 70, "abp_mean": 88}


class Bed:
    def __init__(self, kind, datagrams):
        self.kind, self.datagrams = kind, datagrams
        self.patient = VITALS | CUFF

    def driver(self, listen_only=False, **options):
        return self.kind(self.kind.Options(**options), listen_only=listen_only, datagrams=self.datagrams)

    def monitor(self):
        return self.kind.simulator(self.kind.Options(), lambda _: self.patient, STARTED, self.datagrams)

    def link(self, **options):
        return Conversation(self.driver(**options), self.monitor())


@pytest.fixture(
    params=[(PhilipsIntellivue, False), (PhilipsIntellivue, True), (GeS5, False)], ids=["philips", "philips-udp", "ge"]
)
def bed(request):
    return Bed(*request.param)


def only(kind, outputs):
    return [output for output in outputs if isinstance(output, kind)]


def having(channel, outputs):
    return [readings for readings in only(Readings, outputs) if channel in readings.values]


def assert_all_flows(outputs):
    assert having("hr", outputs)[-1].values.items() >= VITALS.items()
    assert {block.channel for block in only(Waveform, outputs)} == {"ecg_ii", "pleth", "abp", "co2"}
    assert only(Alarms, outputs)


def test_a_link_holds_through_renewals_without_a_gap(bed):
    link = bed.link()
    link.run(5_000)
    outputs = link.run(45_000)
    assert_all_flows(outputs)
    assert not link.simulator.complaints
    assert not only(Fault, outputs)
    blocks = [block for block in only(Waveform, outputs) if block.channel == "abp"]
    samples = [sample for block in blocks for sample in block.samples]
    assert len(samples) / blocks[0].rate_hz == pytest.approx(45, abs=0.3)
    assert (min(samples), max(samples)) == pytest.approx((70, 125), abs=0.2)
    capnogram = [sample for block in only(Waveform, outputs) if block.channel == "co2" for sample in block.samples]
    assert max(capnogram) == pytest.approx(38, abs=0.2)


@pytest.mark.parametrize("unplugged_ms", [2_000, 9_000, 21_000])
def test_a_link_survives_a_pulled_cable(bed, unplugged_ms):
    link = bed.link()
    link.run(4_000)
    assert not only(Readings, link.run(unplugged_ms, connected=False))
    recovery = link.run(8_000)
    assert not having("nibp_sys", recovery)
    assert_all_flows(recovery + link.run(4_000))


def test_a_link_survives_a_restart_of_the_monitor(bed):
    link = bed.link()
    link.run(4_000)
    link.simulator = bed.monitor()
    assert_all_flows(link.run(20_000))
    link.simulator.complaints.clear()
    assert having("hr", link.run(5_000))
    assert not link.simulator.complaints


def test_a_new_driver_takes_over_from_one_that_said_no_goodbye(bed):
    old = bed.link()
    old.run(4_000)
    assert_all_flows(Conversation(bed.driver(), old.simulator, old.now_ms).run(12_000))
    assert not old.simulator.complaints


def test_the_goodbye_stops_the_monitor(bed):
    link = bed.link()
    link.run(4_000)
    for goodbye in link.driver.on_close(link.now_ms):
        link.simulator.on_bytes(goodbye.data, link.now_ms)
    assert not any(link.simulator.on_tick(link.now_ms + later) for later in range(0, 15_000, 500))
    assert not link.simulator.complaints


def test_each_cuff_result_is_given_once_even_if_equal_to_the_last(bed):
    outputs = bed.link(waveforms=[]).run(130_000)
    first, second = having("nibp_sys", outputs)
    assert first.values.items() >= CUFF.items()
    assert "hr" not in first.values
    assert second.values == first.values
    assert second.new or second.measured > first.measured
    assert not only(Waveform, outputs)


def test_sensors_that_are_off_give_no_value_and_alarms_come_and_go(bed):
    link = bed.link()
    link.run(3_000)
    bed.patient = VITALS | {"hr": None, "spo2": 85}
    outputs = link.run(6_000)
    assert having("hr", outputs)[-1].values["hr"] is None
    assert {
        sample for block in only(Waveform, outputs)[-4:] if block.channel == "ecg_ii" for sample in block.samples
    } == {None}
    texts = {alarm.text.lower().removeprefix("ecg ") for alarm in only(Alarms, outputs)[-1].active}
    assert texts == {"spo2 low", "leads off"}
    bed.patient = VITALS
    assert only(Alarms, link.run(4_000))[-1].active == []


def test_a_listener_sends_nothing(bed):
    driver = bed.driver(listen_only=True)
    assert not only(Send, [*driver.on_open(0), *driver.on_tick(60_000), *driver.on_close(60_000)])


def test_waveform_names_are_checked_in_any_letter_case(bed):
    assert bed.kind.Options(waveforms=["Pleth", " pleth", "CO2"]).waveforms == ("pleth", "co2")
    with pytest.raises(ValidationError, match=r"unknown waveform 'plet'; choose from .*pleth"):
        bed.kind.Options(waveforms=["plet"])


def test_no_name_in_the_tables_reaches_the_catalogue_by_accident():
    columns = {"philips-intellivue-numerics": "channel", "ge-s5-numerics": "channel", "ge-s5-labels": "name"}
    columns |= {"philips-intellivue-waves": "channel", "ge-s5-waves": "name"}
    for table, column in columns.items():
        # A pressure's label is only the stem of its channels' names.
        for name in (row[column] for row in shipped_table(f"devices/{table}.csv") if row.get("list") != "pressure"):
            if channel := standard_catalogue().find(name):
                assert (channel.name, channel.kind == "waveform") == (name, table.endswith("waves"))
    assert {row["event"] for row in shipped_table("devices/philips-intellivue-alarms.csv")} <= event_codes().keys()


def named(*values):
    numerics = Numerics()
    for channel, value in values:
        numerics.add(channel, value, "1")
    return numerics.readings(None).values


def test_fixed_names_go_to_a_working_sensor():
    assert named(("art_sys", 120), ("art_mean", 80)) == {"abp_sys": 120, "abp_mean": 80}
    assert named(("temp_core", None), ("temp_rectal", 37)) == {"temp_core": None, "temp_rectal": 37, "temp": 37}
    assert named(("rr_impedance", None)) == {"rr_impedance": None, "rr": None}
    assert "temp" not in named(("temp_skin", 33), ("temp_probe", 35), ("temp_room", 27))


def test_two_sensors_are_never_mixed():
    lines = {"abp_sys": None, "abp_mean": 60, "art_sys": 120, "art_mean": 80}
    assert named(*lines.items()) == lines
    assert named(("spo2", None), ("spo2", 91)) == {"spo2": None, "spo2_2": 91}


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        ("\ue40d\ue40dHR 131>120\0junk", "HR high"),
        ("**SpO₂85<90 \ufeff", "SpO2 low"),
        ("** Temp 38,6 > 38,5", "Temp high"),
        ("P1 no\ntransducer\x1b", "P1 no transducer"),
    ],
)
def test_an_alarm_text_is_one_line_without_the_value(shown, text):
    assert alarm_text(shown) == text
