"""Turns the NA rows of a report into waveforms."""

from collections.abc import Iterator
from datetime import timedelta

from adapter.driver import Fault, Waveform
from adapter.driver.hl7 import Segment
from device_drivers.hl7_monitor import codes
from device_drivers.hl7_monitor.decoding import number
from device_drivers.hl7_monitor.messages import MonitorMessage, Report, time_in
from device_drivers.multiparameter.terms import UNSTATED

_NO_SAMPLE = 32767
_HERTZ = ("264640", "264608")


def waveforms(message: MonitorMessage, report: Report, demo: bool) -> Iterator[Waveform | Fault]:
    """The waveforms in a report. Each NA row is followed by rows that describe it."""
    curves: list[tuple[Segment, dict[str, Segment]]] = []
    for row in report.rows:
        if row.field(2) == "NA":
            curves.append((row, {}))
        elif curves:
            # These attributes have no agreed numbers, only names.
            curves[-1][1][row.text(3, 2)] = row
    if curves and any(row.field(2) == "NM" for row in report.rows[: report.rows.index(curves[0][0])]):
        yield Fault("a number before a waveform in its report")
    for row, attributes in curves:
        rate, resolution, marker = (
            attributes.get(name, Segment()) for name in ("MDC_ATTR_SAMP_RATE", "MDC_ATTR_NU_MSMT_RES", "MDC_EVT_INOP")
        )
        rate_hz, step = number(rate.field(5)), number(resolution.field(5))
        if not rate_hz or rate_hz < 1 or rate.text(6) not in _HERTZ or not step:
            yield Fault("waveform without rate or resolution")
            continue
        invalid = (None, _NO_SAMPLE, number(marker.field(5)))
        levels = map(number, row.first(5).components())
        samples = [None if level in invalid else (level or 0) * step for level in levels]
        first = time_in(report.request, 7)
        last = first and first + timedelta(seconds=(len(samples) - 1) / rate_hz)
        unit = codes.unit(resolution) or codes.unit(row) or UNSTATED
        yield Waveform(codes.term(message, row).channel, samples, rate_hz, unit, last, demo)
