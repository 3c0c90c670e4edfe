"""Decides which monitor each report is from, since a central station can send a whole ward down one connection."""

import re
from dataclasses import dataclass, field

from adapter.driver import Fault
from adapter.driver.hl7 import Segment
from device_drivers.hl7_monitor.alarms import ActiveAlarms
from device_drivers.hl7_monitor.cuff import PdsCuffClock
from device_drivers.hl7_monitor.messages import MonitorMessage, Report
from device_drivers.hl7_monitor.options import FIELD_NAME, Hl7MonitorOptions

OTHER_BED = Fault("message about another bed")
MOST_MONITORS = 1000
"""On one connection. Past this, the state of the one that has been silent longest is forgotten."""
_LONGEST_ID = 64


@dataclass
class Monitor:
    """What the driver remembers of one monitor."""

    id: str | None
    """The text in `device_field`, if that is set."""
    alarms: ActiveAlarms = field(default_factory=ActiveAlarms)
    cuff_clock: PdsCuffClock = field(default_factory=PdsCuffClock)
    traits: dict[str, str] = field(default_factory=dict)
    """The bed, sender and so on of its first report."""
    is_mixed: bool = False
    """A later report had other traits. There is no telling which of the two is right, so both are refused."""


class Origins:
    def __init__(self, options: Hl7MonitorOptions) -> None:
        self._bed = options.monitor_bed and bed_name(options.monitor_bed.replace("&", "^"))
        self._field = options.device_field
        self._monitors: dict[str | None, Monitor] = {}

    def monitor_of(self, message: MonitorMessage, report: Report, patient_from: str) -> Monitor | Fault:
        """The monitor that a report is from, or why the report is not to be used."""
        if self._bed and bed_name(report.place) != self._bed:
            return OTHER_BED
        device = _device_id(message, report, self._field) if self._field else None
        if isinstance(device, Fault):
            return device
        monitor = self._monitors.pop(device) if device in self._monitors else Monitor(device)
        self._monitors[device] = monitor  # last, as the most recently heard
        if len(self._monitors) > MOST_MONITORS:
            del self._monitors[next(iter(self._monitors))]
        for trait, value in self._traits(message, report, patient_from).items():
            monitor.is_mixed |= monitor.traits.setdefault(trait, value) != value
        if not monitor.is_mixed:
            return monitor
        if self._field:
            return Fault("more than one bed under one id; set device_field to a field that tells them apart", device)
        return Fault("more than one bed or monitor; set monitor_bed")

    def _traits(self, message: MonitorMessage, report: Report, patient_from: str) -> dict[str, str]:
        """What must stay the same in one monitor's reports, if none is to be charted to the wrong patient."""
        if self._bed or patient_from == "reading":
            return {}
        traits = {}
        if patient_from == "bed" and (report.place or not message.is_pds):
            traits["bed"] = bed_name(report.place)
        if self._field or message.is_pds:
            return traits
        address = report.visit.text(3, 4) if patient_from == "bed" else ""
        equipment = next((row.field(18) for row in report.rows if row.field(18)), "")
        optional = {trait: value for trait, value in (("address", address), ("equipment", equipment)) if value}
        return traits | optional | {"sender": message.header.field(3)}


def bed_name(place: str) -> str:
    """Unit, room and bed of a PV1-3. Mindray PDS has `unit&bed` in the third, followed by its network address."""
    parts = ("^".join(component.split("&")[:2]) for component in place.split("^")[:3])
    return re.sub(r"\s*\^\s*", "^", "^".join(parts)).strip("^ ").casefold()


def _device_id(message: MonitorMessage, report: Report, name: str) -> str | Fault:
    match = FIELD_NAME.fullmatch(name)
    assert match
    number, component, subcomponent = (int(part or 0) for part in match.groups()[1:])
    # The first subcomponent of a PDS bed is its unit, which every bed shares.
    subcomponent = subcomponent or (2 if message.is_pds and (match[1], number) == ("PV1", 3) else 1)
    segments = [message.header, report.patient, report.visit, report.order, report.request, *report.rows]
    ids = {_text(each, number, component, subcomponent) for each in segments if each.name == match[1]} - {""}
    if len(ids) != 1:
        return Fault(f"{'more than one' if ids else 'no'} device id in {name}")
    device = ids.pop()
    return device if len(device) <= _LONGEST_ID and message.readable(device) else Fault(f"unreadable id in {name}")


def _text(segment: Segment, number: int, component: int, subcomponent: int) -> str:
    """One component, or with 0 all of the field's components."""
    field = segment.first(number)
    positions = [component] if component else range(1, min(len(field.components()), _LONGEST_ID) + 1)
    return "^".join(field.text(position, subcomponent) for position in positions).strip("^")
