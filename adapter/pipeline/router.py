"""From one broker's messages to the pipeline, each under its device."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adapter.core.beds import normal_bed
from adapter.core.clock import BoxClock
from adapter.core.model import Arrival
from adapter.core.plugins import CRASHES
from adapter.driver import Driver, Fault
from adapter.links.mqtt import MqttLink
from adapter.links.mqtt_client import Broker
from adapter.links.settings import DEVICE_PLACEHOLDER, PLACEHOLDER, Device
from adapter.links.stream import crash_cause
from adapter.links.topics import TopicPattern, fill
from adapter.pipeline.device import DeviceState
from adapter.pipeline.pipeline import Pipeline
from adapter.store.outbox import Outbox

MAX_TOPICS = 50_000
"""How many topics keep their driver and device at hand."""
MAX_TOPIC_LENGTH = 1024
MAX_PAYLOAD = 64 * 1024
_TOO_LARGE = (Fault("payload too large"),)


@dataclass(frozen=True)
class Subscription:
    """One configuration entry on one link; the link state of all its devices."""

    entry: str
    config: Device
    pattern: TopicPattern
    link: MqttLink
    last_bytes_ms: None = None

    @property
    def problem(self) -> str:
        return self.link.problem or self.link.refused_filters.get(self.pattern.filter, "")

    @property
    def is_waiting(self) -> bool:
        return self.link.catching_up or self.link.is_stalled or bool(self.link.problem)


@dataclass(slots=True)
class _Topic:
    subscription: Subscription
    captures: dict[str, str]
    driver: Driver[Any]
    names_sender: bool
    """Each payload says which device it is from."""
    device: DeviceState | None = None


class Router:
    def __init__(self, broker: Broker, client_id: str, pipeline: Pipeline, outbox: Outbox, clock: BoxClock) -> None:
        self.link = MqttLink(broker, client_id, self, clock)
        self.subscriptions: dict[str, Subscription] = {}
        self.faults: Counter[str] = Counter()
        self.refused_ms: dict[str, int] = {}
        """When a message was last refused, by cause, before it reached a device."""
        self._pipeline, self._outbox = pipeline, outbox
        self._topics: dict[str, _Topic] = {}
        self._max_devices = 0

    def configure(self, entries: Mapping[str, Device], max_devices: int) -> None:
        kept = {name: s for name, s in self.subscriptions.items() if s.config == entries.get(name)}
        wanted = [kept.get(n) or Subscription(n, c, TopicPattern(c.topic or ""), self.link) for n, c in entries.items()]
        self.subscriptions = {s.entry: s for s in sorted(wanted, key=lambda s: s.pattern.vagueness)}
        self._max_devices = max_devices
        self._topics.clear()
        self.link.set_filters(subscription.pattern.filter for subscription in wanted)

    def message(self, topic: str, payload: bytes, arrival: Arrival) -> None:
        if len(topic) > MAX_TOPIC_LENGTH:
            self._refuse("topic too long", arrival)
            return
        known = None
        try:
            known = self._topics.get(topic) or self._learn(topic)
            if not known:
                self.faults["topic matches no device"] += 1
                return
            fits = len(payload) <= MAX_PAYLOAD
            for output in (
                known.driver.on_message(payload, known.captures, arrival.monotonic_ms) if fits else _TOO_LARGE
            ):
                device = known.device
                if not device or device.is_retired:
                    device = self._device(known, getattr(output, "device", None), output, arrival)
                if device:
                    self._pipeline.handle(device, output, arrival)
        except CRASHES as error:
            self._topics.pop(topic, None)  # the next message gets a new driver
            fault = Fault(crash_cause(error))
            if known and (device := self._device(known, None, fault, arrival)):
                self._pipeline.handle(device, fault, arrival)
            elif not known:
                self._refuse(fault.cause, arrival)

    def session_lost(self) -> None:
        self.faults["the broker forgot the session"] += 1

    def write_number(self) -> int | None:
        gathering = any(device.intake.holds_new_measurement for device in self._pipeline.holding)
        return None if gathering else self._outbox.submitted

    def is_stored(self, write_number: int) -> bool:
        return self._outbox.stored >= write_number

    def is_behind(self) -> bool:
        return self._outbox.is_behind

    def _learn(self, topic: str) -> _Topic | None:
        if len(self._topics) >= MAX_TOPICS:
            self._topics.clear()
        for subscription in self.subscriptions.values():
            if (captures := subscription.pattern.match(topic)) is not None:
                names_sender = (
                    DEVICE_PLACEHOLDER in PLACEHOLDER.findall(subscription.entry) and DEVICE_PLACEHOLDER not in captures
                )
                self._topics[topic] = _Topic(subscription, captures, subscription.config.make_driver(), names_sender)
                return self._topics[topic]
        return None

    def _device(self, known: _Topic, sender: str | None, output: object, arrival: Arrival) -> DeviceState | None:
        subscription, devices = known.subscription, self._pipeline.devices
        captures = known.captures | ({DEVICE_PLACEHOLDER: sender} if known.names_sender and sender else {})
        name, bed = fill(subscription.entry, captures), fill(subscription.config.bed, captures)
        device = devices.get(name or "")
        if isinstance(output, Fault) and name is None:
            return self._refuse(output.cause, arrival)
        if name is None or bed is None:
            return self._refuse("the topic or payload names no usable device", arrival)
        if device and device.entry != subscription.entry:
            return self._refuse("two entries give one device name", arrival)
        if device and device.bed.name != normal_bed(bed):
            self._pipeline.remove_device(device)
        if name not in devices:
            if len(devices) >= self._max_devices:
                return self._refuse("more devices than max_devices", arrival)
            self._pipeline.add_device(name, subscription.entry, normal_bed(bed), subscription.config, subscription)
        known.device = None if known.names_sender else devices[name]
        return devices[name]

    def _refuse(self, cause: str, arrival: Arrival) -> DeviceState | None:
        self.faults[cause] += 1
        self.refused_ms[cause] = arrival.monotonic_ms
        return None
