"""Records `state/` and the JSON files beside it from the release, and from nothing later.

From the repository's root: PYTHONPATH=. python tests/compatibility/247900f/record.py THE_RELEASES_VITALGATE
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility import scenarios, surface
from tests.compatibility.ward import MARKER_BED, RELEASE, START, iso, open_ward
from tests.support import process
from tests.support.waiting import wait_for


def set_clock_back(folder):
    """For the processes started from now on. A store from a machine's future would pause its delivery."""
    back_s = int(time.time()) - START - 900
    (folder / "sitecustomize.py").write_text(
        f"import time\nreal = time.time_ns\ntime.time_ns = lambda: real() - {back_s} * 10**9\n"
        "time.time = lambda: time.time_ns() / 1e9\n"
    )
    os.environ["PYTHONPATH"] = str(folder)


def fill_the_store(ward):
    """Gives the messages that got no answer."""
    set_clock_back(ward.vitalgate.folder)
    ward.start()
    for patient, bed in (("M", MARKER_BED), ("A", "01"), ("B", "02"), ("OLD", "04"), ("E", "05")):
        ward.adt("A01", patient, bed, 0)
    ward.adt("A02", "B", "03", 50)
    ward.adt("A03", "E", "05", 50)
    ward.vitalgate.run("patient", "assign", "ICU^07", "WRONG", "--since", iso(0))

    ward.measure("01", 10, hr=72, spo2=97, rr=14, temp=36.8, **scenarios.CUFF)  # delivered
    ward.measure("04", 10, hr=64)  # delivered under an id that is then merged
    ward.measure("06", 10, 30, hr=66)  # held
    ward.measure("07", 10, 30, hr=67)  # the second is then misplaced
    ward.drain(60)
    ward.adt("A40", "NEW", None, 70, merged="OLD")
    ward.vitalgate.run("patient", "assign", "ICU^07", "F", "--since", iso(20))

    ward.answer("AR")
    ward.measure("03", 100, hr=63, temp=37.1)  # parked
    ward.drain(110)
    ward.vitalgate.run("queue", "discard", ward.json("queue", "list", "--state", "parked", "-d", "pcd")[-1]["id"])

    ward.take_received()
    ward.answer("stall")
    ward.measure("04", 200, hr=65)  # possibly sent
    wait_for(lambda: all(receiver.payloads for receiver in ward.receivers.values()))
    ward.measure("01", 210, 215, spo2=88)  # queued, with the start of an episode
    ward.measure("03", 220, hr=62, rr=12, **scenarios.CUFF)
    wait_for(lambda: ward.vitalgate.device("03-monitor")["samples"] == 7)
    assert ward.vitalgate.stop() == 0
    del os.environ["PYTHONPATH"]

    shutil.rmtree(RELEASE / "state", ignore_errors=True)
    (RELEASE / "state").mkdir()
    for file in ward.vitalgate.state_dir.glob("*.db*"):
        shutil.copy(file, RELEASE / "state")
    return ward.take_received()


def list_flags():
    commands = [
        *("", "run", "demo", "init", "check", "spec", "status", "explain", "replay"),
        *("ports", "probe", "decode", "simulate", "receive"),
        *(f"patient {word}" for word in ("assign", "release", "list", "history", "misplaced", "retract")),
        *(f"queue {word}" for word in ("list", "show", "resend", "discard")),
    ]
    return {f"vitalgate {each}".strip(): surface.flags_in(surface.run(*each.split(), "--help")) for each in commands}


def save(name, found):
    (RELEASE / f"{name}.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    process.COMMAND[:] = [sys.argv[1]]
    os.environ["SUDO_USER"] = "operator"
    os.environ.pop("PYTHONPATH", None)  # or the release would import this tree's code
    with TemporaryDirectory() as folder:
        save("use_every_key", surface.use_every_key(Path(folder)))
    for scenario in (
        surface.run_with_plugins,
        fill_the_store,
        scenarios.go_on_from_the_store,
        scenarios.chart_a_morning,
    ):
        with TemporaryDirectory() as folder, open_ward(Path(folder)) as ward:
            save(scenario.__name__, scenario(ward))
    save("flags", list_flags())
