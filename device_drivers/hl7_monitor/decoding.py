"""Turns the OBX rows of a monitor's reports into readings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from adapter.driver import Fault, Readings, Value
from adapter.driver.hl7 import Hl7Error, Segment
from device_drivers.hl7_monitor import codes, cuff
from device_drivers.hl7_monitor.alarms import is_philips_alarm
from device_drivers.hl7_monitor.messages import MonitorMessage, Report, flags, time_in
from device_drivers.multiparameter.terms import UNSTATED, Term, numerics

_NUMBER = re.compile(r"[-+]?([0-9]{1,12}\.?[0-9]*|\.[0-9]+)")
_NO_VALUE = (-100, -1000, -999, -99.9)
_INVALID_FLAGS = {"INV", "NAV", "QUES", "CAL"}
_VALID_STATUSES = ("", "F", "R", "P", "C", "S", "U")
_CODED_TYPES = ("CE", "CWE", "CNE")
_TEXT_TYPES = ("ST", "TX", *_CODED_TYPES)
_PDS_SETTING = re.compile(r"[2-9]\d{3}|\d{5,}")
_SPOT_CHECK = re.compile(r"spot[ _-]?check", re.IGNORECASE)
PDS_SETTINGS = Fault("Mindray PDS settings or waveforms, which are not read")


class Observation(NamedTuple):
    term: Term
    value: Value | None
    unit: str
    time: datetime | None
    time_in_row: bool
    """The time is from OBX-14, and not from OBR-7."""
    episodic: bool
    spot: bool
    """It is part of a spot check, whose time is always its own."""
    operator: str


def number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def observations(message: MonitorMessage, report: Report, all_are_spot: bool) -> Iterator[Observation | Fault]:
    """The values in a report. Raises Hl7Error for a spot check that does not say when it was taken."""
    if any(row.field(2) == "NA" for row in report.rows):
        return  # beside a waveform, the numbers are its rate and resolution
    spot = all_are_spot or bool(_SPOT_CHECK.search(report.request.field(4)))
    found: list[Observation] = []
    for row in report.rows:
        if message.is_pds and _PDS_SETTING.fullmatch(row.text(3)):
            yield PDS_SETTINGS
        elif _is_numeric(row) or (row.field(2) in _TEXT_TYPES and row.field(5) and not is_philips_alarm(row)):
            if _is_numeric(row) and re.search(r"\d", row.field(5)) and number(row.field(5)) is None:
                yield Fault("a number that is not written as HL7 demands")
            try:
                found.append(_observation(message, report, row, spot))
            except Hl7Error as error:
                yield Fault(str(error))
        elif row.field(5) and not is_philips_alarm(row):
            yield Fault("a value of a type that is not read")
    found = _with_one_cuff_time(found)
    if spot and any(each.time is None for each in found):
        raise Hl7Error("a spot check without its time in OBX-14 or OBR-7")
    operators = {each.operator for each in found} - {""}
    # Many monitors name the nurse in one row only.
    yield from (each._replace(operator=min(operators)) for each in found) if len(operators) == 1 else found


def readings(found: Sequence[Observation], sent: datetime | None, demo: bool) -> Iterator[Readings]:
    """One for the live values of each time, and one for each single measurement."""
    live = (each for each in found if not (each.episodic or each.spot or isinstance(each.value, str)))
    live_times = {time for each in live if (time := each.time or sent)}
    groups: dict[tuple[bool, datetime | None, str], list[Observation]] = {}
    for each in found:
        groups.setdefault((each.episodic or each.spot, each.time, each.operator), []).append(each)
    for (episodic, time, operator), group in groups.items():
        named = numerics((each.term, each.value, each.unit) for each in group)
        in_row = any(each.time_in_row for each in group)
        if time and (group[0].spot or (episodic and cuff.is_own_time(time, in_row, live_times, sent))):
            dated = named.readings(sent, measured=time, demo=demo)
        else:
            dated = named.readings(time or sent, demo=demo)
        yield replace(dated, operator=operator or None)


def _observation(message: MonitorMessage, report: Report, row: Segment, spot: bool) -> Observation:
    term, row_time = codes.term(message, row), time_in(row, 14)
    return Observation(
        term=term,
        value=_value(message, row),
        unit=codes.unit(row) or term.unit or UNSTATED if _is_numeric(row) else "1",
        time=row_time or time_in(report.request, 7),
        time_in_row=row_time is not None,
        episodic=term.episodic or "APERIODIC" in (row.field(13), row.text(17, 2)),
        spot=spot,
        operator=message.readable(row.text(16)),
    )


def _with_one_cuff_time(found: Iterable[Observation]) -> list[Observation]:
    """Give all parts of a cuff result one time, where the monitor has dated only some, or each by its own second."""
    found = list(found)
    dated = [each.time for each in found if _is_cuff(each) and each.time_in_row and each.time]
    if not dated or any(cuff.apart(dated[0], time) > cuff.SAME_MOMENT for time in dated):
        return found
    return [each._replace(time=dated[0], time_in_row=True) if _is_cuff(each) else each for each in found]


def _is_cuff(observation: Observation) -> bool:
    return observation.term.channel.startswith("nibp_")


def _is_numeric(row: Segment) -> bool:
    return row.field(2) == "NM" or (not row.field(2) and bool(flags(row) & _INVALID_FLAGS))


def _value(message: MonitorMessage, row: Segment) -> Value | None:
    if row.field(11) not in _VALID_STATUSES or flags(row) & _INVALID_FLAGS:
        return None
    if _is_numeric(row):
        value = number(row.field(5))
        return None if value in _NO_VALUE else value
    text = row.text(5, 2) or row.text(5) if row.field(2) in _CODED_TYPES else row.encoding.unescape(row.field(5))
    if not message.readable(text):
        raise Hl7Error("a text that is not in the character set of MSH-18 or the option charset")
    return text
