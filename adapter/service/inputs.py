"""The links of all configured devices, and their changes on a reload."""

import asyncio
import logging
from collections.abc import Hashable, Iterable

from adapter.core.clock import BoxClock
from adapter.core.times import DAY
from adapter.links.contract import Entry, Link
from adapter.links.kinds import KINDS
from adapter.links.placeholders import PLACEHOLDER, could_fill
from adapter.links.settings import Device
from adapter.pipeline.pipeline import Pipeline
from adapter.pipeline.router import Router
from adapter.service.config import Config
from adapter.store.outbox import Outbox
from adapter.store.pipeline_state import KnownDevice

log = logging.getLogger(__name__)

FORGET_AFTER_MS = DAY
"""A device that a placeholder made, and that stays silent this long, is no longer expected."""


class Inputs:
    def __init__(
        self, instance_id: str, pipeline: Pipeline, outbox: Outbox, clock: BoxClock, tasks: asyncio.TaskGroup
    ) -> None:
        self.links: dict[Hashable, Link] = {}
        self._instance_id = instance_id
        self._pipeline, self._clock, self._tasks = pipeline, clock, tasks
        self._router = Router(pipeline, outbox)
        self._running: dict[Link, asyncio.Task[None]] = {}

    @property
    def entries(self) -> dict[str, Entry]:
        return {name: entry for link in self.links.values() for name, entry in link.entries.items()}

    def prepare(self, config: Config) -> None:
        """Raise UsageError if a link could not be made."""
        for device in config.devices.values():
            KINDS[device.scheme_traits.link].link_class.prepare(device)

    async def configure(self, config: Config) -> None:
        """Switch to these devices. Those whose entry is the same keep their link and their state."""
        wanted: dict[Hashable, dict[str, Device]] = {}
        for name, device in config.devices.items():
            wanted.setdefault(KINDS[device.scheme_traits.link].shared_by(name, device), {})[name] = device
        await self._close(self.links.keys() - wanted.keys())
        self._router.max_devices = config.max_devices
        for key, devices in wanted.items():
            if key not in self.links:
                self.links[key] = self._open(next(iter(devices.values())))
            self.links[key].configure(devices)
        entries = self.entries
        for state in [state for state in self._pipeline.devices.values() if state.link is not entries.get(state.entry)]:
            self._pipeline.remove_device(state)
        for name, entry in entries.items():
            if name not in self._pipeline.devices and not PLACEHOLDER.search(name):
                self._pipeline.add_device(name, name, entry.config.bed, entry.config, entry)

    def expect_again(self, known: Iterable[KnownDevice]) -> None:
        """Add the devices that placeholders made in an earlier run, so that one that stays silent is noticed."""
        entries = self.entries
        for device in known:
            entry = entries.get(device.entry)
            if entry and device.name not in self._pipeline.devices and could_fill(entry.config.bed, device.bed):
                self._pipeline.add_device(device.name, entry.name, device.bed, entry.config, entry)

    def forget_silent(self) -> None:
        now_ms = self._clock.monotonic_ms()
        for device in list(self._pipeline.devices.values()):
            if device.name != device.entry and now_ms - device.expected_ms > FORGET_AFTER_MS:
                log.info("device %s has been silent for a day, and is no longer expected", device.name)
                self._pipeline.remove_device(device)

    def acknowledge(self) -> None:
        for link in self.links.values():
            link.acknowledge()

    async def pause(self) -> None:
        await asyncio.gather(*(link.pause() for link in self.links.values()))

    async def close(self) -> None:
        await self._close(list(self.links))

    def _open(self, device: Device) -> Link:
        link = KINDS[device.scheme_traits.link].link_class(device, self._router, self._clock, self._instance_id)
        self._running[link] = self._tasks.create_task(link.run())
        return link

    async def _close(self, keys: Iterable[Hashable]) -> None:
        links = [self.links.pop(key) for key in keys]
        tasks = [self._running.pop(link) for link in links]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for link in links:
            link.entries = {}
