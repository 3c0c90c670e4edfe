"""A gateway with a heart rate strap, an oximeter, a cuff and a thermometer, or with the one that the options name."""

import base64
import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from adapter.driver import Simulator, Source
from device_drivers.bluetooth_health.characteristics import Characteristic
from device_drivers.bluetooth_health.flags import (
    ContinuousFlag,
    HeartRateFlag,
    PressureFlag,
    SpotCheckFlag,
    TemperatureFlag,
)
from device_drivers.bluetooth_health.options import BluetoothOptions
from device_drivers.bluetooth_health.payloads import CHARACTERISTIC

_MEASURE_EVERY_S = 180
_RESEND_EVERY_S = 2
_NOT_A_NUMBER = 0x07FF
_SENSOR_OFF = 0x0800


class GatewaySimulator(Simulator[BluetoothOptions]):
    """A simulated Bluetooth gateway.

    Single measurements are sent again and again with their first time, as after each reconnection of a device.
    """

    def __init__(self, options: BluetoothOptions, source: Source, started: datetime, datagrams: bool = False) -> None:
        super().__init__(options, source, started, datagrams)
        self._second: int | None = None
        self._measured_second = -_MEASURE_EVERY_S
        self._stored: list[tuple[Characteristic, bytes]] = []

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        second = now_ms // 1000
        if second == self._second:
            return ()
        self._second, values = second, self.source(now_ms)
        if second - self._measured_second >= _MEASURE_EVERY_S:
            self._measured_second = second
            self._stored = list(_single_measurements(values, self.started + timedelta(seconds=second)))
        due = [*_live(values), *(self._stored if second % _RESEND_EVERY_S == 0 else [])]
        wanted = [self.options.characteristic] if self.options.characteristic else list(Characteristic)
        return [self._payload(name, notification) for name, notification in due if name in wanted]

    def _payload(self, characteristic: Characteristic, notification: bytes) -> bytes:
        encoding = self.options.encoding or "hex"
        if encoding == "raw":
            return notification
        text = {
            "hex": notification.hex(),
            "base64": base64.b64encode(notification).decode(),
            "decimal": ",".join(map(str, notification)),
        }[encoding]
        # One topic cannot name several characteristics, so a bare payload needs the option.
        if self.options.key or not (self.options.encoding and self.options.characteristic):
            text = json.dumps({CHARACTERISTIC: characteristic, self.options.key or encoding: text})
        return f"{text}\n".encode()


def _live(values: Mapping[str, float | None]) -> Iterator[tuple[Characteristic, bytes]]:
    rate = values.get("hr")
    flags = HeartRateFlag.WIDE_RATE | HeartRateFlag.REPORTS_CONTACT | (0 if rate is None else HeartRateFlag.CONTACT)
    yield Characteristic.HEART_RATE, struct.pack("<BH", flags, round(rate or 0))
    oximetry = bytes([ContinuousFlag.SENSOR_STATUS]) + _sfloats(values, "spo2", "pulse")
    sensor = _SENSOR_OFF if values.get("spo2") is None else 0
    yield Characteristic.OXIMETER_CONTINUOUS, oximetry + sensor.to_bytes(3, "little")


def _single_measurements(values: Mapping[str, float | None], clock: datetime) -> Iterator[tuple[Characteristic, bytes]]:
    time = struct.pack("<H5B", *clock.timetuple()[:6])
    if values.get("nibp_sys") is not None:
        pressures = _sfloats(values, "nibp_sys", "nibp_dia", "nibp_mean")
        yield Characteristic.BLOOD_PRESSURE, bytes([PressureFlag.TIME]) + pressures + time
    if (temperature := values.get("temp")) is not None:
        tenths = round(temperature * 10).to_bytes(3, "little", signed=True) + struct.pack("b", -1)
        yield Characteristic.TEMPERATURE, bytes([TemperatureFlag.TIME]) + tenths + time
    if values.get("spo2") is not None:
        yield Characteristic.OXIMETER_SPOT_CHECK, bytes([SpotCheckFlag.TIME]) + _sfloats(values, "spo2", "pulse") + time


def _sfloats(values: Mapping[str, float | None], *channels: str) -> bytes:
    numbers = (values.get(channel) for channel in channels)
    return b"".join(struct.pack("<H", _NOT_A_NUMBER if number is None else round(number)) for number in numbers)
