import asyncio
from contextlib import closing

import pytest

from adapter.store import outbox as outbox_module
from adapter.store import queries, summary
from adapter.store.database import Store
from adapter.store.outbox import Outbox
from adapter.store.records import publish
from tests.delivery.rig import START_MS, event, queue_in, vitals
from tests.support.hl7 import field, parse


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "state")) as opened:
        yield opened


async def queued_after(store, *publications):
    for publication in publications:
        await store.call(publish, publication, "GENERAL")
    jobs = await store.call(queries.list_jobs, ["queued"], None, 100)
    return [(job["destination"], job["event"] or job["values"]) for job in jobs]


async def test_publishing_again_changes_nothing(store):
    again = [vitals(hr=70, spo2=97), vitals(spo2=97.0, hr=70.0), vitals(hr=70), event(), event()]
    assert await queued_after(store, *again) == [("engine", {"hr": 70, "spo2": 97}), ("engine", "low start")]


async def test_another_device_time_value_or_phase_is_another_thing(store):
    different = [vitals(), vitals("02"), vitals("01-monitor:"), vitals(second=1), vitals(hr=71), vitals(pulse=70)]
    different += [event(), event("02"), event(phase="end"), event(second=1)]
    assert len(await queued_after(store, *different, *different)) == len(different)


async def test_each_destination_gets_each_reading_once(store):
    both = vitals(destinations=("engine", "ehr"), hr=70, spo2=97)
    assert await queued_after(store, vitals(hr=70), both, both) == [
        ("engine", {"hr": 70}),
        ("engine", {"spo2": 97}),
        ("ehr", {"hr": 70, "spo2": 97}),
    ]


async def test_a_pressure_that_shares_a_time_and_a_number_with_another_stays_whole(store):
    first, second = {"abp_sys": 120, "abp_dia": 80, "abp_mean": 93}, {"abp_sys": 120, "abp_dia": 82, "abp_mean": 95}
    publications = [vitals(hr=70, **first), vitals(hr=70, **second)]
    assert await queued_after(store, *publications * 2) == [("engine", {"hr": 70, **first}), ("engine", second)]


async def control_ids(folder, *publications):
    folder.mkdir(exist_ok=True)
    async with queue_in(folder) as queue:
        await queue.publish(*publications)
        await queue.drained()
        return [field(parse(payload).segment("MSH"), 10) for payload in queue.receiver.payloads]


async def test_ids_differ_across_restarts_and_boxes_and_mappings_outlive_delivery(tmp_path):
    first = await control_ids(tmp_path / "a", vitals(), vitals(hr=71), event())
    restarted = await control_ids(tmp_path / "a", vitals(), event(), vitals(second=1))
    other_box = await control_ids(tmp_path / "b", vitals("02"), event("02"))
    ids = first + restarted + other_box
    assert len(ids) == len(set(ids)) == 6 and {len(each) for each in ids} == {20}
    assert await control_ids(tmp_path / "replacement", vitals(second=1)) == restarted


@pytest.mark.parametrize("fault", ["INSERT INTO meta (key, value) VALUES ('k', NULL)", None])
async def test_a_write_that_can_never_succeed_fails_whole_and_alone(tmp_path, fault):
    def half_done(db):
        publish(db, vitals(hr=200), "GENERAL")
        db.execute(fault)

    async with queue_in(tmp_path) as queue:
        queue.outbox.publish(vitals(second=1, hr=70))
        queue.outbox.write(half_done)
        await queue.publish(*(vitals(second=rate, hr=rate) for rate in (71, 72, 73)))
        await queue.drained()
        assert queue.receiver.attempts == ["01:70", "01:71", "01:72", "01:73"]
        assert queue.outbox.failed_writes == 1


async def test_other_writes_that_find_no_room_in_memory_are_counted(store, monkeypatch):
    monkeypatch.setattr(outbox_module, "MAX_WAITING", 1)
    outbox = Outbox(store, "GENERAL")
    for _ in range(5):
        outbox.write(lambda db: None)
    assert (outbox.submitted, outbox.failed_writes) == (3, 2)


async def test_what_finds_no_room_in_memory_is_counted_and_events_still_fit(store, monkeypatch):
    monkeypatch.setattr(outbox_module, "MAX_WAITING", 3)
    outbox = Outbox(store, "GENERAL")
    for publication in [*(vitals(second=second) for second in range(8)), event()]:
        outbox.publish(publication)
    writing = asyncio.create_task(outbox.run())
    await outbox.flushed()
    await outbox.flushed()
    writing.cancel()
    (lost,) = (await store.call(summary.summary, 0)).discards
    assert (lost.count, lost.first_ms, lost.last_ms) == (5, START_MS + 3000, START_MS + 7000)
    assert [content for _, content in await queued_after(store)] == [{"hr": 70}] * 3 + ["low start"]
