"""Renders entities as ORU messages."""

from adapter.core.entities import Alert, Entity, Observation, Vitals
from adapter.delivery.contract import Envelope
from adapter.destinations.hl7.coding import Coding
from adapter.destinations.hl7.event_rows import ALARM, EventRows
from adapter.destinations.hl7.fields import Fields
from adapter.destinations.hl7.heading import MONITORING, Heading
from adapter.destinations.hl7.reading_rows import ReadingRows
from adapter.destinations.hl7.rows import Row
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.destinations.templates import device_values, entity_values
from adapter.destinations.values import plain_value, worded
from adapter.hl7.syntax import Escaper


class Hl7Encoder:
    def __init__(self, destination: Hl7Settings, facility: str) -> None:
        self._destination = destination
        self._facility = facility
        self._escape = Escaper(destination.codec)
        self._coding = Coding(destination)
        self._heading = Heading(destination, facility)
        self._readings, self._events = ReadingRows(destination), EventRows(destination)
        self._vitals_fields = Fields(destination.vitals_templates, destination.codec)
        self._event_fields = Fields(destination.event_templates, destination.codec)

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
            heading += [self._alert_order(entity, envelope), f"NTE|1||{self._escape.text(_summary(entity))}"]
            rows, fields = self._events.write(entity, time), self._event_fields
        else:
            raise ValueError(f"HL7 has no message for {type(entity).__name__}")
        results = [f"OBX|{position}|{text}" for position, (text, _) in enumerate(rows, 1)]
        if fields:
            values = entity_values(entity)
            values |= {"operator": entity.operator, "facility": self._facility}
            values |= {"time": time, "message_id": envelope.message_id}
            heading = fields.fill_heading(heading, values)
            results = [self._fill_row(fields, line, row, values) for line, row in zip(results, rows, strict=True)]
            results += fields.z_segments(values)
        return "\r".join([*heading, *results, ""]).encode(self._destination.codec)

    def withdraw(self, sent: bytes, envelope: Envelope) -> bytes:
        # On the bytes, since the character set may have been changed since they were sent.
        header, *segments = (line.split(b"|") for line in sent.split(b"\r"))
        header[7 - 1] = self._destination.timestamp(envelope.built_ms).encode()
        header[10 - 1] = self._escape.identifier(envelope.message_id).encode()
        for fields in segments:
            if fields[0] == b"OBX" and fields[11] != b"X":  # X rows hold no value
                fields[11] = b"W"
        return b"\r".join(b"|".join(fields) for fields in (header, *segments))

    def validate(self, payload: bytes) -> None:
        from adapter.destinations.hl7.validation import validate

        validate(payload)

    def _alert_order(self, alert: Alert, envelope: Envelope) -> str:
        """An event's OBR. The start of an episode bears its id, and each later phase names that as its parent."""
        time = self._destination.timestamp(envelope.built_ms if self._destination.is_pcd else alert.time_ms)
        if alert.event.phase == "start":
            return self._heading.order(alert.event.alert_id, ALARM, time)
        return self._heading.order(envelope.series, ALARM, time, parent_id=alert.event.alert_id)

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


def _summary(alert: Alert) -> str:
    """One line for people, with what the facets have no place for: the other values, and why it ended."""
    event = alert.event
    kind = "Technical alert" if event.technical else "Patient alert"
    values = () if event.technical else map(worded, alert.observations)
    return "; ".join(filter(None, [f"{kind}, {event.phase}: {event.text or event.name}", event.reason, *values]))
