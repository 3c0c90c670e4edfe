"""Made-up messages, to show and to validate what a destination will get."""

from collections.abc import Iterable

from adapter.catalogue import event_codes
from adapter.config.site import Route, Site
from adapter.delivery.contract import Envelope
from adapter.emitter.base import EmitterContext
from adapter.emitter.builtin import observations
from adapter.entities import Alert, Device, Entity, Patient, Vitals
from adapter.errors import UsageError
from adapter.ids import digest
from adapter.model import Event

_VALUES = {"hr": 72, "spo2": 97, "nibp_sys": 121, "nibp_dia": 78, "nibp_mean": 92}
_PATIENT = Patient("SAMPLE-1", family="Sample", given="Patient", birth_date="19700101", sex="U", visit="SAMPLE-V1")
_DEVICE, _BED = Device("sample-monitor"), "UNIT^ROOM^BED"


def sample_messages(route: Route, now_ms: int, also: Iterable[str] = ()) -> dict[str, bytes]:
    """One of vitals and one of an event, as far as the destination takes them."""
    config, entities = route.config, dict[str, Entity]()
    if "vitals" in config.send:
        names = [name for name in (*_VALUES, *also) if config.channels is None or name in config.channels]
        values = {name: _any_value(route, name) for name in names or sorted(config.channels or ())[:1]}
        filled = observations(values, EmitterContext(config, catalogue=route.catalogue, codes=route.codes))
        entities["vitals"] = Vitals("sample-vitals", _DEVICE, _BED, _PATIENT, now_ms, filled)
    if config.send - {"vitals"}:
        event = Event(
            bed=_BED,
            rule="desaturation",
            phase="start",
            device=_DEVICE.name,
            priority="medium",
            text="SpO2 low",
            time_ms=now_ms,
            started_ms=now_ms,
            onset_ms=now_ms,
        )
        filled = observations({"spo2": 86}, EmitterContext(config))
        code = event_codes()["MDC_EVT_DESAT"]
        entities["event"] = Alert(
            "sample-event", _DEVICE, _BED, _PATIENT, now_ms, filled, event, code, filled[0].channel
        )
    encoder = config.make_encoder(route.facility)
    return {
        kind: encoder.encode(entity, Envelope(digest(kind, now_ms), now_ms, digest(kind)))
        for kind, entity in entities.items()
    }


def validate_routes(site: Site, routes: Iterable[Route], now_ms: int) -> None:
    """Have each format's authority check its destination's messages, with every channel that the site has mapped."""
    for route in routes:
        encoder = route.config.make_encoder(route.facility)
        try:
            for payload in sample_messages(route, now_ms, also=route.codes).values():
                encoder.validate(payload)
        except ValueError as error:
            raise UsageError(
                f"{site.file}: destinations.{route.name}: its messages would be invalid: {error}"
            ) from None


def _any_value(route: Route, name: str) -> float:
    channel = route.catalogue[name]
    return _VALUES.get(name, min(max(channel.low, 1), channel.high))
