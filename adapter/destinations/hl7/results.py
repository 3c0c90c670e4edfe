"""OBX segments, each without its name and set id, which the encoder adds as it counts them."""

from functools import cache, lru_cache
from math import isfinite
from typing import NamedTuple

from adapter.core.catalogue import Channel
from adapter.core.entities import Alert, Device, Observation, SiteCode, Vitals
from adapter.destinations.hl7.coding import Coding
from adapter.destinations.hl7.containment import MDS, Branch, Node, branch_of, path_of
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.hl7.syntax import Escaper, timestamp

ALARM = "196616^MDC_EVT_ALARM^MDC"
_SOURCE = "68480^MDC_ATTR_ALERT_SOURCE^MDC"
_PHASE = "68481^MDC_ATTR_EVENT_PHASE^MDC"
_STATE = "68482^MDC_ATTR_ALARM_STATE^MDC"
_INACTIVATION = "68483^MDC_ATTR_ALARM_INACTIVATION_STATE^MDC"
_PRIORITY = "68484^MDC_ATTR_ALARM_PRIORITY^MDC"
_TYPE = "68485^MDC_ATTR_ALERT_TYPE^MDC"
_PRIORITIES = {"low": "PL", "medium": "PM", "high": "PH"}


class _Facet(NamedTuple):
    value_type: str
    code: str
    value: str
    unit: str = ""


class _Prepared(NamedTuple):
    """All of a reading's row that is the same from one message to the next."""

    channel: Channel
    branch: Branch
    before_value: str
    after_value: str


class Results:
    def __init__(self, destination: Hl7Settings) -> None:
        self._destination = destination
        self._is_pcd = destination.is_pcd
        self._coding = Coding(destination)
        self._escape = Escaper(destination.codec)
        self._prepared: dict[tuple[str, str, SiteCode | None], _Prepared] = {}
        self._device = lru_cache(maxsize=1024)(self._name_device)

    def of_vitals(self, vitals: Vitals, time: str) -> list[str]:
        device = self._device(vitals.device)
        ending = self._ending(time, device)
        branches: dict[Branch, list[str]] = {}
        for observation in vitals.observations:
            row = self._prepare(observation)
            branches.setdefault(row.branch, []).append(
                f"{row.before_value}{number(observation)}{row.after_value}{ending}"
            )
        return self._tree(device, branches)

    def of_alert(self, alert: Alert) -> list[str]:
        """The seven facets of PCD-04."""
        event, device = alert.event, self._device(alert.device)
        facets = [
            self._what(alert),
            self._source(alert),
            _Facet("ST", _PHASE, event.phase),
            _Facet("ST", _STATE, "inactive" if event.phase == "end" else "active"),
            _Facet("ST", _INACTIVATION, "enabled"),
            _Facet("ST", _PRIORITY, _PRIORITIES[event.priority]),
            _Facet("ST", _TYPE, "ST" if event.technical else "SP"),
        ]
        ending = self._ending(timestamp(alert.time_ms, self._destination.timezone), device)
        source_path = path_of(alert.source) if alert.source else MDS.path
        rows = []
        for position, (value_type, code, value, unit) in enumerate(facets, 1):
            path = f"{source_path}.{position}" if self._is_pcd else ""
            status = self._destination.result_status if value else "X"
            rows.append(f"{value_type}|{code}|{path}|{value}|{unit}|||||{status}{ending}")
        return self._tree(device, {branch_of(alert.source) if alert.source and self._is_pcd else (): rows})

    def _what(self, alert: Alert) -> _Facet:
        code, text = self._coding.event(alert), self._escape.text(alert.event.text or alert.event.name)
        if not alert.event.technical:
            return _Facet("ST", code, text)
        return self._coded(ALARM, f"{code}^^^^^^{text}" if self._destination.version == "2.6" else code)

    def _source(self, alert: Alert) -> _Facet:
        source = alert.source
        if not source:
            return self._coded(_SOURCE, MDS.code)
        # In an ORU^R01, a number under a measurement's code would be charted.
        if alert.event.technical or not self._is_pcd:
            return self._coded(_SOURCE, self._coding.channel(source))
        for seen in alert.observations:
            if seen.channel.name == source.name:
                return _Facet("NM", self._coding.measurement(seen), number(seen), self._coding.unit(seen))
        return _Facet("NM", self._coding.channel(source), "")

    def _coded(self, code: str, value: str) -> _Facet:
        return _Facet("CWE" if self._destination.version == "2.6" else "CE", code, value)

    def _prepare(self, observation: Observation) -> _Prepared:
        channel = observation.channel
        key = channel.name, observation.unit.ucum, observation.site_code  # hashing a whole Channel is slow
        row = self._prepared.get(key)
        if row is None or row.channel is not channel:
            branch, path = (branch_of(channel), path_of(channel)) if self._is_pcd else ((), "")
            before = f"NM|{self._coding.measurement(observation)}|{path}|"
            after = f"|{self._coding.unit(observation)}|||||{self._destination.result_status}"
            row = self._prepared[key] = _Prepared(channel, branch, before, after)
        return row

    def _name_device(self, device: Device) -> str:
        name, serial = self._escape.identifier(device.name), self._escape.identifier(device.serial)
        return f"{name}~{serial}" if serial and self._destination.version != "2.3" else name

    def _ending(self, time: str, device: str) -> str:
        """From OBX-12 on. Version 2.3 has no OBX-18 for the equipment, so there it is the producer, OBX-15."""
        return f"|||{time}|{device}" if self._destination.version == "2.3" else f"|||{time}||||{device}"

    def _tree(self, device: str, branches: dict[Branch, list[str]]) -> list[str]:
        rows = [f"{_device_row(MDS)}|||||||{device}"] if self._is_pcd else []
        for branch in sorted(branches):
            rows += map(_device_row, branch)
            rows += branches[branch]
        return rows


@cache
def _device_row(node: Node) -> str:
    return f"|{node.code}|{node.path}|||||||X"


def number(observation: Observation) -> str:
    if isinstance(observation.value, str) or not isfinite(observation.value):
        raise ValueError(f"{observation.channel.name} is not a number")
    return observation.number
