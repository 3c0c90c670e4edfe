"""Reads the monitor's messages.

The state of the CO2 sampling comes only with the wave, and the unit of CO2 only with the numerics. So each of the two
is read in the light of the other's last message.
"""

import re
import struct
from datetime import datetime, timedelta

from msgspec.structs import replace

from adapter.driver import Alarm, Fault, Identity, Output, Priority
from device_drivers.capnostream.capnogram import Capnogram
from device_drivers.capnostream.framing import Frame
from device_drivers.capnostream.messages import CO2_UNITS, NO_VALUE, NUMERICS, SAMPLE_INVALID, WAVE, Code, Numerics
from device_drivers.toolbox.conditions import Condition, alarms_under, conditions_in, load_conditions, readings_under

_CONDITIONS = load_conditions("devices/capnostream-status.csv")
_SOUNDING: dict[int, Priority] = {0x08: "high", 0x10: "low", 0x20: "low"}
_IDENTITY = re.compile(rb"V.* (\w{10}) *", re.DOTALL)
_SKIPPED = {
    **dict.fromkeys((2, 12), "a patient identifier, which is not used"),
    **dict.fromkeys((55, 57, 58), "a stored trend, which is not live data"),
}
_EPOCH = datetime(1970, 1, 1)  # no zone: sources disagree on whether the clock counts in UTC or in local time


class Decoder:
    def __init__(self) -> None:
        self.capnogram = Capnogram()
        self._numerics: Numerics | None = None
        self._numerics_conditions: list[Condition] = []
        self._wave_conditions: list[Condition] = []

    def decode(self, frame: Frame, now_ms: int) -> list[Output]:
        try:
            match frame.code:
                case Code.WAVE:
                    return self._on_wave(frame.data, now_ms)
                case Code.NUMERICS:
                    return self._on_numerics(Numerics._make(NUMERICS.unpack_from(frame.data)))
                case Code.IDENTITY:
                    return self._on_identity(frame.data)
                case _:
                    return [Fault(_SKIPPED.get(frame.code, "an unknown message"))]
        except struct.error:
            return [Fault("a message that is too short")]

    @property
    def _conditions(self) -> list[Condition]:
        return self._numerics_conditions + self._wave_conditions

    def _on_identity(self, data: bytes) -> list[Output]:
        """Begin a new session, in which the last one's unit and sample counter no longer hold."""
        outputs = self.capnogram.end_block()
        self.capnogram, self._numerics = Capnogram(), None
        match = _IDENTITY.fullmatch(data)
        return [*outputs, Identity(serial=match[1].decode() if match else None, model="Capnostream")]

    def _on_wave(self, data: bytes, now_ms: int) -> list[Output]:
        counter, level, status = WAVE.unpack_from(data)
        before = alarms_under(self._conditions)
        self._wave_conditions = conditions_in(_CONDITIONS, "wave", status)
        is_void = status & SAMPLE_INVALID or any("co2" in each.voids.split() for each in self._conditions)
        outputs = self.capnogram.add(counter, None if is_void else level / 256, now_ms)
        alarms = alarms_under(self._conditions)
        return outputs if alarms == before else [*outputs, alarms]

    def _on_numerics(self, numerics: Numerics) -> list[Output]:
        if self._numerics and _is_shifted(numerics, self._numerics):
            return [Fault("values shifted by one place")]
        self._numerics, self._numerics_conditions = numerics, _conditions_of(numerics, self._wave_conditions)
        outputs = self.capnogram.set_unit(numerics.co2_unit)
        unit, divisor = CO2_UNITS.get(numerics.co2_unit, ("", 0))
        if not unit:
            outputs.append(Fault("unknown CO2 unit"))
        values = {
            "etco2": _value(numerics.etco2, divisor) if unit else None,
            "fico2": _value(numerics.fico2, divisor) if unit else None,
            "rr": _value(numerics.rate),
            "spo2": _value(numerics.spo2),
            "pulse": _value(numerics.pulse),
        }
        time = _EPOCH + timedelta(seconds=numerics.seconds)
        readings = readings_under(self._conditions, values, time)
        units = {"etco2": unit, "fico2": unit} if unit else None
        return [*outputs, replace(readings, units=units), alarms_under(self._conditions, time)]


def _conditions_of(numerics: Numerics, of_wave: list[Condition]) -> list[Condition]:
    """The conditions that the numerics name. An alarm that sounds with no named cause is one too."""
    named = [
        *conditions_in(_CONDITIONS, "co2", numerics.co2_alarms),
        *conditions_in(_CONDITIONS, "oximeter", numerics.oximeter_alarms),
        *conditions_in(_CONDITIONS, "extended", numerics.extended_status),
    ]
    sounding = [priority for bit, priority in _SOUNDING.items() if numerics.status & bit]
    if sounding and not any(condition.alarm for condition in named + of_wave):
        named.append(Condition("", alarm=Alarm("alarm", "capnograph alarm", sounding[0])))
    return named


def _is_shifted(now: Numerics, before: Numerics) -> bool:
    """Whether the last breath rate and SpO2 stand in the places of SpO2 and pulse, as another reader has seen."""
    oximetry = now.spo2, now.pulse
    return now.spo2 != NO_VALUE and oximetry == (before.rate, before.spo2) and oximetry != (before.spo2, before.pulse)


def _value(byte: int, divisor: int = 1) -> float | None:
    return None if byte == NO_VALUE else byte / divisor
