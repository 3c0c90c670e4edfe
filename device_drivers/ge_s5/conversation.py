"""What the driver asks of the monitor, and when.

A monitor acknowledges nothing: asked once, it sends until it is stopped or restarts. So each kind of record has a
state of its own: UNREQUESTED, then REQUESTED until its first record, then RECEIVING. A time-out sends the request.
"""

import struct
from enum import Enum

from device_drivers.ge_s5.framing import END_OF_LIST, MainType, Record

DISPLAYED_VALUES = 1
SHORTEST_INTERVAL_S = 5
START_WAVES, STOP_WAVES = 0, 1
ALARMS_ON_CHANGE, STOP_ALARMS = 2, 3
_ALL_CLASSES = 0x0E
_FIRST_LEVEL_WITH_ALARMS = 10

_NEXT_RECORD_TIMEOUT_MS: dict[int, int] = {
    MainType.NUMERICS: 3 * SHORTEST_INTERVAL_S * 1000,
    MainType.WAVES: 5_000,
    # Alarms come only on a change, so asking again is the only cure for a lost record.
    MainType.ALARMS: 10_000,
}
_FIRST_RECORD_TIMEOUT_MS = (SHORTEST_INTERVAL_S + 1) * 1000

State = Enum("State", "UNREQUESTED REQUESTED RECEIVING")
Event = Enum("Event", "TIMEOUT RECORD")
# For each event, the next state by the present one. A record that we have not requested was another program's choice.
TRANSITIONS: dict[Event, dict[State, State]] = {
    Event.TIMEOUT: dict.fromkeys(State, State.REQUESTED),
    Event.RECORD: {State.REQUESTED: State.RECEIVING, State.RECEIVING: State.RECEIVING},
}


class Conversation:
    def __init__(self, wave_types: list[int]) -> None:
        self._requests: dict[int, Record] = {MainType.NUMERICS: _numerics(SHORTEST_INTERVAL_S, _ALL_CLASSES)}
        if wave_types:
            self._requests[MainType.WAVES] = _waves(START_WAVES, wave_types)
        self._states: dict[int, State] = {}
        self._due_ms: dict[int, int] = {}

    def start_requests(self, now_ms: int) -> list[Record]:
        """The first requests. They stop any waveforms that another program left running, which would crowd the line."""
        return [_waves(STOP_WAVES, []), *self.due(now_ms)]

    def on_record(self, record: Record, now_ms: int) -> None:
        if record.level >= _FIRST_LEVEL_WITH_ALARMS and MainType.ALARMS not in self._requests:
            self._requests[MainType.ALARMS] = _alarms(ALARMS_ON_CHANGE)
        self._advance(record.main_type, Event.RECORD, now_ms)

    def due(self, now_ms: int) -> list[Record]:
        due = [kind for kind in self._requests if now_ms >= self._due_ms.get(kind, now_ms)]
        for kind in due:
            self._advance(kind, Event.TIMEOUT, now_ms)
        return [self._requests[kind] for kind in due]

    def _advance(self, kind: int, event: Event, now_ms: int) -> None:
        if state := TRANSITIONS[event].get(self._states.get(kind, State.UNREQUESTED)):
            timeout_ms = _FIRST_RECORD_TIMEOUT_MS if state is State.REQUESTED else _NEXT_RECORD_TIMEOUT_MS[kind]
            self._states[kind], self._due_ms[kind] = state, now_ms + timeout_ms

    def stop_requests(self) -> list[Record]:
        stops = [_numerics(0, 0), _waves(STOP_WAVES, []), _alarms(STOP_ALARMS)]
        return [stop for stop in stops if stop.main_type in self._requests]


def _numerics(interval_s: int, classes: int) -> Record:
    return Record(MainType.NUMERICS, [(0, struct.pack("<BhI2x", DISPLAYED_VALUES, interval_s, classes))])


def _waves(command: int, wave_types: list[int]) -> Record:
    return Record(MainType.WAVES, [(0, struct.pack("<h2x8s20x", command, bytes([*wave_types, END_OF_LIST])))])


def _alarms(command: int) -> Record:
    return Record(MainType.ALARMS, [(0, struct.pack("<h10x", command))])
