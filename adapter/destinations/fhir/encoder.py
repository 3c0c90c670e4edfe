"""Renders an entity as a batch Bundle of Observations, each with an identifier that is the same on every retry.

The Bundle is what the queue stores, in either mode. In single mode the sender posts its entries one by one.
"""

from dataclasses import dataclass

from adapter.core.entities import Alert, Device, Entity, Strip
from adapter.core.ids import digest
from adapter.core.times import to_iso
from adapter.delivery.contract import Envelope
from adapter.destinations.fhir import contents, terms
from adapter.destinations.fhir.contents import Content
from adapter.destinations.fhir.elements import coding, concept, fhir_string, own_system, without_empty
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.validation import validate_bundle
from adapter.destinations.fhir.wire import Json, dump, identifier_query, load

_NO_SUBJECT = {"extension": [{"url": terms.DEFINITIONS + "data-absent-reason", "valueCode": "unknown"}]}
"""The subject for a bed with no patient. The vital-signs profiles require one even then."""


@dataclass(frozen=True, slots=True)
class FhirEncoder:
    settings: FhirSettings
    facility: str

    def encode(self, entity: Entity, envelope: Envelope) -> bytes:
        if isinstance(entity, Strip):
            waves = [contents.of_wave(channel, wave, self.settings) for channel, wave in entity.waves]
            resources = [self._of_episode(each, entity, envelope) for each in waves]
        elif isinstance(entity, Alert):
            resources = [self._of_episode(contents.of_alert(entity), entity, envelope)]
        else:
            readings = contents.of_vitals(entity.observations, self.settings)
            resources = [self._observation(each, entity, envelope) for each in readings]
        return self._bundle([_create(resource) for resource in resources], envelope)

    def withdraw(self, sent: bytes, envelope: Envelope) -> bytes:
        if not self.settings.can_withdraw:
            raise ValueError("this server cannot withdraw; correct the chart by hand")
        return self._bundle([_mark_as_error(entry["resource"]) for entry in load(sent)["entry"]], envelope)

    def recognises(self, payload: bytes) -> bool:
        return payload.startswith(b'{"resourceType":"Bundle"')

    def validate(self, payload: bytes) -> None:
        validate_bundle(payload)

    def _bundle(self, entries: list[Json], envelope: Envelope) -> bytes:
        return dump(
            {
                "resourceType": "Bundle",
                "identifier": {"system": terms.MESSAGE_IDS, "value": envelope.message_id},
                "type": "batch",
                "timestamp": to_iso(envelope.built_ms, self.settings.timezone),
                "entry": entries,
            }
        )

    def _of_episode(self, content: Content, alert: Alert, envelope: Envelope) -> Json:
        resource = self._observation(content, alert, envelope)
        resource["identifier"].append({"system": own_system("episode", self.facility), "value": alert.event.alert_id})
        if alert.event.technical:
            resource["focus"] = [resource["device"]]
            if not alert.patient:
                resource["subject"] = resource["device"]
        return resource

    def _observation(self, content: Content, entity: Entity, envelope: Envelope) -> Json:
        profile, time = content.profile, to_iso(entity.time_ms, self.settings.timezone)
        security = None if self.settings.production else [terms.TEST_DATA]
        return (
            without_empty(
                resourceType="Observation",
                meta=without_empty(profile=profile and [profile.url], security=security),
                identifier=[{"system": terms.OBSERVATION_IDS, "value": self._identifier(content, entity, envelope)}],
                status=self.settings.status,
                category=content.category and [content.category],
                subject=self._subject(entity),
                encounter=self._encounter(entity),
                effectiveDateTime=None if "effectivePeriod" in content.elements else time,
                performer=self._performer(entity),
                device=self._device(content.device or entity.device, entity.bed),
            )
            | content.elements
        )

    def _identifier(self, content: Content, entity: Entity, envelope: Envelope) -> str:
        """A digest of patient, time, codes and values. Labels are left out, so that new ones make no duplicate."""
        patient = entity.patient and (self.settings.patient_system, entity.patient.id)
        parts = [_codes_and_value(part) for part in (content.elements, *content.elements.get("component", ()))]
        if answer := content.elements.get("valueCodeableConcept"):
            parts.append(answer["coding"][-1]["code"])
        name = (content.name, content.device.name) if content.device else content.name
        return digest(envelope.series, self.settings.production, patient, entity.time_ms, name, parts)

    def _subject(self, entity: Entity) -> Json:
        if not entity.patient:
            return _NO_SUBJECT
        return {
            "type": "Patient",
            "identifier": {"system": self.settings.patient_system, "value": entity.patient.id},
        }

    def _encounter(self, entity: Entity) -> Json | None:
        visit = fhir_string(entity.patient.visit) if entity.patient else ""
        if self.settings.encounter == "none" or not visit:
            return None
        return {"type": "Encounter", "identifier": without_empty(system=self.settings.encounter_system, value=visit)}

    def _performer(self, entity: Entity) -> list[Json]:
        settings, performer = self.settings, {}
        if settings.performer == "logical" and (operator := fhir_string(entity.operator)):
            system = settings.performer_system or own_system("operator", self.facility)
            performer = without_empty(type="Practitioner", identifier={"system": system, "value": operator})
        elif settings.default_performer:
            performer = {"reference": settings.default_performer}
        if performer and settings.performer_function:
            function = concept([coding(terms.PARTICIPATION, settings.performer_function)])
            url = f"{terms.DEFINITIONS}event-performerFunction"
            performer["extension"] = [{"url": url, "valueCodeableConcept": function}]
        return [performer] if performer else []

    def _device(self, device: Device, bed: str) -> Json:
        return {
            "type": "Device",
            "identifier": without_empty(system=own_system("device", self.facility), value=fhir_string(device.name)),
            "display": fhir_string(f"{device.model or device.name} {device.serial} {bed and 'at'} {bed}"),
        }


def _codes_and_value(part: Json) -> object:
    codes = sorted((coding.get("system", ""), coding["code"]) for coding in part["code"]["coding"])
    amount = part.get("valueQuantity")
    if amount:
        return codes, (float(amount["value"]), amount["code"])
    return codes, part.get("valueString")


def _create(resource: Json) -> Json:
    request = {"method": "POST", "url": "Observation", "ifNoneExist": identifier_query(resource["identifier"][0])}
    return {"resource": resource, "request": request}


def _mark_as_error(resource: Json) -> Json:
    request = {"method": "PUT", "url": f"Observation?{identifier_query(resource['identifier'][0])}"}
    return {"resource": resource | {"status": "entered-in-error"}, "request": request}
