"""The real process on a disk that fills, and on a store that is damaged, old or too new."""

import json
import os
import re
import sqlite3
import stat
from contextlib import ExitStack, closing

import pytest

from adapter.store.database import FILE
from adapter.store.space import PAGE_BYTES
from tests.delivery.rig import QUICK, labels, timed
from tests.drill.engine import MoodyEngine
from tests.support import disk
from tests.support.disk import fill_up
from tests.support.process import ward_config
from tests.support.waiting import wait_for

BACKLOG = 9000


@pytest.fixture
def site(vitalgate, broker, engine):
    return vitalgate.configure(ward_config(broker.url, engine.url, QUICK))


@pytest.fixture
def small_disk(vitalgate):
    """Gives a function that mounts one as the state folder."""
    with ExitStack() as mounted:
        yield lambda megabytes: mounted.enter_context(disk.small_disk(vitalgate.state_dir, megabytes))
        vitalgate.kill()


def store_state(site):
    return site.status()["store"]["state"]


def rates(count):
    return [30 + n % 200 for n in range(count)]


def payloads(count):
    """A millisecond apart, so that the last is not in the future."""
    return [payload | {"time": payload["time"] - 99 * n} for n, payload in enumerate(timed(*rates(count)))]


def assert_all_arrive(engine, count):
    wait_for(lambda: len(set(engine.payloads)) >= count, 60)
    by_payload = dict(zip(engine.payloads, labels(engine.messages), strict=True))
    assert list(by_payload.values()) == [f"01:{rate}" for rate in rates(count)]


@pytest.mark.parametrize("restart", [False, True])
def test_after_another_program_fills_the_disk_nothing_is_lost_and_status_says_so(
    site, broker, engine, small_disk, restart
):
    small_disk(24)
    site.start().wait_until_subscribed()
    wait_for((site.state_dir / "reserve").exists)
    readings, ballast = payloads(300), site.state_dir / "ballast"
    broker.publish("icu/01/vitals", *readings[:10])
    wait_for(lambda: site.destination()["delivered"] == 10)

    fill_up(ballast)
    broker.publish("icu/01/vitals", *readings[10:20])
    wait_for(lambda: not (site.state_dir / "reserve").exists())
    fill_up(ballast)
    broker.publish("icu/01/vitals", *readings[20:])
    if restart:
        site.stop()
        fill_up(ballast)
        site.start()
    wait_for(lambda: store_state(site) == "failing")
    assert "the disk is full" in site.run("status", expect=1)

    ballast.unlink()
    assert_all_arrive(engine, 300)
    assert store_state(site) != "failing" and site.destination()["discarded"] == 0
    assert any("could not be written (the disk is full" in note for note in site.status()["notes"])
    assert "the store cannot be written" in site.log and "can be written again" in site.log


def test_status_says_at_once_why_a_start_on_a_full_disk_waits(site, broker, engine, small_disk):
    small_disk(8)
    site.run("patient", "assign", "ICU^01", "P1")
    fill_up(ballast := site.state_dir / "ballast")
    report = site.start().status()
    assert report["running"] and report["store"]["state"] == "failing"
    assert "the daemon runs, but waits for its store (the disk is full" in site.run("status", expect=1)
    assert "waits for its store" in site.run("queue", "list", expect=1)
    ballast.unlink()
    wait_for(lambda: site.status()["brokers"])
    site.wait_until_subscribed()
    broker.publish("icu/01/vitals", {"hr": 70})
    assert labels(wait_for(lambda: engine.accepted)) == ["01:70"]


def received_rates(engine):
    return [int(re.search(rb"NM\|147842[^|]*\|[^|]*\|(\d+)", it.payload)[1]) for it in engine.receipts]


def test_on_a_small_disk_a_dead_destination_loses_its_oldest_and_stops_no_other(vitalgate, broker, small_disk):
    small_disk(8)
    healthy, dead = MoodyEngine(None), MoodyEngine(None)  # python-hl7's server takes too long over so many
    healthy.behaves = dead.behaves = True
    second = f'{QUICK}\n[destinations.dead]\nformat = "hl7-pcd"\nurl = "{dead.url}"\n{QUICK}'
    vitalgate.configure(ward_config(broker.url, healthy.url, second))
    assert "warning: store.max_size: the disk of" in vitalgate.run("check")
    healthy.start()
    try:
        vitalgate.start().wait_until_subscribed()
        readings = payloads(BACKLOG)
        for sent in range(1000, BACKLOG + 1, 1000):  # in steps, so that the healthy destination has no backlog
            broker.publish("icu/01/vitals", *readings[sent - 1000 : sent])
            wait_for(lambda sent=sent: len(healthy.receipts) >= sent)
        assert received_rates(healthy) == rates(BACKLOG) and vitalgate.status()["store"]["budget_bytes"] < 8e6
        dead.start()
        wait_for(lambda: not vitalgate.destination("dead")["queued"], 90)
    finally:
        healthy.stop()
        dead.stop()
    (lost,) = vitalgate.destination("dead")["discards"]
    assert lost["cause"] == "disk budget" and 0 < lost["count"] < BACKLOG
    assert len(dead.receipts) >= BACKLOG - lost["count"] and received_rates(dead)[-1000:] == rates(BACKLOG)[-1000:]
    wait_for(lambda: store_state(vitalgate) != "failing")


def test_a_backlog_that_fills_a_disk_too_small_for_any_budget_drains_by_itself(vitalgate, broker, small_disk):
    small_disk(6)
    engine = MoodyEngine(None)
    engine.behaves = True
    vitalgate.configure(ward_config(broker.url, engine.url, QUICK)).start().wait_until_subscribed()
    broker.publish("icu/01/vitals", *payloads(BACKLOG))
    wait_for(lambda: store_state(vitalgate) == "failing")
    assert 0 < vitalgate.destination()["queued"] < BACKLOG
    engine.start()
    try:
        wait_for(lambda: len(engine.receipts) >= BACKLOG, 90)
    finally:
        engine.stop()
    assert received_rates(engine) == rates(BACKLOG)
    wait_for(lambda: store_state(vitalgate) != "failing")
    assert vitalgate.destination()["discarded"] == 0


def overwrite(file, offset, data):
    with file.open("r+b") as damaged:
        damaged.seek(offset)
        damaged.write(data)


def execute(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute(statement)


def test_a_damaged_store_is_kept_aside_its_patients_are_saved_and_new_readings_flow(site, broker, engine):
    site.run("patient", "assign", "ICU^01", "P1")
    file = site.state_dir / FILE
    with closing(sqlite3.connect(file)) as db:
        roots = db.execute("SELECT rootpage FROM sqlite_master WHERE name IN ('meta', 'records')").fetchall()
    for (root,) in roots:
        overwrite(file, (root - 1) * PAGE_BYTES, b"\xaa" * PAGE_BYTES)
    damaged = file.read_bytes()

    site.start().wait_until_subscribed()
    broker.publish("icu/01/vitals", {"hr": 70})
    assert labels(wait_for(lambda: engine.accepted)) == ["01:70"] and b"P1" in engine.payloads[0]
    (kept,) = site.state_dir.glob("damaged-*.db")
    assert kept.read_bytes() == damaged
    assert store_state(site) == "damaged" and kept.name in site.run("status", expect=1)
    assert "the history of patients is whole" in site.run("audit")
    assert site.stop() == 0
    assert store_state(site) == "damaged"
    kept.unlink()
    assert store_state(site) != "damaged"


def test_a_store_from_a_newer_release_is_refused_and_left_as_it_is(site):
    site.run("patient", "assign", "ICU^01", "P1")
    file = site.state_dir / FILE
    execute(file, "PRAGMA user_version = 99")
    before = file.read_bytes()
    for command in ("run", "queue list"):
        said = site.run(*command.split(), expect=2)
        assert f"{FILE} has format 99, from a newer vitalgate" in said and len(said.splitlines()) == 1
    assert file.read_bytes() == before


def test_state_files_are_private_whatever_the_umask(site, broker, engine):
    def shared_files():
        files = [site.state_dir, *site.state_dir.iterdir()]
        return [file.name for file in files if stat.S_IMODE(file.stat().st_mode) & 0o077]

    umask = os.umask(0)
    try:
        assert json.loads(site.run("queue", "list", "--json")) == []
        assert shared_files() == []
        site.start()
    finally:
        os.umask(umask)
    wait_for((site.state_dir / "reserve").exists)
    assert {FILE, f"{FILE}-wal", "control.sock"} <= {file.name for file in site.state_dir.iterdir()}
    assert shared_files() == []
