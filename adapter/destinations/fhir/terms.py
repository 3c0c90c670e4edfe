"""The code systems in use, and the units that the R4 vital-signs profiles allow."""

from dataclasses import dataclass

LOINC = "http://loinc.org"
MDC = "urn:iso:std:iso:11073:10101"
SNOMED = "http://snomed.info/sct"
UCUM = "http://unitsofmeasure.org"
CATEGORY = "http://terminology.hl7.org/CodeSystem/observation-category"
ABSENT_REASON = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
ACT_REASON = "http://terminology.hl7.org/CodeSystem/v3-ActReason"
PARTICIPATION = "http://terminology.hl7.org/CodeSystem/v3-ParticipationType"
DEFINITIONS = "http://hl7.org/fhir/StructureDefinition/"

# Receivers store and filter by these, so they never change.
OWN = "urn:vitalgate"
OBSERVATION_IDS = f"{OWN}:observation"
MESSAGE_IDS = f"{OWN}:message"
CHANNELS = f"{OWN}:channel"
RULES = f"{OWN}:rule"
ALERT_TERMS = f"{OWN}:alert"

VITAL_SIGNS = {"coding": [{"system": CATEGORY, "code": "vital-signs"}]}
THERAPY = {"coding": [{"system": CATEGORY, "code": "therapy"}]}
SURVEY = {"coding": [{"system": CATEGORY, "code": "survey"}]}
PROCEDURE = {"coding": [{"system": CATEGORY, "code": "procedure"}]}
TEST_DATA = {"system": ACT_REASON, "code": "HTEST"}

BLOOD_PRESSURE = "85354-9"
SYSTOLIC = "8480-6"
DIASTOLIC = "8462-4"


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    units: tuple[str, ...]

    @property
    def url(self) -> str:
        return DEFINITIONS + self.name


PROFILES = {
    "8867-4": Profile("heartrate", ("/min",)),
    "9279-1": Profile("resprate", ("/min",)),
    "2708-6": Profile("oxygensat", ("%",)),
    "8310-5": Profile("bodytemp", ("Cel", "[degF]")),
    "29463-7": Profile("bodyweight", ("kg", "[lb_av]", "g")),
    BLOOD_PRESSURE: Profile("bp", ("mm[Hg]",)),
}
"""The profiles, by the LOINC code that each requires."""
