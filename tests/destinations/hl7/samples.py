"""Entities and settings for the HL7 tests."""

from msgspec.structs import replace

from adapter.core.catalogue import event_codes, standard_catalogue
from adapter.core.entities import Alert, Device, Observation, Patient, Vitals
from adapter.core.model import Event
from adapter.delivery.contract import Envelope
from adapter.destinations.hl7.destination import Hl7Destination

CHANNELS = standard_catalogue()
MEASURED = 1_772_360_100_000  # 2026-03-01 10:15:00 UTC
ENVELOPE = Envelope("MESSAGE1", MEASURED + 61_250, "SERIES1")
DEVICE = Device("bed07-monitor", "SN4711")
PATIENT = Patient(
    "M123",
    other_ids=(("N9", "STATE", "NI"),),
    family="Sample",
    given="Pat",
    birth_date="19700101",
    sex="F",
    visit="V456",
    account="A789",
    patient_class="I",
)
EVERY_DETAIL = ["other_ids", "name", "birth_date", "sex", "visit", "account"]
DESATURATION = Event(
    bed="ICU^07",
    rule="desaturation",
    phase="start",
    time_ms=MEASURED,
    started_ms=MEASURED,
    onset_ms=MEASURED - 15_000,
    device=DEVICE.name,
    priority="medium",
    text="SpO2 low",
    code="MDC_EVT_DESAT",
    channel="spo2",
)


def destination(**keys):
    return Hl7Destination.model_validate({"format": "hl7-pcd", "url": "mllp://127.0.0.1:2575"} | keys)


def encode(entity, envelope=ENVELOPE, facility="GENERAL", **keys):
    return destination(**keys).make_encoder(facility).encode(entity, envelope)


def observe(**values):
    return tuple(Observation(CHANNELS[name], value, CHANNELS[name].unit) for name, value in values.items())


def vitals(observations=None, patient=PATIENT, bed="ICU^07", device=DEVICE, time_ms=MEASURED):
    return Vitals("v1", device, bed, patient, time_ms, observations or observe(spo2=97, pulse=72))


def alert(observations=None, **changes):
    event = replace(DESATURATION, **changes)
    observations = observe(hr=48, spo2=86) if observations is None else observations
    code, source = event_codes().get(event.code), CHANNELS.get(event.channel)
    return Alert("a1", DEVICE, event.bed, PATIENT, event.time_ms, observations, event, code, source)


def technical(**changes):
    keys = {"rule": "sensor-off/bed07", "text": "Sensor off", "code": "MDC_EVT_SENSOR_DISCONN", "technical": True}
    return alert(**keys | changes)
