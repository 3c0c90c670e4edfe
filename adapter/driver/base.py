"""The contracts of a driver and of its simulator.

Neither does I/O or reads a clock. The link calls them with bytes and with `now_ms`, a monotonic time that is good
only for timers, and acts on what they return or yield. Each connection gets a new instance.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, Literal, TypeVar

from adapter.core.model import DeviceKind, PatientFrom
from adapter.core.settings import Section
from adapter.driver.outputs import Output

OptionsT = TypeVar("OptionsT", bound=Section)

Source = Callable[[int], Mapping[str, float | None]]
"""The simulated patient: values by channel, in catalogue units, at a `now_ms`. None stands for a probe that is off."""


@dataclass(frozen=True)
class Line:
    """A serial line's default settings."""

    baud: int = 9600
    bits: int = 8
    parity: Literal["none", "even", "odd"] = "none"
    stop_bits: int = 1
    rtscts: bool = False


class Simulator(Generic[OptionsT]):
    """The device's side of a protocol. Each `bytes` that it gives is one write, datagram or MQTT payload."""

    def __init__(self, options: OptionsT, source: Source, started: datetime, datagrams: bool = False) -> None:
        self.options = options
        self.source = source
        self.started = started
        """What the device's clock shows at `now_ms` 0; it has an offset."""
        self.datagrams = datagrams
        self.complaints: list[str] = []
        """Breaches of the protocol by the other side, such as a missed keep-alive."""

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[bytes]:
        return ()

    def on_tick(self, now_ms: int) -> Iterable[bytes]:
        return ()


class Driver(Generic[OptionsT]):
    """Turns one device's bytes into readings. Subclasses extend `__init__` and pass its arguments on."""

    Options: ClassVar[type[Section]] = Section
    """The model of the device's `options` table."""
    kind: ClassVar[DeviceKind] = "monitor"
    """What PCD messages call the device, such as `oximeter` or `ventilator`."""
    line: ClassVar[Line] = Line()
    default_clock: ClassVar[Literal["device", "gateway"]] = "gateway"
    """Whose time is charted unless the site sets `clock`: the device's own, or the time of arrival."""
    silent_after_ms: ClassVar[int] = 30_000
    """How long without a frame means that the device is silent; 0 if it speaks only now and then."""
    simulator: ClassVar[type[Simulator[Any]] | None] = None
    """The class that `vitalgate simulate` plays."""

    patient_from: PatientFrom = "bed"
    """The device's setting of that name, which the daemon sets on each instance before it is used."""

    def __init__(self, options: OptionsT, *, listen_only: bool = False, datagrams: bool = False) -> None:
        self.options = options
        self.listen_only = listen_only
        """Another host leads the conversation, or this is a capture: every `Send` is dropped."""
        self.datagrams = datagrams
        """The link is UDP: each call of `on_bytes` is one whole datagram."""

    def possible_channels(self) -> set[str] | None:
        """The names that its readings can hold, apart from those made up for unknown codes. None if any can come."""
        return None

    def advice(self) -> Iterable[tuple[str, str]]:
        """The warnings that `check` gives about its options: each option's name, and what is wrong with it."""
        return ()

    def on_open(self, now_ms: int) -> Iterable[Output]:
        """Begin the handshake, if the protocol has one. The link has just opened."""
        return ()

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        """Decode the next bytes of the stream, which may start and end anywhere."""
        raise NotImplementedError

    def on_message(self, payload: bytes, levels: Mapping[str, str], now_ms: int) -> Iterable[Output]:
        """Decode one MQTT payload. `levels` has the topic levels that the configuration captures."""
        return self.on_bytes(payload, now_ms)

    def on_tick(self, now_ms: int) -> Iterable[Output]:
        """Act on the passing of time, as for keep-alives. It is called about every 50 ms on a serial line or socket."""
        return ()

    def on_close(self, now_ms: int) -> Iterable[Output]:
        """Say goodbye to the device, if its protocol has a way. The daemon is about to close a working link."""
        return ()
