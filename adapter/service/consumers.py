"""The consumers of all configured destinations, and their changes on a reload."""

import asyncio
from collections.abc import Iterable

from adapter.core.clock import BoxClock
from adapter.delivery.consumer import Consumer, OnAccepted
from adapter.delivery.render import installed_emitters
from adapter.service.secrets import require_secrets
from adapter.service.site import Site
from adapter.store.database import Store
from adapter.store.outbox import Outbox
from adapter.store.records import Publication

_LAST_ANSWER_S = 1.0
"""How long a message in flight is given when its consumer stops. Without an answer it is simply sent again."""


class Consumers:
    """Starts and stops one consumer for each destination, and passes a request on to all of them."""

    def __init__(
        self, store: Store, outbox: Outbox, clock: BoxClock, on_accepted: OnAccepted, tasks: asyncio.TaskGroup
    ) -> None:
        self.by_destination: dict[str, Consumer] = {}
        self._store, self._outbox, self._clock, self._tasks = store, outbox, clock, tasks
        self._on_accepted = on_accepted
        self._running: dict[str, asyncio.Task[None]] = {}

    def prepare(self, site: Site) -> dict[str, Consumer]:
        """Make the consumers that a site needs. It changes nothing, and raises UsageError if one cannot be made.

        One with TLS or a login is always made again, so that a reload picks up a renewed certificate or secret.
        """
        require_secrets(site)
        emitters = installed_emitters()
        kept = {
            n: c
            for n, c in self.by_destination.items()
            if c.route == site.routes.get(n) and not c.route.config.has_secrets
        }
        return {
            name: kept.get(name) or Consumer(route, self._store, self._outbox, self._clock, emitters, self._on_accepted)
            for name, route in site.routes.items()
        }

    async def switch_to(self, consumers: dict[str, Consumer]) -> None:
        await asyncio.gather(*(self._stop(n) for n, old in self.by_destination.items() if old is not consumers.get(n)))
        self.by_destination = consumers
        for name in consumers.keys() - self._running.keys():
            self._running[name] = self._tasks.create_task(consumers[name].run())

    def wake_for(self, publications: Iterable[Publication]) -> None:
        for publication in publications:
            for name in publication.destinations:
                if consumer := self.by_destination.get(name):
                    consumer.wake(for_event=publication.body.event is not None)

    def interrupt(self) -> None:
        for consumer in self.by_destination.values():
            consumer.interrupt()

    def write_results(self) -> None:
        """Write to the store the outcomes of delivery that are still in memory."""
        for consumer in self.by_destination.values():
            consumer.write_results()

    def forget_rejections(self) -> None:
        for consumer in self.by_destination.values():
            consumer.forget_rejections()

    def pause_until_stored(self) -> None:
        """Send nothing until what the outbox holds now is on disk."""
        for consumer in self.by_destination.values():
            consumer.awaited_write = self._outbox.submitted
            consumer.interrupt()
        self._outbox.when_stored(self.wake)

    def wake(self) -> None:
        for consumer in self.by_destination.values():
            consumer.wake()

    async def _stop(self, name: str) -> None:
        task = self._running.pop(name)
        await self.by_destination[name].finish(_LAST_ANSWER_S)
        task.cancel()
        await asyncio.wait([task])
