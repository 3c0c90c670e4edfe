"""The daemon: it wires links, pipeline, store and consumers together on one event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, TypeVar

from adapter.core.clock import BoxClock
from adapter.core.errors import Failure, UsageError
from adapter.core.plugins import CRASHES
from adapter.core.text import printable
from adapter.core.threads import in_thread
from adapter.core.times import MINUTE, format_duration
from adapter.delivery.samples import validate_routes
from adapter.patients.feed import Feed
from adapter.patients.listener import AdtListener
from adapter.patients.model import Movement, Stay
from adapter.pipeline.pipeline import Pipeline
from adapter.service import control, operations, patient_operations
from adapter.service.consumers import Consumers
from adapter.service.housekeeping import Housekeeper
from adapter.service.inputs import Inputs
from adapter.service.secrets import require_secrets
from adapter.service.site import Site, load_site
from adapter.service.status.reporter import Reporter
from adapter.store import (
    audit,
    binding,
    clock_steps,
    history,
    named_patients,
    pipeline_state,
    problems,
    rule_progress,
    spo2_scales,
    upkeep,
)
from adapter.store.database import Store, StoreError
from adapter.store.outbox import Outbox
from adapter.store.records import remember_episode

if TYPE_CHECKING:
    from adapter.service.web.server import WebServer

log = logging.getLogger(__name__)

T = TypeVar("T")

TICK_S = 0.25
SPANS_EVERY_MS = MINUTE
OPEN_SPANS_EVERY_MS = 10 * MINUTE
_FLUSH_TIMEOUT_S = 1.5


class Daemon:
    """Holds all the parts of a running gateway, and starts, reloads and stops them. Make one with `running`."""

    def __init__(self, site: Site, store: Store, clock: BoxClock, tasks: asyncio.TaskGroup) -> None:
        self.site, self.store, self.clock = site, store, clock
        self.outbox = Outbox(store, site.config.facility)
        self.pipeline = Pipeline(site, self.outbox, clock)
        self.inputs = Inputs(store.instance_id, self.pipeline, self.outbox, clock, tasks)
        self.consumers = Consumers(store, self.outbox, clock, self.pipeline.accepted, tasks)
        self.housekeeper = Housekeeper(site.config, store, clock)
        self.reporter = Reporter(self)
        self.adt: AdtListener | None = None
        self.web: WebServer | None = None
        self.reload_error = ""
        self._started = asyncio.Event()
        self._history_changed = asyncio.Event()
        self._tasks = tasks
        self._named_tasks: dict[str, asyncio.Task[None]] = {}
        self._reloading = asyncio.Lock()

    @property
    def is_started(self) -> bool:
        return self._started.is_set()

    @property
    def web_error(self) -> str:
        return self.web.problem if self.web else ""

    async def reload(self) -> None:
        """Read the configuration again. A bad one changes nothing, and no failure ends the daemon."""
        async with self._reloading:
            previous = self.site
            try:
                site = await in_thread(load_site, self.site.file)
                if site.config.state_dir != self.site.config.state_dir:
                    raise UsageError(f"{site.file}: state_dir: changing it needs a restart")
                await in_thread(require_secrets, site)
                changed = [route for name, route in site.routes.items() if route != self.site.routes.get(name)]
                await in_thread(validate_routes, site.file, changed, self.clock.wall_ms())
                await self._apply(site)
            except CRASHES as error:
                unexpected = f"{previous.file}: it, or a file that it names, cannot be used ({type(error).__name__})"
                self.reload_error = str(error) if isinstance(error, UsageError) else unexpected
                if self.site is not previous:  # it failed halfway
                    with suppress(*CRASHES):
                        await self._apply(previous)
                log.error("the configuration was not reloaded: %s", self.reload_error)
            else:
                self.reload_error = ""
                log.info("the configuration was reloaded")
            self.outbox.write(audit.record, audit.SIGNAL, "reload", printable(self.reload_error or str(previous.file)))

    async def command(self, name: str, arguments: dict[str, Any]) -> Any:
        """Answer one request from the control socket."""
        await self._until_started_or_hindered()
        if name == "status":
            return await self.reporter.status()
        if name == "status_if_unchanged":
            is_unchanged = arguments["fingerprint"] == self.site.fingerprint
            return is_unchanged and {"report": await self.reporter.status(), "timezone": self.site.timezone.key}
        if not self.is_started:
            raise Failure(f"the daemon waits for its store: {self.store.obstacle}")
        if name == "acknowledge":
            return await self.reporter.acknowledge(**arguments)
        if name == "explain":
            self.pipeline.save_signal_spans(with_open=True)
            await self._flush()
        function = operations.OPERATIONS[name]
        if name in operations.QUERIES:
            self.consumers.write_results()
            answer = await self.store.call(function, **arguments)
            if name == "rebind" and answer["more"]:
                await asyncio.sleep(TICK_S)  # the command asks again at once, and beside `_rebind` would hold up events
            return answer
        if name in operations.QUEUE_CHANGES:
            self.consumers.forget_rejections()
        result = await self._change(function, **arguments)
        if name == "spo2_scale":
            self.pipeline.ward.spo2_scales = await self.store.call(spo2_scales.load)
        return result

    async def _until_started_or_hindered(self) -> None:
        while not self._started.is_set() and not self.store.obstacle:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._started.wait(), TICK_S)

    async def move(self, movement: Movement) -> None:
        await self._change(patient_operations.move, movement)

    def start_task(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """Run something until the daemon stops. If it fails, the daemon fails, and systemd starts it again."""
        self._named_tasks[name] = self._tasks.create_task(work, name=name)

    async def _change(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Change patients or the queue, so that no message made before the change leaves after it."""
        self.consumers.interrupt()
        changed = self.store.call(function, *args, **kwargs)
        changed.add_done_callback(self._on_changed)
        return await asyncio.shield(changed)  # a reload may cancel the ADT listener while the store commits

    def _on_changed(self, changed: asyncio.Future[Any]) -> None:
        self.consumers.wake()
        if not changed.exception() and isinstance(moved := changed.result(), patient_operations.Moved):
            self.pipeline.ward.set_stays(moved.stays, moved.survivors, moved.since_ms)
            if moved.spo2_scales is not None:
                self.pipeline.ward.spo2_scales = moved.spo2_scales
            self._history_changed.set()

    async def _rebind(self) -> None:
        """Work off the records that changes of the history have yet to reach, also those left by an earlier run."""
        while True:
            self._history_changed.clear()
            while await self._call_until_done(binding.continue_rebinding):
                self.consumers.wake()
            self.consumers.wake()
            await self._history_changed.wait()

    async def start(self) -> None:
        remembered = await self._call_until_done(pipeline_state.load)
        self.clock.resume(remembered.latest_ms)
        if self.clock.in_doubt:
            log.warning("the clock shows a time before the last run; delivery waits a few minutes for it to be set")
        self.pipeline.ward.set_stays(_by_bed(remembered.stays), remembered.survivors)
        origins = await self._call_until_done(pipeline_state.episode_origins)
        self.pipeline.ward.restore(remembered.events, origins, self.clock.arrival())
        self.pipeline.ward.spo2_scales = await self._call_until_done(spo2_scales.load)
        self.pipeline.progress.restore(await self._call_until_done(rule_progress.load), self.clock.arrival())
        self.pipeline.restore_devices(remembered.devices)
        self.reporter.restore(await self._call_until_done(problems.load))
        loop = asyncio.get_running_loop()
        self.store.on_salvaged = lambda: loop.call_soon_threadsafe(self._on_store_salvaged)
        self.clock.on_step = self._on_clock_step
        self.outbox.on_writing, self.outbox.on_stored = self.consumers.wake_for, self.inputs.acknowledge
        self.outbox.write(clock_steps.mark_clock)
        self.start_task("outbox", self.outbox.run())
        await self._apply(self.site)
        self.inputs.expect_again(remembered.devices)
        self.start_task("housekeeping", self.housekeeper.run())
        self.start_task("inspections", self.housekeeper.inspect_now_and_then())
        self.start_task("rebinding", self._rebind())
        self.start_task("ticks", self._tick())
        self.start_task("state log", self.reporter.log_changes())
        self._started.set()

    async def _call_until_done(self, read: Callable[[Connection], T]) -> T:
        """Run an operation of the store, trying again until it works."""
        while True:
            with suppress(StoreError):  # the store has logged why
                return await self.store.call(read)
            await asyncio.sleep(1)

    async def _apply(self, site: Site) -> None:
        """Switch to this configuration. If it cannot be used, UsageError is raised before anything has changed."""
        web = await in_thread(self._prepare_web, site)
        consumers = self.consumers.prepare(site)
        self.inputs.prepare(site.config)
        old, self.site = self.site.config, site
        config = self.housekeeper.config = site.config
        self.outbox.facility = config.facility
        self.pipeline.configure(site)
        await self._switch_web(web)
        await self.consumers.switch_to(consumers)
        await self.inputs.configure(config)
        if not self.adt or (config.patients, config.timezone) != (old.patients, old.timezone) or config.patients.tls:
            await self._stop_task("adt")
            self.adt = AdtListener(self._feed(), self.clock.monotonic_ms)
            self.start_task("adt", self.adt.run())

    def _feed(self) -> Feed:
        """Make the ADT feed. It outlives a reload of devices or destinations, and so asks for the site each time."""
        return Feed(
            self.site.config.patients,
            self.site.config.timezone,
            is_production=lambda: self.site.is_production,
            find_bed=lambda bed: self.site.names.find_bed(bed),
            find_device=lambda ids: self.site.names.find_attachable(ids),
            knows_any=lambda ids: self.store.call(named_patients.concerns_any, ids),
            commit=self.move,
            now_ms=self.clock.wall_ms,
        )

    def _prepare_web(self, site: Site) -> "WebServer | None":
        if not site.config.web.listen:
            return None
        from adapter.service.web.server import WebServer

        return WebServer(site, self, self.reporter)

    async def _switch_web(self, web: "WebServer | None") -> None:
        await self._stop_task("web")
        self.web = web
        if web:
            self.start_task("web", web.run())

    async def stop(self) -> None:
        await self._stop_task("ticks")
        listeners = self._stop_task("adt"), self._stop_task("web")
        await asyncio.gather(*listeners, self.inputs.pause(), self.consumers.switch_to({}))
        self.pipeline.flush()
        self.outbox.write(upkeep.save_clocks, self.clock.latest_known_ms)
        if "outbox" in self._named_tasks and not await self._flush():  # else the store never opened
            log.error("%d writes could not be stored before stopping", self.outbox.submitted - self.outbox.stored)
        await self.inputs.close()
        for name in list(self._named_tasks):
            await self._stop_task(name)

    async def _stop_task(self, name: str) -> None:
        if task := self._named_tasks.pop(name, None):
            task.cancel()
            await asyncio.wait([task])

    async def _flush(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.outbox.flushed(), _FLUSH_TIMEOUT_S)
        return self.outbox.stored == self.outbox.submitted

    async def _tick(self) -> None:
        closed_ms = open_ms = self.clock.monotonic_ms()
        while True:
            parts = self.pipeline.tick_parts
            for part in range(parts):
                await asyncio.sleep(TICK_S / parts)
                self.pipeline.tick(part, parts)
            self.inputs.acknowledge()
            now_ms = self.clock.monotonic_ms()
            if now_ms - closed_ms >= SPANS_EVERY_MS:
                with_open = now_ms - open_ms >= OPEN_SPANS_EVERY_MS
                closed_ms, open_ms = now_ms, now_ms if with_open else open_ms
                self.pipeline.save_signal_spans(with_open)
                self.inputs.forget_silent()
                self.pipeline.tidy()

    def _on_clock_step(self, step_ms: int) -> None:
        log.warning("the clock was stepped by %s; readings not yet sent are corrected", format_duration(step_ms))
        self.pipeline.publisher.flush()
        self.outbox.write(clock_steps.correct_times, step_ms)
        self.outbox.write(upkeep.save_clocks, self.clock.latest_known_ms)
        self.consumers.pause_until_stored()

    def _on_store_salvaged(self) -> None:
        """Take the patients from what was saved of the history, and save the pipeline's other state again."""

        def set_stays(stays: asyncio.Future[list[Stay]]) -> None:
            ward.set_stays(
                dict.fromkeys(ward.whereabouts.stays, ()) | ({} if stays.exception() else _by_bed(stays.result()))
            )
            self.consumers.wake()

        ward = self.pipeline.ward
        self.consumers.interrupt()
        self.outbox.write(clock_steps.mark_clock)
        self.store.call(history.stays).add_done_callback(set_stays)
        self.pipeline.save_devices()
        for subject in ward.subjects.values():
            for episode in subject.open_episodes:
                self.outbox.write(remember_episode, episode)


@asynccontextmanager
async def running(site: Site, store: Store, clock: BoxClock | None = None) -> AsyncIterator[Daemon]:
    """A started daemon, which is stopped cleanly on leaving. The store stays the caller's to close."""
    async with asyncio.TaskGroup() as tasks:
        daemon = Daemon(site, store, clock or BoxClock(), tasks)
        failure = None
        try:
            async with control.serve(store.folder, daemon.command):  # first, so that `status` can say why a start waits
                await daemon.start()
                yield daemon
        except Exception as error:  # raised outside the group, so that it is not wrapped
            failure = error
        finally:
            await daemon.stop()
    if failure:
        raise failure


def _by_bed(stays: list[Stay]) -> dict[str, list[Stay]]:
    by_bed: dict[str, list[Stay]] = {}
    for stay in stays:
        by_bed.setdefault(stay.bed, []).append(stay)
    return by_bed
