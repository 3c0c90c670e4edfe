"""Turns the monitor's records into outputs. It depends on nothing that we send, so it also works listen-only."""

import struct
from datetime import datetime, timedelta

from adapter.driver import Alarm, Alarms, Output, Priority
from device_drivers.ge_s5.framing import MainType, Record
from device_drivers.ge_s5.groups import read_classes, read_groups
from device_drivers.ge_s5.numerics import NumericsDecoder
from device_drivers.ge_s5.waves import WaveDecoder
from device_drivers.multiparameter.naming import alarm_text

EPOCH = datetime(1970, 1, 1)
"""The monitor counts its wall clock, which has no zone."""
ALARM_STATUS = 1
ALARM = struct.Struct("<80s2xh14x")
ALARM_LIST = struct.Struct(f"<10x{5 * ALARM.size}s10x")
_PRIORITIES: dict[int, Priority] = {1: "low", 2: "medium", 3: "high"}


class Decoder:
    def __init__(self) -> None:
        self._numerics = NumericsDecoder()
        self._waves = WaveDecoder()

    def decode(self, record: Record) -> list[Output]:
        """Returns a record's outputs. Raises `struct.error` if a subrecord is cut short."""
        time = EPOCH + timedelta(seconds=record.seconds)
        if record.main_type == MainType.WAVES:
            return [*self._waves.decode(record, time)]
        if record.main_type == MainType.ALARMS:
            return [Alarms(_alarms(data), time) for kind, data in record.subrecords if kind == ALARM_STATUS]
        if record.main_type == MainType.NUMERICS and (classes := read_classes(record)):
            groups = read_groups(classes)
            self._waves.follow_labels(groups)
            return [*self._numerics.decode(groups, classes, record.level, time)]
        return []


def _alarms(data: bytes) -> list[Alarm]:
    """Reads the active alarms. The monitor gives each a text but no code."""
    alarms: dict[str, Alarm] = {}
    for shown, colour in ALARM.iter_unpack(*ALARM_LIST.unpack_from(data)):
        if priority := _PRIORITIES.get(colour):
            text = alarm_text(shown.decode("latin-1")) or "alarm without a text"
            # With the priority in the key, a yellow alarm that turns red is announced again.
            key = f"{priority} {text}"
            alarms[key] = Alarm(key, text, priority)
    return list(alarms.values())
