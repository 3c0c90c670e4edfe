from contextlib import closing

from adapter.store import rule_progress
from adapter.store.database import Store

PROGRESS = b'{"bed":"ICU^1","patient":"A","rules":{"offsets_ms":{"1":0},"signals":[],"runs":{},"scores":{}}}'
STORED = bytes.fromhex("5828d8f5b3c5ab86a6214fe7d038436040211292239087238918026d0199034f2340fba0c18f663c0082141ec3")


async def test_the_latest_progress_of_each_subject_comes_back(tmp_path):
    with closing(Store(tmp_path)) as store:
        await store.call(rule_progress.save, {"ICU^1": b"{}", "ICU^2": b"[]"})
        await store.call(rule_progress.save, {"ICU^1": PROGRESS})
        assert await store.call(rule_progress.load) == {"ICU^1": PROGRESS, "ICU^2": b"[]"}


async def test_progress_that_format_2_stored_can_still_be_read(tmp_path):
    insert = "INSERT INTO rule_progress (subject, progress, written_up) VALUES ('ICU^1', ?, 0)"
    with closing(Store(tmp_path)) as store:
        await store.call(lambda db: db.execute(insert, (STORED,)).rowcount)
        assert await store.call(rule_progress.load) == {"ICU^1": PROGRESS}
