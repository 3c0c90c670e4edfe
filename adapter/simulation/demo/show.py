"""The demo from start to end: set everything up, play the plan, wait for the queues, and count."""

import asyncio
import logging
import signal
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from adapter.core.clock import wall_ms
from adapter.core.entities import Patient
from adapter.core.errors import Failure
from adapter.core.times import SECOND, format_duration
from adapter.patients.model import Movement
from adapter.service.daemon import Daemon, running
from adapter.simulation.demo.beds import Beds, simulated_beds
from adapter.simulation.demo.hospital import EHR, ENGINE, Hospital
from adapter.simulation.demo.ledger import Ledger
from adapter.simulation.demo.narrator import Narrator, in_brief
from adapter.simulation.demo.plan import Plan
from adapter.simulation.demo.screen import Row, Screen
from adapter.simulation.demo.site import PATIENT_SYSTEM, PATIENTS, write_site
from adapter.store.database import Store

_TURN_S = 0.1
_PATIENCE_S = 10
_READ_PATIENCE_S = 2
_KINDS = {
    "oximeter": "oximeter, serial",
    "monitor": "monitor, MQTT",
    "ventilator": "ventilator, serial",
    ENGINE: "HL7 v2, MLLP",
    EHR: "FHIR R4, HTTP",
}


@dataclass(frozen=True)
class Tally:
    samples: int
    acknowledged: Counter[str]
    lost: Counter[str]


async def run_demo(plan: Plan, screen: Screen, open_page: Callable[[str], object]) -> Tally:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    narrator = Narrator(plan)
    logging.basicConfig(handlers=[narrator])
    logging.getLogger("amqtt").setLevel(logging.ERROR)

    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="vitalgate-demo-")))
        hospital = await stack.enter_async_context(Hospital(narrator.hl7_message, narrator.fhir_observation))
        beds = await stack.enter_async_context(simulated_beds(ventilated=not plan.recording))
        site = write_site(folder, beds, hospital, plan.interval_ms)
        store = stack.enter_context(closing(Store(site.config.state_dir)))
        daemon = await stack.enter_async_context(running(site, store))
        daemon.pipeline.observers.append(narrator)

        show = Show(plan, daemon, beds, hospital, narrator, Ledger(store, hospital.holds), screen)
        await show.begin(open_page)
        await show.play(stopping)
        return await show.finish()


@dataclass
class Show:
    plan: Plan
    daemon: Daemon
    beds: Beds
    hospital: Hospital
    narrator: Narrator
    ledger: Ledger
    screen: Screen
    _played_ms: int = 0
    _engine_is_down: bool = False
    _backlog: set[int] = field(default_factory=set)

    async def begin(self, open_page: Callable[[str], object]) -> None:
        plan, site, say = self.plan, self.daemon.site, self.narrator.say
        source = f"the recording {plan.recording.table.path.name}" if plan.recording else "made-up patients"
        pace = "live pace" if plan.speed == 1 else f"{plan.speed:.3g} times live pace"
        say("demo", f"playing {source} for {format_duration(plan.length_ms / plan.speed)} at {pace}; Ctrl-C ends it")
        if plan.recording and plan.recording.unmapped:
            say("demo", f"not played, as they name no channel: {', '.join(plan.recording.unmapped)}")
        for name, device in site.config.devices.items():
            say("demo", f"in:  {device.bed} {name}, {device.driver} on {device.url}")
        for name, to in site.config.destinations.items():
            say("demo", f"out: {name}, {to.format} every {format_duration(to.min_interval)} to {to.url}")
        say("demo", f"configuration: {site.file}")
        if site.config.web.listen:
            page = "http://{}:{}/".format(*site.config.web.listen)
            say("demo", f"status page: {page}")
            open_page(page)
        if not await self._wait_until_zero(self._closed_links, _PATIENCE_S):
            raise Failure("the daemon did not connect to the simulated beds")

        origin_ms = self.narrator.origin_ms = plan.origin_ms(wall_ms())
        for bed in (device.bed for device in site.config.devices.values()):
            patient = PATIENTS[bed]
            self.hospital.ehr.add_patient(PATIENT_SYSTEM, patient)
            await self.daemon.move(
                Movement.assign(bed, Patient(patient), origin_ms, user="demo", recorded_ms=wall_ms())
            )
        self.beds.switch_on(origin_ms)

    async def play(self, stopping: asyncio.Event) -> None:
        plan, started_s, turn_s = self.plan, time.monotonic(), 0.0
        for moment in plan.moments:
            due_s = min(moment.offset_ms, plan.length_ms) / SECOND / plan.speed
            while not stopping.is_set():
                if time.monotonic() - turn_s >= _TURN_S:
                    turn_s = time.monotonic()
                    await self._turn()
                if (early_s := due_s - (time.monotonic() - started_s)) <= 0:
                    break
                await asyncio.sleep(min(early_s, _TURN_S))
            overtime = time.monotonic() - started_s > plan.seconds + 1
            if stopping.is_set() or overtime or moment.offset_ms > plan.length_ms:
                return
            await self._set_engine(down=plan.engine_is_down(moment.offset_ms))
            await self.beds.play(moment)
            self._played_ms = moment.offset_ms

    async def finish(self) -> Tally:
        self.beds.switch_off()
        if not await self._wait_until_zero(self._unread_frames, _READ_PATIENCE_S):
            self.narrator.say("log", f"the daemon skipped {await self._unread_frames()} of the frames that were played")
        await self._set_engine(down=False)
        await self._wait_until_zero(self._queued, _PATIENCE_S)
        await self._turn()
        return Tally(self.narrator.samples.total(), self.ledger.acknowledged, Counter(self.ledger.missing.values()))

    async def _set_engine(self, down: bool) -> None:
        if down == self._engine_is_down:
            return
        self._engine_is_down = down
        if down:
            await self.hospital.engine.stop()
            self.narrator.say("outage", "the engine goes down; its messages wait on disk, and FHIR carries on")
        else:
            await self.daemon.outbox.flushed()
            await self.ledger.update()
            self._backlog, self.narrator.backlog_until_ms = self.ledger.missing_at(ENGINE), self._played_ms
            await self.hospital.engine.start()
            self.narrator.say("outage", f"the engine is back, with a backlog of {len(self._backlog)} to come")

    async def _turn(self) -> None:
        await self.ledger.update()
        if self._backlog and self._backlog.isdisjoint(self.ledger.missing):
            self.narrator.say("outage", f"the backlog of {len(self._backlog)} has arrived at the engine")
            self._backlog = set()
        self.screen.show(self.narrator.take_lines(), self._board(), self._played_ms / (self.plan.length_ms or 1))

    def _board(self) -> Iterator[Row]:
        narrator = self.narrator
        for name, device in self.daemon.site.config.devices.items():
            values = in_brief(narrator.latest[name].values) if name in narrator.latest else ""
            events = ", ".join(event.name for event in narrator.episodes.values() if event.bed == device.bed)
            yield Row(device.bed, _KINDS[name], values, events)
        for name in (ENGINE, EHR):
            counts = f"{self.ledger.acknowledged[name]} acknowledged, {len(self.ledger.missing_at(name))} waiting"
            yield Row(name, _KINDS[name], counts, "down" if name == ENGINE and self._engine_is_down else "")

    async def _wait_until_zero(self, count: Callable[[], Awaitable[int]], patience_s: float) -> bool:
        """Wait until the count is zero. Gives False once it has stood still for too long."""
        last, changed_s = 0, time.monotonic()
        while (left := await count()) > 0:
            if left != last:
                last, changed_s = left, time.monotonic()
            if time.monotonic() - changed_s > patience_s:
                return False
            await self._turn()
            await asyncio.sleep(_TURN_S)
        return True

    async def _closed_links(self) -> int:
        status = await self.daemon.reporter.status()
        unsubscribed = sum(broker.state != "connected" for broker in status.brokers.values())
        return unsubscribed + sum(device.state == "down" for device in status.devices.values())

    async def _unread_frames(self) -> int:
        return self.beds.frames_sent - self.narrator.frames

    async def _queued(self) -> int:
        await self.daemon.outbox.flushed()
        status = await self.daemon.reporter.status()
        return sum(destination.queued for destination in status.destinations.values())
