"""What can be seen of a ward without scrolling, at the sizes of real screens."""

import gzip
import json
from urllib.request import ProxyHandler, Request, build_opener

from selenium.webdriver import Keys

from tests.service.web.browser import LAPTOP, PHONE, WALL, Page, bed
from tests.support.waiting import wait_for

WELL = {"hr": 118, "spo2": 100, "rr": 22, "abp_sys": 148, "abp_dia": 82, "abp_mean": 104, "temp": 36.8}
LOW_PRESSURE = {"abp_sys": 78, "abp_dia": 40, "abp_mean": 52}
RULES = """
[rules.hypotension]
text = "Hypotension"
steps = [{ when = "abp_mean < 65" }]
[rules.tachycardia]
text = "Extreme tachycardia"
priority = "high"
steps = [{ when = "hr > 140" }]
[rules.suppression]
priority = "low"
steps = [{ when = "bis_spectral_edge < 10.5" }]
[rules.fever]
text = "Fever"
priority = "low"
steps = [{ when = "temp > 38" }]
"""
LONG_UNIT = "CardiothoracicIntensiveCareAndHighDependencyNorthWing"
ZOOMED_LAPTOP, SMALL_LAPTOP = (683, 384), (1280, 800)  # the first is a laptop at 200 %


def start(ward):
    (ward.vitalgate.folder / "rules.toml").write_text(RULES)
    entry = f'driver = "json"\nurl = "{ward.broker.url}"\ntopic = "w/{{unit}}/{{bed}}"\nbed = "{{unit}}^{{bed}}"'
    ward.start(destination="", top='rules = ["rules.toml"]', more=f'[devices."{{unit}}-{{bed}}"]\n{entry}')


def fill(ward, beds):
    """Publish values, given by bed, and wait until they have their tiles."""
    for name, values in beds.items():
        unit, number = name.split("^")
        ward.broker.publish(f"icu/{number}/vitals" if unit == "ICU" else f"w/{unit}/{number}", WELL | values, qos=0)
    wait_for(lambda: ward.tiles().keys() == beds.keys())


def test_a_few_beds_keep_pressure_temperature_units_and_cause_on_a_small_or_zoomed_screen(ward, browser):
    start(ward)
    beds = {"ICU^1": LOW_PRESSURE, "CCU^2": {}}
    for size, more in ((ZOOMED_LAPTOP, {}), (SMALL_LAPTOP, {f"ICU^{number}": {} for number in range(3, 7)})):
        fill(ward, beds | more)
        ward.broker.publish("w/CCU/2", WELL | {"spo2": None})
        wait_for(lambda: "cause" in ward.tiles()["CCU^2"])
        page = Page(browser, ward.url, size)
        page.each(bed("ICU^1"), "it.scrollIntoView()")
        assert page.in_view(f"{bed('ICU^1')} .event") == ["!! Hypotension ABP 78/40 (52) mmHg"]
        shown = " ".join(page.in_view(f"{bed('ICU^1')} .values .reading"))
        assert all(it in shown for it in ("HR 118 /min", "ABP 78/40 (52) mmHg", "Temp 36.8 °C"))
        assert "no current value for SpO2" in page.text(f"{bed('CCU^2')} .cause")
        assert not page.scrolls_sideways()
        assert page.accessibility_faults() == []
    assert len(page.in_view(".bed")) == 6


def test_a_hundred_beds_fit_a_laptop_and_their_trouble_is_in_view_by_priority_on_a_phone_too(ward, browser):
    start(ward)
    beds = {f"{unit}^{number}": {} for unit in ("CCU", "ICU", "Surgical", LONG_UNIT) for number in range(1, 26)}
    beds |= {"CCU^1": {"bis_spectral_edge": 10.25}, "ICU^9": LOW_PRESSURE, "Surgical^25": {"hr": 155, "temp": 39}}
    ward.engine.stop()
    fill(ward, beds)
    by_priority = ["Surgical^25", "ICU^9"]

    for size in (LAPTOP, WALL):
        page = Page(browser, ward.url, size)
        assert len(page.in_view(".bed")) == 100
        assert page.in_view(f"{bed('ICU^9')} .event .value") == ["78/40 (52)"]
        assert page.in_view(f"{bed('Surgical^25')} :is(.marks, .event .value, .more-events)") == ["!!!", "155", "+1"]
        assert page.in_view(f"{bed('ICU^1')} .value") == ["118", "100", "22", "148/82", "36.8"]
        assert page.in_view(f"{bed('CCU^1')} .event .value") == ["10.25"]  # though its label is long
        assert "Temp in °C" in page.text("#legend")
        assert page.in_view("#events a")[:2] == by_priority
        assert page.in_view("#problems a") == ["Runbook: destination down"]
        assert not page.scrolls_sideways()
    assert page.accessibility_faults() == []

    page = Page(browser, ward.url, PHONE)
    assert page.in_view("#events a")[:2] == page.text(".bed h2").split()[:2] == by_priority
    assert page.in_view("#problems a") == ["Runbook: destination down"]
    assert not page.scrolls_sideways()
    page.each("footer", "it.scrollIntoView()")
    assert page.in_view("#event-counts .event") == ["!!! 1 high", "!! 1 medium", "! 2 low"]


def test_a_unit_and_then_a_bed_are_chosen_by_keyboard_and_other_units_still_show_their_trouble(ward, browser):
    start(ward)
    long_name = f"{LONG_UNIT}^1"
    fill(ward, {"ICU^1": {"hr": 155}, "CCU^1": {}, "CCU^2": {}, long_name: LOW_PRESSURE})
    page = Page(browser, ward.url, PHONE)
    assert not page.scrolls_sideways()

    page.tab_to("CCU")
    page.press(Keys.ENTER)
    wait_for(lambda: page.text(".bed h2").split() == ["CCU^1", "CCU^2"])
    assert page.in_view("nav a") == ["All beds", f"{LONG_UNIT} !!", "CCU", "ICU !!!"]
    page.tab_to("CCU^2")
    page.press(Keys.ENTER)
    wait_for(lambda: page.text("#bed h2") == "CCU^2")
    assert browser.current_url == ward.url + "?bed=CCU%5E2"

    assert page.load(f"?bed={long_name}").in_view("#bed h2") == [long_name]
    assert not page.scrolls_sideways()
    assert page.accessibility_faults() == []
    assert "no such bed" in page.load("?bed=ICU^99").text("main")


def test_the_refresh_of_a_thousand_beds_is_small(ward):
    start(ward)
    fill(ward, {f"{'ICU' if number % 2 else 'CCU'}^{number}": {"etco2": 36} for number in range(1000)})
    request = Request(ward.url + "page.json", headers={"Accept-Encoding": "gzip"})
    with build_opener(ProxyHandler({})).open(request) as answer:
        plain = gzip.decompress(answer.read())
    assert sum(len(tile["values"]) for tile in json.loads(plain)["tiles"]) == 6000
    assert len(plain) < 250_000
