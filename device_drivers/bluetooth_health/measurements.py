"""Reads each characteristic. A notification starts with flags, which say what optional fields follow."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from adapter.driver import Fault, Output, Readings, shipped_table
from device_drivers.bluetooth_health.characteristics import Characteristic
from device_drivers.bluetooth_health.fields import UNKNOWN_TIME, Fields, Unusable
from device_drivers.bluetooth_health.flags import (
    ContinuousFlag,
    HeartRateFlag,
    MeasurementStatus,
    PressureFlag,
    SpotCheckFlag,
    TemperatureFlag,
)
from device_drivers.toolbox.conditions import Condition, alarms_under, conditions_in, load_conditions, readings_under

_CONDITIONS = load_conditions("devices/bluetooth-status.csv")
_SITES = {int(row["site"]): row for row in shipped_table("devices/bluetooth-temperature-sites.csv")}
_UNKNOWN_SITE = {"text": "unknown", "channel": "temp_probe"}
_BODY = 2
_PRESSURES = ("nibp_sys", "nibp_dia", "nibp_mean")
_INTERVAL_STEPS_PER_SECOND = 1024


def decode(characteristic: Characteristic, notification: bytes) -> list[Output]:
    if characteristic not in _READERS:
        raise Unusable("an intermediate value, which is not a result")
    fields = Fields(notification)
    return _READERS[characteristic](fields.integer(1), fields)


def _heart_rate(flags: int, fields: Fields) -> list[Output]:
    rate = fields.integer(2 if flags & HeartRateFlag.WIDE_RATE else 1)
    if flags & HeartRateFlag.ENERGY:
        fields.integer(2)
    intervals = [fields.integer(2) for _ in range(fields.remaining // 2 if flags & HeartRateFlag.INTERVALS else 0)]
    fields.end()
    if flags & HeartRateFlag.REPORTS_CONTACT and not flags & HeartRateFlag.CONTACT:
        return [Readings({"pulse_any": None}, note="no skin contact")]
    intervals_ms = (steps * 1000 / _INTERVAL_STEPS_PER_SECOND for steps in intervals)
    beats = [Readings({"beat_interval": interval}, units={"beat_interval": "ms"}) for interval in intervals_ms]
    return [Readings({"pulse_any": rate or None}), *beats]


def _blood_pressure(flags: int, fields: Fields) -> list[Output]:
    pressures = {channel: fields.sfloat() or None for channel in _PRESSURES}  # some cuffs send a mean of 0 for none
    measured = fields.time() if flags & PressureFlag.TIME else None
    pulse = {"nibp_pulse": fields.sfloat() or None} if flags & PressureFlag.PULSE else {}
    if flags & PressureFlag.USER:
        fields.integer(1)  # a memory slot, which identifies nobody
    status = fields.integer(2) if flags & PressureFlag.STATUS else 0
    faults: list[Output] = []
    if fields.remaining:
        # The Beurer BM85 adds a byte and swaps others after the time, so that a pulse of 63 would read as -256000.
        pulse, status, faults = {}, 0, [Fault("pulse and status that do not fit their flags")]
    readings = readings_under(conditions_in(_CONDITIONS, "cuff", status), pressures | pulse)
    units = dict.fromkeys(_PRESSURES, "kPa" if flags & PressureFlag.KPA else "mm[Hg]")
    return _single_measurement(replace(readings, units=units), measured) + faults


def _temperature(flags: int, fields: Fields) -> list[Output]:
    value = fields.long_float()
    measured = fields.time() if flags & TemperatureFlag.TIME else None
    site = _SITES.get(fields.integer(1) if flags & TemperatureFlag.SITE else _BODY, _UNKNOWN_SITE)
    fields.end()
    channel, unit = site["channel"], "[degF]" if flags & TemperatureFlag.FAHRENHEIT else "Cel"
    note = "" if site is _SITES[_BODY] else f"site: {site['text']}"
    return _single_measurement(Readings({channel: value}, {channel: unit}, note=note), measured)


def _spot_check(flags: int, fields: Fields) -> list[Output]:
    values = {"spo2": fields.sfloat(), "pulse": fields.sfloat()}
    measured = fields.time() if flags & SpotCheckFlag.TIME else None
    status = fields.integer(2) if flags & SpotCheckFlag.MEASUREMENT_STATUS else 0
    sensor = fields.integer(3) if flags & SpotCheckFlag.SENSOR_STATUS else 0
    values |= {"pi": fields.sfloat()} if flags & SpotCheckFlag.AMPLITUDE_INDEX else {}
    fields.end()
    is_stored = status & MeasurementStatus.FROM_STORAGE
    if (measured and flags & SpotCheckFlag.CLOCK_NOT_SET) or (is_stored and not measured):
        raise Unusable(UNKNOWN_TIME)
    return _single_measurement(_oximetry(values, status, sensor)[0], measured)


def _continuous(flags: int, fields: Fields) -> list[Output]:
    values = {"spo2": fields.sfloat(), "pulse": fields.sfloat()}
    for other_averaging in (ContinuousFlag.FAST, ContinuousFlag.SLOW):
        if flags & other_averaging:
            fields.integer(4)
    status = fields.integer(2) if flags & ContinuousFlag.MEASUREMENT_STATUS else 0
    sensor = fields.integer(3) if flags & ContinuousFlag.SENSOR_STATUS else 0
    values |= {"pi": fields.sfloat()} if flags & ContinuousFlag.AMPLITUDE_INDEX else {}
    fields.end()
    if status & MeasurementStatus.FROM_STORAGE:
        raise Unusable("a stored value without a time")
    readings, conditions = _oximetry(values, status, sensor)
    return [readings] if readings.demo else [readings, alarms_under(conditions)]


def _oximetry(values: dict[str, float | None], status: int, sensor: int) -> tuple[Readings, list[Condition]]:
    conditions = conditions_in(_CONDITIONS, "measurement", status) + conditions_in(_CONDITIONS, "sensor", sensor)
    is_demo = bool(status & (MeasurementStatus.DEMONSTRATION | MeasurementStatus.TEST))
    return replace(readings_under(conditions, values), demo=is_demo), conditions


def _single_measurement(readings: Readings, measured: datetime | None) -> list[Output]:
    """Mark readings as taken once: at their own time, which also tells a repeat, or else just now."""
    outputs: list[Output] = [replace(readings, measured=measured, new=measured is None)]
    if all(value is None for value in readings.values.values()):
        outputs.append(Fault("a measurement without a value"))
    return outputs


_READERS: dict[Characteristic, Callable[[int, Fields], list[Output]]] = {
    Characteristic.HEART_RATE: _heart_rate,
    Characteristic.BLOOD_PRESSURE: _blood_pressure,
    Characteristic.TEMPERATURE: _temperature,
    Characteristic.OXIMETER_SPOT_CHECK: _spot_check,
    Characteristic.OXIMETER_CONTINUOUS: _continuous,
}
