"""The `sdc` driver: it turns a provider's reports into readings, waveforms and alarms."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from adapter.driver import (
    Alarm,
    Alarms,
    Driver,
    Fault,
    Identity,
    Output,
    PatientId,
    Priority,
    Readings,
    Section,
    Splitter,
    Waveform,
    shipped_table,
)
from device_drivers.multiparameter import terms
from device_drivers.multiparameter.naming import alarm_text
from device_drivers.sdc.metrics import MOST_METRICS, Metrics, term_of, unit_of
from device_drivers.sdc.report import AlertCondition, Metric, PatientContext, Report
from device_drivers.sdc.simulator import SdcSimulator

LONGEST_REPORT = 256 * 1024
"""Of a line in a file. The link hands over whole reports."""
_TOGETHER_S = 1
"""Values whose times are this close were determined together."""
_CUFF = ("nibp_sys", "nibp_dia", "nibp_mean")
_PRIORITIES: dict[str, Priority] = {"Hi": "high", "Me": "medium", "Lo": "low", "None": "low"}
_EVENTS = {row["mdc"]: row["mdc_refid"] for row in shipped_table("events.csv")}
_decode = msgspec.json.Decoder(Report).decode

_Group = dict[str, Metric]
"""Metrics by channel."""


class Sdc(Driver[Section]):
    default_clock = "device"
    simulator = SdcSimulator

    def __init__(self, options: Section, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._lines = Splitter(LONGEST_REPORT)
        self._metrics = Metrics()

    def possible_channels(self) -> set[str]:
        return terms.possible_channels("mdc")

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[Output]:
        """Decode one report from the link, or each line of a file."""
        for line in [data] if self.datagrams else self._lines.feed(data):
            yield from [line] if isinstance(line, Fault) else self.on_message(line, {}, now_ms)

    def on_message(self, payload: bytes, levels: Mapping[str, str], now_ms: int) -> Iterator[Output]:
        try:
            report = _decode(payload)
        except (ValueError, RecursionError):
            yield Fault("not an SDC report")
            return
        if report.loaded:
            self._metrics = Metrics()
        numerics = [metric for metric in report.metrics if metric.sample_period is None]
        if len(self._metrics.by_handle.keys() | {metric.handle for metric in numerics}) > MOST_METRICS:
            yield Fault(f"more than {MOST_METRICS} metrics")
            return
        self._metrics.update(numerics)
        if report.identity:
            yield Identity(report.identity.serial, report.identity.model)
        # The last patient stays in the list, as disassociated.
        patients = [each for each in report.patients if each.association == "Assoc"]
        if len({patient.ids for patient in patients}) > 1:
            yield Fault("more than one associated patient")
            return
        patient = next((each for each in patients if each.validated), PatientContext())
        yield from self._readings(numerics, patient, report.loaded) if numerics else ()
        yield from (_waveform(each, patient) for each in report.metrics if each.sample_period and each.samples)
        if report.alerts is not None:
            yield Alarms(self._alarms(report.alerts), patient=_ids(patient))

    def _readings(self, changed: Sequence[Metric], patient: PatientContext, loaded: bool) -> Iterator[Readings]:
        """The readings in a report. Of what was loaded, only single measurements with their own times are of use."""
        handles, channels = {metric.handle for metric in changed}, self._metrics.channels()
        live: _Group = {}
        single: dict[str, _Group] = {}
        for name, metric in channels.items():
            if metric.handle not in handles or metric.category == "Set":
                continue
            if metric.availability == "Intr" and metric.time is not None:
                single.setdefault("cuff" if name in _CUFF else name, {})[name] = metric
            elif not loaded:
                live[name] = metric
        for group in (together for each in single.values() for together in _by_time(each)):
            first = min(metric.time or 0 for metric in group.values())
            was_this_patient = first >= patient.since if patient.since else not loaded
            yield _readings(group, measured=round(first * 1000), patient=_ids(patient) if was_this_patient else None)
        if loaded:
            return
        # A provider sends a setting only when it changes, so the present ones go with each set of live values.
        settings = {name: metric for name, metric in channels.items() if metric.category == "Set"}
        groups = _by_time(live) or [{}] * any(metric.handle in handles for metric in settings.values())
        for group in groups:
            last = max((metric.time or 0 for metric in group.values() or changed), default=0)
            named = _ids(patient) if not (last and patient.since) or last >= patient.since else None
            with_settings = group | settings if group is groups[-1] else group
            yield _readings(with_settings, time=round(last * 1000) or None, patient=named)

    def _alarms(self, conditions: Sequence[AlertCondition]) -> list[Alarm]:
        sources = {metric.handle: name for name, metric in self._metrics.channels().items()}
        return [
            Alarm(
                key=each.handle,
                text=alarm_text(each.text[:200]) or f"alarm {each.type.code}".strip(),
                priority=_PRIORITIES.get(each.priority, "medium"),
                technical=each.kind == "Tec",
                code=_EVENTS.get(each.type.code) if each.type.is_mdc else None,
                channel=next((sources[handle] for handle in each.sources if handle in sources), None),
            )
            for each in conditions
            if each.operating_mode == "Nml" and "Off" not in each.activations
        ]


def _by_time(metrics: _Group) -> list[_Group]:
    groups: list[_Group] = []
    start = -float("inf")
    for name, metric in sorted(metrics.items(), key=lambda item: item[1].time or 0):
        if (metric.time or 0) - start > _TOGETHER_S:
            groups.append({})
            start = metric.time or 0
        groups[-1][name] = metric
    return groups


def _readings(
    group: _Group, patient: Sequence[PatientId] | None, time: int | None = None, measured: int | None = None
) -> Readings:
    values = {name: metric.value if metric.is_valid else None for name, metric in group.items()}
    units = {name: unit_of(metric) for name, metric in group.items()}
    demo = any(metric.is_demo for metric in group.values())
    return Readings(values, units, time, measured, demo=demo, patient=patient)


def _waveform(metric: Metric, patient: PatientContext) -> Waveform:
    period = metric.sample_period or 1
    samples = [sample if metric.is_valid else None for sample in metric.samples]
    last = None if metric.time is None else round((metric.time + period * (len(samples) - 1)) * 1000)
    channel = term_of(metric).channel
    return Waveform(channel, samples, 1 / period, unit_of(metric), last, metric.is_demo, patient=_ids(patient))


def _ids(patient: PatientContext) -> tuple[PatientId, ...] | None:
    return tuple(PatientId(each.extension, each.root) for each in patient.ids if each.extension) or None
