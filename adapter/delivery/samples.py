"""Made-up messages, to show and to validate what a destination will get."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from adapter.core.catalogue import event_codes
from adapter.core.entities import Alert, Device, Entity, Observation, Patient, Strip, Vitals
from adapter.core.errors import UsageError
from adapter.core.ids import digest
from adapter.core.model import Event, Value, Wave
from adapter.delivery.builtin_emitters import observations
from adapter.delivery.contract import Envelope
from adapter.delivery.emitter import EmitterContext
from adapter.delivery.route import Route

_VALUES = {"hr": 72, "spo2": 97, "nibp_sys": 121, "nibp_dia": 78, "nibp_mean": 92}
_PATIENT = Patient(
    "SAMPLE-1", family="Sample", given="Patient", birth_date="19700101", sex="U", visit="SAMPLE-V1", account="SAMPLE-A1"
)
_DEVICE, _BED = Device("sample-monitor", "SAMPLE-S1", "Sample"), "UNIT^ROOM^BED"
_COMMON: dict[str, Any] = {"bed": _BED, "phase": "start", "device": _DEVICE.name, "priority": "medium"}
_EVENTS: dict[str, dict[str, Any]] = {
    "events": {"rule": "desaturation", "text": "SpO2 low", "code": "MDC_EVT_DESAT", "values": {"spo2": 86}},
    "technical": {"rule": "device-silent", "text": "Device silent", "code": "MDC_EVT_COMM_LOST", "technical": True},
}


def sample_messages(route: Route, now_ms: int, also: Iterable[str] = ()) -> dict[str, bytes]:
    """One of each kind that the destination takes, by its name in `send`, and a `strip` if it takes those."""
    entities: dict[str, Entity] = {}
    if "vitals" in route.config.send:
        charted = charted_channels(route)
        filled = sample_observations(route, [name for name in (*_VALUES, *also) if name in charted] or charted[:1])
        entities["vitals"] = Vitals("sample-vitals", _DEVICE, _BED, _PATIENT, now_ms, filled)
    entities |= {kind: _alert(route, kind, now_ms) for kind in _EVENTS if kind in route.config.send}
    if route.config.waveforms and "events" in route.config.send:
        entities["strip"] = _strip(route, now_ms)
    encoder = route.config.make_encoder(route.facility)
    return {
        kind: encoder.encode(entity, Envelope(digest(kind, now_ms), now_ms, digest(kind)))
        for kind, entity in entities.items()
    }


def charted_channels(route: Route) -> list[str]:
    """The channels that can appear in the destination's vitals."""
    wanted = route.config.channels or route.catalogue if "vitals" in route.config.send else ()
    return [name for name, channel in route.catalogue.items() if name in wanted and channel.kind != "waveform"]


def sample_observations(route: Route, names: Iterable[str]) -> tuple[Observation, ...]:
    values = {name: _any_value(route, name) for name in names}
    return observations(values, EmitterContext(route.config, catalogue=route.catalogue, codes=route.codes))


def validate_routes(file: Path, routes: Iterable[Route], now_ms: int) -> None:
    """Have each format's authority check its destination's messages, with every channel that the site has mapped."""
    for route in routes:
        encoder = route.config.make_encoder(route.facility)
        try:
            for payload in sample_messages(route, now_ms, also=route.codes).values():
                encoder.validate(payload)
        except ValueError as error:
            raise UsageError(f"{file}: destinations.{route.name}: its messages would be invalid: {error}") from None


def _alert(route: Route, kind: str, now_ms: int) -> Alert:
    event = Event(time_ms=now_ms, started_ms=now_ms, onset_ms=now_ms, **(_COMMON | _EVENTS[kind]))
    filled = observations(event.values, EmitterContext(route.config))
    code, source = event_codes()[_EVENTS[kind]["code"]], filled[0].channel if filled else None
    return Alert(f"sample-{kind}", _DEVICE, _BED, _PATIENT, now_ms, filled, event, code, source)


def _strip(route: Route, now_ms: int) -> Strip:
    alert, wave = _alert(route, "events", now_ms), Wave("pleth", _DEVICE.name, now_ms - 40, 100, 1, (10, 40, None, 20))
    shared = {field.name: getattr(alert, field.name) for field in fields(alert)}
    return Strip(**shared, waves=((route.catalogue[wave.channel], wave),))


def _any_value(route: Route, name: str) -> Value:
    channel = route.catalogue[name]
    if channel.value_type != "number":
        return channel.answers[0].value if channel.answers else "text"
    return _VALUES.get(name, min(max(channel.low, 1), channel.high))
