"""The real process between Mosquitto and a moody engine, killed again and again while a ward publishes.

The seed fixes the plan: which blow comes when, and the engine's habits in turn. The scheduler does the rest.
"""

import resource
import time
from collections import Counter
from random import Random

from adapter.service.control import NotRunning, ask
from tests.drill.engine import ACK_TIMEOUT_S, MoodyEngine
from tests.drill.judge import FAST, Reading
from tests.support.mosquitto import Mosquitto
from tests.support.process import Vitalgate, ward_config
from tests.support.waiting import wait_for

BEDS = ("01", "02", "03", "04")
_PAUSE_S = 0.02
_RULE = f'[rules.fast]\npriority = "high"\nsteps = [{{ when = "hr > {FAST}" }}]\n'
_DESTINATION = f"""
    min_interval = "0s"
    send = ["vitals", "events"]
    ack_timeout = "{ACK_TIMEOUT_S * 1000:.0f}ms"
    retry = {{ attempts = 1000, max_wait = "50ms" }}
"""


class Drill:
    def __init__(self, folder, seed):
        self.published = []
        self.blows = Counter()
        self.engine = MoodyEngine(Random(f"engine {seed}"))
        self._plan, self._ward = Random(f"plan {seed}"), Random(f"ward {seed}")
        self._broker = Mosquitto(folder / "broker", persistence=True)
        self._daemon = Vitalgate(folder / "site")
        (self._daemon.folder / "rules.toml").write_text(_RULE)
        self._daemon.configure(ward_config(self._broker.url, self.engine.url, _DESTINATION, 'rules = ["rules.toml"]'))
        self._start_up_s = 0

    def run(self, kills):
        with self._broker:
            self.engine.start()
            try:
                self._begin()
                for blow in self._blows(kills):
                    self.blows[blow.__name__.strip("_").replace("_", " ")] += 1
                    blow()
                    assert self._daemon.process.poll() is None, self._daemon.log
                    self._daemon.kill()
                    self._daemon.start(wait=False)
                self._end()
            finally:
                self._daemon.kill()
                self.engine.stop()
        return self

    def _blows(self, kills):
        """Each kind in turn, in a shuffled order."""
        kinds = [self._in_start_up, self._at_work, self._in_a_drain, self._after_a_broker_restart, self._on_a_dead_disk]
        return [blow for _ in range(0, kills, len(kinds)) for blow in self._plan.sample(kinds, len(kinds))][:kills]

    def _begin(self):
        """The broker keeps messages only for a client that has subscribed once."""
        now_ms = time.time_ns() // 1_000_000
        for bed in BEDS:
            stay = {"bed": f"ICU^{bed}", "patient_id": f"P{bed}", "since_ms": now_ms - 60_000, "until_ms": None}
            ask(self._daemon.state_dir, "assign", **stay, user="drill", now_ms=now_ms)
        started = time.monotonic()
        self._daemon.start().wait_until_subscribed()
        self._start_up_s = time.monotonic() - started

    def _in_start_up(self):
        """Mostly near its end, where the store opens and the broker's backlog comes."""
        self._publish_for(self._plan.triangular(0, 1.1, 1) * self._start_up_s)

    def _at_work(self):
        self._publish_until(self._answers)
        self._publish_for(self._plan.uniform(0, 0.8))

    def _in_a_drain(self):
        self.engine.stop()
        self._publish_until(self._answers)
        self._publish_for(self._plan.uniform(0, 0.3))
        enough = len(self.engine.receipts) + self._plan.randint(1, 40)
        self.engine.start()
        self._publish_until(lambda: len(self.engine.receipts) >= enough)

    def _after_a_broker_restart(self):
        self._publish_until(self._answers)
        self._publish_for(self._plan.uniform(0, 0.2))
        self._broker.stop()
        self._broker.start()
        self._publish_for(self._plan.uniform(0, 1))

    def _on_a_dead_disk(self):
        """A write takes a millisecond, so chance alone would seldom kill between an early acknowledgement and it."""
        self._publish_until(self._answers)
        self._publish_for(self._plan.uniform(0.1, 0.5))
        resource.prlimit(self._daemon.process.pid, resource.RLIMIT_FSIZE, (0, 0))
        self._publish_for(self._plan.uniform(0.1, 0.4))

    def _end(self):
        self.engine.behaves = True
        wait_for(self._answers)
        self._daemon.wait_until_subscribed()
        self._publish("99")  # once this has come through the broker, so has all before it
        wait_for(lambda: self._daemon.device("99-monitor").get("samples"), 120)
        wait_for(lambda: any(b"ICU^99" in receipt.payload for receipt in self.engine.receipts[-500:]), 120)
        wait_for(lambda: not self._daemon.destination()["queued"], 120)

    def _answers(self):
        assert self._daemon.process.poll() is None, self._daemon.log
        try:
            return self._daemon.status()
        except NotRunning:
            return None

    def _publish_for(self, seconds):
        deadline = time.monotonic() + seconds
        self._publish_until(lambda: time.monotonic() >= deadline)

    def _publish_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self._daemon.log
            self._publish(self._ward.choice(BEDS))
            time.sleep(_PAUSE_S)

    def _publish(self, bed):
        number, time_ms = len(self.published), time.time_ns() // 1_000_000
        values = {"hr": self._ward.randint(50, 150), "spo2": self._ward.randint(85, 100)}
        if number % 10 == 0:  # a cuff result that no recent one equals, since an equal one is a repeat
            values |= {"nibp_sys": 110 + number // 10 % 89, "nibp_dia": 50 + number // 10 % 29, "nibp_mean": 90}
        self._broker.publish(f"icu/{bed}/vitals", {"time": time_ms, **values})
        self.published.append(Reading(f"ICU^{bed}", time_ms, f"P{bed}" if bed in BEDS else '""', values))
