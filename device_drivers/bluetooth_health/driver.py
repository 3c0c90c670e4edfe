"""Joins a gateway's payloads to the characteristics' readers.

There is no conversation and no state: the gateway pairs and subscribes, and each payload is one whole notification.
"""

from collections.abc import Mapping

from adapter.driver import Driver, Fault, Output, Splitter, shipped_table
from device_drivers.bluetooth_health.fields import Unusable
from device_drivers.bluetooth_health.measurements import decode
from device_drivers.bluetooth_health.options import BluetoothOptions
from device_drivers.bluetooth_health.payloads import CHARACTERISTIC, LONGEST_PAYLOAD, unwrap
from device_drivers.bluetooth_health.simulator import GatewaySimulator

_CHANNELS = {"pulse_any", "beat_interval", "spo2", "pulse", "pi", "temp_probe"}
_CHANNELS |= {"nibp_sys", "nibp_dia", "nibp_mean", "nibp_pulse"}


class BluetoothHealth(Driver[BluetoothOptions]):
    Options = BluetoothOptions
    kind = "other"
    default_clock = "device"
    silent_after_ms = 0
    simulator = GatewaySimulator

    def __init__(self, options: BluetoothOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._lines = Splitter(LONGEST_PAYLOAD)

    def possible_channels(self) -> set[str]:
        return _CHANNELS | {row["channel"] for row in shipped_table("devices/bluetooth-temperature-sites.csv")}

    def on_message(self, payload: bytes, levels: Mapping[str, str], now_ms: int) -> list[Output]:
        try:
            return decode(*unwrap(payload, levels.get(CHARACTERISTIC), self.options))
        except Unusable as cause:
            return [Fault(str(cause))]

    def on_bytes(self, data: bytes, now_ms: int) -> list[Output]:
        """Decode a datagram as one payload, or each line of a stream or a file."""
        if self.datagrams:
            return self.on_message(data, {}, now_ms)
        if self.options.encoding == "raw":
            return [Fault("raw notifications cannot be told apart in a stream")]
        outputs: list[Output] = []
        for line in self._lines.feed(data):
            outputs += [line] if isinstance(line, Fault) else self.on_message(line, {}, now_ms)
        return outputs

    def on_close(self, now_ms: int) -> list[Output]:
        """Read a last line that has no line end, if it is JSON: only that shows whether it is whole."""
        match self._lines.feed(b"\n"):
            case []:
                return []
            case [bytes(line)] if line.rstrip().endswith(b"}"):
                return self.on_message(line, {}, now_ms)
            case _:
                return [Fault("a last line without a line end")]
