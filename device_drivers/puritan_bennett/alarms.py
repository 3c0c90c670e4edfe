"""The alarms in a reply."""

from collections.abc import Iterator

from adapter.driver import Alarm, Alarms, Fault, Priority, shipped_table
from device_drivers.puritan_bennett.framing import LAST_FIELD, Layout, Reply

ALARM_FIELDS: dict[Layout, dict[int, dict[str, str]]] = {
    layout: {
        int(number): row
        for row in shipped_table("devices/puritan-bennett-alarms.csv")
        for number in row[layout].split()
    }
    for layout in LAST_FIELD
}

_PRIORITIES: dict[str, Priority] = {"LOW": "low", "MEDIUM": "medium", "ALARM": "medium", "HIGH": "high"}
"""The words of an active alarm, in rising order. The reply to SNDA has only `ALARM`."""
_INACTIVE = ("", "NORMAL", "RESET")
_FIRST_ALARM_FIELD: dict[Layout, int] = {layout: min(fields) for layout, fields in ALARM_FIELDS.items()}


class AlarmReader:
    """Reads one connection's replies. An alarm whose field cannot be read stays as it was."""

    def __init__(self) -> None:
        self._active: dict[tuple[Layout, int], Alarm] = {}

    def read(self, reply: Reply) -> Iterator[Alarms | Fault]:
        active: dict[tuple[Layout, int], Alarm] = {}
        for number, word in reply.fields.items():
            place = reply.layout, number
            if word in _PRIORITIES and number >= _FIRST_ALARM_FIELD[reply.layout]:
                active[place] = _alarm(*place, _PRIORITIES[word])
            elif word not in _INACTIVE and number in ALARM_FIELDS[reply.layout]:
                yield Fault("unreadable alarm state")
                if place in self._active:
                    active[place] = self._active[place]
        self._active = active
        # Where several fields give one alarm, the highest priority comes last and stays.
        rising = sorted(active.values(), key=lambda alarm: list(_PRIORITIES.values()).index(alarm.priority))
        yield Alarms(list({alarm.key: alarm for alarm in rising}.values()))


def _alarm(layout: Layout, number: int, priority: Priority) -> Alarm:
    if not (row := ALARM_FIELDS[layout].get(number)):
        return Alarm(f"{layout}-{number}", f"Ventilator alarm in field {number}", priority)
    return Alarm(
        row["key"], row["text"], priority, bool(row["technical"]), row["event"] or None, row["channel"] or None
    )
