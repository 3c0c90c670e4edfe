"""Keeps one device entry to one monitor, although a central station can send a whole ward down one connection."""

import re

from adapter.driver import Fault
from device_drivers.hl7_monitor.framing import Message, Report

_OTHER_BED = Fault("message about another bed")
MIXED = Fault("more than one bed or monitor; set monitor_bed")


def bed_name(place: str) -> str:
    """Unit, room and bed of a PV1-3. Mindray PDS has `unit&bed` in the third, followed by its network address."""
    parts = ("^".join(component.split("&")[:2]) for component in place.split("^")[:3])
    return re.sub(r"\s*\^\s*", "^", "^".join(parts)).strip("^ ").casefold()


class Origin:
    """Without a configured bed there is no telling which of two is the right one, so a second stops both."""

    def __init__(self, bed: str | None) -> None:
        self._bed = bed and bed_name(bed.replace("&", "^"))
        self._pds_place = ""
        self._first: dict[str, str] = {}
        self._mixed = False

    def select(self, message: Message) -> tuple[list[Report], Fault | None]:
        """The reports that are about our monitor, and why any other was left out."""
        if message.is_pds:
            # Only the patient message names the bed, and it holds for those that follow.
            self._pds_place = next((report.place for report in message.reports if report.place), self._pds_place)
            reports = [Report(self._pds_place, report.request, report.rows) for report in message.reports]
        else:
            reports = [report for report in message.reports if report.rows or report.place]
        if self._bed:
            ours = [report for report in reports if bed_name(report.place) == self._bed]
            return ours, _OTHER_BED if len(ours) < len(reports) else None
        for report in reports:
            for trait, value in _traits(message, report).items():
                self._mixed |= self._first.setdefault(trait, value) != value
        return ([], MIXED) if self._mixed else (reports, None)


def _traits(message: Message, report: Report) -> dict[str, str]:
    """Whatever tells one monitor from another."""
    if message.is_pds:
        return {"bed": bed_name(report.place)} if report.place else {}
    traits = {"bed": bed_name(report.place), "sender": message.header.field(3)}
    address = "".join(report.place.split("^")[3:4])
    equipment = next((row.field(18) for row in report.rows if row.field(18)), "")
    return traits | {trait: value for trait, value in (("address", address), ("equipment", equipment)) if value}
