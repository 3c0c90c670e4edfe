"""What goes wrong at one destination stays there, and an unknown patient holds up nobody else."""

import json
from dataclasses import replace

from adapter.delivery.render import Renderer, installed_emitters
from adapter.delivery.unknown_patients import UnknownPatients
from adapter.destinations.json.destination import JsonDestination
from adapter.store import queries
from tests.delivery.rig import ACCEPTED, REJECTED, TIMED_OUT, queue_in, vitals
from tests.support.waiting import eventually


async def test_a_message_of_an_earlier_format_is_made_anew_under_a_new_id(tmp_path):
    async with queue_in(tmp_path) as queue:
        queue.receiver.answer = lambda name: TIMED_OUT
        await queue.publish(vitals(hr=70))
        await eventually(lambda: queue.receiver.attempts)
        sent = []

        async def send(message_id, payload):
            sent.append(payload)
            return ACCEPTED

        config = JsonDestination.model_validate({"format": "json", "url": "http://127.0.0.1:1"})
        queue.consumer.interrupt()
        queue.consumer._batches._renderer = Renderer(replace(queue.consumer.route, config=config), installed_emitters())
        queue.receiver.send = send
        await queue.drained()
        old, new = (await queue.store.call(queries.show_job, "1"))["messages"]
        assert [json.loads(it)["id"] for it in sent] == [new["message_id"]] != [old["message_id"]]
        assert (old["fate"], new["fate"]) == ("possibly sent", "acknowledged")


async def test_a_message_that_crashes_its_sender_is_parked_and_the_rest_go_on(tmp_path, caplog):
    def answer(name):
        if name == "01:70":
            raise KeyError("MRN-SECRET")
        return ACCEPTED

    async with queue_in(tmp_path) as queue:
        queue.receiver.answer = answer
        await queue.publish(vitals(hr=70), vitals(second=1, hr=71))
        await queue.drained()
        [parked] = await queue.jobs("parked")
        assert queue.receiver.accepted == ["01:71"]
        assert "sending failed with KeyError at test_faults.py" in parked["reason"]
        assert "MRN-SECRET" not in caplog.text


async def test_a_crash_while_connecting_or_closing_is_an_outage_that_ends_by_itself(tmp_path):
    async def crash():
        raise RuntimeError

    async with queue_in(tmp_path) as queue:
        queue.receiver.connect = queue.receiver.close = crash
        await queue.publish(vitals(hr=70))
        await eventually(lambda: "failed with RuntimeError" in queue.consumer.health.outage)
        del queue.receiver.connect
        await queue.drained()
        assert (queue.receiver.accepted, queue.consumer.health.outage) == (["01:70"], "")


def test_an_unknown_patient_is_asked_for_at_intervals_until_the_wait_is_over():
    unknown = UnknownPatients(retry_every_ms=10)
    assert unknown.not_found("A", 25, now_ms=0)
    assert (unknown.blocked(9), unknown.blocked(10), unknown.next_due_ms(0), unknown.count(5)) == (["A"], [], 10, 1)
    assert unknown.not_found("A", 25, now_ms=20)
    assert [unknown.not_found("A", 25, now_ms) for now_ms in (25, 26)] == [False, False]
    assert (unknown.blocked(26), unknown.count(26)) == ([], 0)
    assert unknown.not_found("A", 25, now_ms=1000), "a later stay gets its own wait"


async def test_messages_for_a_patient_who_stays_unknown_are_parked_and_are_no_outage(tmp_path):
    unknown = replace(REJECTED, cause="no such Patient", code="", patient_wait_ms=40)
    async with queue_in(tmp_path) as queue:
        queue.receiver.answer = lambda name: ACCEPTED if name.startswith("04") else unknown
        queue.receiver.down = TIMED_OUT
        await queue.publish(*(vitals(bed) for bed in ("01", "02", "03", "04")))
        await queue.store.call(lambda db: db.execute("UPDATE records SET patient_id = bed"))
        queue.receiver.down = None
        await queue.drained()
        assert [job["reason"].partition("\n")[0] for job in await queue.jobs("parked")] == ["no such Patient"] * 3
        assert (queue.receiver.accepted, queue.consumer.health.outage) == (["04:70"], "")
