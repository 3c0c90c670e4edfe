"""The monitor's own alarms: whole lists from Mindray PDS, single changes in ORU^R40, and Philips' alert rows."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from adapter.driver import Alarm, PatientId, Priority, shipped_table
from adapter.driver.hl7 import Segment
from device_drivers.hl7_monitor import codes
from device_drivers.hl7_monitor.messages import MonitorMessage, Report, flags
from device_drivers.multiparameter.naming import alarm_text

_PDS_TECHNICAL = {"54": False, "56": True}
# No capture confirms these levels.
_PDS_PRIORITIES: dict[str, Priority] = {"1": "high", "2": "medium", "3": "low", "4": "low"}
_PRIORITIES: dict[str, Priority] = {"PH": "high", "PM": "medium", "PL": "low", "PN": "low"}
_EVENTS = {row["mdc"]: row["mdc_refid"] for row in shipped_table("events.csv")}
_ANY_ALARM, _PHASE, _STATE, _PRIORITY, _TYPE = "196616", "68481", "68482", "68484", "68485"
_PHILIPS = "philips-"
# Red, yellow and a soft technical alarm, by one public reader.
_PHILIPS_PRIORITIES: dict[str, Priority] = {"1": "high", "2": "medium", "6": "low"}
_PHILIPS_TECHNICAL = "6"
_PHILIPS_VALUE = re.compile(r"(?:,[^,=]*)?=.*")
"""The end of `SpO2 Low, SpO2 = 83 %`. An alarm's text reaches the log, and stays the same while the alarm lasts."""
_LONGEST_TEXT = 200
_MOST_ALARMS = 128


def is_about_alarms(message: MonitorMessage) -> bool:
    """Whether the message holds nothing but alarms, so that its numbers are not to be charted."""
    return message.pds_kind in _PDS_TECHNICAL if message.is_pds else message.header.text(9, 2) == "R40"


def is_philips_alarm(row: Segment) -> bool:
    return row.text(3, 3).upper() == "MDIL-ALERT"


class ActiveAlarms:
    """The alarms of one monitor. They start anew when it names another patient."""

    def __init__(self) -> None:
        self._active: dict[str, Alarm] = {}
        self._patient: Sequence[PatientId] | None = None

    def update(
        self, message: MonitorMessage, reports: Sequence[Report], patient: Sequence[PatientId] | None
    ) -> list[Alarm] | None:
        """The alarms that are active after these reports, or None if the reports say nothing of alarms."""
        rows = [row for report in reports for row in report.rows]
        alerts = [row for row in rows if is_philips_alarm(row)]
        has_values = any(row.field(2) == "NM" for row in rows)
        ends_philips = has_values and any(key.startswith(_PHILIPS) for key in self._active)
        if not (is_about_alarms(message) or alerts or ends_philips):
            return None
        if patient != self._patient:
            self._active, self._patient = {}, patient
        if not is_about_alarms(message):
            self._apply_philips(message, alerts, is_whole_list=has_values)
        elif message.is_pds:
            self._replace_pds_list(message, rows)
        else:
            for report in reports:
                self._apply_change(message, report.rows)
        self._active = dict(islice(self._active.items(), max(len(self._active) - _MOST_ALARMS, 0), None))
        return list(self._active.values())

    def _apply_philips(self, message: MonitorMessage, alerts: Sequence[Segment], is_whole_list: bool) -> None:
        """Apply a Philips monitor's alerts.

        Philips is not known to announce an alarm's end. A report of values, or an empty alert, stands in for it.
        """
        if is_whole_list or not all(row.field(5) for row in alerts):
            self._active = {key: alarm for key, alarm in self._active.items() if not key.startswith(_PHILIPS)}
        for row in filter(lambda row: row.field(5), alerts):
            level, said = row.text(3), _PHILIPS_VALUE.sub("", row.encoding.unescape(row.field(5))[:_LONGEST_TEXT])
            key = _PHILIPS + re.sub(r"\W+", "-", alarm_text(said).lower())
            text = alarm_text(message.readable(said)) or "monitor alarm"
            self._active[key] = Alarm(key, text, _PHILIPS_PRIORITIES.get(level, "medium"), level == _PHILIPS_TECHNICAL)

    def _replace_pds_list(self, message: MonitorMessage, rows: Iterable[Segment]) -> None:
        technical = _PDS_TECHNICAL[message.pds_kind]
        self._active = {key: alarm for key, alarm in self._active.items() if alarm.technical != technical}
        for row in rows:
            if priority := _PDS_PRIORITIES.get(row.text(3)):
                key = f"{message.pds_kind}-{row.text(5)}"
                text = message.readable(row.text(5, 2)).strip("* ") or f"alarm {row.text(5)}"
                self._active[key] = Alarm(key, text, priority, technical)

    def _apply_change(self, message: MonitorMessage, rows: Iterable[Segment]) -> None:
        """Apply one ORU^R40 report. The fifth number of OBX-4 is 1 for the event and 2 for its source."""
        facets = {parts[4]: row for row in rows if len(parts := row.field(4).split(".")) == 5}
        if not (event := facets.get("1")):
            return
        source = facets.get("2", Segment())
        attributes = {row.text(3): row.text(5) for row in facets.values()}
        if event.text(3) == _ANY_ALARM:
            code, text = event.text(5), event.text(5, 9) or event.text(5, 2)
        else:
            code, text = event.text(3), event.encoding.unescape(event.field(5)) or event.text(3, 2)
        measured = source.field(2) == "NM"
        key = f"{code}-{source.text(3 if measured else 5)}".strip("-")
        if attributes.get(_STATE) == "inactive" or attributes.get(_PHASE) in ("end", "reset"):
            self._active.pop(key, None)
        elif attributes.get(_PHASE) != "tpoint":
            marks = [attributes.get(_PRIORITY, ""), attributes.get(_TYPE, ""), *sorted(flags(event))]
            self._active[key] = Alarm(
                key=key,
                text=message.readable(text) or f"alarm {code}",
                priority=next((_PRIORITIES[mark] for mark in marks if mark in _PRIORITIES), "medium"),
                technical="ST" in marks,
                code=_EVENTS.get(code),
                channel=codes.term(message, source).channel if measured else None,
            )
