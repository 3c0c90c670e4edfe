"""`backup` on one box and `restore` on another, through the real process."""

import json
import shutil
import stat
import time

import pytest

from adapter.core.clock import wall_ms
from adapter.core.times import MINUTE
from adapter.store import salvage
from adapter.store.backup import write_backup
from adapter.store.database import FILE
from tests.delivery.rig import QUICK, timed
from tests.store.test_damage import edit
from tests.support.adt import AdtFeed, heart_rates
from tests.support.hl7 import field
from tests.support.process import Vitalgate, ward_config
from tests.support.waiting import wait_for


@pytest.fixture
def new_box(tmp_path):
    site = Vitalgate(tmp_path / "new")
    yield site
    site.kill()


def control_ids(messages):
    return [field(message.segment("MSH"), 10) for message in messages]


def test_a_restored_box_doubts_every_bed_and_uses_no_id_of_the_lost_one(vitalgate, new_box, broker, engine, tmp_path):
    feed, file = AdtFeed(), tmp_path / "backup.db"
    config = ward_config(broker.url, engine.url, QUICK + 'unassigned = "hold"') + feed.config
    vitalgate.configure(config).start().wait_until_subscribed()
    wait_for(lambda: vitalgate.status()["adt"]["state"] != "starting")
    for number in "12":
        feed.send("A01", f"P{number}", f"ICU^0{number}", time.time() - 600)
    engine.answer = "stall"
    broker.publish("icu/01/vitals", *timed(70, 71))
    wait_for(lambda: engine.messages and vitalgate.destination()["queued"] == 2)
    vitalgate.run("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and list(tmp_path.glob("*backup*")) == [file]

    engine.stop()
    engine.answer = "AA"
    engine.start()
    wait_for(lambda: len(engine.accepted) == 2)
    feed.send("A03", "P1", "ICU^01", time.time())
    vitalgate.kill()
    lost_ids, sent = control_ids(engine.accepted), len(engine.payloads)
    for bed, rate in (("01", 80), ("02", 90)):
        broker.publish(f"icu/{bed}/vitals", {"time": time.time() + 1, "hr": rate})

    said = new_box.configure(config).run("restore", file)
    assert "2 waiting messages" in said and "2 beds are in doubt" in said
    new_box.start()
    wait_for(lambda: (new_box.destination()["held"], new_box.destination()["queued"]) == (2, 0))
    assert heart_rates(engine.messages[sent:]) == ["70 P1", "71 P1"]
    assert engine.payloads[sent] == engine.payloads[0] and control_ids(engine.messages)[sent + 1] not in lost_ids
    assert sorted(new_box.status()["conflicts"]) == ["ICU^01", "ICU^02"]

    new_box.run("patient", "assign", "ICU^02", "P2", "--since", "5m ago")
    feed.send("A01", "P3", "ICU^01", time.time() + 2)
    wait_for(lambda: heart_rates(engine.messages[sent + 2 :]) == ["90 P2"])
    assert new_box.destination()["held"] == 1
    actions = [entry["action"] for entry in json.loads(new_box.run("audit", "--json"))]
    assert actions == ["backup", "restore", "assign"]


def test_what_is_no_backup_or_would_replace_data_is_refused_and_nothing_changes(vitalgate, new_box, tmp_path):
    config, file = ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1"), tmp_path / "backup.db"
    assert "nothing to back up" in vitalgate.configure(config).run("backup", file, expect=2)
    vitalgate.run("patient", "assign", "ICU^01", "P1")
    assert "no such folder" in vitalgate.run("backup", tmp_path / "gone/backup.db", expect=2)
    assert "standard output" in vitalgate.run("backup", "-", expect=2)
    vitalgate.run("backup", file)
    assert "never overwrites" in vitalgate.run("backup", file, expect=2)
    assert "already has messages or patients" in vitalgate.run("restore", file, expect=1)
    assert "P1" in vitalgate.run("patient", "list")

    new_box.configure(config)
    shutil.copy(vitalgate.state_dir / FILE, tmp_path / "copied.db")
    (tmp_path / "cut.db").write_bytes(file.read_bytes()[:20_000])
    for wrong in (vitalgate.file, tmp_path / "copied.db", tmp_path / "cut.db"):
        assert "is not a file that `vitalgate backup` wrote" in new_box.run("restore", wrong, expect=2)
    assert "stop the daemon first" in new_box.start().run("restore", file, expect=1)
    new_box.stop()
    assert "1 bed is in doubt" in new_box.run("restore", file)
    assert not [it for it in new_box.state_dir.iterdir() if it.is_dir() or stat.S_IMODE(it.stat().st_mode) & 0o077]


@pytest.fixture
def assigned(vitalgate, new_box):
    """A stopped site with patients at two beds, and a new box with its configuration."""
    config = ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1")
    new_box.configure(config)
    for number in "12":
        vitalgate.configure(config).run("patient", "assign", f"ICU^0{number}", f"P{number}")
    return vitalgate


def test_a_damaged_store_is_backed_up_with_a_failure_and_its_restore_salvages_it(assigned, new_box, tmp_path):
    edit(assigned.state_dir, "UPDATE audit SET user = 'another' WHERE id = 1")
    assert "The store is damaged, and so is this backup" in assigned.run("backup", tmp_path / "backup.db", expect=1)
    said = new_box.run("restore", tmp_path / "backup.db")
    assert "part of the audit log may be lost" in said and "2 beds are in doubt" in said


def test_a_backup_of_a_newer_release_is_refused_by_its_own_name(assigned, new_box, tmp_path):
    assigned.run("backup", tmp_path / FILE)
    edit(tmp_path, "PRAGMA user_version = 9")
    assert f"{tmp_path / FILE} has format 9" in new_box.run("restore", tmp_path / FILE, expect=2)


def test_nothing_is_restored_where_a_salvage_is_due_that_would_replace_it(assigned, new_box, tmp_path):
    assigned.run("backup", tmp_path / "backup.db")
    new_box.state_dir.mkdir()
    salvage.mark_due(new_box.state_dir / FILE)
    assert "move the folder away" in new_box.run("restore", tmp_path / "backup.db", expect=1)


def test_a_backup_whose_time_cannot_be_trusted_is_refused(assigned, new_box, tmp_path):
    write_backup(assigned.state_dir, tmp_path / FILE, wall_ms() + 10 * MINUTE)
    assert "set the clock" in new_box.run("restore", tmp_path / FILE, expect=1)
    edit(tmp_path, "UPDATE backup SET time_ms = time_ms - 1048576")
    assert "damaged where it says when it was made" in new_box.run("restore", tmp_path / FILE, expect=2)
