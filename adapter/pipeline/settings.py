"""The part of a site's configuration that the pipeline reads."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from adapter.core.catalogue import Catalogue
from adapter.delivery.route import Route
from adapter.links.settings import Device
from adapter.patients.settings import Patients
from adapter.rules.rule import Rule


@dataclass(frozen=True)
class PipelineSettings:
    catalogue: Catalogue
    rules: list[Rule]
    routes: dict[str, Route]
    timezone: ZoneInfo
    patients: Patients

    def zone_of(self, device: Device) -> ZoneInfo:
        return device.timezone or self.timezone
