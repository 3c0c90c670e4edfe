"""Gives each of a broker's messages to the driver of its topic."""

from collections.abc import Mapping
from typing import Any

from adapter.core.clock import BoxClock
from adapter.core.ids import digest
from adapter.core.model import Arrival
from adapter.core.plugins import CRASHES
from adapter.driver import Driver, Fault
from adapter.links.contract import Entry, Link, Receiver, Source
from adapter.links.mqtt.broker import Broker
from adapter.links.mqtt.client import BulkClient
from adapter.links.mqtt.connection import Connection
from adapter.links.mqtt.topics import TopicPattern
from adapter.links.retry import crash_cause
from adapter.links.settings import Device

MAX_TOPICS = 50_000
"""How many topics keep their driver at hand."""
MAX_TOPIC_LENGTH = 1024
MAX_PAYLOAD = 64 * 1024
_TOO_LARGE = (Fault("payload too large"),)


class MqttLink(Link):
    def __init__(self, config: Device, receiver: Receiver, clock: BoxClock, instance_id: str) -> None:
        super().__init__(config, receiver, clock, instance_id)
        broker = Broker.of(config)
        self.name = f"broker {broker}"
        # Two logins at one broker are two sessions, and must not evict each other.
        client_id = broker.client_id or "vitalgate-" + digest(instance_id, broker.username)[:13]
        self.connection = Connection(broker, client_id, receiver, clock, self.message, self.faults)
        self._patterns: dict[Entry, TopicPattern] = {}
        self._topics: dict[str, tuple[Source, Driver[Any]]] = {}

    @classmethod
    def prepare(cls, config: Device) -> None:
        Broker.of(config).prepare(BulkClient("check"))

    def configure(self, entries: Mapping[str, Device]) -> None:
        super().configure(entries)
        patterns = ((entry, TopicPattern(entry.config.topic or "")) for entry in self.entries.values())
        self._patterns = dict(sorted(patterns, key=lambda item: item[1].vagueness))
        self._topics.clear()
        self.connection.set_filters(pattern.filter for pattern in self._patterns.values())

    def problem_of(self, entry: Entry) -> str:
        pattern = self._patterns.get(entry)
        return self.connection.problem or self.connection.refused_filters.get(pattern.filter if pattern else "", "")

    @property
    def is_waiting(self) -> bool:
        return self.connection.may_have_backlog

    async def run(self) -> None:
        await self.connection.run()

    async def pause(self) -> None:
        self.connection.pause()

    def acknowledge(self) -> None:
        self.connection.acknowledge()

    def message(self, topic: str, payload: bytes, arrival: Arrival) -> None:
        if len(topic) > MAX_TOPIC_LENGTH:
            self.refuse("topic too long")
            return
        source = None
        try:
            if not (known := self._topics.get(topic) or self._learn(topic)):
                self.faults["topic matches no device"] += 1
                return
            source, driver = known
            fits = len(payload) <= MAX_PAYLOAD
            outputs = driver.on_message(payload, source.captures, arrival.monotonic_ms) if fits else _TOO_LARGE
            self._receiver.report(source, outputs, arrival)
        except CRASHES as error:
            self._topics.pop(topic, None)  # the next message gets a new driver
            if source:
                self._receiver.report(source, [Fault(crash_cause(error))], arrival)
            else:
                self.refuse(crash_cause(error))

    def _learn(self, topic: str) -> tuple[Source, Driver[Any]] | None:
        if len(self._topics) >= MAX_TOPICS:
            self._topics.clear()
        for entry, pattern in self._patterns.items():
            if (captures := pattern.match(topic)) is not None:
                self._topics[topic] = Source(entry, captures), entry.config.make_driver()
                return self._topics[topic]
        return None
