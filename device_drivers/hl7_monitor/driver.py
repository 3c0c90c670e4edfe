"""The `hl7-monitor` driver: it sorts each message's reports by monitor and patient, decodes them, and answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from adapter.driver import Alarms, Driver, Fault, Output, PatientId, Readings, Send, Waveform
from adapter.driver.hl7 import Deframer, FrameError, Hl7Error, Segment, TooManySegments, parse
from device_drivers.hl7_monitor import decoding
from device_drivers.hl7_monitor.alarms import is_about_alarms
from device_drivers.hl7_monitor.conversation import PdsConversation, answer
from device_drivers.hl7_monitor.decoding import PDS_SETTINGS, Observation
from device_drivers.hl7_monitor.messages import ANY_BYTES, LONGEST_MESSAGE, MonitorMessage, Report, time_in
from device_drivers.hl7_monitor.options import Hl7MonitorOptions
from device_drivers.hl7_monitor.origin import OTHER_BED, Monitor, Origins
from device_drivers.hl7_monitor.simulator import Hl7MonitorSimulator
from device_drivers.hl7_monitor.waveforms import waveforms
from device_drivers.multiparameter import terms

_GATHER_MS = 200
"""Mindray PDS sends a message for each module. Those that arrive within this are one set of values."""
_MOST_GATHERED = 256
_STATUS_FIELD = 11
_PDS_PATIENT, _PDS_KEEP_ALIVE, _PDS_LIVE, _PDS_CUFF = "103", "106", "204", "503"


@dataclass
class _Subject:
    """The reports in one message that are from one monitor and about one patient."""

    monitor: Monitor
    patient: tuple[PatientId, ...] | None
    reports: list[Report] = field(default_factory=list)


class Hl7Monitor(Driver[Hl7MonitorOptions]):
    Options = Hl7MonitorOptions
    default_clock = "device"
    silent_after_ms = 150_000  # many report once a minute
    simulator = Hl7MonitorSimulator

    def __init__(self, options: Hl7MonitorOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._deframer = Deframer(LONGEST_MESSAGE, binary=True)
        self._origins = Origins(options)
        self._pds = PdsConversation() if options.family == "mindray-pds" else None
        self._pds_visit = Segment()
        self._gathered: list[Observation] = []
        self._gathered_device: str | None = None
        self._gathered_ms = 0

    def possible_channels(self) -> set[str]:
        return terms.possible_channels("mindray" if self.options.family == "mindray-pds" else None)

    def on_open(self, now_ms: int) -> Iterator[Output]:
        return self.on_tick(now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[Output]:
        for message, error in self._deframer.feed(data):
            if error:
                yield Fault("frame too long" if error is FrameError.TOO_LONG else "cut-off frame")
            else:
                yield from self._on_frame(message, now_ms)

    def on_message(self, payload: bytes, levels: Mapping[str, str], now_ms: int) -> Iterator[Output]:
        """Read one message, with or without its MLLP bytes. The broker is acknowledged, not the monitor."""
        last = payload.replace(b"\n", b"\r").rpartition(b"\r")[2]
        if len(payload) > LONGEST_MESSAGE:
            yield Fault("frame too long")
        elif last.startswith(b"OBX") and last.count(b"|") < _STATUS_FIELD:
            yield Fault("cut-off frame")
        else:
            message = payload.rstrip(b"\r\n").removesuffix(b"\x1c")
            yield from (output for output in self._on_frame(message, now_ms) if not isinstance(output, Send))
            yield from self._release()

    def on_tick(self, now_ms: int) -> Iterator[Output]:
        if now_ms - self._gathered_ms >= _GATHER_MS:
            yield from self._release()
        if self._pds:
            yield from self._pds.due(now_ms)

    def on_close(self, now_ms: int) -> Iterator[Output]:
        return self._release()

    def _on_frame(self, data: bytes, now_ms: int) -> Iterator[Output]:
        try:
            parsed = parse(data, self.options.charset or ANY_BYTES)
        except TooManySegments as error:
            yield from (Fault(str(error)), answer(error.beginning, str(error)))
            return
        except Hl7Error:
            yield Fault("not an HL7 message")
            return
        if data.count(parsed.raw_header[: len("MSH|^~")]) > 1:
            yield Fault("two messages in one frame")
            return
        message, refusals = MonitorMessage(parsed, self.options.charset), list[Fault]()
        kind = message.header.text(9)
        if kind in ("ORU", "ORF"):
            yield from self._read(message, refusals, now_ms)
            yield from dict.fromkeys(refusals)
        elif kind != "ACK":
            yield Fault("a message that is not a result")
        if message.is_pds:
            self._pds = self._pds or PdsConversation()
        elif kind != "ACK":
            yield answer(parsed, next((fault.cause for fault in refusals if fault != OTHER_BED), ""))

    def _read(self, message: MonitorMessage, refusals: list[Fault], now_ms: int) -> Iterator[Output]:
        """The outputs of a result message. What cannot be used is added to `refusals`."""
        for subject in self._subjects(message, refusals):
            device, patient = subject.monitor.id, subject.patient
            try:
                outputs = list(self._decode(message, subject, now_ms))
            except Hl7Error as error:
                refusals.append(Fault(str(error), device))
                continue
            for output in outputs:
                whose = {"device": device} if isinstance(output, Fault) else {"device": device, "patient": patient}
                yield output if output.device else msgspec.structs.replace(output, **whose)

    def _subjects(self, message: MonitorMessage, refusals: list[Fault]) -> list[_Subject]:
        subjects: dict[object, _Subject] = {}
        for report in self._reports(message):
            monitor = self._origins.monitor_of(message, report, self.patient_from)
            if isinstance(monitor, Fault):
                refusals.append(monitor)
                continue
            try:
                patient = message.patient_ids(report)
            except Hl7Error as error:
                refusals.append(Fault(str(error), monitor.id))
            else:
                subjects.setdefault((monitor.id, patient), _Subject(monitor, patient)).reports.append(report)
        # A later report of this very message may have shown that an earlier one is in doubt.
        return [subject for subject in subjects.values() if not subject.monitor.is_mixed]

    def _reports(self, message: MonitorMessage) -> list[Report]:
        """The reports with rows, and one for each bed without any, which still shows that its monitor is alive."""
        if message.is_pds:
            # Only the patient message names the bed, and it holds for those that follow. Its patient is not passed
            # on, since no value message confirms it.
            self._pds_visit = next((report.visit for report in message.reports if report.place), self._pds_visit)
            reports = [replace(report, patient=Segment(), visit=self._pds_visit) for report in message.reports]
            return [report for report in reports if report.rows] or reports[-1:]
        with_rows = [report for report in message.reports if report.rows]
        beds_with_rows = {"", *(report.place for report in with_rows)}
        idle = {report.place: report for report in message.reports if report.place not in beds_with_rows}
        return [*with_rows, *idle.values()]

    def _decode(
        self, message: MonitorMessage, subject: _Subject, now_ms: int
    ) -> Iterator[Readings | Waveform | Alarms | Fault]:
        monitor, reports = subject.monitor, subject.reports
        sent, demo = time_in(message.header, 7), message.is_demo
        monitor.cuff_clock.on_message(now_ms)
        if message.is_pds and not is_about_alarms(message):
            yield from self._decode_pds(message, subject, demo, now_ms)
            return
        if not is_about_alarms(message):
            found = [each for report in reports for each in decoding.observations(message, report, self.options.spot)]
            yield from (fault for fault in found if isinstance(fault, Fault))
            yield from decoding.readings([each for each in found if isinstance(each, Observation)], sent, demo)
            for report in reports:
                yield from waveforms(message, report, demo)
            if not any(report.rows for report in reports):
                yield Readings({}, time=sent, demo=demo, note="no sensor connected")
        if not demo and (active := monitor.alarms.update(message, reports, subject.patient)) is not None:
            yield Alarms(active, sent)

    def _decode_pds(
        self, message: MonitorMessage, subject: _Subject, demo: bool, now_ms: int
    ) -> Iterator[Readings | Fault]:
        if message.pds_kind not in (_PDS_PATIENT, _PDS_LIVE, _PDS_CUFF):
            yield from [] if message.pds_kind == _PDS_KEEP_ALIVE else [PDS_SETTINGS]
            return
        found = [each for report in subject.reports for each in decoding.observations(message, report, False)]
        yield from dict.fromkeys(fault for fault in found if isinstance(fault, Fault))
        values = [each for each in found if isinstance(each, Observation)]
        if message.pds_kind == _PDS_LIVE and not demo:
            yield from self._gather(values, subject.monitor.id, now_ms)
        elif values:
            clock = subject.monitor.cuff_clock.clock_at(values[0].time) if message.pds_kind == _PDS_CUFF else None
            for readings in decoding.readings(values, None, demo):
                yield msgspec.structs.replace(readings, time=readings.time or clock)

    def _gather(self, observations: list[Observation], device: str | None, now_ms: int) -> Iterator[Readings]:
        if self._pds:
            self._pds.on_values(now_ms)
        gathered = {observation.term for observation in self._gathered}
        is_next_set = any(observation.term in gathered for observation in observations)
        if is_next_set or device != self._gathered_device or len(self._gathered) > _MOST_GATHERED:
            yield from self._release()
        if not self._gathered:
            self._gathered_device, self._gathered_ms = device, now_ms
        self._gathered += observations

    def _release(self) -> Iterator[Readings]:
        gathered, self._gathered = self._gathered, []
        for readings in decoding.readings(gathered, None, demo=False):
            yield msgspec.structs.replace(readings, device=self._gathered_device)
