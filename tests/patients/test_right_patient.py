"""Random days on a ward, through the daemon's own pipeline, store, consumer and encoder.

The judge knows nothing of how records are bound. It keeps a history of its own, replayed from the movements, and reads
what leaves with python-hl7. Each reading has its own bed and second, by which the judge knows it again.
"""

import asyncio
import json
import random
import shutil
from collections import Counter
from contextlib import AsyncExitStack, closing
from datetime import datetime
from typing import NamedTuple

import pytest

from adapter.core.clock import BoxClock, monotonic_ms
from adapter.core.entities import Patient
from adapter.core.times import DAY
from adapter.delivery.consumer import Consumer
from adapter.delivery.contract import Outcome, Verdict
from adapter.destinations.hl7.destination import Hl7Destination
from adapter.patients.model import Kind, Movement
from adapter.store import binding, history, misplaced
from tests.delivery.rig import ACCEPTED, REJECTED, START_MS, TIMED_OUT, daemon_in, until
from tests.support.history import empty_history
from tests.support.hl7 import field, parse, readings

pytestmark = pytest.mark.long

BEDS = ["ICU^1", "ICU^2", "ICU^3"]
PATIENTS = ["P1", "P2", "P3", "P4", "P5", "P6"]
DESTINATIONS = ["send", "hold"]
STEPS = 120
REFUSED = Outcome(Verdict.UNAVAILABLE, "connection refused", may_be_stored=False)
CONFIG = (
    'state_dir = "state"\n'
    + "".join(
        f"""
    [destinations.{name}]
    format = "hl7-pcd"
    url = "mllp://127.0.0.1:1"
    unassigned = "{name}"
    send = ["vitals"]
    min_interval = "0s"
    retry = {{ max_wait = "1ms", attempts = 1 }}
    """
        for name in DESTINATIONS
    )
    + '[devices."{bed}"]\ndriver = "json"\nurl = "mqtt://127.0.0.1:1"\ntopic = "{bed}"\nbed = "ICU^{bed}"'
)


class Sent(NamedTuple):
    id: str
    order: str
    bed: str
    time_ms: int
    rate: float
    patient: str | None
    withdraws: bool


def read(payload):
    message = parse(payload)
    (row,) = (row for row in message.segments("OBX") if field(row, 2) == "NM")
    patient = field(message.segment("PID"), 3).split("^")[0]
    return Sent(
        *(field(message.segment("MSH"), 10), field(message.segment("OBR"), 3), field(message.segment("PV1"), 3)),
        *(round(datetime.strptime(field(row, 14), "%Y%m%d%H%M%S%z").timestamp()) * 1000, readings(message)["147842"]),
        *(None if patient == '""' else patient, field(row, 11) == "W"),
    )


class Chart:
    """A receiver, and the sender to it. It is down, or slow, or loses its ACKs, or refuses, as the day has it."""

    def __init__(self, day):
        self.day, self.mood = day, "up"
        self.stored, self.payloads, self.acknowledged = {}, {}, set()
        self.released = asyncio.Event()

    async def connect(self):
        return REFUSED if self.mood == "down" else None

    async def send(self, message_id, payload):
        sent, day, mood = read(payload), self.day, self.mood
        if not sent.withdraws and sent.patient != day.occupant(sent.bed, sent.time_ms):
            day.faults.append(f"sent under the wrong patient: {sent}")
        if self.payloads.setdefault(message_id, payload) != payload:
            day.faults.append(f"one id for two contents: {sent}")
        if mood == "refusing":
            return REJECTED
        self.stored[message_id] = sent
        await (self.released.wait() if mood == "slow" else asyncio.sleep(0))
        if mood == "mute":
            return TIMED_OUT
        self.acknowledged.add(message_id)
        return ACCEPTED

    repeat = send

    async def close(self):
        pass

    def turn(self, mood):
        self.released.set()
        self.mood, self.released = mood, asyncio.Event()

    def standing(self):
        """What was not withdrawn. Like many receivers, it finds what to withdraw by the order number alone."""
        withdrawn = {sent.order for sent in self.stored.values() if sent.withdraws}
        return [sent for sent in self.stored.values() if sent.order not in withdrawn]


class Day:
    def __init__(self, folder, seed, monkeypatch):
        self.folder, self.random, self.now_ms = folder, random.Random(seed), START_MS
        self.charts = {name: Chart(self) for name in DESTINATIONS}
        self.told, self.measured, self.faults, self.seen = [], {}, [], Counter()
        self.history = empty_history()
        self._running = AsyncExitStack()
        monkeypatch.setattr(Hl7Destination, "make_sender", lambda config, _: self.charts[config.unassigned])

    def occupant(self, bed, time_ms):
        stays = [stay for stay in history.stays(self.history, bed) if stay.since_ms <= time_ms < stay.until_ms]
        return stays[0].patient.id if stays else None

    def is_misplaced(self, sent):
        return sent.patient and history.survivor(self.history, sent.patient) != self.occupant(sent.bed, sent.time_ms)

    async def live(self):
        acts = {self.measure: 40, self.move: 20, self.operate: 5, self.weather: 12, self.wait: 15}
        acts |= {self.restart: 2, self.retract: 3, self.check_list: 3}
        async with self._running:
            await self.start()
            for act in self.random.choices(list(acts), list(acts.values()), k=STEPS):
                self.now_ms += 1000 * self.random.randint(1, 20)
                await act()
            await self.check_list()
            await self.retract()
            await self.drain()
            await self.check_charts()
        assert not self.faults

    async def start(self):
        offset_ms = START_MS + DAY - monotonic_ms()  # to the box, the whole day is a backlog
        clock = BoxClock(lambda: monotonic_ms() + offset_ms)
        self.daemon = await self._running.enter_async_context(daemon_in(self.folder, CONFIG, clock, subscribed=False))
        (self.link,) = self.daemon.inputs.links.values()

    async def restart(self):
        """Half are crashes: the store is put back as it was, with nothing that a clean stop would have written."""
        await self.daemon.outbox.flushed()  # the broker would deliver the rest again
        state, copy, crashes = self.folder / "state", self.folder / "copy", self.random.random() < 0.5
        moods = {chart: chart.mood for chart in self.charts.values()}
        if crashes:
            for consumer in self.daemon.consumers.by_destination.values():
                await consumer.finish(0)
            await self.daemon.store.call(lambda _: shutil.copytree(state, copy, ignore=lambda *_: ["control.sock"]))
        for chart in moods:
            chart.turn("down")
        await self._running.aclose()
        if crashes:
            shutil.rmtree(state)
            copy.rename(state)
        await self.start()
        for chart, mood in moods.items():
            chart.turn(mood)

    async def measure(self):
        """Now, or late, or once more as after a redelivery."""
        late_ms = self.random.choice([0, 0, 1000 * self.random.randint(1, 300)])
        bed, time_ms = self.random.choice(BEDS), self.now_ms - late_ms
        if self.measured and self.random.random() < 0.1:
            bed, time_ms = self.random.choice(list(self.measured))
        rate = self.measured.setdefault((bed, time_ms), self.random.randint(40, 160))
        payload = json.dumps({"time": time_ms, "hr": rate}).encode()
        self.link.message(bed[-1], payload, self.daemon.clock.arrival(waited=True))

    async def move(self):
        if self.told and self.random.random() < 0.1:
            movement = self.random.choice(self.told)
        else:
            movement = self._movement()
            self.told.append(movement)
        # The daemon knows of a movement from the moment it is handed over.
        history.apply(self.history, movement)
        await self.daemon.move(movement)

    def _movement(self):
        choose = self.random.choice
        kinds = [Kind.ADMIT, Kind.TRANSFER] * 4 + [Kind.DISCHARGE, Kind.UPDATE, Kind.MERGE, "swap", "swap"]
        kind = choose([*kinds, Kind.CANCEL_ADMIT, Kind.CANCEL_TRANSFER, Kind.CANCEL_DISCHARGE])
        at_ms = self.now_ms - choose([0, 1000 * self.random.randint(1, 400)])
        one, other = self.random.sample(PATIENTS, 2)
        if kind == "swap":
            beds = self.random.sample(BEDS, 2)
            one, other = (self.occupant(bed, at_ms) or who for bed, who in zip(beds, (one, other), strict=True))
            back = Movement(Kind.TRANSFER, beds[0], Patient(other), at_ms, self.now_ms)
            return Movement(Kind.TRANSFER, beds[1], Patient(one), at_ms, self.now_ms, along=(back,))
        patient, retired = Patient(one, family=choose("ABC")), other if kind == Kind.MERGE else ""
        return Movement(kind, choose([*BEDS, ""]), patient, at_ms, self.now_ms, retired_id=retired)

    async def operate(self):
        bed, who, at_ms = self.random.choice(BEDS), self.random.choice(PATIENTS), self.now_ms - 1000 * self._age()
        until_ms, by = self.random.choice([None, self.now_ms]), {"user": "nurse", "recorded_ms": self.now_ms}
        movement = self.random.choice(
            [
                Movement.release(bed, at_ms, **by),
                *[Movement.assign(bed, Patient(who), at_ms, until_ms=until_ms, **by)] * 2,
            ]
        )
        history.apply(self.history, movement)
        await self.daemon.move(movement)

    def _age(self):
        return self.random.randint(1, 600)

    async def weather(self):
        chart = self.charts[self.random.choice(DESTINATIONS)]
        chart.turn(self.random.choice(["up", "up", "up", "down", "down", "slow", "mute", "refusing"]))

    async def wait(self):
        """A few turns of the store's thread, so that the next act may catch a batch at any stage."""
        for _ in range(self.random.randint(1, 8)):
            await self.daemon.store.call(lambda _: None)

    async def retract(self):
        listed = await self.daemon.command("misplaced", {})
        self.seen["retracted"] += await self.daemon.command(
            "retract", {"messages": [m["id"] for m in listed], "user": "nurse"}
        )

    async def drain(self):
        for chart in self.charts.values():
            chart.turn("up")
        await self.daemon.outbox.flushed()

        async def is_empty():
            await self.daemon.command("resend", {"names": None, "destination": None, "user": "nurse"})
            await asyncio.sleep(0.005)
            return not await self._jobs("queued", "parked")

        await until(is_empty)

    async def _jobs(self, *states):
        return await self.daemon.command("list", {"states": list(states), "destination": None, "limit": 10_000})

    async def check_list(self):
        """All that is in a wrong chart is listed, and nothing is listed that is in the right one."""
        await self.drain()
        listed = await self.daemon.command("misplaced", {})
        wrong = {sent.id for chart in self.charts.values() for sent in chart.standing() if self.is_misplaced(sent)}
        assert wrong <= {message["message_id"] for message in listed}, "a misplaced message is not listed"
        for m in listed:
            assert history.survivor(self.history, m["sent_as"]) != m["belongs_to"], "listed without cause"
            assert m["belongs_to"] == self.occupant(m["bed"], m["time_ms"])

    async def check_charts(self):
        """With all retracted, each reading is in its patient's chart, or is held, or left while it was nobody's."""
        held = {(job["destination"], job["bed"], job["time_ms"]) for job in await self._jobs("held")}
        for name, chart in self.charts.items():
            standing = chart.standing()
            assert not [sent for sent in standing if self.is_misplaced(sent)], "still in the wrong chart"
            assert {((sent.bed, sent.time_ms), sent.rate) for sent in standing} <= set(self.measured.items())
            assert name == "send" or all(sent.patient for sent in standing)
            charted = {(sent.bed, sent.time_ms) for sent in standing}
            for reading in self.measured.keys() - charted:
                assert (name, *reading) in held and not self.occupant(*reading), f"lost: {name} {reading}"
            self.seen["charted"] += sum(bool(sent.patient) for sent in standing)
        self.seen["held"] += len(held)


async def days(folder, monkeypatch, seeds):
    seen = Counter()
    for seed in seeds:
        (folder / str(seed)).mkdir()
        day = Day(folder / str(seed), seed, monkeypatch)
        with closing(day.history):
            await day.live()
        seen += day.seen
    return seen


@pytest.mark.parametrize("first", range(0, 12, 4))
async def test_no_reading_leaves_under_a_patient_who_was_not_in_that_bed_then(tmp_path, monkeypatch, first):
    seen = await days(tmp_path, monkeypatch, range(first, first + 4))
    assert min(seen["charted"], seen["held"], seen["retracted"]) >= 10, seen


SABOTAGE = {
    "the past is not bound again": (binding, "rebind", lambda db, records: False),
    "bound to whoever is there now": (
        history.Lookup,
        "period_at",
        lambda self, bed, _: history.period_at(self._db, bed, 2**61),
    ),
    "a prepared batch outlives a move": (Consumer, "interrupt", lambda consumer: None),
    "nothing is listed": (misplaced, "review", lambda *_: None),
}


@pytest.mark.parametrize("fault", SABOTAGE)
async def test_the_judge_notices_a_broken_binding(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(*SABOTAGE[fault])
    with pytest.raises(AssertionError, match=r"wrong patient|wrong chart|not listed|lost"):
        await days(tmp_path, monkeypatch, range(40))
