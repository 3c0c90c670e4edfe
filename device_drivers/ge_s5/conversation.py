"""What the driver asks of the monitor, and when.

A monitor acknowledges nothing: asked once, it sends until it is stopped or restarts. So a request is repeated
whenever its records stay away.
"""

import math
import struct

from device_drivers.ge_s5.framing import END_OF_LIST, MainType, Record

DISPLAYED_VALUES = 1
SHORTEST_INTERVAL_S = 5
START_WAVES, STOP_WAVES = 0, 1
ALARMS_ON_CHANGE, STOP_ALARMS = 2, 3
_ALL_CLASSES = 0x0E
_FIRST_LEVEL_WITH_ALARMS = 10

_ASK_AGAIN_AFTER_MS: dict[int, int] = {
    MainType.NUMERICS: 3 * SHORTEST_INTERVAL_S * 1000,
    MainType.WAVES: 5_000,
    # Alarms come only on a change, so asking again is the only cure for a lost record.
    MainType.ALARMS: 10_000,
}
_FIRST_ANSWER_MS = (SHORTEST_INTERVAL_S + 1) * 1000


class Conversation:
    def __init__(self, wave_types: list[int]) -> None:
        self._requests: dict[int, Record] = {MainType.NUMERICS: _numerics(SHORTEST_INTERVAL_S, _ALL_CLASSES)}
        if wave_types:
            self._requests[MainType.WAVES] = _waves(START_WAVES, wave_types)
        self._due_ms: dict[int, int] = {}

    def opening(self, now_ms: int) -> list[Record]:
        """Waveforms that another program left running would crowd the line."""
        return [_waves(STOP_WAVES, []), *self.due(now_ms)]

    def on_record(self, record: Record, now_ms: int) -> None:
        if record.level >= _FIRST_LEVEL_WITH_ALARMS and MainType.ALARMS not in self._requests:
            self._requests[MainType.ALARMS] = _alarms(ALARMS_ON_CHANGE)
        # What came before we asked was another program's choice.
        if record.main_type in self._due_ms:
            self._due_ms[record.main_type] = now_ms + _ASK_AGAIN_AFTER_MS[record.main_type]

    def due(self, now_ms: int) -> list[Record]:
        due = [kind for kind in self._requests if now_ms >= self._due_ms.get(kind, -math.inf)]
        self._due_ms |= dict.fromkeys(due, now_ms + _FIRST_ANSWER_MS)
        return [self._requests[kind] for kind in due]

    def goodbye(self) -> list[Record]:
        stops = [_numerics(0, 0), _waves(STOP_WAVES, []), _alarms(STOP_ALARMS)]
        return [stop for stop in stops if stop.main_type in self._requests]


def _numerics(interval_s: int, classes: int) -> Record:
    return Record(MainType.NUMERICS, [(0, struct.pack("<BhI2x", DISPLAYED_VALUES, interval_s, classes))])


def _waves(command: int, wave_types: list[int]) -> Record:
    return Record(MainType.WAVES, [(0, struct.pack("<h2x8s20x", command, bytes([*wave_types, END_OF_LIST])))])


def _alarms(command: int) -> Record:
    return Record(MainType.ALARMS, [(0, struct.pack("<h10x", command))])
