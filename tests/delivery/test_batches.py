"""A backlog long enough that the next batch is made ready while the receiver answers the one before."""

import asyncio
import sqlite3

import pytest
from msgspec.structs import replace

from adapter.core.times import HOUR
from adapter.delivery.batches import MAX_BATCH
from adapter.service import patient_operations
from adapter.store import binding, clock_steps, jobs, misplaced
from tests.delivery.rig import ACCEPTED, REJECTED, START_MS, TIMED_OUT, event, queue_in, vitals
from tests.support.waiting import eventually

BACKLOG = [vitals("01", second, hr=second) for second in range(400)]
NAMES = [f"01:{second}" for second in range(400)]
AMID = 200
"""By this message the batches have their full size."""
MOMENTS = pytest.mark.parametrize("at", [2 * MAX_BATCH - 1, AMID], ids=["as the next is begun", "once it is ready"])


def answer_with(queue, act, at=AMID):
    """Accept everything, but leave the first attempt of one message to `act`."""

    async def answer(name):
        if name != NAMES[at] or name in queue.receiver.attempts:
            return ACCEPTED
        return await act() or ACCEPTED

    queue.receiver.answer = answer


async def drain_backlog(queue, backlog=BACKLOG):
    await queue.publish(*backlog)
    await eventually(lambda: NAMES[-1] in queue.receiver.accepted)  # asking the store meanwhile would put batches off
    await queue.drained()


async def count(queue, where):
    return await queue.store.call(lambda db: db.execute(f"SELECT count(*) FROM messages WHERE {where}").fetchone()[0])


async def test_the_next_batch_is_stored_while_an_answer_is_awaited_and_no_third(tmp_path):
    ahead = []
    async with queue_in(tmp_path) as queue:

        async def look():
            ahead.append(await count(queue, f"job > {AMID}"))

        answer_with(queue, look)
        await drain_backlog(queue)
        assert MAX_BATCH < ahead[0] <= 2 * MAX_BATCH
        assert queue.receiver.attempts == NAMES
        assert await count(queue, "receipt = 'acknowledged'") == await count(queue, "true") == len(BACKLOG)


@pytest.mark.parametrize("outcome", [REJECTED, TIMED_OUT])
async def test_nothing_that_is_ready_overtakes_a_message_that_failed(tmp_path, outcome):
    async with queue_in(tmp_path) as queue:
        answer_with(queue, lambda: asyncio.sleep(0, outcome))
        await drain_backlog(queue)
        assert queue.receiver.attempts == NAMES[: AMID + 1] + NAMES[AMID:]


async def test_an_event_overtakes_both_batches(tmp_path):
    async with queue_in(tmp_path) as queue:
        answer_with(queue, lambda: queue.publish(event()))
        await drain_backlog(queue)
        assert queue.receiver.attempts == [*NAMES[: AMID + 1], "01:event", *NAMES[AMID + 1 :]]


@MOMENTS
async def test_no_message_made_before_a_change_of_patient_leaves_after_it(tmp_path, at):
    async with queue_in(tmp_path) as queue:

        async def answer(name):
            if name == NAMES[at]:
                queue.consumer.interrupt()
                await queue.store.call(patient_operations.assign, "ICU^01", "P1", 0, None, "nurse", 0)
                queue.consumer.wake()
            return ACCEPTED

        queue.receiver.answer = answer
        await drain_backlog(queue)
        assert all(b"|P1^" in payload for payload in queue.receiver.payloads[at + 1 :])
        assert set(queue.receiver.accepted) == set(NAMES)


@MOMENTS
async def test_a_change_of_patient_lists_only_what_has_left_as_misplaced(tmp_path, at):
    def correct(db):
        patient_operations.assign(db, "ICU^01", "P2", 0, None, "nurse", 1)
        while binding.continue_rebinding(db):
            pass
        listed.append(len(misplaced.listed(db)))

    async def change():
        queue.consumer.interrupt()
        await queue.store.call(correct)
        queue.consumer.wake()

    listed = []
    async with queue_in(tmp_path) as queue:
        await queue.store.call(patient_operations.assign, "ICU^01", "P1", 0, None, "nurse", 0)
        answer_with(queue, change, at)
        await drain_backlog(queue)
        assert listed == [at + 1]


@MOMENTS
async def test_a_step_of_the_clock_corrects_all_that_has_not_left(tmp_path, at):
    async def step():
        queue.consumer.interrupt()
        await queue.store.call(clock_steps.correct_times, HOUR)
        queue.consumer.wake()

    async with queue_in(tmp_path) as queue:
        await queue.store.call(clock_steps.mark_clock)
        answer_with(queue, step, at)
        await drain_backlog(queue, [replace(it, by_gateway=True) for it in BACKLOG])
        query = f"SELECT count(*) FROM records WHERE time_ms < {START_MS + HOUR}"
        assert await queue.store.call(lambda db: db.execute(query).fetchone()) == (at + 1,)


async def test_a_batch_that_the_disk_refused_loses_no_result_and_repeats_no_message(tmp_path, monkeypatch):
    note_leaving, refusals = jobs.note_leaving, []

    def refuse_twice(db, batch):
        if batch and batch[0].job.id > AMID and len(refusals) < 2:
            refusals.append(error := sqlite3.OperationalError("disk I/O error"))
            error.sqlite_errorcode = sqlite3.SQLITE_IOERR
            raise error
        note_leaving(db, batch)

    monkeypatch.setattr(jobs, "note_leaving", refuse_twice)
    async with queue_in(tmp_path) as queue:
        await drain_backlog(queue)
        assert len(refusals) == 2
        assert queue.receiver.attempts == NAMES


@MOMENTS
async def test_after_a_clean_stop_nothing_that_stayed_is_listed_as_possibly_sent(tmp_path, at):
    async with queue_in(tmp_path) as queue:
        finishing = []

        async def stop():
            finishing.append(asyncio.create_task(queue.consumer.finish(30)))
            await asyncio.sleep(0)

        answer_with(queue, stop, at)
        await queue.publish(*BACKLOG)
        await eventually(lambda: finishing and finishing[0].done())
        queue.consumer.write_results()
        assert await count(queue, "true") == await count(queue, "receipt = 'acknowledged'") == at + 1
