"""A waveform strip in each format."""

import json
from dataclasses import fields

import pytest

from adapter.core.entities import Strip
from adapter.core.model import Wave
from adapter.destinations.json.destination import JsonDestination
from tests.destinations.hl7.samples import CHANNELS, DESATURATION, ENVELOPE, MEASURED, alert, destination, encode
from tests.destinations.hl7.test_encoder import LATER, each_format
from tests.support import fhir, fhir_samples
from tests.support.hl7 import field, parse

COUNTS = [2, 5, 40, 210, None, -30, -4, 3]
WAVES = [
    Wave("ecg_ii", "bed07-monitor", MEASURED - 64, 125, 0.005, COUNTS),
    Wave("pleth", "oximeter", MEASURED - 16, 62.5, 1e-05, [7]),
]
ALERT = alert()
STRIP = Strip(
    **{it.name: getattr(ALERT, it.name) for it in fields(ALERT)},
    waves=tuple((CHANNELS[it.channel], it) for it in WAVES),
)


@each_format
def test_in_hl7_a_strip_continues_its_episode_and_is_valid(keys):
    encoder = destination(**keys).make_encoder("GENERAL")
    payload = encoder.encode(STRIP, ENVELOPE)
    encoder.validate(payload)
    encoder.validate(encoder.withdraw(payload, LATER))
    message = parse(payload)
    assert [field(it, 5) for it in message.segments("OBX") if "EVENT_PHASE" in field(it, 3)] == ["continue"]
    assert field(message.segment("OBR"), 29) == f"^{DESATURATION.alert_id}&vitalgate"
    assert len({field(it, 3) for it in message.segments("OBR")}) == 3


def test_in_hl7_the_samples_keep_their_gap_scale_and_exact_times():
    message = parse(encode(STRIP, time_precision="minute"))
    assert [field(message.segments("OBR")[1], number) for number in (1, 4, 7, 8)] == [
        *("2", "69122^MDC_OBS_WAVE_NONCTS^MDC", "20260301101459.936+0000", "20260301101500+0000")
    ]
    rows = [(field(it, 3).split("^")[0], field(it, 5)) for it in message.segments("OBX") if field(it, 2)][7:]
    assert rows[:5] == [
        ("131330", "2^5^40^210^-32768^-30^-4^3"),
        ("68320", "125"),
        ("68323", "-32767^32767"),
        ("197378", "-32768"),
        ("67945", "0.005"),
    ]
    assert (rows[6][1], rows[9][1], field(message[-1], 18)) == ("62.5", "0.00001", "oximeter")


@pytest.mark.parametrize("mode", ["batch", "single"])
def test_in_fhir_each_wave_is_an_observation_of_the_episode(mode):
    payload = fhir_samples.encode(STRIP, mode=mode)
    fhir_samples.encoder(mode=mode).validate(payload)
    fhir.assert_valid(waves := fhir_samples.resources(payload))
    sampled = waves[0]["valueSampledData"]
    assert (sampled["data"], sampled["period"], sampled["factor"]) == ("2 5 40 210 E -30 -4 3", 8, 0.005)
    assert [it["identifier"][1]["value"] for it in waves] == [DESATURATION.alert_id] * 2
    assert waves[0]["identifier"][0] != waves[1]["identifier"][0]
    assert b"vital-signs" not in payload


def test_in_json_a_missing_sample_is_null():
    encoder = JsonDestination.model_validate({"format": "json", "url": "https://pager.example"}).make_encoder("")
    message = json.loads(encoder.encode(STRIP, ENVELOPE))
    assert (message["type"], message["event"]["episode"]) == ("strip", DESATURATION.alert_id)
    assert message["waves"][0]["counts"] == COUNTS
