"""Chooses the code that names a measurement, a unit, a coded value or an event."""

from adapter.core.catalogue import Answer, Channel
from adapter.core.entities import Alert, Observation
from adapter.core.units import Mdc
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.hl7.syntax import Escaper

LOCAL_SYSTEM = "99VG"

Code = tuple[str, str, str]
"""A code, its text and its coding system, not yet escaped."""


class Coding:
    """Coded fields for one destination: PCD prefers MDC, and plain ORU prefers LOINC and UCUM."""

    def __init__(self, destination: Hl7Settings) -> None:
        self._prefers_mdc = destination.is_pcd
        self._escape = Escaper(destination.codec)

    def measurement(self, observation: Observation) -> str:
        return self._coded(*self.measurement_parts(observation))

    def measurement_parts(self, observation: Observation) -> Code:
        site, channel = observation.site_code, observation.channel
        if site and site.code:
            return site.code, site.text or channel.label, site.system or "L"
        return self._channel_parts(channel)

    def channel(self, channel: Channel) -> str:
        return self._coded(*self._channel_parts(channel))

    def unit(self, observation: Observation) -> str:
        site, unit = observation.site_code, observation.unit
        if site and site.unit_text:
            return self._escape.identifier(site.unit_text)
        if observation.channel.value_type != "number" and unit.ucum == "1":
            return ""
        if unit.mdc and self._prefers_mdc:
            return self._mdc(unit.mdc)
        return self._coded(unit.ucum, unit.label, "UCUM")

    def unit_text(self, observation: Observation) -> str:
        """The unit as one word, not yet escaped: the site's spelling, else the usual one."""
        site, unit = observation.site_code, observation.unit
        return (site and site.unit_text) or ("" if unit.ucum == "1" else unit.label)

    def answer(self, answer: Answer) -> str:
        """A coded value: its SNOMED CT code if it has one, and then its local code."""
        local = self._coded(answer.value, answer.label, LOCAL_SYSTEM)
        return f"{self._coded(answer.snomed, answer.label, 'SCT')}^{local}" if answer.snomed else local

    def event(self, alert: Alert) -> str:
        if alert.code:
            return self._mdc(alert.code)
        # No channel's name has a dot, so a rule's local code is never a measurement's.
        return self._coded(f"event.{alert.event.name}", alert.event.name, LOCAL_SYSTEM)

    def _channel_parts(self, channel: Channel) -> Code:
        if channel.mdc and (self._prefers_mdc or not channel.loinc):
            return channel.mdc.code, channel.mdc.refid, "MDC"
        if channel.loinc:
            return channel.loinc, channel.label, "LN"
        return channel.name, channel.label, LOCAL_SYSTEM

    def _mdc(self, term: Mdc) -> str:
        return self._coded(term.code, term.refid, "MDC")

    def _coded(self, code: str, text: str, system: str) -> str:
        return f"{self._escape.identifier(code)}^{self._escape.text(text)}^{self._escape.identifier(system)}"
