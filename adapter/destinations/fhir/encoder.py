"""Entities as batch Bundles that can be sent any number of times and are stored once."""

from dataclasses import dataclass

from adapter.core.entities import Alert, Entity
from adapter.core.ids import digest
from adapter.core.times import to_iso
from adapter.delivery.contract import Envelope
from adapter.destinations.fhir import findings, terms
from adapter.destinations.fhir.elements import own_system, plain, present
from adapter.destinations.fhir.findings import Finding
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.validation import validate_bundle
from adapter.destinations.fhir.wire import Json, dump, load, search_by

_NOBODY = {"extension": [{"url": terms.DEFINITIONS + "data-absent-reason", "valueCode": "unknown"}]}
"""The vital-signs profiles require a subject, even for a bed that has none."""


@dataclass(frozen=True, slots=True)
class FhirEncoder:
    destination: FhirSettings
    facility: str

    def encode(self, entity: Entity, envelope: Envelope) -> bytes:
        if isinstance(entity, Alert):
            resources = [self._alert(entity, envelope)]
        else:
            resources = [self._observation(each, entity, envelope) for each in findings.of_vitals(entity.observations)]
        return self._bundle([_create(resource) for resource in resources], envelope)

    def withdraw(self, sent: bytes, envelope: Envelope) -> bytes:
        return self._bundle([_retract(entry["resource"]) for entry in load(sent)["entry"]], envelope)

    def validate(self, payload: bytes) -> None:
        validate_bundle(payload)

    def _bundle(self, entries: list[Json], envelope: Envelope) -> bytes:
        return dump(
            {
                "resourceType": "Bundle",
                "identifier": {"system": terms.MESSAGE_IDS, "value": envelope.message_id},
                "type": "batch",
                "timestamp": to_iso(envelope.built_ms, self.destination.timezone),
                "entry": entries,
            }
        )

    def _alert(self, alert: Alert, envelope: Envelope) -> Json:
        resource = self._observation(findings.of_alert(alert), alert, envelope)
        resource["identifier"].append({"system": own_system("episode", self.facility), "value": alert.event.alert_id})
        if alert.event.technical:
            resource["focus"] = [resource["device"]]
            if not alert.patient:
                resource["subject"] = resource["device"]
        return resource

    def _observation(self, finding: Finding, entity: Entity, envelope: Envelope) -> Json:
        profile = finding.profile
        security = None if self.destination.production else [terms.TEST_DATA]
        return (
            present(
                resourceType="Observation",
                meta=present(profile=profile and [profile.url], security=security),
                identifier=[{"system": terms.OBSERVATION_IDS, "value": self._identity(finding, entity, envelope)}],
                status=self.destination.status,
                category=profile and [terms.VITAL_SIGNS],
                subject=self._subject(entity),
                effectiveDateTime=to_iso(entity.time_ms, self.destination.timezone),
                device=self._device(entity),
            )
            | finding.elements
        )

    def _identity(self, finding: Finding, entity: Entity, envelope: Envelope) -> str:
        """Changes with what is claimed and not with its wording, so a fresh rendering duplicates nothing unchanged."""
        patient = entity.patient and (self.destination.patient_system, entity.patient.id)
        claims = [_claim(part) for part in (finding.elements, *finding.elements.get("component", ()))]
        return digest(envelope.series, self.destination.production, patient, entity.time_ms, finding.name, claims)

    def _subject(self, entity: Entity) -> Json:
        if not entity.patient:
            return _NOBODY
        return {
            "type": "Patient",
            "identifier": {"system": self.destination.patient_system, "value": entity.patient.id},
        }

    def _device(self, entity: Entity) -> Json:
        device = entity.device
        return {
            "type": "Device",
            "identifier": present(system=own_system("device", self.facility), value=plain(device.name)),
            "display": plain(f"{device.model or device.name} {device.serial} at {entity.bed}"),
        }


def _claim(part: Json) -> object:
    codes = sorted((coding["system"], coding["code"]) for coding in part["code"]["coding"])
    amount = part.get("valueQuantity")
    return codes, (float(amount["value"]), amount["code"]) if amount else part.get("valueString")


def _create(resource: Json) -> Json:
    request = {"method": "POST", "url": "Observation", "ifNoneExist": search_by(resource["identifier"][0])}
    return {"resource": resource, "request": request}


def _retract(resource: Json) -> Json:
    request = {"method": "PUT", "url": f"Observation?{search_by(resource['identifier'][0])}"}
    return {"resource": resource | {"status": "entered-in-error"}, "request": request}
