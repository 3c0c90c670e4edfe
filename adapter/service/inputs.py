"""The links of all configured devices, and their changes on a reload."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress

from adapter.core.clock import BoxClock
from adapter.core.ids import digest
from adapter.core.threads import in_thread
from adapter.core.times import DAY
from adapter.driver import Fault, Identity, Output
from adapter.links.mqtt_client import Broker
from adapter.links.settings import PLACEHOLDER, Device
from adapter.links.stream import StreamLink, crash_cause
from adapter.links.topics import could_fill
from adapter.pipeline.pipeline import Pipeline
from adapter.pipeline.router import Router
from adapter.service.config import Config
from adapter.store.outbox import Outbox
from adapter.store.pipeline_state import KnownDevice

log = logging.getLogger(__name__)

FORGET_AFTER_MS = DAY
"""A device that a topic made, and that stays silent this long, is no longer expected."""
_GOODBYE_S = 1.0


class Stream:
    """Carries one stream link's reports from its thread to the pipeline."""

    is_waiting = False

    def __init__(self, name: str, config: Device, pipeline: Pipeline, outbox: Outbox, clock: BoxClock) -> None:
        self.problem = "not yet opened"
        self.link = StreamLink(config, self)
        self.device = pipeline.add_device(name, name, config.bed, config, self)
        self._pipeline, self._outbox, self._clock = pipeline, outbox, clock
        self._loop = asyncio.get_running_loop()

    @property
    def last_bytes_ms(self) -> int | None:
        return self.link.last_bytes_ms

    def link_changed(self, problem: str) -> None:
        self._post(self._link_changed, problem)

    def reported(self, outputs: list[Output], monotonic_ms: int, reply: Callable[[], None] | None) -> None:
        self._post(self._reported, outputs, monotonic_ms, reply)

    def _post(self, function: Callable[..., None], *args: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *args)

    def _link_changed(self, problem: str) -> None:
        self.problem = problem
        self.device.signals.note(self._clock.wall_ms(), f"link down: {problem}" if problem else "link open")
        if problem:
            self.device.identity = Identity()  # another device may be there when it opens again

    def _reported(self, outputs: list[Output], monotonic_ms: int, reply: Callable[[], None] | None) -> None:
        if self.device.is_retired or (reply and self._outbox.is_full):  # unacknowledged, the device sends it again
            return
        arrival = self._clock.arrival(monotonic_ms)
        for output in outputs:
            try:
                self._pipeline.handle(self.device, output, arrival)
            except Exception as error:
                self._pipeline.handle(self.device, Fault(crash_cause(error)), arrival)
        if reply:
            self._outbox.when_stored(reply)


class Inputs:
    def __init__(
        self, instance_id: str, pipeline: Pipeline, outbox: Outbox, clock: BoxClock, tasks: asyncio.TaskGroup
    ) -> None:
        self.streams: dict[str, Stream] = {}
        self.routers: dict[Broker, Router] = {}
        self._instance_id = instance_id
        self._pipeline, self._outbox, self._clock, self._tasks = pipeline, outbox, clock, tasks
        self._running: dict[Broker, asyncio.Task[None]] = {}

    async def configure(self, config: Config) -> None:
        """Devices whose entry is the same keep their link."""
        devices = config.devices
        await self._stop_streams([name for name, s in self.streams.items() if s.device.config != devices.get(name)])
        by_broker: dict[Broker, dict[str, Device]] = {}
        for name, settings in devices.items():
            if settings.is_mqtt:
                by_broker.setdefault(Broker.of(settings), {})[name] = settings
        for broker in self.routers.keys() - by_broker.keys():
            await self._stop_router(broker)
        for device in [
            device for device in self._pipeline.devices.values() if device.config != devices.get(device.entry)
        ]:
            self._pipeline.remove_device(device)
        for broker, entries in by_broker.items():
            self._router(broker).configure(entries, config.max_devices)
        for name, settings in devices.items():
            if name in self._pipeline.devices or PLACEHOLDER.search(name):
                continue
            if settings.is_mqtt:
                self._expect(name, name, settings.bed)
            else:
                self.streams[name] = Stream(name, settings, self._pipeline, self._outbox, self._clock)
                self.streams[name].link.start()

    def expect_again(self, known: Iterable[KnownDevice]) -> None:
        """Devices that topics made in an earlier run: one that never speaks again must show as silent."""
        for device in known:
            if device.name not in self._pipeline.devices:
                self._expect(device.name, device.entry, device.bed)

    def forget_silent(self) -> None:
        now_ms = self._clock.monotonic_ms()
        for device in list(self._pipeline.devices.values()):
            if device.name != device.entry and now_ms - device.expected_ms > FORGET_AFTER_MS:
                log.info("device %s has been silent for a day, and is no longer expected", device.name)
                self._pipeline.remove_device(device)

    def acknowledge(self) -> None:
        for router in self.routers.values():
            router.link.acknowledge()

    async def stop(self) -> None:
        for router in self.routers.values():
            router.link.pause()
        await self._stop_streams(list(self.streams))

    async def disconnect(self) -> None:
        for broker in list(self.routers):
            await self._stop_router(broker)

    def _expect(self, name: str, entry: str, bed: str) -> None:
        for router in self.routers.values():
            if (subscription := router.subscriptions.get(entry)) and could_fill(subscription.config.bed, bed):
                self._pipeline.add_device(name, entry, bed, subscription.config, subscription)

    def _router(self, broker: Broker) -> Router:
        if broker not in self.routers:
            # Two logins at one broker are two sessions, and must not evict each other.
            client_id = "vitalgate-" + digest(self._instance_id, broker.username)[:13]
            router = self.routers[broker] = Router(broker, client_id, self._pipeline, self._outbox, self._clock)
            self._running[broker] = self._tasks.create_task(router.link.run())
        return self.routers[broker]

    async def _stop_router(self, broker: Broker) -> None:
        del self.routers[broker]
        task = self._running.pop(broker)
        task.cancel()
        await asyncio.wait([task])

    async def _stop_streams(self, names: list[str]) -> None:
        links = [self.streams.pop(name).link for name in names]
        for link in links:
            link.stop()
        await asyncio.gather(*(in_thread(link.join, _GOODBYE_S) for link in links))
