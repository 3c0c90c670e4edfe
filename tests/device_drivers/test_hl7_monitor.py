from datetime import UTC, datetime, timedelta, timezone

import hl7
import pytest

from adapter.core.catalogue import standard_catalogue
from adapter.driver import Alarm, Alarms, Fault, Readings, Send, Waveform
from adapter.driver.testing import Conversation, DriverSuite
from device_drivers.hl7_monitor import Hl7Monitor
from device_drivers.hl7_monitor.messages import LONGEST_MESSAGE
from tests.support.needs import shared
from tests.support.streams import only, values

FAMILIES = ["mindray-pcd", "mindray-pds", "nihon-kohden", "philips"]
SENT = datetime(2026, 5, 6, 7, 8, 9)
MMHG, CELSIUS = "266016^^MDC", "268192^^MDC"


def framed(*segments):
    return b"\x0b" + "\r".join(segments).encode("latin-1") + b"\r\x1c\r"


def oru(*segments, bed="W1^2^A", sender="MON^01^EUI-64", time="20260506070809", event="R01", use="P"):
    header = rf"MSH|^~\&|{sender}||||{time}||ORU^{event}|77|{use}|2.6|||AL|NE||UNICODE UTF-8"
    return framed(header, "PID|||^^^H^PI", f"PV1||I|{bed}", *segments)


def pds(kind, *segments):
    return framed(rf"MSH|^~\&|||||||ORU^R01|{kind}|P|2.3.1|", *segments)


def obx(code, value, unit="", flag="", status="R", time="", sub="1.1.1.1", kind="NM", equipment=""):
    code = f"{code}^^MDC" if isinstance(code, int) else code
    return f"OBX|1|{kind}|{code}|{sub}|{value}|{unit}||{flag}|||{status}|||{time}||||{equipment}"


HR = obx(147842, 61)


def read(*chunks, **options):
    driver = Hl7Monitor(Hl7Monitor.Options(**options))
    return [output for chunk in chunks for output in driver.on_bytes(chunk, 0)] + list(driver.on_close(0))


def answers(outputs):
    return [hl7.parse(send.data[1:-2]).segment("MSA") for send in only(Send, outputs)]


def capture(name):
    return shared(f"captures/hl7-monitors/{name}.mllp").read_bytes()


class TestPcd(DriverSuite):
    driver = Hl7Monitor
    buffer_limit = LONGEST_MESSAGE
    trials = 50


class TestPds(TestPcd):
    options = {"family": "mindray-pds"}  # noqa: RUF012


class TestNihonKohdenCapture(TestPcd):
    def sample(self):
        return capture("nihon-kohden-bsm3562-simulation")


def test_the_nihon_kohden_capture_gives_its_expected_values_and_is_acknowledged_after_them():
    outputs = read(capture("nihon-kohden-bsm3562-simulation"))
    assert [type(output) for output in outputs] == [Readings, Readings, Send] * 3
    wanted = {"hr": 80, "spo2": 98, "pulse": 80, "temp_skin": 36.5, "temp": 37, "cvp": 8, "st_ii": 0.05}
    for minute, live, cuff in zip((25, 26, 27), outputs[::3], outputs[1::3], strict=True):
        assert (wanted | {"abp_sys": 118, "abp_dia": 76, "abp_mean": 91}).items() <= live.values.items()
        assert (len(live.values), live.time, live.measured) == (26, datetime(2026, 11, 21, 13, minute), None)
        assert cuff.values == {"nibp_sys": 136, "nibp_dia": 75, "nibp_mean": 95}
        assert (cuff.time, cuff.measured) == (live.time, datetime(2026, 11, 21, 13, 18, 33))
    assert [(str(msa[1]), str(msa[2])[-1]) for msa in answers(outputs)] == [("AA", "1"), ("AA", "2"), ("AA", "3")]
    assert all(send.after_store for send in only(Send, outputs))


def test_the_mindray_capture_gives_one_cuff_result_and_no_settings():
    alarms, limits, aborted, switches, cuff = read(capture("mindray-umec10-pds"))
    assert limits == switches == Fault("Mindray PDS settings or waveforms, which are not read")
    assert alarms == Alarms([])
    assert aborted.values == {"nibp_sys": None, "nibp_dia": None, "nibp_mean": None}
    assert cuff.values == {"nibp_sys": 120, "nibp_dia": 80, "nibp_mean": 93}
    assert cuff.measured == datetime(2026, 7, 7, 19, 23, 55)


def test_only_a_pds_cuff_result_that_is_seen_to_arrive_tells_the_monitors_clock():
    driver = Hl7Monitor(Hl7Monitor.Options())

    def clock(minute, now_ms):
        row = f"OBX||NM|170^Sys|2105|120||||||F||APERIODIC|2026050607{minute:02}00"
        (readings,) = only(Readings, driver.on_bytes(pds(503, row), now_ms))
        return readings.time and readings.time.minute

    found, repeated, new, after_a_pause = clock(10, 1000), clock(10, 2000), clock(15, 3000), clock(20, 9000)
    assert (found, repeated, new, after_a_pause) == (None, None, 15, None)


@pytest.mark.parametrize(
    "row",
    [
        *(
            obx(150037, marker, MMHG)
            for marker in ("-100", "-100.00", "-1000", "-999", "-99.9", "", '""', "NaN", "1e2")
        ),
        obx(150037, 90, MMHG, flag="H~INV"),
        obx(150037, 90, MMHG, status="X"),
        obx(150037, 90, MMHG, status="W"),
        obx(150037, "", flag="INV", kind=""),
    ],
)
def test_a_marker_is_no_value(row):
    assert values(read(oru(row, obx(150084, -3, MMHG)))) == [{"abp_sys": None, "cvp": -3}]


@pytest.mark.parametrize(("text", "count"), [("36,8", 1), (">42", 1), ("---", 0), ("-100", 0)])
def test_a_number_that_cannot_be_read_is_counted_and_a_marker_is_not(text, count):
    assert len(only(Fault, read(oru(obx(150364, text))))) == count


@pytest.mark.parametrize("message", [oru(HR, obx(150456, 97, flag="DEMO")), oru(HR, use="T")])
def test_one_simulated_number_marks_the_whole_message(message):
    assert [readings.demo for readings in only(Readings, read(message))] == [True]


def test_units_are_passed_on_and_never_assumed_for_a_pressure():
    (readings,) = only(Readings, read(oru(obx(150364, 99.1, "266560^^MDC"), obx(150037, 16), obx(150084, 1, "5^^MDC"))))
    assert readings.units == {"temp": "[degF]", "abp_sys": "unstated", "cvp": "mdc:5"}


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ([obx(151594, 11), obx(151578, 12)], {"rr": 12, "rr_co2": 11}),
        ([obx(150033, 101, MMHG)], {"abp_sys": 101}),
        ([obx(150033, 101, MMHG), obx(150037, 102, MMHG)], {"abp_sys": 102, "art_sys": 101}),
        ([obx(150456, 91), obx(150456, 99, sub="1.1.2.1")], {"spo2": 91, "spo2_2": 99}),
        ([obx(150344, 30, CELSIUS, sub="1.2.2.150344")], {"temp_probe_2": 30}),
        ([obx(131842, 1, "263442^^MDC"), obx(131841, 0.1, "266418^^MDC")], {"st_ii_mm": 1, "st_i": 0.1}),
        ([obx("0002-4bb0^Perf^MDIL", 2, "0004-0200^^MDIL")], {"perf_number": 2}),
        ([obx(15045, 1), obx(15045, 2)], {"mdc:15045": 1, "mdc_15045_2": 2}),
        ([obx("101^HR^99MNDRY", 1), obx("001000^HR", 2)], {"99mndry_101": 1, "local_001000": 2}),
        ([obx("0002-4182^HR^MDIL", 70), obx("0002-F081^SD NN^MDIL", 71)], {"hr": 70, "philips_0002_f081": 71}),
    ],
)
def test_values_are_named_by_code_and_never_overwrite_each_other(rows, wanted):
    assert values(read(oru(*rows))) == [wanted]


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("202605060708", datetime(2026, 5, 6, 7, 8)),
        ("20260506070809.2500-0330", SENT.replace(microsecond=250_000, tzinfo=timezone(timedelta(hours=-3.5)))),
        ("20260506070809250+0000", SENT.replace(microsecond=250_000, tzinfo=UTC)),
        ("00000000000000", None),
    ],
)
def test_spellings_of_a_time(text, time):
    assert only(Readings, read(oru(obx(150301, 111, MMHG, time=text), time="")))[0].measured == time


@pytest.mark.parametrize("text", ["20260506", "20261306070809", "99991231235959", "yesterday"])
def test_a_value_with_an_unreadable_time_is_not_dated_by_another(text):
    outputs = read(oru(HR, obx(150301, 111, MMHG, time=text)))
    assert (values(outputs), only(Fault, outputs)) == ([{"hr": 61}], [Fault("unreadable time")])


def test_a_cuff_result_takes_the_time_of_its_request_only_if_that_is_its_own():
    request, cuff = "OBR|1||||||20260506070809", obx("0002-4a05^^MDIL", 111, "0004-0f20^^MDIL")
    live, shared_time = only(Readings, read(oru(request, HR, cuff, time="")))
    assert (live.time, shared_time.measured, shared_time.units) == (SENT, None, {"nibp_sys": "mm[Hg]"})
    assert only(Readings, read(oru(request, cuff, time="20260506071000")))[0].measured == SENT


def test_the_modules_of_one_second_are_one_set_of_readings():
    second = [pds(204, obx("101^\xd7\xd1\xd1", 70)), pds(204, obx("501^", 88), obx("502^", 66), obx("566^", 7))]
    wanted = {"hr": 70, "abp_mean": 88, "abp_dia": 66, "mindray_566": 7}
    assert values(read(*second, pds(157, "ZMW|\x0b\x1c\x00"), *second)) == [wanted, wanted]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (oru(HR), oru(HR, bed="W1^2^B")),
        (oru(HR), oru(HR, bed="")),
        (oru(HR), oru(HR, sender="MON^02^EUI-64")),
        (oru(HR, bed="^^B^127.0.0.1:1"), oru(HR, bed="^^B^127.0.0.2:1")),
        (oru(obx(147842, 61, equipment="1")), oru(obx(147842, 99, equipment="2"))),
    ],
)
def test_a_second_bed_or_monitor_stops_both_and_is_refused(first, second):
    outputs = read(first, second, first)
    assert values(outputs) == [{"hr": 61}]
    assert only(Fault, outputs) == [Fault("more than one bed or monitor; set monitor_bed")] * 2
    assert [str(msa[1]) for msa in answers(outputs)] == ["AA", "AR", "AR"]


def test_two_patients_in_one_message_are_told_apart():
    message = oru(HR, "PID|||2", "PV1||I|W1^2^B", obx(147842, 99), "PID|||3", obx(147842, 33))
    assert values(read(message)) == []
    assert values(read(message, monitor_bed="w1^2^b")) == [{"hr": 99}]


def test_monitor_bed_picks_one_bed_from_a_ward():
    outputs = read(oru(obx(147842, 99), bed="W1^2^B"), oru(bed="W1^2^B"), oru(HR), oru(), monitor_bed="W1^2^A")
    assert values(outputs) == [{"hr": 61}, {}]
    assert [str(msa[1]) for msa in answers(outputs)] == ["AA"] * 4


def test_pds_values_belong_to_the_bed_last_named():
    here, there = (pds(103, f"PV1||I|^^ICU&{bed}&1&4601") for bed in (7, 8))
    stream = [pds(204, obx("101^", 1)), here, pds(204, obx("101^", 2)), there, pds(204, obx("101^", 3))]
    assert values(read(*stream, monitor_bed="ICU^7")) == [{"hr": 2}]
    assert values(read(*stream)) == [{"hr": 1}, {"hr": 2}]


def test_a_waveform_is_scaled_and_its_attributes_are_no_vitals():
    message = oru(
        "OBR|1|||CONTINUOUS WAVEFORM|||20260506070809",
        obx(131330, "4^32767^-2", kind="NA"),
        obx("0^MDC_ATTR_SAMP_RATE^MDC", 250, "264640^^MDC"),
        obx("2327^MDC_ATTR_NU_MSMT_RES^MDC", 0.25, "266418^^MDC"),
        obx(150452, "1^2", kind="NA"),
    )
    assert read(message)[:-1] == [
        Waveform("ecg_ii", [1, None, -0.5], 250, "mV", SENT + timedelta(milliseconds=8)),
        Fault("waveform without rate or resolution"),
    ]


def test_an_alert_lasts_until_its_end_and_its_number_is_not_charted():
    def alert(phase):
        event = obx(196616, "196670^MDC_EVT_LO^MDC^^^^^^S\xc3\xa4ttigung \\T\\ Puls", flag="L~PH~SP", sub="1.1.1.1.1")
        return oru(event, obx(150456, 81, sub="1.1.1.1.2"), obx(68481, phase, sub="1.1.1.1.3"), event="R40")

    outputs = read(alert("start"), alert("continue"), alert("end"))
    alarm = Alarm("196670-150456", "Sättigung & Puls", "high", code="MDC_EVT_LO", channel="spo2")
    assert ([alarms.active for alarms in only(Alarms, outputs)], values(outputs)) == ([[alarm], [alarm], []], [])


def test_each_pds_alarm_list_replaces_only_its_own_kind():
    outputs = read(
        pds(54, "OBX||CE|2||9^**Rate high"), pds(56, "OBX||CE|3||8^\xdd\xca\xc3", "OBX||CE|2041^||0^"), pds(54)
    )
    rate, lead = Alarm("54-9", "Rate high"), Alarm("56-8", "alarm 8", "low", technical=True)
    assert [alarms.active for alarms in outputs] == [[rate], [rate, lead], [lead]]


def test_only_whole_messages_are_read_or_acknowledged():
    whole = oru(obx(147842, 128))
    outputs = read(whole[: whole.index(b"128") + 2], whole, whole[9:], b"\x0bMSH" + b"x" * LONGEST_MESSAGE + b"\x1c\r")
    assert (values(outputs), len(answers(outputs))) == ([{"hr": 128}], 1)
    assert [fault.cause for fault in only(Fault, outputs)] == ["cut-off frame", "cut-off frame", "frame too long"]


def test_an_acknowledgement_is_not_answered():
    assert read(framed(r"MSH|^~\&|A||||20260506070809||ACK|1|P|2.4", "MSA|AA|1")) == []


@pytest.mark.parametrize(
    ("payload", "wanted"),
    [
        (oru(HR), [Readings({"hr": 61}, {"hr": "/min"}, SENT)]),
        (oru(HR)[1:-3].replace(b"\r", b"\r\n"), [Readings({"hr": 61}, {"hr": "/min"}, SENT)]),
        (pds(204, obx("101^", 61)), [Readings({"hr": 61}, {"hr": "/min"})]),
        (oru(HR).partition(b"|61|")[0] + b"|6", [Fault("cut-off frame")]),
        (oru(HR) + oru(HR, bed="X"), [Fault("two messages in one frame")]),
        (b"{}", [Fault("not an HL7 message")]),
    ],
)
def test_a_payload_over_mqtt(payload, wanted):
    assert list(Hl7Monitor(Hl7Monitor.Options()).on_message(payload, {}, 0)) == wanted


def wired(family):
    options = Hl7Monitor.Options(family=family, monitor_bed="ICU^7")
    patient = {"hr": 72, "spo2": None, "nibp_sys": 121, "nibp_dia": 77}
    simulator = Hl7Monitor.simulator(options, lambda _: patient, SENT.replace(tzinfo=UTC))
    return Conversation(Hl7Monitor(options), simulator)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_holds_a_link_through_a_disconnection(family):
    link = wired(family)
    before = only(Readings, link.run(30_000))
    assert sum(readings.values.get("hr") == 72 for readings in before) >= 29
    assert len({each.measured or each.time for each in before if each.values.get("nibp_sys") == 121}) == 1
    assert all(readings.values.get("spo2") is None for readings in before)
    assert all(standard_catalogue().find(name) for readings in before for name in readings.values)
    assert link.simulator.complaints == []

    link.run(20_000, connected=False)
    assert len(link.simulator.complaints) == 1
    assert sum(readings.values.get("hr") == 72 for readings in only(Readings, link.run(10_000))) >= 5
    assert len(link.simulator.complaints) == 1


def test_a_pds_monitor_that_speaks_first_is_queried_without_being_configured():
    driver = Hl7Monitor(Hl7Monitor.Options())
    assert not list(driver.on_open(0))
    assert not list(driver.on_bytes(pds(106), 0))
    assert [str(hl7.parse(send.data[1:-2]).segment("MSH")[10]) for send in driver.on_tick(50)] == ["106", "1203"]
