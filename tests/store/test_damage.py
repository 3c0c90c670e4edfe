import asyncio
from contextlib import closing

import pytest

from adapter.core.clock import BoxClock
from adapter.service import housekeeping
from adapter.service.config import Config
from adapter.store import pipeline_state, upkeep
from adapter.store.database import FILE, Store, damaged_files
from tests.delivery.rig import REJECTED, queue_in, vitals
from tests.store.test_formats import old_store
from tests.support.waiting import eventually


def swap(old, new):
    return lambda data: data.replace(old, new)


DAMAGE = {
    "header": lambda data: bytes(100) + data[100:],
    "cut short": lambda data: data[: len(data) // 2],
    "schema": swap(b"CREATE TABLE jobs", b"CREATE TABL\xfe jobs"),
    "a column's name": swap(b"by_gateway INTEGER", b"bx_gateway INTEGER"),
    "a column that nothing else names": swap(b"by_gateway INTEGER", b"by_gatewax INTEGER"),
    "text": swap(b"ICU^01", b"IC\xff^01"),
    "an event": swap(b'"phase":', b'"phase"!'),
    "a device's memory": swap(b'{"nibp":', b'{"nibp"!'),
}


@pytest.mark.parametrize("kind", DAMAGE)
async def test_damage_met_at_the_start_sets_the_store_aside(tmp_path, kind):
    with old_store(tmp_path):
        pass
    sound = (tmp_path / FILE).read_bytes()
    (tmp_path / FILE).write_bytes(DAMAGE[kind](sound))
    with closing(Store(tmp_path)) as store:
        assert await store.call(pipeline_state.load) == ([], [], [], 0)
    assert len(damaged_files(tmp_path)) == 1


async def test_damage_met_at_work_sets_the_store_aside_and_new_readings_flow(tmp_path):
    async with queue_in(tmp_path) as queue:
        queue.receiver.down = REJECTED
        await queue.publish(vitals(hr=70))
        await queue.store.call(lambda db: db.execute("UPDATE jobs SET order_key = CAST(x'ff' AS TEXT)").rowcount)
        queue.receiver.down = None
        await eventually(lambda: damaged_files(queue.store.folder))
        await queue.publish(vitals(hr=71))
        await queue.drained()
        assert queue.receiver.accepted == ["01:71"]


async def test_upkeep_that_fails_is_logged_once_and_ends_nothing(tmp_path, monkeypatch, caplog):
    calls = []
    monkeypatch.setattr(upkeep, "enforce_budget", lambda *_: calls.append(1) or 1 / 0)
    monkeypatch.setattr(housekeeping, "BUDGET_EVERY_S", 0)
    with closing(Store(tmp_path)) as store:
        task = asyncio.create_task(housekeeping.Housekeeper(Config(), store, BoxClock()).run())
        await eventually(lambda: len(calls) > 3 or task.done())
        assert task.cancel()
    assert caplog.text.count("ZeroDivisionError") == 1
