"""Nonin oximeters: the binary formats 2, 7, 8 and 13, and the text output."""

from collections.abc import Iterable

from adapter.driver import Driver, Output, Send
from device_drivers.nonin.packets import PacketReader
from device_drivers.nonin.protocol import NoninOptions, Reader, format_command
from device_drivers.nonin.simulator import NoninSimulator
from device_drivers.nonin.unchecked import Format8Reader, TextReader

_PAUSE_MS = 200
"""Silence that ends a burst of bytes: far longer than a frame, far shorter than the second between two."""


class Nonin(Driver[NoninOptions]):
    Options = NoninOptions
    kind = "oximeter"
    simulator = NoninSimulator

    def __init__(self, options: NoninOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        readers: dict[object, type[Reader]] = {8: Format8Reader, "text": TextReader}
        self._reader = readers.get(options.format, PacketReader)()
        self._heard_ms = 0

    def possible_channels(self) -> set[str]:
        return {"spo2", "pulse"}

    def on_open(self, now_ms: int) -> Iterable[Output]:
        if self.options.set_format and isinstance(self.options.format, int):
            return [Send(format_command(self.options.format))]
        return ()

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        outputs = [*self.on_tick(now_ms), *self._reader.feed(data)]
        self._heard_ms = now_ms
        return outputs

    def on_tick(self, now_ms: int) -> Iterable[Output]:
        return self._reader.pause() if now_ms - self._heard_ms >= _PAUSE_MS else ()

    def on_close(self, now_ms: int) -> Iterable[Output]:
        return self._reader.pause()
