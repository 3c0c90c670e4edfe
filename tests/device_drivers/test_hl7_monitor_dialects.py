"""What real monitors and central stations send: patients, several beds, stored and repeated results, other codes."""

from datetime import UTC, datetime, timedelta

import hl7
import pytest
from pydantic import ValidationError

from adapter.core.catalogue import standard_catalogue
from adapter.core.model import Arrival
from adapter.core.times import to_ms
from adapter.driver import Alarm, Alarms, Fault, PatientId, Readings, Send
from adapter.pipeline.intake.clock import DeviceClock
from adapter.pipeline.intake.device import DeviceIntake
from device_drivers.hl7_monitor import Hl7Monitor
from tests.support.streams import only, values

NOON = datetime(2026, 5, 6, 12, tzinfo=UTC)
MMHG, BPM, PERCENT = "0004-0f20^^MDIL", "0004-0aa0^^MDIL", "0004-0220^^MDIL"


def at(seconds):
    return f"{NOON + timedelta(seconds=seconds):%Y%m%d%H%M%S}"


def oru(*segments, sent=None, event="R01", encoding="latin-1"):
    header = rf"MSH|^~\&|MON||||{at(0) if sent is None else sent}||ORU^{event}|7|P|2.4"
    return b"\x0b" + "\r".join([header, *segments]).encode(encoding) + b"\r\x1c\r"


def obx(code, value, unit="", time="", nurse="", method="", kind="NM", equipment=""):
    code = f"{code}^^MDC" if isinstance(code, int) else f"0002-{code}^^MDIL"
    return f"OBX||{kind}|{code}||{value}|{unit}|||||F|||{time}||{nurse}|{method}|{equipment}"


def obr(time, service="MONITOR"):
    return f"OBR||||{service}|||{time}"


def cuff(time="", pressures=(120, 80, 93)):
    return [obx(code, value, MMHG, time) for code, value in zip(("4a05", "4a06", "4a07"), pressures, strict=True)]


HR, SPO2 = obx("4182", 61, BPM), obx("4bb8", 97, PERCENT)


def read(*messages, patient_from="bed", **options):
    driver = Hl7Monitor(Hl7Monitor.Options(**options))
    driver.patient_from = patient_from
    return [output for message in messages for output in driver.on_bytes(message, 0)] + list(driver.on_close(0))


def answers(outputs):
    return [hl7.parse(send.data[1:-2].decode("latin-1"))["MSA.F1"] for send in only(Send, outputs)]


def charted(channel, messages, clock="device"):
    """Each value of a channel that intake passes on, with its second. Every message comes on a new connection."""
    intake = DeviceIntake("monitor", "B", standard_catalogue(), DeviceClock(UTC, charted=clock == "device"))
    frames = [
        frame
        for second, message in messages.items()
        for readings in only(Readings, read(message))
        for frame in intake.readings(readings, Arrival(to_ms(NOON) + second * 1000, second * 1000))
    ]
    return [(it.values[channel], (it.stamp.time_ms - to_ms(NOON)) // 1000) for it in frames if channel in it.valid]


def test_each_reading_has_its_own_patient_and_nurse_and_inherits_neither():
    first = oru("PID|||7^^^GH&1.2&ISO^MR~A\\T\\8", obx("4bb8", 97, nurse="N1^Doe"), *cuff())
    found = only(Readings, read(first, oru('PID|||""', HR), oru(HR)))
    ids = (PatientId("7", "GH", "MR"), PatientId("A&8"))
    assert [(each.patient, each.operator) for each in found] == [(ids, "N1"), (ids, "N1"), (None, None), (None, None)]


def test_two_patients_in_one_message_keep_their_own_values():
    message = oru("PID|||1", "PV1||I|A", HR, "PID|||2", "PV1||I|B", obx("4182", 99), "PV1||I|C", obx("4182", 33))
    found = only(Readings, read(message, patient_from="reading"))
    assert [(it.patient and it.patient[0].id, it.values["hr"]) for it in found] == [("1", 61), ("2", 99), (None, 33)]


@pytest.mark.parametrize(("patient_from", "last"), [("bed", "AR"), ("association", "AA"), ("reading", "AA")])
def test_only_a_monitor_that_is_fixed_to_a_bed_may_not_move(patient_from, last):
    assert answers(read(oru("PV1||I|A", HR), oru("PV1||I|B", HR), patient_from=patient_from)) == ["AA", last]


@pytest.mark.parametrize("ids", ["\xc47", "~".join(["7"] * 101)])
def test_a_report_whose_patient_cannot_be_read_is_rejected(ids):
    outputs = read(oru(f"PID|||{ids}", HR))
    assert (values(outputs), answers(outputs)) == ([], ["AR"])
    assert only(Fault, outputs)[0].cause.startswith("PID-3 ")


def test_the_option_charset_reads_what_the_message_does_not_name():
    (readings,) = only(Readings, read(oru("PID|||Ж7", HR, encoding="cp1251"), charset="cp1251"))
    assert readings.patient == (PatientId("Ж7"),)


@pytest.mark.parametrize("options", [{"charset": "utf-16"}, {"charset": "hex"}, {"device_field": "ZZZ-1"}])
def test_an_option_that_cannot_work_is_refused(options):
    with pytest.raises(ValidationError, match="such as"):
        Hl7Monitor.Options(**options)


@pytest.mark.parametrize(
    ("field", "device"),
    [("PV1-3.3", "07"), ("pv1-3.3.2", "4"), ("PV1-3", "ICU^^07"), ("OBX-18.1", "E1"), ("ORC-2", "S"), ("MSH-3", "MON")],
)
def test_device_field_names_the_device(field, device):
    message = oru("PV1||I|ICU^^07&4&1", "ORC|NW|S", obr(at(0)), HR, obx("4bb8", 97, equipment="E1^B40"))
    assert [each.device for each in only(Readings, read(message, device_field=field))] == [device]


def test_a_report_that_names_no_single_device_is_rejected():
    outputs = read(oru(HR), oru(obx(1, 1, equipment="A"), obx(2, 2, equipment="B")), device_field="OBX-18")
    assert (values(outputs), answers(outputs)) == ([], ["AR", "AR"])


def test_two_beds_under_one_id_are_rejected_and_the_other_beds_go_on():
    beds = ["ICU^^07", "ICU^^08", "CCU^^07", "ICU^^07", "ICU^^08"]
    outputs = read(*(oru(f"PV1||I|{bed}", HR) for bed in beds), device_field="PV1-3.3")
    assert [each.device for each in only(Readings, outputs)] == ["07", "08", "08"]
    assert answers(outputs) == ["AA", "AA", "AR", "AR", "AA"]


def test_pds_values_go_to_the_bed_last_named_and_not_to_its_unit():
    def pds(kind, *segments):
        return b"\x0b" + "\r".join([rf"MSH|^~\&|||||||ORU^R01|{kind}|P|2.3.1", *segments]).encode() + b"\x1c\r"

    stream = [pds(103, "PID|||9", "PV1||I|^^ICU&7&1"), pds(204, "OBX||NM|101^||61||||||F")]
    stream += [pds(103, "PV1||I|^^ICU&8&1"), pds(204, "OBX||NM|160^||97||||||F")]
    found = only(Readings, read(*stream, device_field="PV1-3.3"))
    assert [(it.device, it.patient, it.values) for it in found] == [("7", None, {"hr": 61}), ("8", None, {"spo2": 97})]


def alert(text, level=2):
    return f"OBX||TX|{level}^Alarm^MDIL-ALERT||{text}||||||F"


def test_alarms_are_kept_for_each_device_and_patient():
    stream = [(1, "A", "HR High"), (2, "B", "Apnea"), (1, "A", "Desat"), (3, "A", "Asystole")]
    outputs = read(
        *(oru(f"PID|||{id_}", f"PV1||I|{bed}", alert(text)) for id_, bed, text in stream), device_field="PV1-3"
    )
    assert [(it.device, it.patient[0].id, [alarm.text for alarm in it.active]) for it in only(Alarms, outputs)] == [
        ("A", "1", ["HR High"]),
        ("B", "2", ["Apnea"]),
        ("A", "1", ["HR High", "Desat"]),
        ("A", "3", ["Asystole"]),
    ]


@pytest.mark.parametrize("end", [HR, alert("")])
def test_a_philips_alarm_has_no_value_in_its_text_and_lasts_until_a_report_lacks_it(end):
    low = Alarm("philips-spo2-low", "SpO2 Low", "medium")
    stream = [[alert("SpO2 Low, SpO2 = 83 %")], [alert("SpO2 Low, SpO2 = 81 %"), HR], [end], [HR]]
    assert [each.active for each in only(Alarms, read(*(oru(*rows) for rows in stream)))] == [[low], [low], []]


def test_philips_alarms_have_their_priority():
    (alarms,) = only(Alarms, read(oru(alert("***HR 181>150", 1), alert("Leads Off", 6))))
    assert [(it.text, it.priority, it.technical) for it in alarms.active] == [
        ("HR high", "high", False),
        ("Leads Off", "low", True),
    ]


@pytest.mark.parametrize("clock", ["device", "gateway"])
@pytest.mark.parametrize("channel", ["spo2", "nibp_sys"])
def test_a_stored_spot_check_is_charted_once_at_its_own_time(channel, clock):
    def exported(second, taken):
        return oru(obr(at(taken), "SPOTCHECK"), SPO2, *cuff(), sent=at(second))

    found = charted(channel, {0: exported(0, -9000), 1: exported(1, -7000), 600: exported(600, -9000)}, clock)
    assert [second for _, second in found] == [-9000, -7000]


def test_the_option_spot_makes_any_report_a_spot_check_and_one_without_a_time_is_rejected():
    outputs = read(oru(obr(at(-900)), SPO2), oru(SPO2), spot=True)
    assert [each.measured for each in only(Readings, outputs)] == [datetime(2026, 5, 6, 11, 45)]
    assert answers(outputs) == ["AA", "AR"]


REPEATS = {
    "its original time": lambda now: oru(obr(now), HR, *cuff(at(0)), sent=now),
    "its original time in its own OBR": lambda now: oru(obr(now), HR, obr(at(0)), *cuff(), sent=now),
    "its original time, alone": lambda now: oru(obr(at(0)), *cuff(), sent=now),
    "the time in one row": lambda now: oru(obr(now), HR, cuff(at(0))[0], *cuff()[1:], sent=now),
    "rows a second apart": lambda now: oru(obr(now), HR, cuff(at(0))[0], *cuff(at(1))[1:], sent=now),
    "no time": lambda now: oru(HR, *cuff(), sent=now),
    "the report's time": lambda now: oru(obr(now), HR, *cuff(), sent=""),
    "the report's time in each row": lambda now: oru(obr(now), HR, *cuff(now), sent=now),
    "the report's time in its own OBR": lambda now: oru(obr(now), HR, obr(now), *cuff(), sent=now),
    "the report's time, alone": lambda now: oru(obr(now), *cuff(), sent=""),
    "the report's time in each row, alone": lambda now: oru(obr(now), *cuff(now), sent=now),
}


@pytest.mark.parametrize("clock", ["device", "gateway"])
@pytest.mark.parametrize("stamped", REPEATS)
def test_a_cuff_result_is_one_measurement_however_it_is_repeated(stamped, clock):
    messages = {second: REPEATS[stamped](at(second)) for second in (0, 1, 60, 120, 180)}
    assert charted("nibp_dia", messages, clock) == [(80, 0)]


def test_an_equal_cuff_result_with_a_new_time_of_its_own_is_a_new_measurement():
    messages = {now: oru(obr(at(now)), HR, *cuff(at(taken)), sent=at(now)) for now, taken in ((0, 0), (300, 280))}
    assert charted("nibp_sys", messages) == [(120, 0), (120, 280)]


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ([obx("4822", 64)], {"pulse": 64}),
        ([obx("4182", 88, method="0002-4bb8^SpO2^MDIL")], {"pulse": 88}),
        ([obx("4182", 88, method="AMEAS^^MDC~150037^^MDC")], {"abp_pulse": 88}),
        ([obx("4182", 88, method="0002-4a05^^MDIL")], {"nibp_pulse": 88}),
        ([obx("4182", 88, method="AMEAS^auto-measurement^MDC")], {"hr": 88}),
        ([obx("4182", 88, method="150456^^MDC"), obx("4822", 87)], {"pulse": 87, "pulse_2": 88}),
        ([obx("480a", 59), SPO2], {"pulse": 59, "pulse_any": 59, "spo2": 97}),
        ([obx("480a", 59), SPO2, obx("4a17", 70)], {"pulse_any": 59, "spo2": 97, "abp_mean": 70}),
        ([obx(151712, 37)], {"etco2": 37}),
        ([obx(151712, 37), obx("50b0", 38), obx("50ba", 2)], {"etco2": 38, "co2_expired": 37, "fico2": 2}),
        ([obx("5012", 14)], {"rr": 14, "rr_flow": 14}),
        ([obx("e004", 37)], {"temp": 37, "temp_rectal": 37}),
        ([obx("4bb0", 2, PERCENT)], {"pi": 2}),
        ([obx("d007", "Sinus \\T\\ PVC", kind="ST"), obx("d006", "", kind="ST")], {"rhythm": "Sinus & PVC"}),
        ([obx(184352, "5^SIMV^L", kind="CWE", method="MSET^^MDC")], {"vent_mode": "SIMV"}),
        ([obx(151976, 5, method="MSET^^MDC"), obx(151562, 12, method="ASET")], {"peep_setting": 5, "rr_setting": 12}),
    ],
)
def test_each_usual_code_reaches_the_channel_that_charts_and_rules_use(rows, wanted):
    assert values(read(oru(*rows))) == [wanted]


def test_a_rate_per_minute_is_charted():
    assert charted("pvc", {0: oru(obx("4261", 3, "0004-09e0^/min^MDIL"))}) == [(3, 0)]


@pytest.mark.parametrize(
    ("message", "cause", "code"),
    [
        (oru(obx(1, "^120^/^80", kind="SN")), "a value of a type that is not read", "AA"),
        (oru(HR).replace(b"ORU^R01", b"ADT^A01"), "a message that is not a result", "AA"),
        (oru(*["NTE|"] * 5000), "more than 5000 segments", "AR"),
    ],
    ids=["row", "message", "limit"],
)
def test_what_is_not_used_is_counted(message, cause, code):
    outputs = read(message)
    assert (only(Fault, outputs), answers(outputs)) == ([Fault(cause)], [code])


def test_a_cuff_result_that_is_sent_alone_as_it_is_taken_is_new_when_it_differs():
    pressures = {0: (120, 80, 93), 300: (120, 80, 94)}
    messages = {now: oru(obr(at(now)), *cuff(at(now), each), sent=at(now)) for now, each in pressures.items()}
    assert charted("nibp_sys", messages) == [(120, 0), (120, 300)]
