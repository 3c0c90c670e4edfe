"""One device watched through the daemon's own link, with the raw bytes beside what its driver makes of them."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, error_string
from paho.mqtt.enums import CallbackAPIVersion

from adapter.core.clock import monotonic_ms
from adapter.driver import Driver, Fault, Output
from adapter.links.mqtt.broker import KEEP_ALIVE_S, Broker
from adapter.links.mqtt.topics import TopicPattern
from adapter.links.retry import crash_cause
from adapter.links.settings import Device
from adapter.links.stream.reader import StreamReader
from adapter.links.stream.transports import TICK_S, describe

_GOODBYE_S = 4


@dataclass(frozen=True)
class LinkState:
    problem: str
    """Empty when the link is open."""


Sighting = bytes | Output | LinkState


def watch(device: Device, seconds: float) -> Iterator[Sighting]:
    watchers = {"mqtt": _watch_topic, "stream": _watch_stream}
    return watchers[device.scheme_traits.link](device, time.monotonic() + seconds)


class _Sightings(SimpleQueue[Sighting]):
    """Queues what a link's reader reports, for the probe to take."""

    def link_changed(self, problem: str) -> None:
        self.put(LinkState(problem))

    def reported(self, outputs: list[Output], monotonic_ms: int, reply: Callable[[], None] | None) -> None:
        for output in outputs:
            self.put(output)
        if reply:
            reply()

    def turned_away(self, cause: str) -> None:
        self.put(Fault(f"refused {cause}"))


class _Tap(Driver[Any]):
    def __init__(self, driver: Driver[Any], sightings: _Sightings) -> None:
        self._driver = driver
        self._sightings = sightings

    def on_open(self, now_ms: int) -> Iterable[Output]:
        return self._driver.on_open(now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> Iterable[Output]:
        self._sightings.put(data)
        return self._driver.on_bytes(data, now_ms)

    def on_tick(self, now_ms: int) -> Iterable[Output]:
        return self._driver.on_tick(now_ms)

    def on_close(self, now_ms: int) -> Iterable[Output]:
        return self._driver.on_close(now_ms)


def _watch_stream(device: Device, deadline: float) -> Iterator[Sighting]:
    sightings = _Sightings()

    class Tapped(Device):
        def make_driver(self) -> Driver[Any]:
            return _Tap(device.make_driver(), sightings)

    link = StreamReader(Tapped.model_construct(device.model_fields_set, **dict(device)), sightings)
    link.start()
    try:
        while time.monotonic() < deadline:
            try:
                yield sightings.get(timeout=TICK_S)
            except Empty:
                continue
    finally:
        link.stop()
        link.join(_GOODBYE_S)
    while not sightings.empty():
        yield sightings.get()


def _watch_topic(device: Device, deadline: float) -> Iterator[Sighting]:
    """Watch an MQTT topic under a clean session of its own, which takes nothing from a running daemon."""
    broker, pattern = Broker.of(device), TopicPattern(device.topic or "")
    messages: list[MQTTMessage] = []
    drivers: dict[str, Driver[Any]] = {}
    client = Client(CallbackAPIVersion.VERSION2)
    broker.prepare(client)
    client.on_message = lambda _, __, message: messages.append(message)
    try:
        client.connect(broker.host, broker.port, KEEP_ALIVE_S)
        client.subscribe(pattern.filter)
        announced = False
        while time.monotonic() < deadline:
            if error := client.loop(TICK_S):
                raise ConnectionError(error_string(error))
            if client.is_connected() and not announced:
                announced = True
                yield LinkState("")
            while messages:
                message = messages.pop(0)
                driver = drivers.setdefault(message.topic, device.make_driver())
                yield from _read_message(driver, message, pattern.match(message.topic) or {})
    except OSError as error:
        yield LinkState(f"broker {broker}: {describe(error)}")
    finally:
        client.disconnect()


def _read_message(driver: Driver[Any], message: MQTTMessage, levels: dict[str, str]) -> Iterator[Sighting]:
    if message.retain:
        yield Fault("retained message, of unknown age")
        return
    yield bytes(message.payload)
    try:
        yield from driver.on_message(bytes(message.payload), levels, monotonic_ms())
    except Exception as error:
        yield Fault(crash_cause(error))
