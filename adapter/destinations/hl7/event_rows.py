"""The OBX segments of an event: the seven facets of PCD-04."""

from typing import NamedTuple

from adapter.core.entities import Alert, Strip
from adapter.destinations.hl7.coding import Coding
from adapter.destinations.hl7.containment import MDS_PATH, branch_of, mds_code, path_of
from adapter.destinations.hl7.rows import Row, RowWriter
from adapter.destinations.hl7.settings import Hl7Settings
from adapter.destinations.values import plain_value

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


class EventRows(RowWriter):
    def __init__(self, destination: Hl7Settings) -> None:
        super().__init__(destination)
        self._coding = Coding(destination)

    def write(self, alert: Alert, time: str) -> list[Row]:
        event = alert.event
        facets = [
            self._what(alert),
            self._source(alert),
            _Facet("ST", _PHASE, "continue" if isinstance(alert, Strip) else event.phase),
            _Facet("ST", _STATE, "inactive" if event.phase == "end" else "active"),
            _Facet("ST", _INACTIVATION, "enabled"),
            _Facet("ST", _PRIORITY, _PRIORITIES[event.priority]),
            _Facet("ST", _TYPE, "ST" if event.technical else "SP"),
        ]
        ending = self._ending(time, alert.device)
        source_path = path_of(alert.source) if alert.source else MDS_PATH
        rows: list[Row] = []
        for position, (value_type, code, value, unit) in enumerate(facets, 1):
            sub_id = self._sub_id(f"{source_path}.{position}")
            status = self._destination.result_status if value else "X"
            rows.append((f"{value_type}|{code}|{sub_id}|{value}|{unit}|||||{status}{ending}", None))
        return self._tree(alert.device, {branch_of(alert.source) if alert.source else (): rows})

    def _what(self, alert: Alert) -> _Facet:
        code, text = self._coding.event(alert), self._escape.text(alert.event.text or alert.event.name)
        if not alert.event.technical:
            return _Facet("ST", code, text)
        return _Facet(self._coded_type, ALARM, f"{code}^^^^^^{text}" if self._coded_type == "CWE" else code)

    def _source(self, alert: Alert) -> _Facet:
        source = alert.source
        if not source:
            return _Facet(self._coded_type, _SOURCE, mds_code(alert.device.kind))
        # In an ORU^R01, a number under a measurement's code would be charted.
        if alert.event.technical or not self._is_pcd or source.value_type != "number":
            return _Facet(self._coded_type, _SOURCE, self._coding.channel(source))
        for seen in alert.observations:
            if seen.channel.name == source.name:
                return _Facet("NM", self._coding.measurement(seen), plain_value(seen), self._coding.unit(seen))
        return _Facet("NM", self._coding.channel(source), "")
