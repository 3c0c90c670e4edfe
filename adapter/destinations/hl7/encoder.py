"""Entities as ORU messages."""

from adapter.core.entities import Alert, Entity, Vitals
from adapter.delivery.contract import Envelope
from adapter.destinations.hl7.heading import MONITORING, Heading
from adapter.destinations.hl7.results import ALARM, Results, number
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.hl7.syntax import Escaper, timestamp


class Hl7Encoder:
    def __init__(self, destination: Hl7Settings, facility: str) -> None:
        self._destination = destination
        self._escape = Escaper(destination.codec)
        self._heading = Heading(destination, facility)
        self._results = Results(destination)

    def encode(self, entity: Entity, envelope: Envelope) -> bytes:
        if isinstance(entity, Vitals):
            time = timestamp(entity.time_ms, self._destination.timezone)
            order = self._heading.order(envelope.series, MONITORING, time)
            rows = self._results.of_vitals(entity, time)
        elif isinstance(entity, Alert):
            order = f"{self._alert_order(entity, envelope)}\rNTE|1||{self._escape.text(_summary(entity))}"
            rows = self._results.of_alert(entity)
        else:
            raise ValueError(f"HL7 has no message for {type(entity).__name__}")
        header = self._heading.header(envelope, alert=isinstance(entity, Alert))
        subject = self._heading.subject(entity.patient, entity.bed)
        results = "".join([f"OBX|{position}|{row}\r" for position, row in enumerate(rows, 1)])
        return f"{header}\r{subject}\r{order}\r{results}".encode(self._destination.codec)

    def withdraw(self, sent: bytes, envelope: Envelope) -> bytes:
        # On the bytes, since the character set may have been changed since they were sent.
        header, *segments = (line.split(b"|") for line in sent.split(b"\r"))
        header[7 - 1] = timestamp(envelope.built_ms, self._destination.timezone).encode()
        header[10 - 1] = self._escape.identifier(envelope.message_id).encode()
        for fields in segments:
            if fields[0] == b"OBX" and fields[11] != b"X":  # X rows hold no value
                fields[11] = b"W"
        return b"\r".join(b"|".join(fields) for fields in (header, *segments))

    def validate(self, payload: bytes) -> None:
        from adapter.destinations.hl7.validation import validate

        validate(payload)

    def _alert_order(self, alert: Alert, envelope: Envelope) -> str:
        """The start of an episode bears its id, and each later phase names that as its parent."""
        time_ms = envelope.built_ms if self._destination.is_pcd else alert.time_ms
        time = timestamp(time_ms, self._destination.timezone)
        if alert.event.phase == "start":
            return self._heading.order(alert.event.alert_id, ALARM, time)
        return self._heading.order(envelope.series, ALARM, time, parent_id=alert.event.alert_id)


def _summary(alert: Alert) -> str:
    """One line for people, with what the facets have no place for: the other values, and why it ended."""
    event = alert.event
    kind = "Technical alert" if event.technical else "Patient alert"
    observations = () if event.technical else alert.observations
    values = [f"{seen.channel.label} {number(seen)} {seen.unit.label}".removesuffix(" 1") for seen in observations]
    return "; ".join(filter(None, [f"{kind}, {event.phase}: {event.text or event.name}", event.reason, *values]))
