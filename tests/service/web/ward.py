"""A running daemon with its page, between a real broker and an engine."""

import json
import time
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.process import ward_config
from tests.support.waiting import free_port, wait_for

EVERY_SAMPLE = 'min_interval = "0s"\nretry.max_wait = "200ms"\n'


def fetch(url, tls=None, **request):
    """The status, headers and text of the answer."""
    try:
        answer = build_opener(ProxyHandler({}), HTTPSHandler(context=tls)).open(Request(url, **request), timeout=20)
    except HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.headers, answer.read().decode()


class Ward:
    def __init__(self, vitalgate, broker, engine):
        self.vitalgate, self.broker, self.engine = vitalgate, broker, engine
        self.port = free_port()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def configure(self, destination=EVERY_SAMPLE, more="", top="", web=""):
        tables = f'{destination}\n{more}\n[web]\nlisten = "127.0.0.1:{self.port}"\n{web}'
        return self.vitalgate.configure(ward_config(self.broker.url, self.engine.url, tables, top))

    def start(self, env=None, **settings):
        self.configure(**settings).start(env=env).wait_until_subscribed()
        wait_for(lambda: "status page: " in self.vitalgate.log)
        return self

    def publish(self, bed="07", ago_s=0, **values):
        """Returns once the daemon has taken it, so it must hold a valid value."""
        before = self.vitalgate.device(f"{bed}-monitor").get("samples", 0)
        self.broker.publish(f"icu/{bed}/vitals", {"time": time.time() - ago_s, **values})
        wait_for(lambda: self.vitalgate.device(f"{bed}-monitor").get("samples", 0) > before)

    def wait_until_well(self):
        wait_for(lambda: self.vitalgate.status()["level"] == "ok" and not self.vitalgate.destination()["queued"])

    def readings(self, bed="ICU^07"):
        """By name, the values on a bed's tile."""
        fields = "name", "text", "age_s", "is_stale", "trend"
        return {value[0]: dict(zip(fields, value, strict=False)) for value in self.tiles()[bed]["values"]}

    def tiles(self):
        return {tile["name"]: tile for tile in json.loads(fetch(self.url + "page.json")[2])["tiles"]}

    def families(self):
        return list(text_string_to_metric_families(fetch(self.url + "metrics")[2]))

    def metrics(self):
        """By name without its prefix, and by label value if there is one."""
        samples = (sample for family in self.families() for sample in family.samples)
        return {" ".join((s.name.removeprefix("vitalgate_"), *s.labels.values())): s.value for s in samples}
