"""The store's periodic work, and the forecast of when its budget runs out."""

import asyncio
import logging
from collections import deque
from contextlib import suppress

from adapter.core.clock import BoxClock
from adapter.core.times import DAY, MINUTE, SECOND
from adapter.service.config import Config
from adapter.store import upkeep
from adapter.store.database import Store, StoreError

log = logging.getLogger(__name__)

BUDGET_EVERY_S = 1.0
EXPIRE_EVERY_MS = MINUTE
FIRST_INSPECTION_MS = 5 * MINUTE
_REST_AFTER_INSPECTION = 20  # times as long as it took
_TREND_MS = 10 * MINUTE
_SAMPLE_MS = 5 * SECOND


class Housekeeper:
    def __init__(self, config: Config, store: Store, clock: BoxClock) -> None:
        self.config = config
        self.store_answered_ms = clock.monotonic_ms()
        """When the store's thread last answered, even if with a failure."""
        self._store, self._clock = store, clock
        self._expired_ms: int | None = None
        self._backlog: deque[tuple[int, int]] = deque(maxlen=_TREND_MS // _SAMPLE_MS)

    async def run(self) -> None:
        is_failing = False
        while True:
            try:
                with suppress(StoreError):
                    await self.tidy()
                is_failing = False
            except Exception as error:  # a restart would meet it again, and stop the readings too
                if not is_failing:
                    log.error("the store's budget and retention cannot be kept: %s", type(error).__name__)
                is_failing = True
            self.store_answered_ms = self._clock.monotonic_ms()
            await asyncio.sleep(BUDGET_EVERY_S)

    async def tidy(self) -> None:
        """Keep the store within its budget, and delete what has expired."""
        config, store, now_ms = self.config, self._store, self._clock.monotonic_ms()
        if store.failure:  # the disk may be full, and only deleting delivered messages makes room
            await store.call(upkeep.delete_oldest_settled)
        while await store.call(store.space.keep_to_budget, config.store.max_size):
            self.store_answered_ms = self._clock.monotonic_ms()
        if not self._backlog or now_ms - self._backlog[-1][0] >= _SAMPLE_MS:
            self._backlog.append((now_ms, await store.call(upkeep.backlog_bytes)))
        limits = upkeep.Limits(config.store.keep_delivered, config.patients.hold_for, config.patients.retention)
        every_ms = min(EXPIRE_EVERY_MS, *limits)
        if store.failure or self._expired_ms is None or now_ms - self._expired_ms >= every_ms:
            await store.call(upkeep.save_clocks, self._clock.latest_known_ms)
            while await store.call(upkeep.expire, limits, self._clock.wall_ms()):
                self.store_answered_ms = self._clock.monotonic_ms()
            if not store.failure:
                await store.call(lambda db: store.space.create_reserve())
            self._expired_ms = now_ms

    async def inspect_now_and_then(self) -> None:
        """Look through the whole store soon after the start, once a day, and when an operation has failed oddly."""
        due_ms = self._clock.monotonic_ms() + FIRST_INSPECTION_MS
        while True:
            await asyncio.sleep(BUDGET_EVERY_S)
            if (started_ms := self._clock.monotonic_ms()) >= due_ms or self._store.suspects_damage:
                try:
                    await self._store.inspect()
                    due_ms = started_ms + DAY
                except Exception as error:
                    log.warning("the store could not be inspected: %s", type(error).__name__)
                    due_ms = started_ms + FIRST_INSPECTION_MS
                # A fault of our own raises suspicion again and again, and must not keep the disk busy.
                await asyncio.sleep(_REST_AFTER_INSPECTION * (self._clock.monotonic_ms() - started_ms) / SECOND)

    def time_left_ms(self, room_bytes: int) -> int | None:
        """How long the room lasts at the rate at which the backlog has lately grown; None if it has not."""
        if len(self._backlog) < 2:
            return None
        last_ms, last = self._backlog[-1]
        low_ms, low = min(reversed(self._backlog), key=lambda sample: sample[1])
        return max(0, room_bytes) * (last_ms - low_ms) // (last - low) if last > low else None
