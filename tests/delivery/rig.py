"""The daemon in this process, and one consumer on a real store with a scripted receiver."""

import asyncio
import time
from contextlib import asynccontextmanager, closing

from msgspec import to_builtins

from adapter.core.clock import BoxClock
from adapter.core.model import Event
from adapter.delivery.consumer import Consumer
from adapter.delivery.contract import Outcome, Sender, Verdict
from adapter.delivery.render import installed_emitters
from adapter.service.daemon import running
from adapter.service.site import load_site
from adapter.store import queries
from adapter.store.database import Store
from adapter.store.outbox import Outbox
from adapter.store.records import Body, Publication
from tests.support.hl7 import field, parse, readings
from tests.support.process import ward_config

START_MS = 1_775_217_900_000
QUICK = 'min_interval = "0s"\nsend = ["vitals"]\nretry.max_wait = "20ms"\n'
"""Every sample and no event, with short waits."""

ACCEPTED = Outcome(Verdict.ACCEPTED, code="AA", answer="MSA|AA")
REJECTED = Outcome(Verdict.REJECTED, "it said AE", "AE", "no such patient", "MSA|AE", may_be_stored=False)
TIMED_OUT = Outcome(Verdict.UNAVAILABLE, "no ACK")


def vitals(bed="01", second=0, destinations=("engine",), unassigned="send", **values):
    time_ms, to = START_MS + second * 1000, dict.fromkeys(destinations, unassigned)
    return Publication(f"{bed}-monitor", f"ICU^{bed}", time_ms, time_ms, False, Body(values or {"hr": 70}), to)


def event(bed="01", second=0, phase="start"):
    publication = vitals(bed, second)
    times = dict.fromkeys(("time_ms", "started_ms", "onset_ms"), publication.time_ms)
    what = Event(bed=f"ICU^{bed}", rule="low", phase=phase, device="monitor", priority="high", text="Low", **times)
    publication.body = Body(event=what)
    return publication


def label(message):
    """`01:70` for a heart rate of 70 at bed 01, and `01:event` for an event there."""
    bed = field(message.segment("PV1"), 3).split("^")[1]
    return f"{bed}:event" if "R40" in field(message.segment("MSH"), 9) else f"{bed}:{readings(message)['147842']:g}"


def labels(messages):
    return [label(message) for message in messages]


def timed(*rates, ago=30):
    """Payloads with these heart rates, a tenth of a second apart."""
    first_ms = int(time.time() - ago) * 1000
    return [{"time": first_ms + 100 * index, "hr": rate} for index, rate in enumerate(rates)]


async def until(condition, seconds=30):
    """Like `eventually`, for a condition that must be awaited."""
    deadline = time.monotonic() + seconds
    while not (result := await condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        await asyncio.sleep(0.01)
    return result


def site_in(folder, config):
    (folder / "vitalgate.toml").write_text(config)
    return load_site(folder / "vitalgate.toml")


@asynccontextmanager
async def daemon_in(folder, config, clock=None, subscribed=True):
    site = site_in(folder, config)
    with closing(Store(site.config.state_dir)) as store:
        async with running(site, store, clock) as daemon:
            if subscribed:
                await connected(daemon)
            yield daemon


async def connected(daemon):
    async def all_are():
        return all(link.connection.state_in_words == "connected" for link in daemon.inputs.links.values())

    await until(all_are)


async def status(daemon, *path):
    """The part of the report under these keys, or None."""
    found = to_builtins(await daemon.reporter.status())
    for key in path:
        found = found and found.get(key)
    return found


async def status_is(daemon, *path, value):
    async def matches():
        return await status(daemon, *path) == value

    await until(matches)


class Receiver(Sender):
    """A sender whose outcomes come from `answer(label)`."""

    def __init__(self):
        self.answer = lambda label: ACCEPTED
        self.down = None
        self.attempts, self.accepted, self.payloads = [], [], []

    async def connect(self):
        return self.down

    async def send(self, message_id, payload):
        name = label(parse(payload))
        outcome = self.answer(name)
        outcome = await outcome if asyncio.iscoroutine(outcome) else outcome
        self.attempts.append(name)
        self.payloads.append(payload)
        if outcome is ACCEPTED:
            self.accepted.append(name)
        return outcome

    async def close(self):
        pass


class Queue:
    """The waits of an outage are noted in `waits`, and take no time."""

    def __init__(self, store, route, emitters, clock):
        self.store, self.receiver, self.waits = store, Receiver(), []
        self.outbox = Outbox(store, route.facility)
        self.consumer = Consumer(route, store, self.outbox, clock, emitters, lambda *_: None, self._sleep)
        self.consumer.sender = self.receiver

    async def publish(self, *publications):
        for publication in publications:
            self.outbox.publish(publication)
        await self.outbox.flushed()
        self.consumer.wake(for_event=any(publication.body.event for publication in publications))

    async def jobs(self, state):
        self.consumer.write_results()
        return await self.store.call(queries.list_jobs, [state], None, 1000)

    async def drained(self):
        async def is_empty():
            return not await self.jobs("queued")

        await until(is_empty)

    async def resend(self):
        self.consumer.forget_rejections()
        await self.store.call(queries.resend, None, None)
        self.consumer.wake()

    async def _sleep(self, seconds):
        self.waits.append(seconds)
        await asyncio.sleep(0.001)


@asynccontextmanager
async def queue_in(folder, settings='retry.max_wait = "20ms"', emitters=(), clock=None):
    site = site_in(folder, ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1", settings))
    with closing(Store(site.config.state_dir)) as store:
        queue = Queue(store, site.routes["engine"], [*emitters, *installed_emitters()], clock or BoxClock())
        async with asyncio.TaskGroup() as tasks:
            running_tasks = [tasks.create_task(queue.outbox.run()), tasks.create_task(queue.consumer.run())]
            yield queue
            for task in running_tasks:
                task.cancel()
