"""The small parts of an Observation: codes, quantities and text."""

from decimal import Decimal
from urllib.parse import quote

from adapter.core.catalogue import Channel
from adapter.core.entities import Observation, SiteCode
from adapter.core.units import Mdc
from adapter.destinations.fhir.settings import is_uri
from adapter.destinations.fhir.terms import CHANNELS, LOINC, MDC, OWN, UCUM
from adapter.destinations.fhir.wire import Json


def plain(text: str) -> str:
    """Outside text as a FHIR string may hold it: no control characters, and never only white space."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def present(**elements: object) -> Json:
    """FHIR has no empty values: such elements are left out."""
    return {name: value for name, value in elements.items() if value}


def own_system(*names: str) -> str:
    return ":".join([OWN, *(quote(name, safe="") for name in names if name)])


def coding(system: str, code: str, display: str = "") -> Json:
    return present(system=system, code=plain(code), display=plain(display))


def mdc_codings(term: Mdc | None) -> list[Json]:
    return [coding(MDC, term.code, term.refid)] if term else []


def concept(codings: list[Json], text: str = "") -> Json:
    """A repeated code is kept once, as the profiles demand."""
    unique = {(each["system"], each["code"]): each for each in codings}
    return present(coding=list(unique.values()), text=plain(text))


def chart_code(channel: Channel, site: SiteCode | None = None) -> Json:
    """Every code under which a chart may file this channel, the most general first."""
    codings = [coding(LOINC, code) for code in (channel.vital_sign_loinc, channel.loinc) if code]
    codings = codings + mdc_codings(channel.mdc) or [coding(CHANNELS, channel.name)]
    if site and plain(site.code):
        system = site.system if is_uri(site.system) else own_system("site", site.system)
        codings.append(coding(system, site.code, site.text))
    return concept(codings, channel.label)


def alert_code(channel: Channel) -> Json:
    """With no LOINC or site code, so that the value behind an alert is not charted as a reading."""
    return concept(mdc_codings(channel.mdc) or [coding(CHANNELS, channel.name)], channel.label)


def quantity(observation: Observation) -> Json:
    spelling = plain(observation.site_code.unit_text) if observation.site_code else ""
    unit = observation.unit
    return {"value": Decimal(observation.number), "unit": spelling or unit.label, "system": UCUM, "code": unit.ucum}
