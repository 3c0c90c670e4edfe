"""The public API for drivers, and the only part of `adapter` that they import."""

from adapter.core.model import DeviceKind, PatientId, Priority, Value
from adapter.core.settings import Duration, Section, Zone
from adapter.core.shipped import shipped_table
from adapter.driver.base import Driver, Line, Simulator, Source
from adapter.driver.framing import Splitter
from adapter.driver.outputs import (
    Alarm,
    Alarms,
    DeviceTime,
    Fault,
    Identity,
    Output,
    Readings,
    Send,
    Waveform,
)

__all__ = [
    "Alarm",
    "Alarms",
    "DeviceKind",
    "DeviceTime",
    "Driver",
    "Duration",
    "Fault",
    "Identity",
    "Line",
    "Output",
    "PatientId",
    "Priority",
    "Readings",
    "Section",
    "Send",
    "Simulator",
    "Source",
    "Splitter",
    "Value",
    "Waveform",
    "Zone",
    "shipped_table",
]
