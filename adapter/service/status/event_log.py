"""Remembers each subject's latest events, for the page's view of one bed."""

from collections import deque
from collections.abc import Mapping

from msgspec.structs import replace

from adapter.core.model import Event
from adapter.pipeline.pipeline import Observer
from adapter.pipeline.subject import Subject

MOST_EVENTS = 40


class EventLog(Observer):
    def __init__(self, subjects: Mapping[str, Subject]) -> None:
        self._subjects = subjects
        self._events: dict[Subject, deque[Event]] = {}

    def episodes(self, subject: Subject, since_ms: int) -> list[list[Event]]:
        """The events of each episode that began since the present patient came, which was at `since_ms`.

        Of an earlier run, only the last event of each rule is known. A start that is not known is made up from a
        later event, without values, since the start's record and strip are found by it.
        """
        last = [event for event in subject.episodes.values() if subject.patient_time_of(event) >= since_ms]
        episodes: dict[tuple[str, int], list[Event]] = {}
        for event in (*(it for it in self._events.get(subject, ()) if it.time_ms >= since_ms), *last):
            events = episodes.setdefault((event.rule, event.started_ms), [])
            if not events and event.phase != "start":
                events.append(replace(event, phase="start", time_ms=event.started_ms, values={}))
            if event not in events:
                events.append(event)
        return list(episodes.values())

    def event(self, event: Event) -> None:
        # A probe that keeps slipping must not push the patient's own events out.
        if not event.technical and (subject := self._subjects.get(event.subject_key)):
            self._events.setdefault(subject, deque(maxlen=MOST_EVENTS)).append(event)

    def new_occupant(self, subject: Subject) -> None:
        self._events.pop(subject, None)
