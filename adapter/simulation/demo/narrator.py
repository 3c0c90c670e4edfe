"""Puts what the daemon and the receivers do into lines. It only collects them, so it is quick and cannot fail."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from adapter.core.model import Event, Frame, Value
from adapter.core.text import format_value
from adapter.core.times import SECOND
from adapter.destinations.fhir.wire import Json
from adapter.hl7.syntax import fields_of
from adapter.pipeline.pipeline import Observer
from adapter.pipeline.subject import Subject
from adapter.simulation.demo.hospital import EHR, ENGINE
from adapter.simulation.demo.plan import Plan
from adapter.simulation.engine import Received

_READ_EVERY_S = 3
_MOST_VALUES = 5
_FIRST_SHOWN = ("spo2", "hr", "pulse", "rr", "etco2", "vent_mode", "rr_total", "vt_exp", "paw_peak", "peep")
_VERBS = {"start": "detected", "escalate": "escalated", "end": "ended"}


class Line(NamedTuple):
    at: datetime
    topic: str
    text: str


class Narrator(Observer, logging.Handler):
    def __init__(self, plan: Plan) -> None:
        super().__init__(logging.WARNING)
        self.origin_ms = 0
        self.backlog_until_ms = -1
        """What was measured up to this offset and reaches the engine now has waited for it."""
        self.frames = 0
        self.samples: Counter[str] = Counter()
        self.latest: dict[str, Frame] = {}
        self.episodes: dict[str, Event] = {}
        self._of = " of the recording" if plan.recording else ""
        self._lines: deque[Line] = deque()
        self._read_s: dict[str, float] = {}
        self._has_shown_message = False

    def say(self, topic: str, text: str) -> None:
        self._lines.append(Line(datetime.now(), topic, text))

    def take_lines(self) -> Iterator[Line]:
        while self._lines:
            yield self._lines.popleft()

    def frame(self, frame: Frame, subject: Subject) -> None:
        self.frames += 1
        self.samples[frame.device] += len(frame.valid)
        self.latest[frame.device] = frame
        if (now_s := time.monotonic()) >= self._read_s.get(frame.device, 0):
            self._read_s[frame.device] = now_s + _READ_EVERY_S
            self.say("read", f"{frame.bed} {self._second(frame.stamp.time_ms)}: {in_brief(frame.values)}")

    def event(self, event: Event) -> None:
        if event.phase == "end":
            self.episodes.pop(event.alert_id, None)
        else:
            self.episodes[event.alert_id] = event
        what = f"{event.bed} {event.name} {_VERBS[event.phase]} at {self._second(event.time_ms)}{self._of}"
        self.say("event", f"{what}: {in_brief(event.values) if event.values else event.text}")

    def accepted(self, destination: str, device: str, time_ms: int, values: dict[str, Value]) -> None:
        late = " (backlog)" if destination == ENGINE and time_ms - self.origin_ms <= self.backlog_until_ms else ""
        bed = self.latest[device].bed
        self.say(destination, f"accepted {bed} {self._second(time_ms)}{late}: {in_brief(values)}")

    def hl7_message(self, message: Received) -> None:
        segments = {fields[0]: fields for fields in map(fields_of, message.segments)}
        if "NTE" in segments:
            self.say(ENGINE, f"received ORU^R40 for {segments['PV1'][3]}: {segments['NTE'][3]}")
        elif not self._has_shown_message and segments["PV1"][3] == "ICU^07":
            self._has_shown_message = True
            self.say(ENGINE, "received this ORU^R01; later ones get one line each")
            for segment in message.segments:
                self.say("hl7", segment)

    def fhir_observation(self, observation: Json) -> None:
        if len(observation["identifier"]) > 1:  # only an event has a second, its episode's
            phase = next(part["valueString"] for part in observation["component"] if "valueString" in part)
            patient = observation["subject"]["identifier"]["value"]
            self.say(EHR, f"stored an Observation for {patient}: {observation['code']['text']}, {phase}")

    def emit(self, record: logging.LogRecord) -> None:
        self.say("log", record.getMessage())

    def _second(self, time_ms: int) -> str:
        return f"second {(time_ms - self.origin_ms) / SECOND:.12g}"


def in_brief(values: Mapping[str, Value | None]) -> str:
    channels = [*(name for name in _FIRST_SHOWN if name in values), *(n for n in values if n not in _FIRST_SHOWN)]
    valid = [f"{channel} {format_value(value)}" for channel in channels if (value := values[channel]) is not None]
    more = f" +{len(valid) - _MOST_VALUES}" if len(valid) > _MOST_VALUES else ""
    return ", ".join(valid[:_MOST_VALUES]) + more or "no valid value"
