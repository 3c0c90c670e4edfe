import asyncio
import threading
from contextlib import closing

from adapter.store import database
from adapter.store.database import FILE, Store
from adapter.store.space import CHECKPOINT_BYTES, LOG_BYTES


def add_bytes(db, count):
    db.execute("INSERT INTO problems VALUES (hex(randomblob(8)), zeroblob(?))", (count,))


async def test_a_commit_is_answered_before_the_checkpoint_that_it_makes_due(tmp_path, monkeypatch):
    answered, checkpoint_if_due = threading.Event(), database.checkpoint_if_due

    def once_answered(*args, **kwargs):
        answered.wait(10)
        checkpoint_if_due(*args, **kwargs)

    monkeypatch.setattr(database, "checkpoint_if_due", once_answered)
    with closing(Store(tmp_path)) as store:
        await store.call(add_bytes, 2 * CHECKPOINT_BYTES)
        size_when_answered = (tmp_path / FILE).stat().st_size
        answered.set()
        size_at_the_next = await store.call(lambda db: (tmp_path / FILE).stat().st_size)
    assert size_when_answered < CHECKPOINT_BYTES < size_at_the_next


async def test_the_log_stays_within_its_room_and_is_copied_only_when_it_is_full(tmp_path):
    file_sizes = set()
    with closing(Store(tmp_path)) as store:
        for _ in range(70):
            await store.call(add_bytes, CHECKPOINT_BYTES // 20)
            file_sizes.add(await store.call(lambda db: (tmp_path / FILE).stat().st_size))
            assert (tmp_path / f"{FILE}-wal").stat().st_size <= LOG_BYTES
    assert len(file_sizes) == 1 + 3


async def test_waiting_operations_go_before_a_checkpoint_but_never_overfill_the_log(tmp_path):
    """Each operation is kept running until the next one waits."""
    loop, log_sizes = asyncio.get_running_loop(), []

    async def call_next():
        calls.append(store.call(add_and_call_next))

    def add_and_call_next(db):
        log_sizes.append((tmp_path / f"{FILE}-wal").stat().st_size)
        add_bytes(db, CHECKPOINT_BYTES // 50)
        if len(log_sizes) < 80:
            asyncio.run_coroutine_threadsafe(call_next(), loop).result(10)

    with closing(Store(tmp_path)) as store:
        calls = [store.call(add_and_call_next)]
        while calls:
            await calls.pop(0)
    assert len([size for size in log_sizes if size > CHECKPOINT_BYTES]) > 3
    assert max(log_sizes) <= LOG_BYTES
