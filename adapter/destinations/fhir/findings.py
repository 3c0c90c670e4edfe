"""What each Observation says. The encoder adds of whom, when and by which device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from adapter.core.catalogue import Channel, Panel
from adapter.core.entities import Alert, Observation
from adapter.core.units import Mdc
from adapter.destinations.fhir import terms
from adapter.destinations.fhir.elements import alert_code, chart_code, coding, concept, mdc_codings, plain, quantity
from adapter.destinations.fhir.wire import Json

_SOURCE = Mdc("68480", "MDC_ATTR_ALERT_SOURCE")
_PHASE = Mdc("68481", "MDC_ATTR_EVENT_PHASE")
_STATE = Mdc("68482", "MDC_ATTR_ALARM_STATE")
_PRIORITY = Mdc("68484", "MDC_ATTR_ALARM_PRIORITY")
_TYPE = Mdc("68485", "MDC_ATTR_ALERT_TYPE")
_PRIORITIES = {"low": "PL", "medium": "PM", "high": "PH"}


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    """Tells it from the entity's other findings, should a site give two channels the same codes."""
    elements: Json
    profile: terms.Profile | None = None


def profile_of(channel: Channel) -> terms.Profile | None:
    panel = _systemic_panel(channel)
    return terms.PROFILES.get(panel.loinc if panel else channel.vital_sign_loinc or channel.loinc)


def of_vitals(observations: Iterable[Observation]) -> Iterator[Finding]:
    panels: dict[Panel, list[Observation]] = {}
    for observation in observations:
        channel = observation.channel
        if panel := _systemic_panel(channel):
            panels.setdefault(panel, []).append(observation)
        else:
            yield Finding(channel.name, _reading(observation), profile_of(channel))
    for panel, members in panels.items():
        yield _blood_pressure(panel, members)


def of_alert(alert: Alert) -> Finding:
    event = alert.event
    facets = {
        _PHASE: event.phase,
        _STATE: "inactive" if event.phase == "end" else "active",
        _PRIORITY: _PRIORITIES[event.priority],
        _TYPE: "ST" if event.technical else "SP",
    }
    components: list[Json] = []
    components += [{"code": alert_code(each.channel), "valueQuantity": quantity(each)} for each in alert.observations]
    components += [{"code": concept(mdc_codings(facet)), "valueString": value} for facet, value in facets.items()]
    if alert.source:
        components.append({"code": concept(mdc_codings(_SOURCE)), "valueCodeableConcept": alert_code(alert.source)})
    if reason := plain(event.reason):
        components.append({"code": concept([coding(terms.ALERT_TERMS, "reason")]), "valueString": reason})
    elements = {
        "status": "final",
        "category": [concept([coding(terms.ALERT_TERMS, "technical" if event.technical else "physiological")])],
        "code": concept([*mdc_codings(alert.code), coding(terms.RULES, event.name)], event.text),
        "component": components,
    }
    return Finding(event.alert_id, elements)


def _systemic_panel(channel: Channel) -> Panel | None:
    return channel.panel if channel.panel and channel.panel.loinc else None


def _reading(observation: Observation) -> Json:
    return {"code": chart_code(observation.channel, observation.site_code), "valueQuantity": quantity(observation)}


def _blood_pressure(panel: Panel, members: list[Observation]) -> Finding:
    systolic, diastolic, _ = panel.channels
    components = {systolic: _absent(terms.SYSTOLIC), diastolic: _absent(terms.DIASTOLIC)}
    components |= {member.channel.name: _reading(member) for member in members}
    code = concept([coding(terms.LOINC, panel.loinc), *mdc_codings(panel.mdc)], panel.label)
    return Finding(panel.name, {"code": code, "component": list(components.values())}, terms.PROFILES.get(panel.loinc))


def _absent(loinc: str) -> Json:
    return {
        "code": concept([coding(terms.LOINC, loinc)]),
        "dataAbsentReason": concept([coding(terms.ABSENT_REASON, "unknown")]),
    }
