"""The emitters for vitals, events and waveform strips."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from msgspec.structs import replace

from adapter.core.catalogue import event_codes
from adapter.core.entities import Alert, Device, Observation, Strip, Vitals
from adapter.core.model import Event, Value
from adapter.delivery.emitter import Emitter, EmitterContext
from adapter.store.records import Record

DEVICE_DECIMALS = 3
"""A value keeps the digits that its device gave it, up to here; more are the noise of binary arithmetic."""
_shared_device = lru_cache(1024)(Device)
"""A device is in many records of a backlog. Encoders also find what they have prepared for it sooner."""


class VitalsEmitter(Emitter):
    def supports(self) -> type[Vitals]:
        return Vitals

    def batch(self, external_ids: Sequence[str], context: EmitterContext) -> Iterator[Vitals]:
        for record in context.records(external_ids):
            filled = observations(record.body.values, context)
            for observation in filled if record.body.sources else ():
                observation.device = record.body.sources[observation.channel.name]
            heading = record.external_id, _device(record), record.bed, record.patient, record.time_ms
            yield Vitals(*heading, filled, operator=record.body.operator)


class AlertEmitter(Emitter):
    def supports(self) -> type[Alert]:
        return Alert

    def batch(self, external_ids: Sequence[str], context: EmitterContext) -> Iterator[Alert]:
        for record in context.records(external_ids):
            if event := record.body.event:
                yield _alert(record, event, context)


class StripEmitter(Emitter):
    def supports(self) -> type[Strip]:
        return Strip

    def batch(self, external_ids: Sequence[str], context: EmitterContext) -> Iterator[Strip]:
        for record in context.records(external_ids):
            if (event := record.body.event) and record.body.waves:
                alert, step_ms = _alert(record, event, context), record.time_ms - event.time_ms
                waves = (replace(wave, start_ms=wave.start_ms + step_ms) for wave in record.body.waves)
                shared = {field.name: getattr(alert, field.name) for field in fields(alert)}
                yield Strip(**shared, waves=tuple((context.catalogue[wave.channel], wave) for wave in waves))


def _alert(record: Record, event: Event, context: EmitterContext) -> Alert:
    step_ms = record.time_ms - event.time_ms  # not 0 if the box's clock was corrected since
    return Alert(
        *(record.external_id, _device(record), record.bed, record.patient, record.time_ms),
        # Without the site's flowsheet codes, which could get an event's values charted as readings.
        observations=tuple(_standard(channel, value, context) for channel, value in event.values.items()),
        event=replace(event, time_ms=record.time_ms, onset_ms=event.onset_ms + step_ms),
        code=event_codes().get(event.code or ""),
        source=context.catalogue.get(event.channel or ""),
    )


def observations(values: Mapping[str, Value], context: EmitterContext) -> tuple[Observation, ...]:
    """Values in catalogue units, as the destination wants them."""
    codes = context.codes
    return tuple([(_for_site if name in codes else _standard)(name, value, context) for name, value in values.items()])


def _standard(name: str, value: Value, context: EmitterContext) -> Observation:
    channel = context.catalogue[name]
    if isinstance(value, str) or not value % 1:  # most are whole, and rounding is slow
        return Observation(channel, value, channel.unit)
    return Observation(channel, round(value, max(channel.precision, DEVICE_DECIMALS)), channel.unit)


def _for_site(name: str, value: Value, context: EmitterContext) -> Observation:
    channel, site = context.catalogue[name], context.codes[name]
    if isinstance(value, str):
        return Observation(channel, value, channel.unit, site.code)
    converted = site.unit.ucum != channel.unit.ucum
    value = channel.unit.convert(value, site.unit) if converted else value
    decimals = max(channel.precision, DEVICE_DECIMALS) if site.decimals is None else site.decimals
    # Halves go up, as on a spreadsheet; Python's own rounding would chart 72.5 as 72.
    rounded = Decimal(f"{value:.9f}").quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP)
    return Observation(channel, float(rounded), site.unit if converted else channel.unit, site.code, site.decimals)


def _device(record: Record) -> Device:
    body = record.body
    return _shared_device(record.device, body.serial, body.model, body.kind, body.eui64)
