"""Renders entities as JSON messages."""

from dataclasses import dataclass
from typing import Literal

from msgspec import DecodeError
from msgspec.structs import replace

from adapter.core.catalogue import Channel
from adapter.core.entities import Alert, Entity, Observation, Patient, Strip
from adapter.core.model import Wave
from adapter.core.times import to_iso
from adapter.delivery.contract import Envelope
from adapter.destinations.json import schema
from adapter.destinations.json.settings import JsonSettings
from adapter.destinations.values import checked_value, summary, worded


@dataclass(frozen=True, slots=True)
class JsonEncoder:
    settings: JsonSettings
    facility: str

    def encode(self, entity: Entity, envelope: Envelope) -> bytes:
        device = entity.device
        observations = [describe_observation(it, device.name) for it in entity.observations]
        text = summary(entity) if isinstance(entity, Alert) else "; ".join(map(worded, entity.observations))
        message = schema.Message(
            schema=schema.SCHEMA,
            id=envelope.message_id,
            type="vitals",
            time=self._iso(entity.time_ms),
            built=self._iso(envelope.built_ms),
            facility=self.facility,
            production=self.settings.production,
            bed=entity.bed,
            patient=self._patient(entity.patient) if entity.patient else None,
            device=schema.Device(device.name, device.kind, device.serial, device.model, device.eui64),
            text=f"{entity.bed.replace('^', ' ') or device.name}: {text}",
            observations=observations,
            operator=entity.operator,
        )
        if isinstance(entity, Alert):
            message.type, message.event = "event", self._event(entity)
        if isinstance(entity, Strip):
            message.type, message.waves = "strip", [self._wave(channel, wave) for channel, wave in entity.waves]
        return schema.dump(message)

    def withdraw(self, sent: bytes, envelope: Envelope) -> bytes:
        """Make the message that withdraws an earlier one.

        It repeats no value, so that a receiver which ignores `type` cannot take it for a reading or an event.
        """
        original = schema.load(sent)
        withdrawal = replace(original, type="withdrawal", withdraws=original.id, observations=[], event=None, waves=[])
        withdrawal.id, withdrawal.built = envelope.message_id, self._iso(envelope.built_ms)
        withdrawal.text = f"Message {original.id} named the wrong patient, and is withdrawn"
        return schema.dump(withdrawal)

    def recognises(self, payload: bytes) -> bool:
        return payload.startswith(b'{"schema":"vitalgate/')

    def validate(self, payload: bytes) -> None:
        try:
            schema.load(payload)
        except DecodeError as error:
            raise ValueError(str(error)) from None

    def _patient(self, patient: Patient) -> schema.Patient:
        wanted = self.settings.patient_details
        told = schema.Patient(patient.id, patient.authority or self.facility)
        if "other_ids" in wanted:
            told.other_ids = [schema.Identifier(*parts) for parts in patient.other_ids]
        if "name" in wanted:
            told.family, told.given = patient.family, patient.given
        for detail in wanted - {"other_ids", "name"}:
            setattr(told, detail, getattr(patient, detail))
        return told

    def _event(self, alert: Alert) -> schema.Event:
        event = alert.event
        return schema.Event(
            episode=event.alert_id,
            rule=event.name,
            phase=event.phase,
            priority=event.priority,
            technical=event.technical,
            text=event.text,
            onset=self._iso(event.onset_ms),
            reason=event.reason,
            channel=event.channel,
            mdc=alert.code.code if alert.code else None,
        )

    def _wave(self, channel: Channel, wave: Wave) -> schema.Wave:
        start, unit = self._iso(wave.start_ms), channel.unit.ucum
        return schema.Wave(channel.name, wave.device, start, wave.rate_hz, wave.resolution, unit, list(wave.counts))

    def _iso(self, time_ms: int) -> str:
        return to_iso(time_ms, self.settings.timezone)


def describe_observation(observation: Observation, usual_device: str = "") -> schema.Observation:
    channel, text = observation.channel, checked_value(observation)
    is_number = channel.value_type == "number"
    codes: dict[Literal["loinc", "mdc", "site"], str] = {
        "loinc": channel.loinc,
        "mdc": channel.mdc.code if channel.mdc else "",
        "site": observation.site_code.code if observation.site_code else "",
    }
    return schema.Observation(
        channel=channel.name,
        label=channel.label,
        value=(float(text) if "." in text else int(text)) if is_number else text,
        unit=observation.unit.ucum if is_number else None,
        setting=channel.is_setting,
        device=observation.device.name if observation.device else usual_device,
        codes={system: code for system, code in codes.items() if code},
    )
