"""One bad reading or message is parked; from a damaged store, what can be read is salvaged."""

import asyncio
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import json

from adapter.core.clock import BoxClock
from adapter.core.times import FOREVER
from adapter.service import housekeeping, patient_operations
from adapter.service.config import Config
from adapter.store import history, integrity, period, queries, salvage, upkeep
from adapter.store.database import FILE, Store, StoreError
from adapter.store.salvage import damaged_files
from adapter.store.space import PAGE_BYTES
from adapter.store.states import State
from adapter.store.summary import summary
from tests.delivery.rig import START_MS, TIMED_OUT, queue_in, until, vitals
from tests.store.test_formats import old_store
from tests.store.test_upkeep import fill
from tests.support.hl7 import field, parse
from tests.support.waiting import eventually


def edit(folder, statement):
    """Change the store as damage would: behind the back of the checksums."""
    with closing(sqlite3.connect(folder / FILE, isolation_level=None)) as db:
        db.execute(statement)


async def store_with(folder, count):
    """Readings of patient P1, with the heart rates from 70 up."""
    with closing(Store(folder)) as store:
        await store.call(patient_operations.assign, "ICU^01", "P1", START_MS, None, "nurse", START_MS)
        await store.call(fill, [vitals(second=n, hr=70 + n % 100) for n in range(count)])


@pytest.mark.parametrize(
    "change",
    [
        "bed = 'ICU^03'",
        "bed = CAST(x'49ff' AS TEXT)",
        "time_ms = time_ms + 1",
        "time_ms = x'00'",
        "patient_id = 'P3'",
        "patient = CAST(replace(patient, 'P1', 'P3') AS BLOB)",
        "body = CAST(replace(body, '71', '79') AS BLOB)",
        "body = CAST(replace(body, 'hr', 'hx') AS BLOB)",
        "kind = 'vitalz'",
    ],
)
async def test_a_damaged_reading_is_parked_and_named_and_the_rest_flows(tmp_path, change):
    await store_with(tmp_path / "state", 3)
    edit(tmp_path / "state", f"UPDATE records SET {change} WHERE id = 2")
    async with queue_in(tmp_path) as queue:
        await queue.drained()
        await queue.resend()
        await queue.drained()
        (parked,) = await queue.jobs("parked")
        assert (parked["id"], parked["reason"], parked["values"]) == (2, integrity.DAMAGED, {})
        assert (await queue.store.call(period.read, (None, -FOREVER, FOREVER), None)).result.count(None) == 1
    assert queue.receiver.accepted == ["01:70", "01:72"] and not damaged_files(tmp_path / "state")


async def test_a_change_of_patient_keeps_a_sound_reading_sound_and_a_damaged_one_damaged(tmp_path):
    await store_with(tmp_path, 3)
    edit(tmp_path, "UPDATE records SET body = CAST(replace(body, '71', '79') AS BLOB)")
    with closing(Store(tmp_path)) as store:
        await store.call(patient_operations.assign, "ICU^01", "P2", START_MS, None, "nurse", START_MS + 1)
        assert await store.call(integrity.damaged_records) == [2]


@pytest.mark.parametrize("change", ["payload = zeroblob(20)", "message_id = 'X'", "receipt = 'x'", "job = 9"])
async def test_a_damaged_message_is_parked_and_can_be_rendered_again_under_a_new_id(tmp_path, change):
    await store_with(tmp_path / "state", 1)
    async with queue_in(tmp_path) as first:
        first.receiver.answer = lambda label: TIMED_OUT
        await eventually(lambda: first.receiver.attempts)
    edit(tmp_path / "state", f"UPDATE messages SET {change}")
    async with queue_in(tmp_path) as queue:
        await queue.drained()
        assert "damaged" in (await queue.jobs("parked"))[0]["reason"] and not queue.receiver.attempts
        await queue.resend()
        await queue.drained()
    ids = {field(parse(it.receiver.payloads[0]).segment("MSH"), 10) for it in (first, queue)}
    assert queue.receiver.accepted == ["01:70"] and len(ids) == 2


@pytest.mark.parametrize("change", ["record = 3", "outdated = 1", "withdraws = 1", "order_key = CAST(x'ff' AS TEXT)"])
async def test_a_damaged_job_met_at_work_leads_to_a_salvage_that_counts_it(tmp_path, change):
    await store_with(tmp_path / "state", 3)
    edit(tmp_path / "state", f"UPDATE jobs SET {change} WHERE id = 2")
    async with queue_in(tmp_path) as queue:
        await queue.drained()
        report = (await queue.store.call(summary, START_MS)).last_salvage
    assert queue.receiver.accepted == ["01:70", "01:72"] and all(b"P1" in it for it in queue.receiver.payloads)
    assert report == "2 waiting messages saved and 1 lost; the history of patients is whole"


def swap(old, new):
    return lambda data: data.replace(old, new)


@pytest.mark.parametrize(
    "damage",
    [
        swap(b"CREATE TABLE jobs", b"CREATE TABL\xfe jobs"),
        swap(b"by_gateway INTEGER", b"by_gatewax INTEGER"),
        swap(b"job = old.id", b"job < old.id"),
        swap(b'"phase":', b'"phase"!'),
        swap(b'{"nibp":', b'{"nibp"!'),
        lambda data: data[:63] + b"\0" + data[64:],
        lambda data: data[:60] + b"\x40" + data[61:],
    ],
    ids=["a definition", "a column's name", "a trigger", "an event", "a device's memory", "format 0", "no format"],
)
async def test_a_damaged_store_of_the_release_keeps_its_queue_and_patients(tmp_path, damage):
    with old_store(tmp_path):
        pass
    (tmp_path / FILE).write_bytes(damage((tmp_path / FILE).read_bytes()))
    with closing(Store(tmp_path)) as store:
        assert [stay.patient.id for stay in await store.call(history.stays)] == ["P1"]
        assert len(await store.call(queries.list_jobs, ["queued", "held", "parked"], None, 10)) == 5
    assert len(damaged_files(tmp_path)) == 1


def zero_the_page_with(folder, text):
    data = bytearray((folder / FILE).read_bytes())
    at = data.index(text) // PAGE_BYTES * PAGE_BYTES
    data[at : at + PAGE_BYTES] = bytes(PAGE_BYTES)
    (folder / FILE).write_bytes(data)


async def test_an_inspection_finds_a_lost_page_and_the_readings_on_both_sides_of_it_are_saved(tmp_path):
    await store_with(tmp_path, 100)
    zero_the_page_with(tmp_path, b'"hr":120')
    with closing(Store(tmp_path)) as store:
        await store.call(history.stays)
        assert not damaged_files(tmp_path)
        await store.inspect()
        rates = [job["values"]["hr"] for job in await store.call(queries.list_jobs, ["queued"], None, 100)]
        report = (await store.call(summary, START_MS)).last_salvage
    lost = sorted(set(range(70, 170)) - set(rates))
    assert 120 in lost and lost == list(range(lost[0], lost[-1] + 1)) and len(lost) < 20
    assert report.startswith(f"{len(rates)} waiting messages saved and {len(lost)} lost")


@pytest.mark.parametrize("step", ["_copy_queue", "_queue_report"])
async def test_a_salvage_that_is_interrupted_starts_again(tmp_path, monkeypatch, step):
    def no_room(*_):
        raise OSError(28, "No space left on device")

    await store_with(tmp_path, 3)
    edit(tmp_path, "INSERT INTO meta VALUES ('wall', 1, 1)")
    monkeypatch.setattr(salvage, step, no_room)
    with closing(Store(tmp_path)) as store, pytest.raises(StoreError):
        await store.call(history.stays)
    monkeypatch.undo()
    with closing(Store(tmp_path)) as store:
        assert (await store.call(summary, START_MS)).counts == {"engine": {"queued": 3}}
    assert len(damaged_files(tmp_path)) == 1


async def test_with_little_room_a_salvage_saves_what_waits_and_says_what_it_left(tmp_path, monkeypatch):
    await store_with(tmp_path, 3)
    with closing(Store(tmp_path)) as store:
        await store.call(fill, [vitals(second=9)], State.DELIVERED)
    edit(tmp_path, "INSERT INTO meta VALUES ('wall', 1, 1)")
    monkeypatch.setattr(salvage, "RESERVE_BYTES", 2**60)
    with closing(Store(tmp_path)) as store:
        stored = await store.call(summary, START_MS)
    assert stored.counts == {"engine": {"queued": 3}} and "no longer on record, for want of room" in stored.last_salvage


@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_bytes(b"")], ids=["missing", "empty"])
async def test_a_store_that_is_gone_is_reported_and_not_taken_for_a_first_start(tmp_path, lose):
    await store_with(tmp_path, 3)
    lose(tmp_path / FILE)
    with closing(Store(tmp_path)) as store:
        report = (await store.call(summary, START_MS)).last_salvage
    assert "an unknown number lost" in report and "history of patients is lost" in report and damaged_files(tmp_path)


@pytest.mark.parametrize("entry", range(3))
async def test_a_damaged_index_does_not_hide_the_queue_until_the_next_inspection(tmp_path, entry):
    await store_with(tmp_path / "state", 3)
    data = bytearray((file := tmp_path / "state" / FILE).read_bytes())
    with closing(sqlite3.connect(file)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'jobs_waiting'").fetchone()
    entries = re.compile(b"engine").finditer(data, (page - 1) * PAGE_BYTES, page * PAGE_BYTES)
    data[[it.start() for it in entries][entry]] ^= 2
    file.write_bytes(data)
    async with queue_in(tmp_path) as queue:
        await eventually(lambda: {"01:70", "01:71", "01:72"} <= set(queue.receiver.accepted))


async def test_a_damaged_reading_whose_job_the_index_has_lost_does_not_stop_the_store(tmp_path):
    await store_with(tmp_path / "state", 3)
    with closing(sqlite3.connect(tmp_path / "state" / FILE)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'jobs_by_record'").fetchone()
    edit(tmp_path / "state", "UPDATE records SET bed = 'ICU^03' WHERE id = 3")
    with (tmp_path / "state" / FILE).open("r+b") as file:
        file.seek((page - 1) * PAGE_BYTES + 4)  # the low byte of the page's count of entries
        file.write(b"\x02")
    async with queue_in(tmp_path) as queue:
        await eventually(lambda: queue.receiver.accepted == ["01:70", "01:71"])
    assert damaged_files(tmp_path / "state")


async def test_a_fault_in_our_own_decoding_is_not_damage(tmp_path):
    await store_with(tmp_path, 3)
    with closing(Store(tmp_path)) as store:
        with pytest.raises(ValueError, match="malformed"):
            await store.call(lambda db: json.decode(b"{!"))
        assert store.suspects_damage
        await store.inspect()
        assert (await store.call(summary, START_MS)).counts == {"engine": {"queued": 3}}
    assert not damaged_files(tmp_path)


async def test_an_operation_that_fails_oddly_has_the_store_inspected(tmp_path, monkeypatch):
    await store_with(tmp_path, 3)
    edit(tmp_path, "UPDATE records SET body = x'00' WHERE id = 2")
    monkeypatch.setattr(housekeeping, "BUDGET_EVERY_S", 0)
    with closing(Store(tmp_path)) as store:
        task = asyncio.create_task(housekeeping.Housekeeper(Config(), store, BoxClock()).inspect_now_and_then())
        with pytest.raises(ZeroDivisionError):
            await store.call(lambda db: 1 / 0)
        await until(lambda: store.call(queries.list_jobs, ["parked"], None, 10))
        task.cancel()


async def test_upkeep_that_fails_is_logged_once_and_ends_nothing(tmp_path, monkeypatch, caplog):
    calls = []
    monkeypatch.setattr(upkeep, "enforce_budget", lambda *_: calls.append(1) or 1 / 0)
    monkeypatch.setattr(housekeeping, "BUDGET_EVERY_S", 0)
    with closing(Store(tmp_path)) as store:
        task = asyncio.create_task(housekeeping.Housekeeper(Config(), store, BoxClock()).run())
        await eventually(lambda: len(calls) > 3 or task.done())
        assert task.cancel()
    assert caplog.text.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("table", ["jobs", "records"])
async def test_a_new_reading_is_not_lost_in_a_table_that_could_not_find_it_again(tmp_path, table):
    await store_with(tmp_path, 150)
    with closing(sqlite3.connect(tmp_path / FILE)) as db:
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    data, page = bytearray((tmp_path / FILE).read_bytes()), (root - 1) * PAGE_BYTES
    last_pointer = page + 12 + 2 * (int.from_bytes(data[page + 3 : page + 5]) - 1)
    last_key = page + int.from_bytes(data[last_pointer : last_pointer + 2]) + 4
    assert data[page] == 5 and data[last_key] == 0x81  # an interior page, and a key of two bytes
    data[last_key] |= 0x40  # so a search for any later row turns off before the last leaf
    (tmp_path / FILE).write_bytes(data)
    with closing(Store(tmp_path)) as store:
        await store.call(fill, [vitals(second=500, hr=222)])
        assert damaged_files(tmp_path)
        assert (await store.call(summary, START_MS)).counts["engine"]["queued"] == 151
        assert await store.call(integrity.damaged_records) == []
