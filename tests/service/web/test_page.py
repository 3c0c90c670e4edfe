"""The page in Chromium, served by the real process."""

import json
import time

from hl7.client import MLLPClient

from tests.service.web.browser import PHONE, WALL, Page, bed
from tests.service.web.ward import EVERY_SAMPLE, fetch
from tests.support.hl7 import field
from tests.support.waiting import free_port, wait_for

MARKUP = "<img src=x onerror=alert(1)>"
BOX = "it.getBoundingClientRect().toJSON()"


def test_it_loads_nothing_from_outside_and_outside_text_stays_text(ward, browser):
    rule = f'[rules.fast]\ntext = "<b>{MARKUP}"\nsteps = [{{ when = "hr > 120" }}]'
    (ward.vitalgate.folder / "rules.toml").write_text(rule)
    ward.start(top='rules = ["rules.toml"]').publish(MARKUP, hr=130, **{"\x1b[2J": 1})
    browser.get_log("browser")
    page = Page(browser, ward.url)

    assert page.text(".bed h2") == f"ICU {MARKUP}"
    assert page.text(".bed .event") == f"<b>{MARKUP}"
    assert page.each("img, .event b *, .bed b", "it.tagName") == []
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
    served = [fetch(ward.url + route)[2] for route in ("page.json", "metrics", "healthz")]
    shown = "".join([browser.page_source, *served, vitalgate.run("status", "--json", expect=1), vitalgate.log])
    assert [word for word in identity if word in shown] == []

    vitalgate.run("patient", "assign", "ICU^07", "MRN4712")
    ward.publish(hr=90)
    ward.publish(spo2=96, ago_s=30)  # a late reading of the patient before
    assert {name: set(it["trend"]) for name, it in ward.readings().items()} == {"hr": {None, 90}}


def test_values_are_current_stale_or_missing_and_trends_mark_what_was_accepted(ward, browser):
    ward.start(destination='send = ["vitals"]\nretry.max_wait = "200ms"')
    ward.publish(ago_s=150, rr=14, nibp_sys=118, nibp_dia=76, nibp_mean=90)
    ward.publish(ago_s=100, hr=70, spo2=97)
    ward.publish(ago_s=80, hr=71)  # held back by the gate
    ward.wait_until_well()
    ward.engine.stop()
    ward.publish(hr=72, spo2=None)
    wait_for(lambda: ward.vitalgate.destination()["queued"] == 1)

    hr = ward.readings()["hr"]
    assert [value for value in hr["trend"] if value] == [70, 71, 72]
    assert hr["charted"] == [[hr["trend"].index(70), 70]]
    page = Page(browser, ward.url)
    assert page.text(".value").split("\n") == ["72", "\N{EN DASH} \N{EN DASH}", "14", "118/76 (90)"]
    assert page.struck("#beds") == [False, False, True, False]
    assert page.text("[data-name=rr] .age") == page.text("[data-name=nibp] .age") == "3 min ago"
    assert page.each("[data-name=hr] .charted", "it.getAttribute('d').split('M').length - 1") == [1]

    ward.engine.start()
    wait_for(lambda: [value for _, value in ward.readings()["hr"]["charted"]] == [70, 72])


def test_every_bed_is_on_a_wall_screen_and_nothing_sticks_out_of_a_phone(ward, browser):
    ward.start(destination="")
    values = {"hr": 188, "spo2": 100, "rr": 100, "abp_sys": 188, "abp_dia": 100, "abp_mean": 128, "temp": 36.8}
    ward.engine.stop()
    for count in (4, 40):
        for number in range(count):
            ward.broker.publish(f"icu/{number}/vitals", values)
        wait_for(lambda count=count: len(json.loads(fetch(ward.url + "page.json")[2])["beds"]) == count)
        for size in (WALL, PHONE):
            page = Page(browser, ward.url, size)
            tiles = page.each(".bed", BOX)
            assert len(tiles) == count
            assert max(tile["right"] for tile in tiles) <= size[0]
            assert not any(page.each("html, .bed, .reading", "it.scrollWidth > it.clientWidth"))
            if size == WALL:
                assert WALL[1] / 2 < max(tile["bottom"] for tile in tiles) <= WALL[1]
