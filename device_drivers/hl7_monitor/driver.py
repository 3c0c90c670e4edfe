"""Joins framing, conversation and decoding."""

from collections.abc import Iterator, Mapping

from adapter.driver import Driver, Fault, Output, Readings, Send
from device_drivers.hl7_monitor import decoding
from device_drivers.hl7_monitor.alarms import ActiveAlarms, is_about_alarms
from device_drivers.hl7_monitor.conversation import PdsConversation, acknowledgement
from device_drivers.hl7_monitor.cuff import CuffWatch
from device_drivers.hl7_monitor.decoding import Observation
from device_drivers.hl7_monitor.framing import LONGEST_MESSAGE, Deframer, Message, Report, Unreadable
from device_drivers.hl7_monitor.options import Hl7MonitorOptions
from device_drivers.hl7_monitor.origin import MIXED, Origin
from device_drivers.hl7_monitor.simulator import Hl7MonitorSimulator

_GATHER_MS = 200
"""Mindray PDS sends a message for each module. Those that arrive within this are one set of values."""
_MOST_GATHERED = 256
_STATUS_FIELD = 11


class Hl7Monitor(Driver[Hl7MonitorOptions]):
    Options = Hl7MonitorOptions
    default_clock = "device"
    silent_after_ms = 150_000  # many report once a minute
    simulator = Hl7MonitorSimulator

    def __init__(self, options: Hl7MonitorOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._deframer = Deframer()
        self._origin = Origin(options.monitor_bed)
        self._alarms = ActiveAlarms()
        self._pds = PdsConversation() if options.family == "mindray-pds" else None
        self._cuff = CuffWatch()
        self._gathered: list[Observation] = []
        self._gathered_ms = 0

    def on_open(self, now_ms: int) -> Iterator[Output]:
        return self.on_tick(now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterator[Output]:
        for found in self._deframer.feed(data):
            yield from [found] if isinstance(found, Fault) else self._on_frame(found, now_ms)

    def on_message(self, payload: bytes, levels: Mapping[str, str], now_ms: int) -> Iterator[Output]:
        """A payload is one message, with or without its MLLP bytes. The broker is acknowledged, not the monitor."""
        data = payload.removeprefix(b"\xef\xbb\xbf").lstrip(b"\x0b")
        last = data.replace(b"\n", b"\r").rpartition(b"\r")[2]
        if len(data) > LONGEST_MESSAGE:
            yield Fault("frame too long")
        elif last.startswith(b"OBX") and last.count(b"|") < _STATUS_FIELD:
            yield Fault("cut-off frame")
        else:
            yield from (output for output in self._on_frame(data, now_ms) if not isinstance(output, Send))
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
            message = Message.from_bytes(data)
        except Unreadable as error:
            yield Fault(str(error))
            return
        kind, refusal = message.header.component(9), ""
        if kind in ("ORU", "ORF"):
            reports, fault = self._origin.select(message)
            if fault:
                refusal = fault.cause if fault is MIXED else ""
                yield fault
            try:
                yield from self._decode(message, reports, now_ms) if reports else ()
            except Unreadable as error:
                yield Fault(refusal := str(error))
        if message.is_pds:
            self._pds = self._pds or PdsConversation()
        elif kind != "ACK":
            yield acknowledgement(message, refusal)

    def _decode(self, message: Message, reports: list[Report], now_ms: int) -> Iterator[Output]:
        sent, demo = message.header.time(7), message.is_demo
        self._cuff.on_message(now_ms)
        if is_about_alarms(message):
            if not demo:
                yield self._alarms.update(message, reports)
            return
        found = list(decoding.observations(message, reports))
        yield from (fault for fault in found if isinstance(fault, Fault))
        observations = [observation for observation in found if isinstance(observation, Observation)]
        if message.is_pds and message.kind == "503" and observations:
            sent = self._cuff.clock_at(observations[0].time)
        if message.is_pds and message.kind == "204" and not demo:
            yield from self._gather(observations, now_ms)
        else:
            yield from decoding.readings(observations, sent, demo)
        for report in reports:
            yield from decoding.waveforms(message, report)
        if not message.is_pds and not any(report.rows for report in reports):
            yield Readings({}, time=sent, demo=demo, note="no sensor connected")

    def _gather(self, observations: list[Observation], now_ms: int) -> Iterator[Readings]:
        if self._pds:
            self._pds.on_values(now_ms)
        gathered = {observation.term for observation in self._gathered}
        if len(self._gathered) > _MOST_GATHERED or any(observation.term in gathered for observation in observations):
            yield from self._release()
        if not self._gathered:
            self._gathered_ms = now_ms
        self._gathered += observations

    def _release(self) -> Iterator[Readings]:
        gathered, self._gathered = self._gathered, []
        return decoding.readings(gathered, None, demo=False)
