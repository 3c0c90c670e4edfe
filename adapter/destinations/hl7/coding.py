"""Which code names a measurement, a unit or an event."""

from adapter.core.catalogue import Channel
from adapter.core.entities import Alert, Observation
from adapter.core.units import Mdc
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.hl7.syntax import Escaper

LOCAL_SYSTEM = "99VG"


class Coding:
    """Coded fields for one destination: PCD prefers MDC, and plain ORU prefers LOINC and UCUM."""

    def __init__(self, destination: Hl7Settings) -> None:
        self._prefers_mdc = destination.is_pcd
        self._escape = Escaper(destination.codec)

    def measurement(self, observation: Observation) -> str:
        site, channel = observation.site_code, observation.channel
        if site and site.code:
            return self._coded(site.code, site.text or channel.label, site.system or "L")
        return self.channel(channel)

    def channel(self, channel: Channel) -> str:
        if channel.mdc and (self._prefers_mdc or not channel.loinc):
            return self._mdc(channel.mdc)
        if channel.loinc:
            return self._coded(channel.loinc, channel.label, "LN")
        return self._coded(channel.name, channel.label, LOCAL_SYSTEM)

    def unit(self, observation: Observation) -> str:
        site, unit = observation.site_code, observation.unit
        if site and site.unit_text:
            return self._escape.identifier(site.unit_text)
        if unit.mdc and self._prefers_mdc:
            return self._mdc(unit.mdc)
        return self._coded(unit.ucum, unit.label, "UCUM")

    def event(self, alert: Alert) -> str:
        if alert.code:
            return self._mdc(alert.code)
        # No channel's name has a dot, so a rule's local code is never a measurement's.
        return self._coded(f"event.{alert.event.name}", alert.event.name, LOCAL_SYSTEM)

    def _mdc(self, term: Mdc) -> str:
        return self._coded(term.code, term.refid, "MDC")

    def _coded(self, code: str, text: str, system: str) -> str:
        return f"{self._escape.identifier(code)}^{self._escape.text(text)}^{self._escape.identifier(system)}"
