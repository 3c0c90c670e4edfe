"""The settings of a destination that takes FHIR R4 over HTTP."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from adapter.core.catalogue import standard_catalogue
from adapter.core.errors import suggest
from adapter.core.settings import Duration, Section
from adapter.core.times import HOUR
from adapter.destinations.http.settings import HttpSettings, SmartAuth, http_url


def is_uri(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z][a-z0-9+.-]*:[!-~]+", text))


def _require_uri(system: str) -> str:
    if not is_uri(system):
        raise ValueError(f'{system!r} is not a URI; write one such as "urn:oid:2.999.1"')
    return system


System = Annotated[str, AfterValidator(_require_uri)]
Code = Annotated[str, Field(pattern=r"^\S+( \S+)*$")]


class PanelCode(Section):
    """The site's own code for a whole blood-pressure panel."""

    code: Code
    system: System | None = None
    text: str = ""


class DuplicateAnswer(Section):
    """The issue in an OperationOutcome by which a server says that it already has a value."""

    code: Code
    expression: str | None = None


class FhirSettings(HttpSettings):
    format: Literal["fhir"]
    unassigned: Literal["send", "hold", "drop"] = "hold"
    status: Literal["preliminary", "final"] = "preliminary"

    mode: Literal["batch", "single"] = "batch"
    max_entries: int = Field(100, ge=1)
    duplicate_answers: tuple[DuplicateAnswer, ...] = ()
    withdraw: bool | None = None

    patient_system: System
    patient_reference: Literal["search", "logical"] = "search"
    patient_wait: Duration = HOUR
    encounter: Literal["none", "search", "logical"] = "none"
    encounter_system: System | None = None
    performer: Literal["none", "logical"] = "logical"
    performer_system: System | None = None
    default_performer: str | None = None
    performer_function: Code | None = None

    category: Literal["by-channel", "vital-signs"] = "by-channel"
    site_code_only: bool = False
    panel_codes: dict[str, PanelCode] = Field(default_factory=dict)

    @field_validator("url")
    @classmethod
    def _is_base_url(cls, url: str) -> str:
        if re.search("[?#]", http_url(url)):
            raise ValueError("write the server's base URL, with no ? or #")
        return url.rstrip("/")

    @field_validator("default_performer")
    @classmethod
    def _is_reference(cls, reference: str) -> str:
        if not re.fullmatch(r"(Practitioner|PractitionerRole|Organization)/[A-Za-z0-9.-]+", reference):
            raise ValueError('write a reference such as "Practitioner/123"')
        return reference

    @field_validator("panel_codes")
    @classmethod
    def _names_panels(cls, codes: dict[str, PanelCode]) -> dict[str, PanelCode]:
        panels = sorted({it.panel.name for it in standard_catalogue().values() if it.panel and it.panel.loinc})
        if unknown := sorted(codes.keys() - panels):
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(panels)}{suggest(unknown[0], panels)}")
        return codes

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.duplicate_answers and self.mode != "single":
            raise ValueError('duplicate_answers applies only to mode = "single"')
        if "max_entries" in self.model_fields_set and self.mode != "batch":
            raise ValueError('max_entries applies only to mode = "batch"')
        if self.encounter == "none" and self.encounter_system:
            raise ValueError('encounter_system needs encounter = "search" or "logical"')
        if self.encounter == "search" and self.patient_reference != "search":
            raise ValueError('encounter = "search" needs patient_reference = "search", to check whose visit it is')
        if self.site_code_only and not (self.codes or self.panel_codes):
            raise ValueError("site_code_only needs codes, the file with the site's codes")
        return self

    @property
    def can_withdraw(self) -> bool:
        return self.mode == "batch" if self.withdraw is None else self.withdraw

    @property
    def searches_before_repeating(self) -> bool:
        return self.mode == "single" and not self.duplicate_answers

    @property
    def scope(self) -> str:
        if not isinstance(self.auth, SmartAuth) or "scope" in self.auth.model_fields_set:
            return super().scope
        scope = "system/Observation.cus system/Patient.rs"
        return f"{scope} system/Encounter.rs" if self.encounter == "search" else scope
