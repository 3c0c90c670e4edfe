"""Headless Chromium, as installed on this machine."""

import os
import re
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.support.needs import ROOT, program, unavailable
from tests.support.waiting import wait_for

WALL, LAPTOP, PHONE = (1920, 1080), (1366, 768), (390, 844)
AXE = ROOT / "tests/support/axe/node_modules/axe-core/axe.min.js"
# Whether an element is drawn whole: inside the window, and inside each ancestor that cuts its content off.
IS_IN_VIEW = """(() => {
    const box = it.getBoundingClientRect(), frames = [new DOMRect(0, 0, innerWidth, innerHeight)];
    for (let up = it.parentElement; up; up = up.parentElement)
        if (getComputedStyle(up).overflowY != 'visible') frames.push(up.getBoundingClientRect());
    const excess = (up) => Math.max(up.left - box.left, box.right - up.right, up.top - box.top, box.bottom - up.bottom);
    return box.width > 0 && frames.every((up) => excess(up) < 2);
})()"""
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in (*FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        yield browser


class Page:
    """The status page as a person sees it. Each look is one script, so that no poll comes in the middle of it."""

    def __init__(self, browser, url, size=WALL):
        self.browser, self.url = browser, url
        self.resize(size)
        self.load()

    def resize(self, size):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def load(self, query=""):
        self.browser.get(self.url + query)
        wait_for(lambda: "Waiting" not in self.text("h1"))
        return self

    def each(self, selector, expression):
        """The expression's value for every element `it` that matches."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((it) => {expression})"
        return self.browser.execute_script(script, selector)

    def text(self, selector="body"):
        return "\n".join(self.each(selector, "it.innerText")).replace("\xa0", " ")

    def in_view(self, selector):
        """The text of each match that can be seen whole without scrolling, on one line."""
        found = self.each(selector, f"{IS_IN_VIEW} ? it.innerText : null")
        return [" ".join(text.split()) for text in found if text is not None]

    def scrolls_sideways(self):
        return any(self.each("html, header, nav, main, .bed, section", "it.scrollWidth > it.clientWidth + 1"))

    def accessibility_faults(self):
        """What axe finds, as each rule with the first element that breaks it."""
        if not AXE.exists():
            unavailable("needs axe-core, which `make test` installs with npm")
        self.browser.execute_script(AXE.read_text())
        found = self.browser.execute_script("return axe.run({resultTypes: ['violations']}).then((it) => it.violations)")
        return [(it["id"], it["nodes"][0]["html"], it["nodes"][0]["failureSummary"]) for it in found]

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def tab_to(self, text):
        """Press Tab until the focus is on an element with this text."""
        for _ in range(60):
            self.press(Keys.TAB)
            if self.text(":focus").strip() == text:
                return
        raise AssertionError(f"Tab never reaches {text}")

    def green(self, selector="body"):
        """The words that are drawn in green."""
        leaves = self.each(f"{selector} *", "[it.children.length ? '' : it.innerText, getComputedStyle(it).color]")
        colours = ((text, *map(float, re.findall(r"[\d.]+", colour)[:3])) for text, colour in leaves if text)
        return [text for text, red, green, blue in colours if green > max(red, blue) + 30]

    def struck(self, selector):
        return self.each(f"{selector} .value", "getComputedStyle(it).textDecorationLine == 'line-through'")


def bed(name):
    return f'[data-bed="{name}"]'
