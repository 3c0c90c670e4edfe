"""Destinations, entities and Bundles for the tests of FHIR output."""

import json
from dataclasses import replace

from adapter.core.catalogue import event_codes, standard_catalogue
from adapter.core.entities import Alert, Device, Observation, Patient, Vitals
from adapter.core.model import Event
from adapter.delivery.contract import Envelope
from adapter.destinations.fhir.destination import FhirDestination

SYSTEM = "urn:oid:2.999.1"
TIME_MS = 1_775_217_910_000
ENVELOPE = Envelope("MESSAGE1", TIME_MS + 500, "SERIES1")
DEVICE = Device("bed07-monitor", "SN42", "Monitor")
PATIENT = Patient("M000123")


def destination(url="https://fhir.example/r4", **settings):
    return FhirDestination.model_validate({"format": "fhir", "url": url, "patient_system": SYSTEM} | settings)


def reading(name, value, **changes):
    channel = standard_catalogue()[name]
    return replace(Observation(channel, value, channel.unit), **changes)


def vitals(*observations, patient=PATIENT, **values):
    observations += tuple(reading(name, value) for name, value in values.items())
    return Vitals("external", DEVICE, "ICU^07", patient, TIME_MS, observations)


def alert(*observations, patient=PATIENT, **changes):
    times = dict.fromkeys(("time_ms", "started_ms", "onset_ms"), TIME_MS)
    usual = {"rule": "desaturation", "phase": "start", "priority": "medium", "text": "SpO2 low", "channel": "spo2"}
    event = Event(bed="ICU^07", device=DEVICE.name, **times | usual | {"code": "MDC_EVT_DESAT"} | changes)
    code, source = event_codes().get(event.code), standard_catalogue().get(event.channel)
    return Alert("external", DEVICE, event.bed, patient, event.time_ms, observations, event, code, source)


def encoder(**settings):
    return destination(**settings).make_encoder("St. Example's")


def encode(entity, envelope=ENVELOPE, **settings):
    return encoder(**settings).encode(entity, envelope)


def resources(payload):
    return [entry["resource"] for entry in json.loads(payload)["entry"]]
