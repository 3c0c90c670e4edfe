import msgspec
import pytest

from adapter.driver import Alarm, Alarms, Fault, PatientId, Readings, Waveform
from adapter.driver.testing import DriverSuite
from device_drivers.sdc import Sdc
from device_drivers.sdc.driver import LONGEST_REPORT
from tests.support.streams import make, only, values

NOON = 1778068800
PATIENT = {"ids": [{"root": "urn:oid:2.999", "extension": "7"}], "association": "Assoc", "validated": True}
SEVEN = (PatientId("7", "urn:oid:2.999"),)


class TestSdc(DriverSuite):
    driver = Sdc
    buffer_limit = LONGEST_REPORT
    trials = 40


def metric(code, value, handle=None, **rest):
    described = {"handle": handle or str(code), "type": {"code": str(code)}, "unit": {"code": "262688"}}
    return described | {"value": value, "validity": "Vld", "time": NOON} | rest


def read(*reports):
    driver = make(Sdc)
    return [output for report in reports for output in driver.on_message(msgspec.json.encode(report), {}, 0)]


@pytest.mark.parametrize("state", [{"validity": "Qst"}, {"validity": "Calib"}, {"activations": ["On", "StndBy"]}])
def test_a_doubtful_or_inactive_value_is_invalid(state):
    assert values(read({"metrics": [metric(150456, 97, **state)]})) == [{"spo2": None}]


@pytest.mark.parametrize("state", [{"mode": "Demo"}, {"mode": "Test"}, {"operating_mode": "Dmo"}])
def test_demo_data_is_marked(state):
    assert [each.demo for each in read({"metrics": [metric(150456, 97, **state)]})] == [True]


def test_of_what_is_loaded_only_a_dated_single_measurement_is_given_and_not_to_a_later_patient():
    cuff = [metric(150021, 120, availability="Intr"), metric(150022, 80, availability="Intr", time=NOON + 0.01)]
    for since, patient in ((NOON - 1, SEVEN), (NOON + 1, None), (None, None)):
        (found,) = read(
            {"loaded": True, "metrics": [metric(150456, 97), *cuff], "patients": [PATIENT | {"since": since}]}
        )
        assert (found.values, found.measured, found.patient) == (
            {"nibp_sys": 120, "nibp_dia": 80},
            NOON * 1000,
            patient,
        )


def test_a_second_sensor_that_reports_alone_does_not_pass_for_the_first():
    first, second = metric(150456, 97, "a"), metric(150456, 85, "b")
    reports = {"loaded": True, "metrics": [first, second]}, {"metrics": [second]}, {"metrics": [first]}
    assert values(read(*reports)) == [{"spo2_2": 85}, {"spo2": 97}]


def test_settings_have_their_own_channels_and_go_with_live_values():
    held = [metric(151976, 5, category="Set", time=1), metric(151976, 8, "next", category="Preset")]
    (found,) = read({"loaded": True, "metrics": held}, {"metrics": [metric(151976, 6, "measured")]})
    assert (found.values, found.time) == ({"mdc:151976": 6, "peep_setting": 5}, NOON * 1000)


@pytest.mark.parametrize(
    ("contexts", "patient"),
    [
        ([PATIENT | {"association": "Dis", "ids": [{"extension": "6"}]}, PATIENT], SEVEN),
        ([PATIENT | {"validated": False}], None),
        ([PATIENT | {"association": "Pre"}], None),
    ],
)
def test_only_an_associated_and_validated_patient_is_named(contexts, patient):
    assert read({"metrics": [metric(150456, 97)], "patients": contexts})[0].patient == patient


def test_with_two_associated_patients_nothing_is_charted():
    report = {"metrics": [metric(150456, 97)], "patients": [PATIENT, PATIENT | {"ids": [{"extension": "8"}]}]}
    assert read(report) == [Fault("more than one associated patient")]


def test_alerts_and_waves():
    low = {"handle": "low", "type": {"code": "196670"}, "priority": "Hi", "sources": ["150456"]}
    alerts = [low, {"handle": "off", "activations": ["Off"]}, {"handle": "demo", "operating_mode": "Dmo"}]
    wave = metric(150452, None, samples=[1, 2, 3], sample_period=0.01, unit={"code": "262656"})
    outputs = read({"metrics": [metric(150456, 80), wave], "alerts": alerts})
    assert only(Alarms, outputs) == [Alarms([Alarm("low", "alarm 196670", "high", False, "MDC_EVT_LO", "spo2")])]
    assert only(Waveform, outputs) == [Waveform("pleth", [1, 2, 3], 100, "1", NOON * 1000 + 20)]
    assert len(only(Readings, outputs)) == 1
