"""The small parts of an Observation: codes, quantities and text."""

from decimal import Decimal
from urllib.parse import quote

from adapter.core.catalogue import Channel
from adapter.core.entities import Observation, SiteCode
from adapter.core.units import Mdc
from adapter.destinations.fhir.settings import is_uri
from adapter.destinations.fhir.terms import CHANNELS, LOINC, MDC, OWN, SNOMED, UCUM
from adapter.destinations.fhir.wire import Json
from adapter.destinations.values import checked_value


def fhir_string(text: str) -> str:
    """Outside text as a FHIR string may hold it: no control characters, and never only white space."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def without_empty(**elements: object) -> Json:
    """The elements that have a value. FHIR allows no empty string, list or object."""
    return {name: value for name, value in elements.items() if value}


def own_system(*names: str) -> str:
    """The URI of one of vitalgate's own identifier or code systems."""
    return ":".join([OWN, *(quote(name, safe="") for name in names if name)])


def coding(system: str, code: str, display: str = "") -> Json:
    return without_empty(system=system, code=fhir_string(code), display=fhir_string(display))


def mdc_codings(term: Mdc | None) -> list[Json]:
    return [coding(MDC, term.code, term.refid)] if term else []


def concept(codings: list[Json], text: str = "") -> Json:
    """A CodeableConcept. A repeated code is kept once, as the profiles demand."""
    unique = {(each.get("system"), each["code"]): each for each in codings}
    return without_empty(coding=list(unique.values()), text=fhir_string(text))


def standard_codings(channel: Channel) -> list[Json]:
    """The channel's LOINC and MDC codes, the most general first; its name if it has none."""
    codings = [coding(LOINC, code) for code in (channel.vital_sign_loinc, channel.loinc) if code]
    return codings + mdc_codings(channel.mdc) or [coding(CHANNELS, channel.name)]


def chart_code(standard: list[Json], site: SiteCode | None, label: str, site_code_only: bool) -> Json:
    """The `code` under which a chart files a reading: the standard codings, the site's, or both."""
    if not site or not fhir_string(site.code):
        return concept(standard, label)
    # Beside others, a coding needs a system to be told apart. Alone and without one, it is a server's own id.
    keeps_system = is_uri(site.system) or (site_code_only and not site.system)
    own = coding(site.system if keeps_system else own_system("site", site.system), site.code, site.text)
    return concept([own] if site_code_only else [*standard, own], label)


def alert_code(channel: Channel) -> Json:
    """The code of a value in an event. It has no LOINC or site code, so that the value is not charted as a reading."""
    return concept(mdc_codings(channel.mdc) or [coding(CHANNELS, channel.name)], channel.label)


def loinc_codes(part: Json) -> list[str]:
    """The LOINC codes of an Observation or of one of its components."""
    return [each.get("code") for each in part["code"].get("coding", ()) if each.get("system") == LOINC]


def value_element(observation: Observation) -> Json:
    """The `value[x]` of a reading. Raises ValueError if the value does not fit its channel."""
    channel, value = observation.channel, checked_value(observation)
    if answer := observation.answer:
        codings = [coding(SNOMED, answer.snomed, answer.label)] if answer.snomed else []
        codings.append(coding(own_system("answer", channel.name), answer.value, answer.label))
        return {"valueCodeableConcept": concept(codings, answer.label)}
    if channel.value_type == "text":
        return {"valueString": fhir_string(value)}
    return {"valueQuantity": _quantity(observation)}


def _quantity(observation: Observation) -> Json:
    spelling = fhir_string(observation.site_code.unit_text) if observation.site_code else ""
    unit = observation.unit
    return {"value": Decimal(observation.number), "unit": spelling or unit.label, "system": UCUM, "code": unit.ucum}
