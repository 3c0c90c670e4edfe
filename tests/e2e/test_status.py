"""Each fault, under the real process: `vitalgate status` and the page in Chromium must both name its cause."""

import json
import os
import re
import time
import tty

import pytest

from tests.service.web.browser import Page, bed, chromium
from tests.service.web.ward import EVERY_SAMPLE, Ward, fetch
from tests.support.waiting import wait_for

OXIMETER_LINE = b"05/06/26 07:08:09 SN=0000000001 SPO2=097% BPM=072 ALARM=0000 EXC=000800\r\n"
# A test cannot fill a file system, so the daemon's Python is given a smaller answer once the file `full` is there.
SMALL_DISK = """
import os, pathlib
real = os.statvfs
def statvfs(path):
    it = real(path)
    is_full = pathlib.Path(__file__).with_name("full").exists()
    return os.statvfs_result((*it[:4], 42_500_000 // it.f_frsize, *it[5:])) if is_full else it
os.statvfs = statvfs
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def ward(vitalgate, broker, engine):
    return Ward(vitalgate, broker, engine)


def well(ward, **settings):
    ward.start(**settings).publish(hr=72)
    ward.wait_until_well()
    return ward.vitalgate


def assert_named(ward, browser, cause):
    """Gives the report and the page."""
    vitalgate = ward.vitalgate
    wait_for(lambda: cause in str(vitalgate.status()["problems"]))
    verdict = vitalgate.run("status", expect=1).partition("\n\n")[0]
    assert verdict.startswith("Needs attention")
    assert cause in verdict
    report = json.loads(vitalgate.run("status", "--json", expect=1))
    assert (report["ok"], report["level"]) == (False, "attention")
    assert cause in "\n".join(report["problems"])
    page = Page(browser, ward.url)
    assert cause in page.text("#problems")
    assert page.green("#verdict") == []
    status, _, text = fetch(ward.url + "healthz")
    assert (status, cause in text) == (503, True)
    return report, page


def row(text, name):
    """A line of a table, by its headings."""
    table = next(block for block in text.split("\n\n") if f"\n{name} " in block).splitlines()
    cells = next(line for line in table if line.startswith(f"{name} "))
    return dict(zip(re.split(r"  +", table[0]), re.split(r"  +", cells), strict=True))


def test_an_unplugged_device(ward, browser, tmp_path):
    device, port = os.openpty()
    tty.setraw(port)
    (plug := tmp_path / "usb-oximeter").symlink_to(os.ttyname(port))
    vitalgate = ward.start(more=f'[devices.oxi]\ndriver = "masimo-ascii"\nurl = "{plug}"\nbed = "ICU^03"').vitalgate
    wait_for(lambda: os.write(device, OXIMETER_LINE) and vitalgate.device("oxi")["state"] == "live")
    ward.publish(hr=72)
    ward.wait_until_well()
    page = Page(browser, ward.url)
    assert page.green("#verdict") == ["OK: every device is live, and no data is at risk"]
    assert page.green(bed("ICU^03")) == ["live"]

    plug.unlink()
    os.close(device)
    os.close(port)
    cause = f"device oxi at ICU^03: down: {plug}: No such file or directory (unplugged?)"
    report, page = assert_named(ward, browser, cause)
    assert {name: it["state"] for name, it in report["devices"].items()} == {"oxi": "down", "07-monitor": "live"}
    assert page.green(bed("ICU^03")) == []
    assert page.struck(bed("ICU^03")) == [True, True]


def test_a_dead_broker(ward, browser):
    well(ward)
    ward.publish("08", hr=80)
    ward.broker.stop()
    report, page = assert_named(ward, browser, f"broker 127.0.0.1:{ward.broker.port}: Connection refused")
    assert not report["flowing"]
    assert re.fullmatch(r"2 devices: down: .* \(07-monitor at ICU\^07, 08-monitor at ICU\^08\)", *report["problems"])
    assert page.green("#beds") == page.green("#links") == []
    assert page.struck(bed("ICU^07")) == [True]


def test_a_dead_engine(ward, browser):
    well(ward)
    ward.engine.stop()
    ward.publish(hr=73)
    cause = f"engine is down: connection refused by 127.0.0.1:{ward.engine.port}; 1 message is queued, and safe on disk"
    report, page = assert_named(ward, browser, cause)
    assert report["destinations"]["engine"]["queued"] == 1
    assert page.green("#destinations") == []

    ward.engine.start()
    wait_for(lambda: page.green("#verdict") and page.green("#destinations") == ["up"])  # without a reload


def test_a_rejecting_engine(ward, browser):
    well(ward, destination=EVERY_SAMPLE + "retry.attempts = 1")
    ward.engine.answer = "AE"
    ward.publish(hr=73)
    report, page = assert_named(ward, browser, f"engine is rejecting: 127.0.0.1:{ward.engine.port} answered AE")
    assert report["destinations"]["engine"]["parked"] == 1
    assert "1 message is parked" in report["problems"][1]
    assert page.green("#destinations") == []


def test_a_nearly_full_disk(ward, browser, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SMALL_DISK)
    well(ward, env={"PYTHONPATH": str(tmp_path)})
    (tmp_path / "full").touch()
    report, page = assert_named(ward, browser, "the disk is nearly full, with 42 MB free")
    assert report["store"]["state"] == "nearly full"
    assert page.green("#store") == []


def test_a_nearly_full_disk_budget(ward, browser):
    ward.engine.stop()
    vitalgate = ward.start(more='[store]\nmax_size = "300kB"').vitalgate
    start = time.time() - 50
    ward.broker.publish("icu/07/vitals", [{"time": start + n / 100, "hr": 60 + n % 50} for n in range(1000)])
    ward.broker.publish("icu/08/vitals", [{"time": start + n / 100, "hr": 60 + n % 50} for n in range(1000)])
    wait_for(lambda: vitalgate.destination()["discarded"])
    report, page = assert_named(ward, browser, "the disk budget is nearly full")
    assert "were discarded (disk budget)" in page.text("#problems")
    assert "safe on disk" not in str(report["problems"])


def test_a_feed_is_green_only_while_it_gives_readings(ward, browser):
    more = f'[devices.quick]\ndriver = "json"\nurl = "{ward.broker.url}"\ntopic = "q"\nbed = "Q"\nsilent_after = "1s"'
    vitalgate = ward.start().vitalgate
    wait_for(lambda: vitalgate.destination()["state"] == "up")
    assert vitalgate.run("status").startswith("Not known yet: waiting for the first readings of 1 device")
    page = Page(browser, ward.url)
    assert page.green("#verdict") == page.green("#beds") == []
    assert fetch(ward.url + "healthz")[0] == 503

    ward.configure(more=more).reload()
    vitalgate.wait_until_subscribed()
    for state, payload in {"live": {"hr": 72}, "no signal": {"hr": None}, "garbled": b"{"}.items():
        wait_for(lambda s=state, p=payload: ward.broker.publish("q", p) or vitalgate.device("quick")["state"] == s, 15)
    wait_for(lambda: vitalgate.device("quick")["state"] == "silent")
    assert page.load().green("#verdict") == page.green("#beds") == []
    first = page.text("#problems")
    assert re.search(r"silent: nothing has come for \d+ s", first)
    wait_for(lambda: page.text("#problems") != first)  # it counts


def test_status_shows_each_device_destination_and_event_also_with_the_daemon_dead(ward, browser):
    (ward.vitalgate.folder / "rules.toml").write_text('[rules.fast]\nsteps = [{ when = "hr > 120" }]')
    settings = {"top": 'rules = ["rules.toml"]\ntimezone = "Asia/Tokyo"'}
    vitalgate = ward.start(**settings).vitalgate
    ward.publish(hr=72, ago_s=-20, spo2=250, colour=3, temp_probe=37)
    ward.wait_until_well()
    ward.engine.stop()
    ward.publish(hr=130, ago_s=-20)
    wait_for(lambda: vitalgate.destination()["queued"] == 2 and vitalgate.destination()["state"] == "down")

    text = vitalgate.run("status", expect=1)
    device, engine, event = row(text, "07-monitor"), row(text, "engine"), row(text, "fast")
    assert (device["STATE"], device["ERRORS"], device["CLOCK SKEW"]) in {("live", "1", f"{n} s") for n in range(15, 21)}
    assert "errors: spo2: outside the plausible range (1)" in text
    assert "unmapped: colour (1)" in text
    assert "used by no rule or vital-signs code: temp_probe\n" in text
    assert [engine[key] for key in ("STATE", "QUEUED", "PARKED", "HELD")] == ["down", "2", "0", "0"]
    for age in (device["LAST READING"], engine["OLDEST"], engine["LAST ACK"]):
        assert re.fullmatch(r"\d+ s( ago)?", age)
    assert "s ago: connection refused" in engine["LAST ERROR"]
    assert (event["BED"], event["KIND"], event["SINCE"][-6:]) == ("ICU^07", "patient", "+09:00")
    assert re.search(r"Store: ok; the backlog takes 0\.\d of 2000 MB", text)
    wait_for(lambda: vitalgate.status()["store"]["time_left_s"])
    assert re.search(r"at this rate the room lasts \d+ ", vitalgate.run("status", expect=1))

    page = Page(browser, ward.url)
    assert page.green()
    vitalgate.kill()
    wait_for(lambda: page.text("h1") == "No contact with vitalgate")
    assert page.green() == []
    assert page.struck("#beds")[0]

    text = vitalgate.run("status", expect=1)
    assert "the daemon is not running: no reading is being taken or sent" in text
    assert row(text, "07-monitor")["STATE"] == row(text, "engine")["STATE"] == "unknown"
    assert (row(text, "engine")["QUEUED"], row(text, "fast")["BED"]) == ("2", "ICU^07")
    assert vitalgate.status()["running"] is False


def test_status_before_the_first_start_says_so_and_makes_no_store(ward):
    text = ward.configure().run("status", expect=1)
    assert "the daemon is not running" in text
    assert text.endswith("Store: unknown\n")
    assert not ward.vitalgate.state_dir.exists()


def test_status_outlives_a_bad_edit_while_the_daemon_runs(ward):
    vitalgate = well(ward)
    text = ward.configure(destination='min_intervall = "1s"').run("status", expect=1)
    assert re.search("would not start again: .*did you mean 'min_interval'", text)
    assert row(text, "07-monitor")["STATE"] == "live"
    vitalgate.stop()
    assert "did you mean 'min_interval'" in vitalgate.run("status", expect=2)
