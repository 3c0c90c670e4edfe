"""What a release stored opens whole. Each released format keeps its `format-N.sql`, unchanged."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from adapter.pipeline.intake.episodic import EpisodicMemory
from adapter.service import patient_operations
from adapter.store import checksums, integrity, pipeline_state, queries, summary
from adapter.store.database import FILE, Store
from adapter.store.salvage import damaged_files
from adapter.store.schema import MIGRATIONS, migrate
from tests.delivery.rig import queue_in
from tests.support.hl7 import field, parse, readings

FORMATS = [1]


def old_store(folder, version=1):
    folder.mkdir(exist_ok=True)
    db = sqlite3.connect(folder / FILE, isolation_level=None)
    db.executescript(Path(__file__).with_name(f"format-{version}.sql").read_text())
    return closing(db)


def shape(db):
    names = db.execute("SELECT type, name FROM sqlite_master").fetchall()
    return {(kind, name, *db.execute("SELECT * FROM pragma_table_info(?)", (name,))) for kind, name in names}


@pytest.mark.parametrize("version", FORMATS)
def test_a_migrated_store_has_the_tables_of_a_new_one(tmp_path, version):
    with old_store(tmp_path, version) as old, closing(sqlite3.connect(":memory:")) as new:
        migrate(old)
        migrate(new)
        assert shape(old) == shape(new)


async def test_format_1_keeps_its_patients_episodes_and_counts(tmp_path):
    with old_store(tmp_path):
        pass
    with closing(Store(tmp_path)) as store:
        devices, events, stays, _, latest_ms = await store.call(pipeline_state.load)
        stored = await store.call(summary.summary, latest_ms)
        assert [(stay.bed, stay.patient.id) for stay in stays] == [("ICU^01", "P1")]
        assert [(event.bed, event.rule, event.phase) for event in events] == [("ICU^01", "fast", "start")]
        assert [device.name for device in devices] == ["01-monitor", "02-monitor"]
        assert b'"nibp_sys":120' in EpisodicMemory(devices[0].memory).dump()
        assert stored.counts == {"engine": {"delivered": 1, "parked": 1, "discarded": 1, "queued": 3, "held": 1}}
        assert [(each.cause, each.count) for each in stored.discards] == [("operator", 1)]
        assert "MSA|AE" in (await store.call(queries.show_job, "2"))["messages"][0]["answer"]
        released = await store.call(patient_operations.release, "ICU^01", latest_ms + 1000, "nurse", latest_ms + 1000)
        assert [(stay.patient.id, stay.until_ms) for stay in released.stays["ICU^01"]] == [("P1", latest_ms + 1000)]
    assert not damaged_files(tmp_path)


async def test_format_1_delivers_its_queue_and_repeats_what_may_have_left_unchanged(tmp_path):
    with old_store(tmp_path / "state") as db:
        migrate(db)
        checksums.define(db)
        db.create_function("uptime", 0, int)
        (possibly_sent,) = queries.show_job(db, "4")["messages"]
    async with queue_in(tmp_path, 'unassigned = "hold"') as queue:
        await queue.drained()
        await queue.resend()
        await queue.drained()
    assert queue.receiver.accepted == ["01:event", "01:73", "01:160", "01:71"]
    assert queue.receiver.payloads[1].decode() == possibly_sent["payload"]
    messages = list(map(parse, queue.receiver.payloads))
    assert {field(message.segment("PID"), 3).split("^")[0] for message in messages} == {"P1"}
    assert sorted(readings(messages[2]).values()) == [80, 90, 120, 160]


def test_a_migration_happens_whole_or_not_at_all_and_once(tmp_path):
    step = "ALTER TABLE jobs ADD COLUMN extra INTEGER DEFAULT 0; UPDATE jobs SET extra = extra + 1"
    with old_store(tmp_path) as db:
        migrate(db)
        before = list(db.iterdump())
        with pytest.raises(sqlite3.OperationalError, match="missing"):
            migrate(db, [*MIGRATIONS, f"{step}; DELETE FROM missing"])
        assert list(db.iterdump()) == before
        for _ in range(2):
            migrate(db, [*MIGRATIONS, step])
        assert db.execute("SELECT count(*), sum(extra) FROM jobs").fetchone() == (7, 7)
        assert db.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS) + 1,)


KILLED_AFTER_STEPS = """
import os, signal, sqlite3, sys
from itertools import count
from adapter.store.schema import migrate

db, steps = sqlite3.connect(sys.argv[1], isolation_level=None), count()
db.executescript("PRAGMA journal_mode = WAL; PRAGMA cache_size = 1")  # so that half-done work reaches the disk
db.set_progress_handler(lambda: next(steps) == int(sys.argv[2]) and os.kill(os.getpid(), signal.SIGKILL), 10)
migrate(db)
print(next(steps))
"""


async def test_a_migration_that_is_killed_leaves_the_old_store_which_then_migrates_whole(tmp_path):
    def migrate_until(folder, step):
        with old_store(folder) as db:
            before = list(db.iterdump())
        command = [sys.executable, "-c", KILLED_AFTER_STEPS, folder / FILE, str(step)]
        return before, subprocess.run(command, capture_output=True)

    steps = int(migrate_until(tmp_path / "whole", -1)[1].stdout)
    for step in (steps // 4, steps // 2, steps - 10):
        before, ended = migrate_until(folder := tmp_path / str(step), step)
        with closing(sqlite3.connect(folder / FILE)) as db:
            assert ended.returncode == -signal.SIGKILL and list(db.iterdump()) == before
        with closing(Store(folder)) as store:
            assert len(await store.call(queries.list_jobs, ["queued", "held", "parked"], None, 10)) == 5
            await store.inspect()
            assert await store.call(integrity.damaged_records) == [] == damaged_files(folder)
