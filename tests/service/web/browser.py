"""Headless Chromium, as installed on this machine."""

import os
import re
from contextlib import contextmanager

from selenium import webdriver

from tests.support.needs import program
from tests.support.waiting import wait_for

WALL, PHONE = (1920, 1080), (390, 844)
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
    """The status page as a person sees it. Each look is one script, since every poll replaces the elements."""

    def __init__(self, browser, url, size=WALL):
        self.browser, self.url = browser, url
        self.resize(size)
        self.load()

    def resize(self, size):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def load(self):
        self.browser.get(self.url)
        wait_for(lambda: "Waiting" not in self.text("h1"))
        return self

    def each(self, selector, expression):
        """The expression's value for every element `it` that matches."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((it) => {expression})"
        return self.browser.execute_script(script, selector)

    def text(self, selector="body"):
        return "\n".join(self.each(selector, "it.innerText")).replace("\xa0", " ")

    def green(self, selector="body"):
        """The words that are drawn in green."""
        leaves = self.each(f"{selector} *", "[it.children.length ? '' : it.innerText, getComputedStyle(it).color]")
        colours = ((text, *map(float, re.findall(r"[\d.]+", colour)[:3])) for text, colour in leaves if text)
        return [text for text, red, green, blue in colours if green > max(red, blue) + 30]

    def struck(self, selector):
        return self.each(f"{selector} .value", "getComputedStyle(it).textDecorationLine == 'line-through'")


def bed(name):
    return f'[data-bed="{name}"]'
