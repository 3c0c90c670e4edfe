"""Renders entities as ORU messages."""

from collections.abc import Iterator

from adapter.core.entities import Alert, Device, Entity, Observation, Strip, Vitals
from adapter.core.ids import digest
from adapter.delivery.contract import Envelope
from adapter.destinations.hl7.coding import Coding
from adapter.destinations.hl7.event_rows import ALARM, EventRows
from adapter.destinations.hl7.fields import Fields
from adapter.destinations.hl7.heading import MONITORING, Heading
from adapter.destinations.hl7.reading_rows import ReadingRows
from adapter.destinations.hl7.rows import Row
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.destinations.hl7.wave_rows import SNIPPET, WaveRows
from adapter.destinations.templates import device_values, entity_values
from adapter.destinations.values import plain_value, summary
from adapter.hl7.syntax import Escaper


class Hl7Encoder:
    def __init__(self, destination: Hl7Settings, facility: str) -> None:
        self._destination = destination
        self._facility = facility
        self._escape = Escaper(destination.codec)
        self._coding = Coding(destination)
        self._heading = Heading(destination, facility)
        self._readings, self._events = ReadingRows(destination), EventRows(destination)
        self._waves = WaveRows(destination)
        needs_patient = destination.unassigned != "send"
        self._vitals_fields = Fields(destination.vitals_templates, destination.codec, needs_patient=needs_patient)
        self._event_fields = Fields(destination.event_templates, destination.codec, needs_patient=needs_patient)

    def encode(self, entity: Entity, envelope: Envelope) -> bytes:
        time = self._destination.timestamp(entity.time_ms)
        heading = [
            self._heading.header(envelope, alert=isinstance(entity, Alert)),
            *self._heading.subject(entity.patient, entity.bed),
        ]
        if isinstance(entity, Vitals):
            heading.append(self._heading.order(envelope.series, MONITORING, time))
            rows, fields = self._readings.write(entity, time), self._vitals_fields
        elif isinstance(entity, Alert):
            heading += [self._alert_order(entity, envelope), f"NTE|1||{self._escape.text(summary(entity))}"]
            rows, fields = self._events.write(entity, time), self._event_fields
        else:
            raise ValueError(f"HL7 has no message for {type(entity).__name__}")
        results, z_segments = _numbered(rows), []
        if fields:
            values = entity_values(entity)
            values |= {"operator": entity.operator, "facility": self._facility}
            values |= {"time": time, "message_id": envelope.message_id}
            heading = fields.fill_heading(heading, values)
            results = [self._fill_row(fields, line, row, values) for line, row in zip(results, rows, strict=True)]
            z_segments = fields.z_segments(values)
        if isinstance(entity, Strip):
            results += self._wave_groups(entity, envelope)
        return "\r".join([*heading, *results, *z_segments, ""]).encode(self._destination.codec)

    def withdraw(self, sent: bytes, envelope: Envelope) -> bytes:
        # On the bytes, since the character set may have been changed since they were sent.
        header, *segments = (line.split(b"|") for line in sent.split(b"\r"))
        header[7 - 1] = self._destination.timestamp(envelope.built_ms).encode()
        header[10 - 1] = self._escape.identifier(envelope.message_id).encode()
        for fields in segments:
            if fields[0] == b"OBX" and fields[11] != b"X":  # X rows hold no value
                fields[11] = b"W"
        return b"\r".join(b"|".join(fields) for fields in (header, *segments))

    def recognises(self, payload: bytes) -> bool:
        return payload.startswith(b"MSH")

    def validate(self, payload: bytes) -> None:
        from adapter.destinations.hl7.validation import validate

        validate(payload)

    def _alert_order(self, alert: Alert, envelope: Envelope) -> str:
        """An event's OBR. The start of an episode bears its id, and each later phase names that as its parent."""
        time = self._destination.timestamp(envelope.built_ms if self._destination.is_pcd else alert.time_ms)
        if alert.event.phase == "start" and not isinstance(alert, Strip):
            return self._heading.order(alert.event.alert_id, ALARM, time)
        return self._heading.order(envelope.series, ALARM, time, parent_id=alert.event.alert_id)

    def _wave_groups(self, strip: Strip, envelope: Envelope) -> Iterator[str]:
        """An OBR and its rows for each waveform, to follow the event's own."""
        for position, (channel, wave) in enumerate(strip.waves, 2):
            device = strip.device if wave.device == strip.device.name else Device(wave.device, kind="other")
            yield self._heading.wave_order(position, digest(envelope.series, position), SNIPPET, wave)
            yield from _numbered(self._waves.write(channel, wave, device))

    def _fill_row(self, fields: Fields, line: str, row: Row, values: dict[str, str]) -> str:
        text, observation = row
        if text.startswith("|"):  # a row of the device tree, which has no OBX-2
            return line
        return fields.fill(line, values | self._row_values(observation) if observation else values)

    def _row_values(self, observation: Observation) -> dict[str, str]:
        code, label, _ = self._coding.measurement_parts(observation)
        values = {"channel": observation.channel.name, "code": code, "label": label}
        values |= {"value": plain_value(observation), "unit": self._coding.unit_text(observation)}
        return values | device_values(observation.device) if observation.device else values


def _numbered(rows: list[Row]) -> list[str]:
    return [f"OBX|{position}|{text}" for position, (text, _) in enumerate(rows, 1)]
