"""Rule state and open episodes when the patient changes. The daemon runs here, on a clock that the test turns."""

import asyncio
import json
from contextlib import AsyncExitStack

from adapter.core.clock import BoxClock
from adapter.core.entities import Patient
from adapter.patients.model import Kind, Movement
from adapter.store.records import decode_body
from tests.delivery.rig import START_MS, daemon_in
from tests.support.process import ward_config

RULES = """
[rules.low]
steps = [{ when = "spo2 < 90", for = "15s" }]
priority = "medium"
"""
FORTNIGHT = 14 * 24 * 3600


class Ward:
    """Times are in seconds. Nothing is delivered, so all that was published stays in the store."""

    def __init__(self, folder, running):
        self.folder, self.running, self.now = folder, running, 0
        (folder / "rules.toml").write_text(RULES)

    async def restart(self, clock_error=0):
        await self.running.aclose()
        clock = BoxClock(lambda: START_MS + 1000 * (self.now + clock_error), lambda: 1000 * self.now)
        settings = 'send = ["vitals", "events"]\nmin_interval = "10m"'
        config = ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1", settings, top='rules = ["rules.toml"]')
        self.daemon = await self.running.enter_async_context(daemon_in(self.folder, config, clock, subscribed=False))

    async def adt(self, kind, who, at=None, retired=""):
        at_ms, now_ms = (START_MS + 1000 * second for second in (self.now if at is None else at, self.now))
        await self.daemon.move(Movement(Kind(kind), "ICU^07", Patient(who), at_ms, now_ms, retired_id=retired))

    def stream(self, until, spo2=85):
        (link,) = self.daemon.inputs.links.values()
        while self.now < until:
            link.message("icu/07/vitals", json.dumps({"spo2": spo2}).encode(), self.daemon.clock.arrival())
            self.now += 1

    async def _records(self, kind):
        await self.daemon.outbox.flushed()
        query = "SELECT (time_ms - ?) / 1000, patient_id, body FROM records WHERE kind = ? ORDER BY id"
        return await self.daemon.store.call(lambda db: db.execute(query, (START_MS, kind)).fetchall())

    async def vitals(self):
        return [(second, who) for second, who, _ in await self._records("vitals")]

    async def story(self):
        events = [(second, who, decode_body(body).event) for second, who, body in await self._records("event")]
        return [f"{second} {who} {event.phase} {event.reason}".strip() for second, who, event in events]


def on_the_ward(test):
    """The daemon's task group must be entered and left in the test's own task."""

    async def run(tmp_path):
        async with AsyncExitStack() as running:
            ward = Ward(tmp_path, running)
            await ward.restart()
            await ward.adt("admit", "A")
            await test(ward)

    return run


@on_the_ward
async def test_gate_and_hold_start_afresh_with_each_patient(ward):
    ward.stream(until=10)
    await ward.adt("admit", "B")
    ward.stream(until=30)
    assert await ward.story() == ["25 B start"]
    assert await ward.vitals() == [(0, "A"), (10, "B")]


@on_the_ward
async def test_an_update_of_the_details_restarts_nothing(ward):
    ward.stream(until=10)
    await ward.daemon.move(Movement(Kind.UPDATE, "ICU^07", Patient("A", family="ONE"), START_MS, START_MS))
    ward.stream(until=30)
    assert (await ward.story(), await ward.vitals()) == (["15 A start"], [(0, "A")])


@on_the_ward
async def test_late_news_ends_an_episode_when_its_patient_left(ward):
    ward.stream(until=60)
    await ward.adt("discharge", "A", at=20)
    await ward.adt("admit", "B", at=40)
    ward.stream(until=80)
    assert await ward.story() == ["15 A start", "19 A end patient left", "75 B start"]


@on_the_ward
async def test_an_episode_that_turns_out_to_be_anothers_ends_under_that_patient_and_not_in_the_past(ward):
    ward.stream(until=60)
    await ward.adt("admit", "B", at=5)
    assert await ward.story() == ["15 B start", "59 B end patient changed"]


@on_the_ward
async def test_an_episode_begun_under_a_patient_who_is_put_in_before_ends_under_that_one(ward):
    ward.stream(until=60)
    past = {"since_ms": START_MS, "until_ms": START_MS + 30_000, "now_ms": START_MS + 60_000}
    await ward.daemon.command("assign", {"bed": "ICU^07", "patient_id": "Z", "user": "nurse", **past})
    ward.stream(until=80)
    assert await ward.story() == ["15 Z start", "29 Z end patient left", "75 A start"]


@on_the_ward
async def test_an_episode_begun_on_a_clock_two_weeks_behind_keeps_its_patient_across_a_restart(ward):
    ward.now = FORTNIGHT
    await ward.adt("admit", "B")
    ward.now += 100
    await ward.restart(clock_error=-FORTNIGHT)
    ward.stream(until=FORTNIGHT + 120)
    await ward.restart(clock_error=-FORTNIGHT)
    ward.stream(until=FORTNIGHT + 150)
    ward.stream(until=FORTNIGHT + 151, spo2=97)
    assert await ward.story() == ["115 B start", "150 B end"]
    assert {who for _, who in await ward.vitals()} == {"B"}


@on_the_ward
async def test_the_rules_hear_of_a_move_whose_listener_was_stopped_meanwhile(ward):
    ward.stream(until=20)
    moving = asyncio.create_task(ward.adt("discharge", "A", at=18))
    await asyncio.sleep(0)
    moving.cancel()
    await ward.daemon.command("changes", {})
    assert await ward.story() == ["15 A start", "17 A end patient left"]
