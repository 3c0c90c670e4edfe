"""The page in Chromium, served by the real process."""

import re
import signal
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from hl7.client import MLLPClient
from selenium.webdriver import Keys

from adapter.service.status.kinds import Kind
from tests.service.web.browser import PHONE, Page, bed
from tests.service.web.ward import EVERY_SAMPLE, fetch
from tests.support.hl7 import field
from tests.support.waiting import free_port, wait_for

MARKUP = "<img src=x onerror=alert(1)>"


def test_it_loads_nothing_from_outside_and_outside_text_stays_text(ward, browser):
    rule = f'[rules.fast]\ntext = "<b>{MARKUP}"\nsteps = [{{ when = "hr > 120" }}]'
    (ward.vitalgate.folder / "rules.toml").write_text(rule)
    ward.start(top='rules = ["rules.toml"]').publish(MARKUP, hr=130, **{"\x1b[2J": 1})
    browser.get_log("browser")
    page = Page(browser, ward.url)

    assert page.text(".bed h2") == f"ICU^{MARKUP}"
    assert page.text(".bed .event b") == f"!! <b>{MARKUP}"
    assert page.each("img, b b", "it.tagName") == []
    page.each(".bed", "it.click()")
    wait_for(lambda: page.text("#bed h2") == f"ICU^{MARKUP}")
    assert page.each("img, b b", "it.tagName") == []
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map((it) => it.name)")
    assert ward.url + "page.js" in loaded
    assert [url for url in loaded if not url.startswith(ward.url)] == []
    assert browser.get_log("browser") == []  # where anything that the policy blocked would be
    assert fetch(ward.url)[1]["Content-Security-Policy"].startswith("default-src 'none'")
    assert ward.metrics()[f"device_live {MARKUP}-monitor"] == 1
    assert r"unmapped: \x1b[2J (1)" in ward.vitalgate.run("status")


def test_no_patient_identity_shows_and_the_next_patient_starts_blank(ward, browser):
    adt_port, identity = free_port(), ("MRN4711", "Quixote", "Alonso", "19470929")
    more = f'[patients]\nadt_listen = "127.0.0.1:{adt_port}"'
    vitalgate = ward.start(destination=EVERY_SAMPLE + "retry.attempts = 1", more=more).vitalgate
    wait_for(lambda: vitalgate.status()["adt"]["state"] == "listening")
    at = time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(time.time() - 60))
    admission = (
        f"MSH|^~\\&|HIS|GENERAL|vitalgate|GENERAL|{at}||ADT^A01^ADT_A01|1|P|2.5\rEVN|A01|{at}\r"
        "PID|1||{}^^^GENERAL^MR||{}^{}||{}|M\rPV1|1|I|ICU^07\r".format(*identity)
    )
    with MLLPClient("127.0.0.1", adt_port) as hospital:
        assert b"MSA|AA" in hospital.send_message(admission)
    ward.engine.answer = "AE"
    ward.publish(hr=72, spo2=97, patient=identity[1], mrn=4711)
    wait_for(lambda: vitalgate.destination()["parked"])
    assert identity[0] in field(ward.engine.messages[0].segment("PID"), 3)

    page = Page(browser, ward.url)
    assert page.text(f"{bed('ICU^07')} .value").split() == ["72", "97"]
    served = [fetch(ward.url + route)[2] for route in ("page.json", "bed.json?bed=ICU^07", "metrics", "healthz")]
    shown = "".join([browser.page_source, *served, vitalgate.run("status", "--json", expect=1), vitalgate.log])
    assert [word for word in identity if word in shown] == []

    vitalgate.run("patient", "assign", "ICU^07", "MRN4712")
    ward.publish(hr=90)
    ward.publish(spo2=96, ago_s=30)  # a late reading of the patient before
    assert {name: set(it["trend"]["lines"][0]) - {None} for name, it in ward.readings().items()} == {"hr": {90}}


def test_values_are_current_stale_or_missing_and_trends_mark_what_was_accepted(ward, browser):
    ward.start(destination='send = ["vitals"]\nretry.max_wait = "200ms"')
    ward.publish(ago_s=150, rr=14, nibp_sys=118, nibp_dia=76, nibp_mean=90)
    ward.publish(ago_s=100, hr=70, spo2=97)
    ward.publish(ago_s=80, hr=71)  # held back by the gate
    ward.wait_until_well()
    ward.engine.stop()
    ward.publish(hr=72, spo2=None)
    wait_for(lambda: ward.vitalgate.destination()["queued"] == 1)

    trend = ward.readings()["hr"]["trend"]
    assert [value for value in trend["lines"][0] if value] == [70, 71, 72]
    assert trend["charted"] == [[len(trend["lines"][0]) - 1, 70]]
    page = Page(browser, ward.url)
    assert page.text(".value").split("\n") == ["72", "\N{EN DASH} \N{EN DASH}", "14", "118/76 (90)"]
    assert page.struck("#beds") == [False, False, True, False]
    assert page.text("[data-name=rr] .age") == page.text("[data-name=nibp] .age") == "(3 min ago)"
    assert page.each("[data-name=hr] .charted", "it.getAttribute('d').split('M').length - 1") == [1]

    ward.engine.start()
    wait_for(lambda: [value for _, value in ward.readings()["hr"]["trend"]["charted"]] == [72, 70])


def test_a_lost_probe_shows_in_the_tile_and_the_headline_and_a_stale_value_is_kept_behind_its_event(ward, browser):
    (ward.vitalgate.folder / "rules.toml").write_text('[rules.low]\ntext = "Low"\nsteps = [{ when = "spo2 < 90" }]')
    ward.start(top='rules = ["rules.toml"]').publish(hr=72, spo2=85)
    ward.wait_until_well()
    page = Page(browser, ward.url)
    assert page.in_view(".bed .event") == ["!! Low SpO₂ 85 %"]
    assert page.green(".bed") == ["live"]
    ward.publish(hr=72, spo2=88)
    wait_for(lambda: page.in_view(".bed .event") == ["!! Low SpO₂ 88 % was 85"])

    ward.publish(hr=72, spo2=None)
    wait_for(lambda: page.text(".bed .state") == "signal lost")
    assert page.text("h1") == ward.vitalgate.status()["headline"] == "Readings are missing from 1 device"
    assert page.text(".bed .cause") == "no current value for SpO2"
    assert page.green(".bed") == page.green("#verdict") == []
    assert (page.text(".bed .event .value"), page.struck(".bed .event")) == ("85", [True])


def test_a_problem_has_its_start_its_next_step_and_a_link_to_its_runbook(ward, browser):
    vitalgate = ward.start(destination=EVERY_SAMPLE + "retry.attempts = 1", top='timezone = "Asia/Tokyo"').vitalgate
    ward.engine.answer = "AE"
    ward.publish(hr=72)
    wait_for(lambda: vitalgate.destination()["parked"])
    vitalgate.run("acknowledge", "parked:engine", "--for", "1h", "--reason", "mapping is being fixed")
    page = Page(browser, ward.url)
    problem = vitalgate.status()["problem_details"][-1]
    since = datetime.fromisoformat(problem["since"]).astimezone(ZoneInfo("Asia/Tokyo"))

    text = page.text("#problems li:last-child")
    assert "1 message is parked, from bed ICU^07" in text
    assert re.search(rf"Since .*{since:%H:%M}", text)
    assert f"{problem['next_step']} {problem['command']}" in text
    assert re.search("Acknowledged by .*: mapping is being fixed", text)
    assert "`" not in page.text()
    assert page.accessibility_faults() == []

    page.tab_to("Runbook: parked")
    page.press(Keys.ENTER)
    wait_for(lambda: page.in_view("h2:target") == ["Parked"])
    assert set(page.each("h2", "it.id")) >= {kind.runbook for kind in Kind}
    assert page.accessibility_faults() == []


def test_the_banner_counts_while_the_daemon_hangs_and_goes_when_it_answers(ward, browser):
    ward.start().publish(hr=72)
    page = Page(browser, ward.url)
    ward.vitalgate.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: page.text("h1") == "No contact with vitalgate")
    first = page.text("#summary")
    assert re.match(r"Out of date for \d+ s · last answer at \d\d:", first)
    wait_for(lambda: page.text("#summary") != first)
    assert (page.green(), page.struck("#beds")) == ([], [True])
    assert page.accessibility_faults() == []
    ward.vitalgate.process.send_signal(signal.SIGCONT)
    wait_for(lambda: page.text("#summary").startswith("GENERAL"))


def test_a_redraw_keeps_the_selected_text_and_the_focus_even_of_a_tile_that_moves(ward, browser):
    (ward.vitalgate.folder / "rules.toml").write_text('[rules.fast]\nsteps = [{ when = "hr > 120" }]')
    ward.engine.stop()
    ward.start(top='rules = ["rules.toml"]')
    for name in ("07", "08", "09"):
        ward.publish(name, hr=72)
    page = Page(browser, ward.url, PHONE)
    wait_for(lambda: "3 messages are queued" in page.text("#problems"))
    page.tab_to("ICU^09")
    page.each("#problems .state", "getSelection().selectAllChildren(it)")

    ward.publish("09", hr=130)
    wait_for(lambda: "5 messages are queued" in page.text("#problems"))
    assert page.text(".bed h2").split() == ["ICU^09", "ICU^07", "ICU^08"]
    assert page.text(".bed :focus") == "ICU^09"
    assert browser.execute_script("return getSelection().toString()").strip() == page.text("#problems .state")
