"""The codes and layouts of the monitor's messages."""

import struct
from enum import IntEnum
from typing import NamedTuple

NO_VALUE = 0xFF
CO2_UNITS = {1: ("mm[Hg]", 1), 2: ("kPa", 10), 3: ("%", 10)}
"""By the unit byte: the unit, and how many steps of a CO2 number make one."""
WAVE_RATE_HZ = 20
SAMPLE_INVALID = 0x01
"""A bit of a wave message's status. The others are in the status table."""


class Code(IntEnum):
    WAVE = 0
    NUMERICS = 1
    IDENTITY = 4


class Numerics(NamedTuple):
    seconds: int
    etco2: int
    fico2: int
    rate: int
    spo2: int
    pulse: int
    status: int
    co2_alarms: int
    oximeter_alarms: int
    co2_unit: int
    extended_status: int


NUMERICS = struct.Struct(">I6B3x2B10x2B")
"""The fields of `Numerics`. It skips marked events and alarm limits."""
WAVE = struct.Struct(">BHB")
"""Counter, CO2 in 256ths of a step, status."""
