import tracemalloc
from contextlib import closing

import pytest

from adapter.core.times import DAY, FOREVER, HOUR
from adapter.service import patient_operations
from adapter.store import audit, history, jobs, summary, upkeep
from adapter.store.database import Store
from adapter.store.records import publish
from adapter.store.schema import Receipt
from adapter.store.states import State
from tests.delivery.rig import ACCEPTED, START_MS, TIMED_OUT, event, queue_in, vitals
from tests.support.waiting import eventually

LIMITS = upkeep.Limits(keep_delivered_ms=7 * DAY, hold_ms=DAY, keep_patients_ms=30 * DAY)


def fill(db, publications, state=None):
    for publication in publications:
        publish(db, publication, "GENERAL")
        (job,) = db.execute("SELECT max(id) FROM jobs").fetchone()
        if state is State.HELD:
            jobs.move(db, job, state)
        elif state:
            jobs.settle(db, [jobs.AttemptResult(job, 0, Receipt.ACCEPTED, state)])


def remaining(db):
    return db.execute("SELECT id, precedence, state FROM jobs WHERE state != 'discarded' ORDER BY id").fetchall()


async def counts(store):
    return (await store.call(summary.summary, 0)).counts.get("engine", {})


async def test_the_budget_gives_up_in_the_stated_order_and_counts_it(tmp_path):
    stated = [(1, "delivered"), (1, "held"), (1, "queued"), (1, "parked"), (0, "held"), (0, "queued"), (0, "parked")]
    with closing(Store(tmp_path)) as store:
        for index, (precedence, state) in enumerate(reversed(stated)):  # so that age alone would give the opposite
            publications = [(vitals if precedence else event)(second=100 * index + n) for n in range(40)]
            await store.call(fill, publications, State(state))
        before = left = await store.call(remaining)
        assert not await store.call(upkeep.enforce_budget, await store.call(upkeep.used_bytes))
        gone = []
        while await store.call(lambda db: upkeep.enforce_budget(db, upkeep.used_bytes(db) - 2000)):
            earlier, left = left, await store.call(remaining)
            gone += [job for job in earlier if job not in left]
        assert gone == sorted(before, key=lambda job: (stated.index(job[1:]), job[0]))
        (lost,) = (await store.call(summary.summary, 0)).discards
        assert (lost.cause, lost.count) == ("disk budget", 240)
        assert (lost.first_ms, lost.last_ms) == (START_MS, START_MS + 539_000)


async def test_a_backlog_is_cut_to_its_budget_oldest_first_across_destinations(tmp_path):
    with closing(Store(tmp_path)) as store:
        await store.call(fill, [vitals(second=n, destinations=("engine", "ehr")) for n in range(2000)])
        while await store.call(upkeep.enforce_budget, 400_000):
            pass
        stored = await store.call(summary.summary, 0)
        assert 250_000 < stored.used_bytes <= 400_000
        assert len(stored.discards) == 2
        for lost in stored.discards:
            name = lost.destination
            assert lost.count + stored.counts[name]["queued"] == 2000
            assert stored.oldest[name].time_ms == lost.last_ms + 1000


async def test_retention_and_expiry_count_running_time_only(tmp_path):
    now = [0]
    with closing(Store(tmp_path, lambda: now[0])) as store:
        for second, state in enumerate([State.DELIVERED, State.HELD, State.PARKED, State.QUEUED]):
            await store.call(fill, [vitals(second=second)], state)
        now[0] += 23 * HOUR
        await store.call(upkeep.save_clocks, START_MS)
    now[0] += 365 * DAY  # switched off
    with closing(Store(tmp_path, lambda: now[0])) as store:
        await store.call(upkeep.expire, LIMITS, START_MS + 365 * DAY)
        assert await counts(store) == {"delivered": 1, "held": 1, "parked": 1, "queued": 1}
        now[0] += 2 * HOUR
        await store.call(upkeep.expire, LIMITS, START_MS)
        assert await counts(store) == {"delivered": 1, "discarded": 1, "parked": 1, "queued": 1}
        now[0] += 8 * DAY
        await store.call(upkeep.expire, LIMITS, START_MS)
        assert await counts(store) == {"parked": 1, "queued": 1}
        assert await store.call(lambda db: db.execute("SELECT count(*) FROM records").fetchone()) == (2,)
        (lost,) = (await store.call(summary.summary, 0)).discards
        assert (lost.cause, lost.count, lost.first_ms) == (upkeep.EXPIRED, 1, START_MS + 1000)


@pytest.mark.long
async def test_memory_does_not_grow_with_the_backlog(tmp_path):
    async def peak_while_starting(folder, backlog):
        with closing(Store(folder / "state")) as store:
            await store.call(fill, (vitals(second=second) for second in range(backlog)))
        tracemalloc.start()
        try:
            async with queue_in(folder) as queue:
                queue.receiver.answer = lambda name: TIMED_OUT if len(queue.receiver.attempts) > 130 else ACCEPTED
                await eventually(lambda: queue.waits)
                assert (await queue.store.call(summary.summary, 0)).counts["engine"]["queued"] > backlog - 200
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small = await peak_while_starting(tmp_path / "small", 300)
    assert await peak_while_starting(tmp_path / "large", 10_000) < small + 300_000


async def test_an_audit_entry_loses_its_patient_with_the_other_patient_data_and_goes_after_a_year(tmp_path):
    async def after(days):
        now[0] += days * DAY
        await store.call(upkeep.expire, LIMITS, START_MS)
        return [it["patient_id"] for it in await store.call(audit.entries, None, 0, FOREVER, 10)]

    now = [0]
    with closing(Store(tmp_path, lambda: now[0])) as store:
        await store.call(audit.record, "nurse", "assign", patient_id="P1")
        assert [await after(29), await after(2), await after(335)] == [["P1"], [""], []]


async def test_no_jump_of_the_clock_deletes_a_stay_and_retention_still_does(tmp_path):
    async def stays_after(running_ms, clock_error_ms=0):
        now[0] += running_ms
        await store.call(upkeep.expire, LIMITS, START_MS + now[0] + clock_error_ms)
        return [stay.patient.id for stay in await store.call(history.stays)]

    now = [0]
    with closing(Store(tmp_path, lambda: now[0])) as store:
        await store.call(patient_operations.assign, "ICU^01", "P1", START_MS - DAY, START_MS - HOUR, "nurse", START_MS)
        assert await stays_after(0, clock_error_ms=60 * DAY) == await stays_after(HOUR) == ["P1"]
        assert await stays_after(31 * DAY) == []
        ended_ms = START_MS + now[0]
        await store.call(patient_operations.assign, "ICU^01", "P2", ended_ms - DAY, ended_ms, "nurse", ended_ms)
        for clock_error_ms in (60 * DAY, 60 * DAY, -9000 * DAY, 9000 * DAY, 0):
            assert await stays_after(DAY, clock_error_ms) == ["P2"]
        assert await stays_after(31 * DAY) == []
