import logging
import sqlite3
from dataclasses import replace
from itertools import pairwise

import pytest

from adapter.core.clock import BoxClock, monotonic_ms
from adapter.delivery import consumer
from adapter.delivery.contract import Outcome, Verdict
from adapter.service import patient_operations
from adapter.store import jobs, queries
from tests.delivery.rig import ACCEPTED, REJECTED, TIMED_OUT, event, queue_in, until, vitals
from tests.support.waiting import eventually

REFUSED = Outcome(Verdict.UNAVAILABLE, "connection refused", may_be_stored=False)


def series(bed, *rates):
    return [vitals(bed, second, hr=rate) for second, rate in enumerate(rates)]


def rejecting(*names):
    return lambda name: REJECTED if name in names else ACCEPTED


async def test_a_rejected_message_is_tried_a_few_times_then_parked_with_the_reason(tmp_path):
    async with queue_in(tmp_path) as queue:
        queue.receiver.answer = rejecting("01:71")
        await queue.publish(*series("01", 70, 71, 72))
        await queue.drained()
        assert queue.receiver.attempts == ["01:70", *["01:71"] * 4, "01:72"]
        assert [(job["values"], job["reason"]) for job in await queue.jobs("parked")] == [
            ({"hr": 71}, "it said AE\nno such patient")
        ]
        queue.receiver.answer = rejecting()
        await queue.resend()
        await queue.drained()
        assert queue.receiver.payloads[-1] == queue.receiver.payloads[1]
        assert not await queue.jobs("parked")


async def test_a_rejection_holds_up_only_its_devices_vitals(tmp_path):
    async with queue_in(tmp_path, "") as queue:
        queue.receiver.answer = lambda name: replace(REJECTED, retry_after_ms=60_000) if name == "01:70" else ACCEPTED
        await queue.publish(*series("01", 70, 71), *series("02", 80, 81))
        await eventually(lambda: len(queue.receiver.accepted) == 2)
        await queue.publish(event("01"), vitals("02", 5, hr=82))
        await eventually(lambda: len(queue.receiver.accepted) == 4)
        assert queue.receiver.attempts == ["01:70", "02:80", "02:81", "01:event", "02:82"]


@pytest.mark.parametrize(("rule", "attempts"), [('"park"', 1), ("2", 2), ("7", 7)])
async def test_attempts_are_set_per_code(tmp_path, rule, attempts):
    async with queue_in(tmp_path, f'retry = {{ max_wait = "5ms", codes.AE = {rule} }}') as queue:
        queue.receiver.answer = lambda name: REJECTED if name == "01:70" else replace(REJECTED, code="AR")
        await queue.publish(*series("01", 70, 71))
        await queue.drained()
        assert queue.receiver.attempts == ["01:70"] * attempts + ["01:71"] * 4


async def test_a_code_can_be_called_an_outage(tmp_path):
    async with queue_in(tmp_path, 'retry.codes.AE = "outage"') as queue:
        queue.receiver.answer = lambda name: REJECTED if len(queue.waits) < 10 else ACCEPTED
        await queue.publish(*series("01", 70, 71))
        await queue.drained()
        assert queue.receiver.attempts == ["01:70"] * 11 + ["01:71"]


async def test_a_hold_that_ends_during_a_slow_fetch_is_not_slept_through(tmp_path, monkeypatch):
    monkeypatch.setattr(consumer, "IDLE_CHECK_MS", 600_000)
    skipped, next_jobs = [0], jobs.next_jobs

    def slow(*arguments):
        skipped[0] += 20_000
        return next_jobs(*arguments)

    monkeypatch.setattr(jobs, "next_jobs", slow)
    async with queue_in(tmp_path, "", clock=BoxClock(monotonic=lambda: monotonic_ms() + skipped[0])) as queue:
        queue.receiver.answer = rejecting("01:70")
        await queue.publish(vitals())
        await eventually(lambda: len(queue.receiver.attempts) == 4)


async def test_rejections_at_several_beds_are_an_outage_that_backs_off_and_parks_nothing(tmp_path):
    async with queue_in(tmp_path, "") as queue:
        queue.receiver.answer = lambda name: REJECTED
        await queue.publish(*(each for bed in ("01", "02", "03", "04") for each in series(bed, 70, 71)))
        await eventually(lambda: len(queue.waits) > 30)
        assert "several beds" in queue.consumer.health.outage
        assert min(queue.waits[10:]) > 9
        assert set(queue.receiver.attempts[-4:]) == {"01:70", "02:70", "03:70", "04:70"}
        queue.receiver.answer = rejecting()
        await queue.drained()
        assert sorted(queue.receiver.accepted, key=lambda name: name[:2]) == [
            f"0{bed}:{rate}" for bed in range(1, 5) for rate in (70, 71)
        ]
        assert not queue.consumer.health.outage


async def test_bad_messages_at_several_beds_are_parked_once_another_is_accepted(tmp_path):
    async with queue_in(tmp_path) as queue:
        queue.receiver.answer = rejecting("01:70", "02:70", "03:70")
        await queue.publish(*(each for bed in ("01", "02", "03", "04") for each in series(bed, 70, 71)))
        await queue.drained()
        assert [job["bed"] for job in await queue.jobs("parked")] == ["ICU^01", "ICU^02", "ICU^03"]
        assert len(queue.receiver.accepted) == 5


async def test_retries_back_off_to_a_cap_with_identical_bytes_and_one_log_line(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    async with queue_in(tmp_path, "") as queue:
        queue.receiver.answer = lambda name: TIMED_OUT if len(queue.waits) < 40 else ACCEPTED
        await queue.publish(*series("01", 70, 71))
        await queue.drained()
        assert queue.receiver.attempts == ["01:70"] * 41 + ["01:71"]
        assert len(set(queue.receiver.payloads[:41])) == 1
        assert all(0.5 * 2**n <= wait <= 0.5 * 2**n + 0.5 for n, wait in enumerate(queue.waits[:5]))
        assert len(set(queue.waits[5:])) > 30
        assert max(queue.waits) + queue.consumer.route.config.connect_timeout / 1000 <= 15
    assert caplog.messages == ["destination engine is down: no ACK", "destination engine is up"]


async def test_events_go_first_and_each_device_keeps_its_order(tmp_path):
    async with queue_in(tmp_path) as queue:
        queue.receiver.down = REFUSED
        backlog = [vitals(bed, second, hr=60 + second) for second in range(50) for bed in ("01", "02")]
        await queue.publish(*backlog, event("02"))

        async def answer(name):
            if name == "01:80":  # in the middle of a batch
                await queue.publish(event("01"))
            return ACCEPTED

        queue.receiver.answer, queue.receiver.down = answer, None
        await queue.drained()
        expected = [f"{bed}:{rate}" for rate in range(60, 110) for bed in ("01", "02")]
        assert queue.receiver.attempts == ["02:event", *expected[:41], "01:event", *expected[41:]]


async def test_max_rate_spaces_vitals(tmp_path):
    async with queue_in(tmp_path, "max_rate = 50") as queue:
        sent_ms = []
        queue.receiver.answer = lambda name: sent_ms.append(monotonic_ms()) or ACCEPTED
        started_ms = monotonic_ms()
        await queue.publish(*series("01", *range(70, 80)))
        await queue.drained()
        assert len(sent_ms) == 10 and sent_ms[-1] - started_ms >= 9 * 20
        assert all(later > earlier for earlier, later in pairwise(sent_ms))


async def test_max_rate_never_holds_an_event(tmp_path):
    async with queue_in(tmp_path, "max_rate = 0.001") as queue:
        await queue.publish(*series("01", 70, 71))
        await eventually(lambda: queue.receiver.attempts)
        await queue.publish(event(), event(second=1, phase="end"))
        await eventually(lambda: len(queue.receiver.attempts) == 3)
        assert queue.receiver.attempts == ["01:70", "01:event", "01:event"]


async def test_only_what_may_have_left_is_listed_as_possibly_sent(tmp_path):
    async with queue_in(tmp_path) as queue:

        def answer(name):
            queue.receiver.down = REFUSED if name == "01:74" else None
            return TIMED_OUT if name == "01:74" else ACCEPTED

        queue.receiver.answer = answer
        await queue.publish(*series("01", *range(70, 77)))
        await eventually(lambda: queue.waits)
        shown = [await queue.store.call(queries.show_job, str(job["id"])) for job in await queue.jobs("queued")]
        assert [[message["fate"] for message in job["messages"]] for job in shown] == [["possibly sent"], [], []]


async def test_a_settlement_that_the_disk_refused_cannot_undo_a_later_attempt(tmp_path, monkeypatch):
    settle, refused = jobs.settle, []

    def refuse_the_first(db, results):
        refused.append(results)
        if results is refused[0]:
            error = sqlite3.OperationalError("disk I/O error")
            error.sqlite_errorcode = sqlite3.SQLITE_IOERR
            raise error
        settle(db, results)

    async with queue_in(tmp_path) as queue:

        def answer(name):
            if name == "01:71":  # 72 is ready behind it, and is put back
                monkeypatch.setattr(jobs, "settle", refuse_the_first)
                queue.consumer.interrupt()
            return ACCEPTED

        queue.receiver.answer = answer
        await queue.publish(*series("01", 70, 71, 72))
        await queue.drained()
        assert refused
        assert queue.receiver.attempts == ["01:70", "01:71", "01:72"]
        assert [m["fate"] for m in (await queue.store.call(queries.show_job, "3"))["messages"]] == ["acknowledged"]


@pytest.mark.parametrize(
    "damage", ["UPDATE messages SET payload = x'00'", "UPDATE records SET body = x'7b' WHERE id = 2"]
)
async def test_damage_inside_one_value_parks_only_its_message(tmp_path, damage):
    async with queue_in(tmp_path) as queue:

        async def answer(name):
            queue.receiver.answer = rejecting()
            await queue.store.call(lambda db: db.execute(damage).rowcount)
            return TIMED_OUT

        queue.receiver.answer = answer
        await queue.publish(*series("01", 70, 71, 72))
        await queue.drained()
        (parked,) = await queue.jobs("parked")
        assert await queue.store.call(queries.show_job, str(parked["id"]))
        assert len(queue.receiver.accepted) == 2


async def test_a_queue_that_cannot_be_read_is_an_outage_and_no_crash(tmp_path):
    async with queue_in(tmp_path) as queue:
        queue.receiver.down = REFUSED
        await queue.publish(vitals())
        await queue.store.call(lambda db: db.execute("ALTER TABLE jobs RENAME sequence TO lost").rowcount)
        queue.receiver.down = None
        await eventually(lambda: "cannot be read" in queue.consumer.health.outage)
        await queue.store.call(lambda db: db.execute("ALTER TABLE jobs RENAME lost TO sequence").rowcount)
        await eventually(lambda: queue.receiver.accepted)


async def test_a_rejection_under_the_previous_patient_does_not_park(tmp_path):
    async with queue_in(tmp_path, 'retry.codes.AE = "park"') as queue:

        async def answer(name):
            queue.receiver.answer = rejecting()
            await queue.store.call(patient_operations.assign, "ICU^01", "P1", 0, None, "nurse", 0)
            return REJECTED

        queue.receiver.answer = answer
        await queue.publish(vitals())
        await eventually(lambda: queue.receiver.accepted)
        assert b"|P1^" in queue.receiver.payloads[1]


async def test_a_reading_is_stored_made_ready_and_its_predecessor_settled_in_one_commit(tmp_path, monkeypatch):
    monkeypatch.setattr(consumer, "SETTLE_ACCEPTED_VITALS_WITHIN_S", 600)
    async with queue_in(tmp_path) as queue:
        queue.outbox.on_writing = lambda publications: queue.consumer.wake()
        await queue.publish(vitals(hr=70))
        await queue.drained()
        statements = []
        await queue.store.call(lambda db: db.set_trace_callback(statements.append))
        for second in (1, 2, 3):
            queue.outbox.publish(vitals(second=second, hr=70 + second))
            await eventually(lambda second=second: len(queue.receiver.accepted) > second)
        writing = [it for it in " ".join(statements).split("COMMIT") if "INSERT" in it or "UPDATE" in it]
        assert len(writing) == 3


async def test_an_acceptance_is_recorded_though_no_further_reading_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(consumer, "SETTLE_ACCEPTED_VITALS_WITHIN_S", 0.01)
    monkeypatch.setattr(consumer, "IDLE_CHECK_MS", 600_000)
    async with queue_in(tmp_path) as queue:
        queue.outbox.on_writing = lambda publications: queue.consumer.wake()
        queue.outbox.publish(vitals())

        async def is_delivered():
            return await queue.store.call(lambda db: db.execute("SELECT state FROM jobs").fetchone()) == ("delivered",)

        await until(is_delivered)
