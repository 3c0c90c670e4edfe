from contextlib import closing

from msgspec.structs import replace

from adapter.core.times import FOREVER
from adapter.store import period
from adapter.store.database import Store
from tests.delivery.rig import START_MS, vitals
from tests.store.test_upkeep import fill


def all_pages(db, selection):
    page = period.read(db, selection, None)
    found = page.result
    while page.last:
        page = period.read(db, selection, page.last)
        found += page.result
    return [(it["bed"], it["body"].values["hr"]) for it in found]


async def test_pages_give_each_record_once_by_bed_and_time_of_measurement(tmp_path, monkeypatch):
    monkeypatch.setattr(period, "PAGE", 2)
    records = [vitals(bed, second=rate // 3, hr=rate) for bed in ("02", "01") for rate in range(60, 69)]
    records[1::4] = [replace(it, patient_time_ms=0) for it in records[1::4]]
    with closing(Store(tmp_path)) as store:
        await store.call(fill, records)
        everything = await store.call(all_pages, (None, -FOREVER, FOREVER))
        assert everything == [(f"ICU^{bed}", rate) for bed in ("01", "02") for rate in range(60, 69)]
        assert await store.call(all_pages, ("ICU^02", START_MS + 21_000, START_MS + 22_000)) == everything[12:15]


async def test_the_work_for_one_period_does_not_grow_with_the_store(tmp_path):
    def steps(db, operation, *more):
        counted = []
        db.set_progress_handler(lambda: counted.append(1), 10)
        operation(db, ("ICU^01", START_MS, START_MS + 50_000), None, *more)
        db.set_progress_handler(None, 0)
        return len(counted)

    async def cost():
        changes = [await store.call(steps, it, ["engine"]) for it in (period.count_delivered, period.resend_delivered)]
        return await store.call(steps, period.read) + sum(changes)

    with closing(Store(tmp_path)) as store:
        await store.call(fill, [vitals(second=second) for second in range(100)])
        small = await cost()
        await store.call(fill, [vitals(second=second) for second in range(100, 3000)])
        assert await cost() < 1.2 * small
