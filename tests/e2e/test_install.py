"""What a site installs: the wheel, the pins and the units."""

import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from adapter.cli.init import state_dir_for
from tests.support import process
from tests.support.hl7 import field, readings
from tests.support.needs import ROOT, program
from tests.support.waiting import wait_for

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
UNITS = [ROOT / "systemd" / name for name in ("vitalgate.service", "vitalgate@.service")]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def installed(wheel, tmp_path):
    """The wheel's command, in an environment that borrows our dependencies and cannot see the checkout."""
    prefix = tmp_path / "opt"
    venv.create(prefix, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", prefix, "install", "--no-index", "--no-deps", "--no-compile", wheel)
    (next(prefix.glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    origin = run(prefix / "bin/python", "-I", "-c", "import mappings; print(mappings.__file__)")
    assert origin.startswith(str(prefix))
    return prefix / "bin/vitalgate"


def test_the_wheel_holds_every_data_file(wheel):
    packages = ("adapter", "device_drivers", "mappings")
    files = (path for package in packages for path in (ROOT / package).rglob("*") if path.is_file())
    data = {str(path.relative_to(ROOT)) for path in files if not path.suffix.startswith(".py")}
    assert {"mappings/channels.csv", "mappings/rules/adult.toml", "adapter/cli/starter.toml"} <= data
    assert data <= set(ZipFile(wheel).namelist())


def test_the_wheel_takes_over_queue_ids_and_patients(installed, vitalgate, broker, engine, monkeypatch):
    engine.answer = "hang-up"
    vitalgate.configure(process.ward_config(broker.url, engine.url, 'min_interval = "0s"', 'rules = ["adult"]'))
    vitalgate.start().wait_until_subscribed()
    vitalgate.run("patient", "assign", "ICU^07", "P7")
    broker.publish("icu/07/vitals", {"hr": 70})
    unacknowledged = wait_for(lambda: engine.payloads)[0]
    assert vitalgate.stop() == 0

    engine.answer = "AA"
    monkeypatch.setattr(process, "COMMAND", [installed])
    vitalgate.start(cwd=vitalgate.folder).wait_until_subscribed()
    broker.publish("icu/07/vitals", {"hr": 71})
    wait_for(lambda: len(engine.accepted) == 2)
    assert engine.payloads[-2] == unacknowledged
    charted = [(field(m.segment("PID"), 3).split("^")[0], *readings(m).values()) for m in engine.accepted]
    assert charted == [("P7", 70), ("P7", 71)]


def pins(name):
    lines = (ROOT / "requirements" / name).read_text().splitlines()
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line) for line in lines)
    return dict(line.partition(" ")[0].split("==") for line in lines)


def test_the_pins_satisfy_the_project_and_sites_get_those_that_are_tested():
    runtime, dev = pins("runtime.txt"), pins("dev.txt")
    assert runtime.items() <= dev.items()
    extras = [line for lines in PROJECT["project"]["optional-dependencies"].values() for line in lines]
    for lines, pinned in (
        (PROJECT["project"]["dependencies"], runtime),
        (PROJECT["dependency-groups"]["dev"] + extras, dev),
    ):
        for needed in map(Requirement, lines):
            assert pinned[canonicalize_name(needed.name)] in needed.specifier


@pytest.mark.parametrize("unit", UNITS, ids=os.path.basename)
def test_systemd_finds_no_fault_and_little_exposure(unit):
    analyze = program("systemd-analyze")
    assert [line for line in run(analyze, "verify", unit).splitlines() if "vitalgate" in line] == []
    assert float(re.search(r"Overall exposure.*: (\d+\.\d)", run(analyze, "security", "--offline=true", unit))[1]) <= 2


def test_the_template_differs_only_in_its_names():
    single, template = (unit.read_text() for unit in UNITS)
    assert re.sub("[ -]%i", "", template.replace("%i.toml", "vitalgate.toml")) == single


@pytest.mark.parametrize("unit", UNITS, ids=os.path.basename)
def test_init_chooses_the_folder_that_the_unit_may_write(unit):
    text = unit.read_text().replace("%i", "icu")
    file, folder = (re.search(f"{key}=(.+)", text)[1] for key in ("VITALGATE_CONFIG", "StateDirectory"))
    assert state_dir_for(Path(file)) == f"/var/lib/{folder}"


def test_sysusers_makes_the_user_with_serial_access(tmp_path):
    (tmp_path / "etc").mkdir()
    plan = run(program("systemd-sysusers"), "--dry-run", "--root", tmp_path, ROOT / "systemd/vitalgate.sysusers.conf")
    assert "Creating user 'vitalgate'" in plan and "dialout" in plan
