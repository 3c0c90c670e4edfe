"""The monitor's own alarms: whole lists from Mindray PDS, and single changes in ORU^R40."""

from collections.abc import Iterable

from adapter.driver import Alarm, Alarms, Priority, shipped_table
from device_drivers.hl7_monitor import codes
from device_drivers.hl7_monitor.framing import Message, Report, Segment

_PDS_TECHNICAL = {"54": False, "56": True}
_PDS_PRIORITIES: dict[str, Priority] = {"1": "high", "2": "medium", "3": "low", "4": "low"}
_PRIORITIES: dict[str, Priority] = {"PH": "high", "PM": "medium", "PL": "low", "PN": "low"}
_EVENTS = {row["mdc"]: row["mdc_refid"] for row in shipped_table("events.csv")}
_ANY_ALARM, _PHASE, _STATE, _PRIORITY, _TYPE = "196616", "68481", "68482", "68484", "68485"
_MOST_ALARMS = 128


def is_about_alarms(message: Message) -> bool:
    return message.kind in _PDS_TECHNICAL if message.is_pds else message.header.component(9, 2) == "R40"


class ActiveAlarms:
    def __init__(self) -> None:
        self._active: dict[str, Alarm] = {}

    def update(self, message: Message, reports: Iterable[Report]) -> Alarms:
        if message.is_pds:
            self._replace_list(message, [row for report in reports for row in report.rows])
        else:
            for report in reports:
                self._apply_change(message, report.rows)
        self._active = dict(list(self._active.items())[-_MOST_ALARMS:])
        return Alarms(list(self._active.values()), message.header.time(7))

    def _replace_list(self, message: Message, rows: Iterable[Segment]) -> None:
        technical = _PDS_TECHNICAL[message.kind]
        self._active = {key: alarm for key, alarm in self._active.items() if alarm.technical != technical}
        for row in rows:
            if priority := _PDS_PRIORITIES.get(row.component(3)):
                key = f"{message.kind}-{row.component(5)}"
                text = message.text(row.component(5, 2)).strip("* ") or f"alarm {row.component(5)}"
                self._active[key] = Alarm(key, text, priority, technical)

    def _apply_change(self, message: Message, rows: Iterable[Segment]) -> None:
        """The fifth number of OBX-4 is 1 for the event, 2 for its source, and more for its attributes."""
        facets = {parts[4]: row for row in rows if len(parts := row.field(4).split(".")) == 5}
        if not (event := facets.get("1")):
            return
        source = facets.get("2", Segment())
        attributes = {row.component(3): row.component(5) for row in facets.values()}
        if event.component(3) == _ANY_ALARM:
            code, text = event.component(5), event.component(5, 9) or event.component(5, 2)
        else:
            code, text = event.component(3), event.field(5) or event.component(3, 2)
        measured = source.field(2) == "NM"
        key = f"{code}-{source.component(3 if measured else 5)}".strip("-")
        if attributes.get(_STATE) == "inactive" or attributes.get(_PHASE) in ("end", "reset"):
            self._active.pop(key, None)
        elif attributes.get(_PHASE) != "tpoint":
            marks = [attributes.get(_PRIORITY, ""), attributes.get(_TYPE, ""), *sorted(event.flags(8))]
            self._active[key] = Alarm(
                key=key,
                text=message.text(text) or f"alarm {code}",
                priority=next((_PRIORITIES[mark] for mark in marks if mark in _PRIORITIES), "medium"),
                technical="ST" in marks,
                code=_EVENTS.get(code),
                channel=codes.term(message, source).channel if measured else None,
            )
