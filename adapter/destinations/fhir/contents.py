"""The codes, category and values of each Observation. The encoder adds the patient, the time and the device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from adapter.core.catalogue import Channel, Panel
from adapter.core.entities import Alert, Device, Observation, SiteCode
from adapter.core.model import Wave
from adapter.core.times import SECOND, to_iso
from adapter.core.units import Mdc
from adapter.destinations.fhir import terms
from adapter.destinations.fhir.elements import (
    alert_code,
    chart_code,
    coding,
    concept,
    fhir_string,
    loinc_codes,
    mdc_codings,
    standard_codings,
    value_element,
)
from adapter.destinations.fhir.settings import FhirSettings
from adapter.destinations.fhir.wire import Json

_SOURCE = Mdc("68480", "MDC_ATTR_ALERT_SOURCE")
_PHASE = Mdc("68481", "MDC_ATTR_EVENT_PHASE")
_STATE = Mdc("68482", "MDC_ATTR_ALARM_STATE")
_PRIORITY = Mdc("68484", "MDC_ATTR_ALARM_PRIORITY")
_TYPE = Mdc("68485", "MDC_ATTR_ALERT_TYPE")
_PRIORITIES = {"low": "PL", "medium": "PM", "high": "PH"}


@dataclass(frozen=True, slots=True)
class Content:
    name: str
    """The channel, panel or episode. It keeps two Observations apart even if a site gives them the same codes."""
    category: Json
    elements: Json
    device: Device | None = None
    """The device that gave it, in a message that holds the values of several."""

    @property
    def profile(self) -> terms.Profile | None:
        """The vital-signs profile that its code calls for, if any."""
        return next((terms.PROFILES[code] for code in loinc_codes(self.elements) if code in terms.PROFILES), None)


def of_vitals(observations: Iterable[Observation], settings: FhirSettings) -> Iterator[Content]:
    """The content of one Observation for each reading, or for each blood-pressure panel."""
    panels: dict[tuple[Panel, Device | None], list[Observation]] = {}
    for observation in observations:
        if panel := _panel_of(observation, settings):
            panels.setdefault((panel, observation.device), []).append(observation)
        else:
            category = _category(observation.channel, settings)
            yield Content(observation.channel.name, category, reading(observation, settings), observation.device)
    for (panel, _), members in panels.items():
        yield _blood_pressure(panel, members, settings)


def of_alert(alert: Alert) -> Content:
    event = alert.event
    facets = {
        _PHASE: event.phase,
        _STATE: "inactive" if event.phase == "end" else "active",
        _PRIORITY: _PRIORITIES[event.priority],
        _TYPE: "ST" if event.technical else "SP",
    }
    components: list[Json] = []
    components += [{"code": alert_code(each.channel), **value_element(each)} for each in alert.observations]
    components += [{"code": concept(mdc_codings(facet)), "valueString": value} for facet, value in facets.items()]
    if alert.source:
        components.append({"code": concept(mdc_codings(_SOURCE)), "valueCodeableConcept": alert_code(alert.source)})
    if reason := fhir_string(event.reason):
        components.append({"code": concept([coding(terms.ALERT_TERMS, "reason")]), "valueString": reason})
    category = concept([coding(terms.ALERT_TERMS, "technical" if event.technical else "physiological")])
    elements = {
        "status": "final",
        "category": [category],  # here and not before `subject`, so that an event's bytes stay as they were released
        "code": concept([*mdc_codings(alert.code), coding(terms.RULES, event.name)], event.text),
        "component": components,
    }
    return Content(event.alert_id, {}, elements)


def of_wave(channel: Channel, wave: Wave, settings: FhirSettings) -> Content:
    """One waveform of a strip. Like its event, it has no LOINC code and is not among the vital signs."""
    unit = channel.unit
    samples = {
        "origin": {"value": 0, "unit": unit.label, "system": terms.UCUM, "code": unit.ucum},
        "period": SECOND / wave.rate_hz,
        "factor": wave.resolution,
        "dimensions": 1,
        "data": " ".join("E" if count is None else str(count) for count in wave.counts),
    }
    period = {"start": to_iso(wave.start_ms, settings.timezone), "end": to_iso(wave.end_ms, settings.timezone)}
    elements = {"status": "final", "code": alert_code(channel), "effectivePeriod": period, "valueSampledData": samples}
    return Content(f"{wave.device}.{channel.name}", terms.PROCEDURE, elements, Device(wave.device))


def reading(observation: Observation, settings: FhirSettings) -> Json:
    """The code and value of one reading, for an Observation or for a component of one."""
    channel = observation.channel
    code = chart_code(standard_codings(channel), observation.site_code, channel.label, settings.site_code_only)
    return {"code": code, **value_element(observation)}


def _category(channel: Channel, settings: FhirSettings) -> Json:
    if settings.category == "by-channel" and channel.subsystem == "score":
        return terms.SURVEY
    return terms.THERAPY if settings.category == "by-channel" and channel.is_setting else terms.VITAL_SIGNS


def _panel_of(observation: Observation, settings: FhirSettings) -> Panel | None:
    """The blood-pressure panel that the reading belongs in; None if it is an Observation of its own."""
    panel = observation.channel.panel
    if not panel or not panel.loinc:
        return None
    # A server that reads only the site's codes would not know the panel, unless the site has a code for that too.
    stands_alone = settings.site_code_only and observation.site_code and panel.name not in settings.panel_codes
    return None if stands_alone else panel


def _blood_pressure(panel: Panel, members: list[Observation], settings: FhirSettings) -> Content:
    systolic, diastolic, _ = panel.channels
    components = {systolic: _absent(terms.SYSTOLIC), diastolic: _absent(terms.DIASTOLIC)}
    components |= {member.channel.name: reading(member, settings) for member in members}
    own = settings.panel_codes.get(panel.name)
    site_code = SiteCode(own.code, own.text, own.system or "") if own else None
    standard = [coding(terms.LOINC, panel.loinc), *mdc_codings(panel.mdc)]
    code = chart_code(standard, site_code, panel.label, settings.site_code_only)
    elements = {"code": code, "component": list(components.values())}
    return Content(panel.name, terms.VITAL_SIGNS, elements, members[0].device)


def _absent(loinc: str) -> Json:
    return {
        "code": concept([coding(terms.LOINC, loinc)]),
        "dataAbsentReason": concept([coding(terms.ABSENT_REASON, "unknown")]),
    }
