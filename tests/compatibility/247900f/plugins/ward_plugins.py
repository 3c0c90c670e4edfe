"""A site's plug-ins, written against the release's documented names. The device is made up."""

import re
from dataclasses import replace
from zoneinfo import ZoneInfo

from adapter import Alert, AlertEmitter, ChainedEvaluationFunction, Emitter, VitalsEmitter
from adapter.driver import (
    Alarm,
    Alarms,
    Driver,
    Duration,
    Fault,
    Identity,
    Line,
    Readings,
    Section,
    Send,
    Simulator,
    Splitter,
    Waveform,
    Zone,
)


def frame(time_ms, hr):
    body = b"%d,%d" % (time_ms, hr)
    return b"$%s*%02X\n" % (body, sum(body) % 256)


class MeterOptions(Section):
    every: Duration = 1000
    zone: Zone = ZoneInfo("UTC")


class MeterSimulator(Simulator[MeterOptions]):
    _due_ms = None

    def on_bytes(self, data, now_ms):
        if data == b"GO\n":
            self._due_ms = now_ms
        else:
            self.complaints.append("unknown command")
        return ()

    def on_tick(self, now_ms):
        if self._due_ms is not None and now_ms >= self._due_ms:
            self._due_ms = now_ms + self.options.every
            yield frame(int(self.started.timestamp() * 1000) + now_ms, self.source(now_ms)["hr"])


class Meter(Driver[MeterOptions]):
    Options = MeterOptions
    line = Line(baud=4800, bits=7, parity="even", stop_bits=2, rtscts=False)
    default_clock = "device"
    silent_after_ms = 0
    simulator = MeterSimulator

    def __init__(self, options, *, listen_only=False, datagrams=False):
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._lines = Splitter(64, b"\n")

    def on_open(self, now_ms):
        return [Send(b"GO\n", after_store=False)]

    def on_message(self, payload, levels, now_ms):
        yield Identity(serial=f"SN{levels['bed']}", model="Meter")
        yield from self.on_bytes(payload, now_ms)

    def on_bytes(self, data, now_ms):
        for line in self._lines.feed(data):
            yield from [line] if isinstance(line, Fault) else self._decode(line)

    def _decode(self, line):
        found = re.fullmatch(rb"\$(\d+),(\d+)\*..", line)
        if not found or frame(int(found[1]), int(found[2])) != line + b"\n":
            yield Fault("bad frame")
            return
        time, hr = int(found[1]), float(found[2])
        yield Readings({"hr": hr, "temp": 98.6, "rr": None}, {"temp": "degF"}, time, None, False, False, "", None)
        yield Waveform("pleth", [0.0, 1.0, None], 50, None, time, False, None)
        yield Alarms([Alarm("fast", "Rate high", "high", False, None, "hr")] if hr > 130 else [], time)


class DescribedVitals(VitalsEmitter):
    """Writes what it can see into the bed's name, so that the message shows it."""

    def batch(self, external_ids, context):
        records = {record.external_id: record for record in context.records(external_ids)}
        for vitals in super().batch(external_ids, context):
            record, first = records[vitals.external_id], vitals.observations[0]
            seen = (
                *(record.device, record.bed == vitals.bed, record.time_ms, bool(record.patient)),
                *(vitals.device.name, vitals.patient and vitals.patient.id, vitals.time_ms),
                *(first.channel.name, float(first.value), first.unit.ucum, float(record.body.values["hr"])),
                context.config.min_interval,
            )
            yield replace(vitals, bed=f"{vitals.bed}^{' '.join(map(str, seen))}")


class DescribedAlerts(Emitter):
    def supports(self):
        return Alert

    def run(self, external_id, context):
        alert = AlertEmitter().run(external_id, context)
        event = alert.event
        seen = (event.rule, event.phase, event.priority, event.text, event.technical, event.alert_id)
        return replace(alert, bed=f"{alert.bed}^{' '.join(map(str, seen))}")


class Rise:
    def __init__(self, by):
        self.by, self.lowest = by, float("inf")

    def evaluate(self, context):
        if (hr := context.values.get("hr")) is not None:
            self.lowest = min(self.lowest, hr)
            if hr - self.lowest >= self.by:
                context.collect(context.time_ms)


def rise_twice(by):
    return ChainedEvaluationFunction(
        states=[(lambda: Rise(by), None), (lambda: Rise(by), 60_000)],
        overall_timeout_ms=120_000,
        on_complete=lambda events, context: context.collect(events),
        on_error=lambda events, error, context: None,
    )
