"""What the simulated monitor holds, and its poll results."""

import struct
from dataclasses import dataclass
from datetime import datetime, timedelta

from adapter.driver import Source
from device_drivers.multiparameter.patient import Cuff, Vitals, curve, has_leads_off, is_desaturated
from device_drivers.philips_intellivue import codes
from device_drivers.philips_intellivue.fields import (
    NOT_A_NUMBER,
    TICKS_PER_MS,
    Attribute,
    Attributes,
    State,
    attribute_list,
    listed,
    sized,
)
from device_drivers.philips_intellivue.messages import MONITOR, Action, Command, Link, Message, Operation, Polled
from device_drivers.philips_intellivue.waves import BLOCK_MS

_UPTIME_AT_START_MS = 60_000
_OBJECTS_PER_PART = 4
_PHYSIO_IDS = {channel: physio_id for physio_id, channel in codes.NUMERICS.items()}
_PHYSIO_IDS["temp"] = _PHYSIO_IDS["temp_core"]
_BEATS, _BREATHS, _PERCENT, _MMHG, _CELSIUS, _MILLIVOLTS, _NUMBER = 0xAA0, 0xAE0, 0x220, 0xF20, 0x17A0, 0x10B2, 0x200
_NUMERICS = {
    ("hr",): _BEATS,
    ("pulse",): _BEATS,
    ("spo2",): _PERCENT,
    ("rr",): _BREATHS,
    ("etco2",): _MMHG,
    ("temp",): _CELSIUS,
    ("cvp",): _MMHG,
    ("abp_mean", "abp_sys", "abp_dia"): _MMHG,
    ("nibp_sys", "nibp_dia", "nibp_mean"): _MMHG,
}
_WAVES = {  # curve, samples to a block, unit, and the values of the lowest and highest count
    "ecg_ii": ("ecg", 128, _MILLIVOLTS, -4, 4),
    "pleth": ("pleth", 32, _NUMBER, 0, 1),
    "abp": ("abp", 32, _MMHG, -40, 360),
    "co2": ("co2", 16, _MMHG, 0, 200),
}
_HIGHEST_COUNT = 4000


@dataclass
class Poll:
    invoke_id: int
    action: int
    number: int
    polled: int
    group: int
    due_ms: int
    until_ms: int
    sequence: int = 0


class SimulatedObjects:
    def __init__(self, source: Source, started: datetime) -> None:
        self._source = source
        self._started = started
        self._cuff = Cuff(source)

    def monitor(self, now_ms: int) -> Attributes:
        return {
            Attribute.SYSTEM_ID: sized(bytes.fromhex("020000000001")),
            Attribute.MODEL: sized(b"vitalgate\0") + sized(b"simulator\0"),
            Attribute.MODE: (0x4000).to_bytes(2),
            Attribute.CLOCK: self._clock(now_ms),
            Attribute.TICKS: ticks_at(now_ms),
        }

    def results(self, poll: Poll, wave_ids: list[int]) -> list[bytes]:
        """The messages that answer `poll` when it is due: a chain of linked parts if there are many objects."""
        time_ms = poll.due_ms - BLOCK_MS if poll.polled == Polled.WAVES else poll.due_ms
        objects = [
            handle.to_bytes(2) + attribute_list(attributes)
            for handle, attributes in enumerate(self._objects(poll, wave_ids, time_ms), poll.polled << 8)
        ]
        if len(objects) <= _OBJECTS_PER_PART:
            return [Message(Operation.RESULT, poll.invoke_id, Command.ACTION, _body(poll, time_ms, objects)).to_bytes()]
        parts = [objects[at : at + _OBJECTS_PER_PART] for at in range(0, len(objects), _OBJECTS_PER_PART)]
        links = [Link.FIRST, *[Link.MIDDLE] * (len(parts) - 2), Link.LAST]
        chain = [
            Message(Operation.LINKED_RESULT, poll.invoke_id, Command.ACTION, _body(poll, time_ms, part), link, number)
            for number, (link, part) in enumerate(zip(links, parts, strict=True), 1)
        ]
        chain.append(Message(Operation.RESULT, poll.invoke_id, Command.ACTION, _body(poll, time_ms, [])))
        return [message.to_bytes() for message in chain]

    def _objects(self, poll: Poll, wave_ids: list[int], time_ms: int) -> list[Attributes]:
        vitals = self._source(poll.due_ms)
        match poll.polled:
            case Polled.MONITOR:
                return [self.monitor(time_ms)]
            case Polled.NUMERICS:
                self._cuff.update(time_ms)
                shown = {**vitals, **self._cuff.result}
                return [self._numeric(names, unit, shown) for names, unit in _NUMERICS.items() if shown.keys() & names]
            case Polled.ALERTS:
                return [_alerts(vitals)]
            case Polled.WAVES:
                chosen = [name for name in _WAVES if codes.WAVE_IDS[name] in wave_ids]
                described = chosen[poll.sequence // 4 % len(chosen)] if chosen and poll.sequence % 4 == 0 else None
                return [_wave(name, vitals, time_ms, name == described) for name in chosen]
        return []

    def _numeric(self, names: tuple[str, ...], unit: int, vitals: Vitals) -> Attributes:
        observations = [
            struct.pack(">3H", _PHYSIO_IDS[name], State.INVALID if vitals.get(name) is None else 0, unit)
            + _float(vitals.get(name))
            for name in names
        ]
        if len(names) == 1:
            return {Attribute.OBSERVATION: observations[0]}
        if names[0] not in codes.EPISODIC:
            return {Attribute.OBSERVATIONS: listed(observations)}
        return {Attribute.OBSERVATIONS: listed(observations), Attribute.MEASURED: self._clock(self._cuff.measured_ms)}

    def _clock(self, now_ms: int) -> bytes:
        return bytes.fromhex(f"{self._started + timedelta(milliseconds=now_ms):%Y%m%d%H%M%S}00")


def ticks_at(now_ms: int) -> bytes:
    return ((now_ms + _UPTIME_AT_START_MS) * TICKS_PER_MS % 2**32).to_bytes(4)


def _body(poll: Poll, time_ms: int, objects: list[bytes]) -> bytes:
    sequence = (poll.sequence % 0x10000).to_bytes(2) if poll.action == Action.EXTENDED_POLL else b""
    head = poll.number.to_bytes(2) + sequence + ticks_at(time_ms) + b"\xff" * 8
    contexts = listed([bytes(2) + listed(objects)] if objects else [])
    return MONITOR + poll.action.to_bytes(2) + sized(head + struct.pack(">3H", 1, poll.polled, poll.group) + contexts)


def _float(value: float | None) -> bytes:
    if value is None or abs(value) > 80_000:
        return NOT_A_NUMBER
    return (-2).to_bytes(signed=True) + round(value * 100).to_bytes(3, signed=True)


def _alerts(vitals: Vitals) -> Attributes:
    patient = [_alarm("spo2", 0x003E, 0x0200, "** SpO₂ LOW")] if is_desaturated(vitals) else []
    technical = [_alarm("hr", 0x0112, 0x0002, "ECG LEADS OFF")] if has_leads_off(vitals) else []
    return {
        Attribute.ALERT_CONDITION: bytes(10),
        Attribute.PATIENT_ALARMS: listed(patient),
        Attribute.TECHNICAL_ALARMS: listed(technical),
    }


def _alarm(channel: str, code: int, kind: int, text: str) -> bytes:
    info = bytes(10) + sized(f"{text}\0".encode("utf-16-be"))
    return struct.pack(">8H", _PHYSIO_IDS[channel], code, kind, 0, Polled.NUMERICS, 0, 0, 0x0204) + sized(info)


def _wave(name: str, vitals: Vitals, start_ms: int, described: bool) -> Attributes:
    kind, count, unit, low, high = _WAVES[name]
    samples = curve(kind, vitals, start_ms, count * 1000 / BLOCK_MS, count)
    counts = [round(_HIGHEST_COUNT * (min(max(sample, low), high) - low) / (high - low)) for sample in samples or []]
    head = struct.pack(">HH", codes.WAVE_IDS[name], 0 if samples else State.INVALID)
    wave: dict[int, bytes] = {Attribute.WAVE_BLOCK: head + sized(struct.pack(f">{count}H", *counts or [0] * count))}
    if described:
        ends = NOT_A_NUMBER * 2 if unit == _NUMBER else _float(low) + _float(high)
        wave[Attribute.SCALE] = ends + struct.pack(">HH", 0, _HIGHEST_COUNT)
        wave[Attribute.SAMPLE_FORMAT] = struct.pack(">HBBH", count, 16, 12, 0)
        wave[Attribute.SAMPLE_PERIOD] = (BLOCK_MS * TICKS_PER_MS // count).to_bytes(4)
        wave[Attribute.UNIT] = unit.to_bytes(2)
    return wave
