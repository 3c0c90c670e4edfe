"""Damage to the write-ahead log of a store that was not closed, of which SQLite itself says nothing."""

import shutil
from contextlib import closing
from random import Random

import pytest

from adapter.core.times import MINUTE
from adapter.service import patient_operations
from adapter.store import salvage
from adapter.store.damaged_log import has_lost_commits
from adapter.store.database import FILE, Store, StoreError
from adapter.store.salvage import damaged_files
from adapter.store.summary import summary
from tests.delivery.rig import START_MS, vitals
from tests.store.test_damage import store_with
from tests.store.test_upkeep import fill

LATER_MS = START_MS + MINUTE


@pytest.fixture
async def killed(tmp_path):
    """A folder as a kill leaves it, and where each commit in its log ends. P1's discharge is the second commit."""
    await store_with(tmp_path / "running", 3)
    log, ends = tmp_path / f"running/{FILE}-wal", []
    with closing(Store(tmp_path / "running")) as store:
        for step in range(6):
            if step == 1:
                await store.call(patient_operations.release, "ICU^01", LATER_MS, "nurse", LATER_MS)
            else:
                await store.call(fill, [vitals(second=10 + step, hr=80)])
            ends.append(log.stat().st_size)
        shutil.copytree(tmp_path / "running", tmp_path / "killed")
    return tmp_path / "killed", ends


def flip(folder, at):
    log = folder / f"{FILE}-wal"
    data = bytearray(log.read_bytes())
    data[at] ^= 4
    log.write_bytes(data)


async def summary_of(folder):
    with closing(Store(folder)) as store:
        return await store.call(summary, LATER_MS + MINUTE)


async def test_a_flipped_bit_is_found_anywhere_before_the_last_two_commits(killed):
    folder, ends = killed
    assert not has_lost_commits(folder / FILE)
    for at in [*range(64), *Random(0).sample(range(ends[-3]), 100)]:
        flip(folder, at)
        assert has_lost_commits(folder / FILE), at
        flip(folder, at)


async def test_a_last_commit_that_a_power_cut_tore_is_not_damage(killed):
    folder, ends = killed
    flip(folder, ends[-2] + 100)
    assert (await summary_of(folder)).counts["engine"]["queued"] == 7 and not damaged_files(folder)


@pytest.mark.parametrize("is_interrupted", [False, True])
async def test_a_discharge_that_is_lost_with_the_log_leaves_its_bed_in_doubt(killed, monkeypatch, is_interrupted):
    def out_of_room(*_, **__):
        raise OSError

    folder, ends = killed
    flip(folder, ends[0] + 100)
    if is_interrupted:
        monkeypatch.setattr(salvage, "_rebuild", out_of_room)
        with pytest.raises(StoreError):
            await summary_of(folder)
        monkeypatch.undo()
    found = await summary_of(folder)
    assert "ICU^01" in found.conflicts and len(damaged_files(folder)) == 1
    assert "latest changes are lost; 4 waiting messages saved and an unknown number lost" in found.last_salvage
