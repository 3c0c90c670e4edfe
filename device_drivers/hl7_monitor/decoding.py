"""Numerics and waveforms."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple

from adapter.driver import Fault, Readings, Waveform
from device_drivers.hl7_monitor import codes
from device_drivers.hl7_monitor.codes import Term
from device_drivers.hl7_monitor.framing import Message, Report, Segment, Unreadable
from device_drivers.multiparameter.naming import name_in_unit

_NUMBER = re.compile(r"[-+]?([0-9]{1,12}\.?[0-9]*|\.[0-9]+)")
_NO_VALUE = (-100, -1000, -999, -99.9)
_INVALID_FLAGS = {"INV", "NAV", "QUES", "CAL"}
_VALID_STATUSES = ("", "F", "R", "P", "C", "S", "U")
_NO_SAMPLE = 32767
_HERTZ = ("264640", "264608")
_PDS_VALUE_KINDS = ("103", "204", "503")
_PDS_SETTING = re.compile(r"[2-9]\d{3}|\d{5,}")
_UNSTATED = "unstated"
"""No such unit exists, so a pressure or temperature without one is refused."""


class Observation(NamedTuple):
    term: Term
    value: float | None
    unit: str
    episodic: bool
    time: datetime | None


def number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def observations(message: Message, reports: Iterable[Report]) -> Iterator[Observation | Fault]:
    if message.is_pds and message.kind not in _PDS_VALUE_KINDS:
        return
    for report in reports:
        # Beside a waveform, the numbers are its rate and resolution.
        if any(row.field(2) == "NA" for row in report.rows):
            continue
        rows = [(row, codes.term(message, row)) for row in report.rows if _is_numeric(message, row)]
        only_episodic = all(_is_episodic(row, term) for row, term in rows)
        for row, term in rows:
            episodic = _is_episodic(row, term)
            try:
                # A time that a cuff result shares with live values would make each repeat of it look new.
                time = row.time(14) or (report.request.time(7) if only_episodic or not episodic else None)
            except Unreadable as error:
                yield Fault(str(error))
            else:
                yield Observation(term, _value(row), codes.unit(row) or term.unit or _UNSTATED, episodic, time)


def readings(found: Iterable[Observation], sent: datetime | None, demo: bool) -> Iterator[Readings]:
    """One for the live values of each time, and one for each single measurement."""
    groups: dict[tuple[bool, datetime | None], list[Observation]] = {}
    for observation in found:
        groups.setdefault((observation.episodic, observation.time), []).append(observation)
    for (episodic, time), group in groups.items():
        values: dict[str, float | None] = {}
        units = {}
        for term, value, unit, *_ in sorted(group, key=lambda observation: observation.term.rank):
            channel = next(name for name in _names(term, unit) if name and name not in values)
            values[channel], units[channel] = value, unit
        if episodic:
            yield Readings(values, units, time=sent, measured=time, demo=demo)
        else:
            yield Readings(values, units, time=time or sent, demo=demo)


def waveforms(message: Message, report: Report) -> Iterator[Waveform | Fault]:
    """Each NA row is followed by rows that describe it."""
    curves: list[tuple[Segment, dict[str, Segment]]] = []
    for row in report.rows:
        if row.field(2) == "NA":
            curves.append((row, {}))
        elif curves:
            # These attributes have no agreed numbers, only names.
            curves[-1][1][row.component(3, 2)] = row
    for row, attributes in curves:
        rate, resolution, marker = (
            attributes.get(name, Segment()) for name in ("MDC_ATTR_SAMP_RATE", "MDC_ATTR_NU_MSMT_RES", "MDC_EVT_INOP")
        )
        rate_hz, step = number(rate.field(5)), number(resolution.field(5))
        if not rate_hz or rate_hz < 1 or rate.component(6) not in _HERTZ or not step:
            yield Fault("waveform without rate or resolution")
            continue
        invalid = (None, _NO_SAMPLE, number(marker.field(5)))
        samples = [None if level in invalid else (level or 0) * step for level in map(number, row.field(5).split("^"))]
        first = report.request.time(7)
        last = first and first + timedelta(seconds=(len(samples) - 1) / rate_hz)
        unit = codes.unit(resolution) or codes.unit(row) or _UNSTATED
        yield Waveform(codes.term(message, row).channel, samples, rate_hz, unit, last, message.is_demo)


def _is_numeric(message: Message, row: Segment) -> bool:
    if message.is_pds and _PDS_SETTING.fullmatch(row.component(3)):
        return False
    return row.field(2) == "NM" or (not row.field(2) and bool(row.flags(8) & _INVALID_FLAGS))


def _is_episodic(row: Segment, term: Term) -> bool:
    return term.episodic or "APERIODIC" in (row.field(13), row.component(17, 2))


def _value(row: Segment) -> float | None:
    value = number(row.field(5))
    valid = row.field(11) in _VALID_STATUSES and not row.flags(8) & _INVALID_FLAGS and value not in _NO_VALUE
    return value if valid else None


def _names(term: Term, unit: str) -> Iterator[str]:
    yield from (name_in_unit(term.channel, unit), term.otherwise)
    # Not `mdc:1234_2`, which the catalogue would read as the code 12342.
    yield from (f"{term.channel.replace(':', '_')}_{n}" for n in count(2))
