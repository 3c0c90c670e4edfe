"""Damage to the history of patients puts in doubt the beds that it concerns, and no others."""

from contextlib import closing

import pytest

from adapter.core.entities import Patient
from adapter.core.times import HOUR
from adapter.patients.model import Kind, Movement
from adapter.service import patient_operations
from adapter.store import binding, history, misplaced, queries, recovery
from adapter.store.database import Store
from adapter.store.summary import summary
from tests.delivery.rig import START_MS, vitals
from tests.store.test_damage import edit
from tests.store.test_upkeep import fill

LATER_MS = START_MS + HOUR


@pytest.fixture
async def folder(tmp_path):
    """P1 has left bed 01, P2 is in bed 02, and a person has released bed 03 from P3."""

    def fill_history(db):
        for number in "123":
            binding.apply_movement(
                db, Movement(Kind.ADMIT, f"ICU^0{number}", Patient(f"P{number}"), START_MS, START_MS)
            )
        left_ms = START_MS + 5000
        binding.apply_movement(db, Movement(Kind.DISCHARGE, "ICU^01", Patient("P1"), left_ms, left_ms))
        patient_operations.release(db, "ICU^03", left_ms, "nurse", left_ms)
        fill(db, [vitals(bed, second) for bed in ("01", "02", "03") for second in (1, 9)])

    with closing(Store(tmp_path)) as store:
        await store.call(fill_history)
    return tmp_path


def patients_of_readings(db):
    return [job["patient_id"] for job in queries.list_jobs(db, ["queued"], None, 100)]


@pytest.mark.parametrize(
    ("damage", "in_doubt"),
    [
        (["bed_periods SET body = CAST(replace(body, 'P2', 'P3') AS BLOB)"], ""),
        (["bed_periods SET until_ms = until_ms + 99999999 WHERE bed = 'ICU^01'"], ""),
        (["bed_claims SET bed = 'ICU^00' WHERE owner = 'P2'"], ""),
        (["movements SET owner = 'P0' WHERE serial = 4"], "1"),
        (["bed_claims SET body = x'00' WHERE owner = ''"], "3"),
        (["movements SET at_ms = 0 WHERE serial = 4", "bed_claims SET owner = 'P0' WHERE owner = 'P1'"], "123"),
    ],
    ids=["a stay's patient", "a stay's end", "a claim", "a discharge", "a release", "two tables"],
)
async def test_a_bed_is_repaired_or_in_doubt_and_never_has_the_wrong_patient(folder, damage, in_doubt):
    for change in damage:
        edit(folder, f"UPDATE {change}")
    with closing(Store(folder)) as store:
        await store.call(history.stays)
        await store.inspect()
        stored = await store.call(summary, LATER_MS)
        assert stored.conflicts == {f"ICU^0{number}": recovery.DAMAGED for number in in_doubt}
        assert ("in doubt" if in_doubt else "is whole") in stored.last_salvage

        await store.call(fill, [vitals(bed, second) for bed in ("01", "02", "03") for second in (7, 60)])
        with_p2 = [None if "2" in in_doubt else "P2"] * 2
        assert (await store.call(patients_of_readings))[6:] == [None, None, *with_p2, None, None]
        for number in in_doubt:
            await store.call(
                patient_operations.assign, f"ICU^0{number}", f"N{number}", LATER_MS, None, "nurse", LATER_MS
            )
        assert (await store.call(patients_of_readings))[:6] == ["P1", None, "P2", "P2", "P3", None]
        assert not await store.call(history.conflicts, LATER_MS) and not await store.call(misplaced.listed)


async def test_a_bed_that_is_gone_from_every_table_is_not_passed_over_in_the_report(folder):
    edit(folder, "UPDATE movements SET at_ms = 0 WHERE owner = 'P2'")
    for table in ("bed_claims", "bed_periods", "records"):
        edit(folder, f"UPDATE {table} SET checksum = 0 WHERE bed = 'ICU^02'")
    with closing(Store(folder)) as store:
        stored = await store.call(summary, LATER_MS)
    assert "ICU^02" not in stored.conflicts and "any other bed may have lost its patient" in stored.last_salvage


async def test_a_stay_that_is_damaged_while_the_store_is_open_is_not_used(folder):
    with closing(Store(folder)) as store:
        await store.call(history.stays)
        edit(folder, "UPDATE bed_periods SET body = CAST(replace(body, 'P2', 'P3') AS BLOB)")
        await store.call(fill, [vitals("02", 60)])
        assert (await store.call(patients_of_readings))[-1] == "P2"


async def test_a_second_restore_puts_the_beds_in_doubt_again(folder):
    with closing(Store(folder)) as store:
        for now_ms in (LATER_MS, LATER_MS + HOUR):
            await store.call(patient_operations.assign, "ICU^02", "P2", now_ms - 1, None, "nurse", now_ms - 1)
            await store.call(recovery.after_restore, now_ms, "nurse", now_ms)
            assert (await store.call(history.conflicts, now_ms))["ICU^02"] == recovery.RESTORED
