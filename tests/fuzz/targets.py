"""What is fuzzed. A target takes any bytes and may raise nothing; its seeds are inputs that it reads well."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from adapter.core import plugins
from adapter.core.catalogue import standard_catalogue
from adapter.core.model import Arrival
from adapter.core.times import MINUTE, to_ms
from adapter.driver import Readings, Waveform
from adapter.driver.testing import Conversation
from adapter.hl7.acknowledgement import acknowledgement
from adapter.hl7.message import parse
from adapter.hl7.mllp import Deframer, frame
from adapter.hl7.segment import Hl7Error
from adapter.links.mqtt.packets import Packets
from adapter.pipeline.intake.device import DeviceIntake
from adapter.rules.condition import compile_condition
from adapter.simulation.patient import synthetic
from tests.fuzz.checksums import FRAMINGS, contents_of, framed

NOW = datetime(2026, 5, 6, 12, tzinfo=UTC)
RESULT = (
    b"MSH|^~\\&|MON||||20260506120000||ORU^R01|7|P|2.6||||||UNICODE UTF-8\rPID|||7^^^GH^MR~8\rPV1||I|ICU^^07&1\r"
    b"OBR||||SPOTCHECK|||20260506115900\rOBX||NM|0002-4182^HR^MDIL||61|0004-0aa0^^MDIL|||||F|||||N1|150456^^MDC\r"
    b"OBX||TX|2^Yellow^MDIL-ALERT||Low \\T\\ \\X41\\, SpO2 = 83||||||F\rOBR|||||||20260506115900\r"
    b"OBX||NA|131330^^MDC||1^2\rOBX||NM|0^MDC_ATTR_SAMP_RATE||250|264640\rOBX||NM|0^MDC_ATTR_NU_MSMT_RES||0.5\r"
)
ALERT = (
    b"MSH|^~\\&|MON||||20260506120000||ORU^R40|8|P|2.6\rPV1||I|ICU^^07\rOBR|1\r"
    b"OBX||CWE|196616^^MDC|1.1.1.1.1|196670^Low|||PH\rOBX||ST|68481^^MDC|1.1.1.1.3|start\r"
)
SENML = [{"bn": "a:", "bt": 1778068800, "bv": 1, "n": "hr", "u": "/", "v": 0.5, "t": -5}, {"n": "rhythm", "vs": "x"}]
OBJECT = {"time": "2026-05-06T12:00:00Z", "id": 7, "ok": True, "vitals": {"hr": "61,5"}, "II": [1, 2]}
ARRAYS = {"II": {"channel": "ecg_ii", "rate_hz": 250, "unit": "mV"}}

# By driver: each further set of options that runs other code, with seeds that its simulator does not give.
VARIANTS = {
    "ascii-line": [({"columns": ["temp"], "simulated_line": "36.8"}, [])],
    "getinge-servo": [({"dialect": "sci"}, []), ({"dialect": "cie", "waveforms": ["flow"]}, [])],
    "hl7-monitor": [({"device_field": "PV1-3.3"}, [frame(RESULT), frame(ALERT)]), ({"family": "mindray-pds"}, [])],
    "json": [
        ({}, []),
        ({"preset": "senml"}, [json.dumps(SENML).encode()]),
        ({"patient_key": "id", "valid_key": "ok", "waveforms": ARRAYS}, [json.dumps(OBJECT).encode()]),
    ],
    "medtronic-bis": [({"protocol": "ascii"}, []), ({"protocol": "binary"}, [])],
    "puritan-bennett": [({}, []), ({"port": "waveform"}, [])],
}


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


def _make_driver(name, options, **link):
    driver = plugins.load(plugins.DRIVERS, name)
    return driver(driver.Options.model_validate(options), **link)


def run_driver(name, options, data):
    """Give the bytes to a host, a listener and a subscriber, and their readings to intake."""
    outputs = list(_make_driver(name, options, datagrams=True).on_message(data, {}, 0))
    for listen_only in (False, True):
        driver = _make_driver(name, options, listen_only=listen_only)
        outputs += driver.on_open(0)
        for step, start in enumerate(range(0, len(data), 256)):
            outputs += driver.on_bytes(data[start : start + 256], step * 50)
            outputs += driver.on_tick(step * 50)
        outputs += [*driver.on_tick(MINUTE), *driver.on_close(MINUTE)]
    intake, arrival = DeviceIntake("d", "B", standard_catalogue()), Arrival(to_ms(NOW), 0)
    for output in outputs:
        if isinstance(output, Readings):
            intake.readings(output, arrival)
        elif isinstance(output, Waveform):
            intake.waveform(output, arrival)


def _driver_seeds(name, options, more):
    driver = _make_driver(name, options)
    conversation = Conversation(driver, driver.simulator(driver.options, synthetic(0, 0), NOW))
    conversation.run(4000)
    return [bytes(conversation.heard), *more]


def _run_behind_checksum(name, options, data):
    run_driver(name, options, framed(name, data))


def _seeds_behind_checksum(name, options):
    return [contents_of(name, seed) for seed in _driver_seeds(name, options, [])]


def run_hl7(data):
    with suppress(Hl7Error):
        message = parse(data)
        answer = parse(acknowledgement(message, "AE", "a|b", time="1", control_id="1"))
        assert len(answer.segments) == 2, "the sender's header has added segments to its answer"
        for segment in message.segments:
            for number in range(len(segment.fields) + 1):
                for repeat in segment.repeats(number):
                    (repeat.text(1) + repeat.text(2, 2)).encode()


def run_mllp(data):
    for binary in (False, True):
        one_by_one = Deframer(64, binary=binary)
        frames = [found for byte in data for found in one_by_one.feed(bytes([byte]))]
        assert frames == Deframer(64, binary=binary).feed(data), "the frames depend on how the stream is cut"


def run_mqtt(data):
    def read(chunks):
        packets, found = Packets(), []
        with suppress(ValueError):
            for chunk in chunks:
                for packet in packets.feed(chunk):
                    found.append(packet)
        return found

    assert read([data]) == read(bytes([byte]) for byte in data), "the packets depend on how the stream is cut"


def run_condition(data):
    with suppress(ValueError):
        compile_condition(data.decode(errors="replace"), standard_catalogue(), {"low": 90})


CONDITIONS = [b"80 < spo2 <= low and not missing(hr)", b"abs(mean(hr, '30s') / -abp_sys) > 0.9 or acvpu != 'A'"]
TARGETS = {
    "hl7": Target(run_hl7, lambda: [RESULT, ALERT]),
    "mllp": Target(run_mllp, lambda: [frame(b"MSH|1") * 2]),
    "mqtt": Target(run_mqtt, lambda: [b"\x32\x07\x00\x01t\x00\x0161\xd0\x00"]),
    "condition": Target(run_condition, lambda: CONDITIONS),
}
for _name in plugins.installed(plugins.DRIVERS):
    for _number, (_options, _more) in enumerate(VARIANTS.get(_name, [({}, [])]), 1):
        TARGETS[_name if _number == 1 else f"{_name}-{_number}"] = Target(
            partial(run_driver, _name, _options), partial(_driver_seeds, _name, _options, _more)
        )
for _name, _framing in FRAMINGS.items():
    TARGETS[f"{_name}-checked"] = Target(
        partial(_run_behind_checksum, _name, _framing.options), partial(_seeds_behind_checksum, _name, _framing.options)
    )
