"""The part of a site's configuration that the pipeline reads."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from adapter.core.catalogue import Catalogue
from adapter.delivery.route import Route
from adapter.links.settings import Device
from adapter.patients.settings import Patients
from adapter.rules.rule import Rule
from adapter.rules.scores.score import Score


@dataclass(frozen=True)
class PipelineSettings:
    catalogue: Catalogue
    rules: list[Rule]
    routes: dict[str, Route]
    timezone: ZoneInfo
    patients: Patients
    scores: list[Score]

    @property
    def rules_as_written(self) -> list[object]:
        """The rules and scores, in a form that can be compared."""
        return [*((rule.name, rule.spec) for rule in self.rules), *(score.spec for score in self.scores)]

    def zone_of(self, device: Device) -> ZoneInfo:
        return device.timezone or self.timezone
