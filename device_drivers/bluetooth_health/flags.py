"""The bits of each characteristic's first byte, and those of an oximeter's status that say where a value is from."""

from enum import IntFlag


class HeartRateFlag(IntFlag):
    WIDE_RATE = 0x01
    CONTACT = 0x02
    REPORTS_CONTACT = 0x04
    ENERGY = 0x08
    INTERVALS = 0x10


class PressureFlag(IntFlag):
    KPA = 0x01
    TIME = 0x02
    PULSE = 0x04
    USER = 0x08
    STATUS = 0x10


class TemperatureFlag(IntFlag):
    FAHRENHEIT = 0x01
    TIME = 0x02
    SITE = 0x04


class SpotCheckFlag(IntFlag):
    TIME = 0x01
    MEASUREMENT_STATUS = 0x02
    SENSOR_STATUS = 0x04
    AMPLITUDE_INDEX = 0x08
    CLOCK_NOT_SET = 0x10


class ContinuousFlag(IntFlag):
    FAST = 0x01
    SLOW = 0x02
    MEASUREMENT_STATUS = 0x04
    SENSOR_STATUS = 0x08
    AMPLITUDE_INDEX = 0x10


class MeasurementStatus(IntFlag):
    FROM_STORAGE = 0x0200
    DEMONSTRATION = 0x0400
    TEST = 0x0800
