"""The real process between a ward and three moody receivers, killed again and again.

The seed fixes the plan: which blow comes when, and the receivers' habits in turn. The scheduler does the rest.
"""

import resource
import time
from collections import Counter
from contextlib import ExitStack, closing
from random import Random

from adapter.service.control import ask
from adapter.service.control_socket import NotRunning
from adapter.store.salvage import damaged_files
from tests.drill import judge
from tests.drill.engine import ACK_TIMEOUT_S, MoodyEngine
from tests.drill.fhir_server import MoodyFhirServer
from tests.drill.ward import (
    BEDS,
    BUSY_BEDS,
    LAST_BED,
    MONITOR_BED,
    RULE,
    SERIAL_BED,
    AdtFeed,
    Hl7Monitor,
    MqttBeds,
    SerialDevice,
    now_ms,
)
from tests.support.disk import fill_up, small_disk
from tests.support.mosquitto import Mosquitto
from tests.support.process import Vitalgate, ward_config
from tests.support.waiting import wait_for

_PAUSE_S = 0.02
_DISK_MEGABYTES = 400
_FULL_DISK_S = 2
_SMALL_BACKLOG = 100
_EVERY_SAMPLE = """
min_interval = "0s"
unassigned = "hold"
retry = { attempts = 1000, max_wait = "50ms" }
"""


class Drill:
    def __init__(self, folder, seed):
        self.blows = Counter()
        self.full_disk_failures = 0
        """How often a full disk made a write fail."""
        self.discarded = {}
        """By destination, what the daemon says that it gave up. It explains a verdict, and is no part of one."""
        self.engine = MoodyEngine(Random(f"engine {seed}"))
        self.fhir = {mode: MoodyFhirServer(Random(f"{mode} {seed}")) for mode in ("batch", "single")}
        self._plan, self._turns = Random(f"plan {seed}"), Random(f"turns {seed}")
        self._broker = Mosquitto(folder / "broker", persistence=True)
        self.beds = MqttBeds(self._broker, Random(f"ward {seed}"))
        self.monitor, self.feed = Hl7Monitor(Random(f"monitor {seed}")), AdtFeed(self.beds, Random(f"feed {seed}"))
        self.serial = SerialDevice()
        self._daemon = Vitalgate(folder / "site")
        (self._daemon.folder / "rules.toml").write_text(RULE)
        self._daemon.configure(ward_config(self._broker.url, self.engine.url, self._config(), 'rules = ["rules.toml"]'))
        self._ballast = self._daemon.state_dir / "ballast"
        self._start_up_s = 0

    def run(self, kills):
        with ExitStack() as stack:
            disk = small_disk(self._daemon.state_dir, _DISK_MEGABYTES)
            for part in (closing(self.serial), *self.fhir.values(), disk, self._broker):
                stack.enter_context(part)
            self.engine.start()
            for ending in (self.engine.stop, self._daemon.kill, self.monitor.abandon, self.feed.abandon):
                stack.callback(ending)
            self._begin()
            for blow in self._blows(kills):
                self.blows[blow.__name__.strip("_").replace("_", " ")] += 1
                blow()
                assert self._daemon.process.poll() is None, self._end_of_log()
                self._daemon.kill()
                self._ballast.unlink(missing_ok=True)
                self._daemon.start(wait=False)
            self._end()
            assert not damaged_files(self._daemon.state_dir), "a kill was taken for damage"
        return self

    @property
    def published(self):
        """All that must arrive: what the broker took, and what the daemon acknowledged to the monitor."""
        return self.beds.published + self.monitor.published

    def verdict(self):
        """For each receiver and source, how often each promise was broken. Empty if none was."""
        others, of_serial = judge.split_off(f"ICU^{SERIAL_BED}", self.engine.receipts)
        stored_lines = judge.serial_readings(of_serial)
        faults = {
            "HL7": judge.judge(self.published, others, [f"ICU^{bed}" for bed in BUSY_BEDS]),
            "serial": judge.judge_serial(self.serial.written, f"P{SERIAL_BED}", stored_lines),
        }
        for mode, server in self.fhir.items():
            faults[f"FHIR {mode}"] = judge.judge_fhir(
                judge.as_coded(self.published) + stored_lines, server.observations
            )
        return {name: found for name, found in faults.items() if found}

    def _config(self):
        fhir = "".join(
            f"""
            [destinations.{mode}]
            format = "fhir"
            url = "{server.url}"
            mode = "{mode}"
            patient_system = "urn:oid:2.999.1"
            send = ["vitals"]
            {_EVERY_SAMPLE}"""
            for mode, server in self.fhir.items()
        )
        return f"""
            send = ["vitals", "events"]
            ack_timeout = "{ACK_TIMEOUT_S * 1000:.0f}ms"
            {_EVERY_SAMPLE}{fhir}
            [devices.serial]
            driver = "ascii-line"
            url = "{self.serial.url}"
            bed = "ICU^{SERIAL_BED}"
            {self.serial.OPTIONS}

            [devices.hl7]
            driver = "hl7-monitor"
            url = "listen://127.0.0.1:{self.monitor.port}"
            bed = "ICU^{MONITOR_BED}"
            clock = "device"

            [patients]
            adt_listen = "127.0.0.1:{self.feed.port}"
        """

    def _blows(self, kills):
        """Each kind in turn, in a shuffled order."""
        kinds = [self._in_start_up, self._at_work, self._in_a_drain, self._after_a_broker_restart]
        kinds += [self._on_a_dead_disk, self._on_a_full_disk]
        return [blow for _ in range(0, kills, len(kinds)) for blow in self._plan.sample(kinds, len(kinds))][:kills]

    def _begin(self):
        """The broker keeps messages only for a client that has subscribed once."""
        for bed in (*self.beds.patients, SERIAL_BED, MONITOR_BED):
            stay = {"bed": f"ICU^{bed}", "patient_id": f"P{bed}", "since_ms": now_ms() - 60_000, "until_ms": None}
            ask(self._daemon.state_dir, "assign", **stay, user="drill", now_ms=now_ms())
        started = time.monotonic()
        self._daemon.start().wait_until_subscribed()
        self._start_up_s = time.monotonic() - started
        self.monitor.start()
        self.feed.start()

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

    def _on_a_full_disk(self):
        """Another program takes all the room, and again whatever the store gives up, until a write has failed.

        A large store can go on in the room of its delivered messages, so only the first time must a write fail.
        The backlog is sent first: of a large one the disk budget would give up a part, which the judge would miss.
        """

        def is_over():
            fill_up(self._ballast)
            has_failed = self._daemon.status()["store"]["state"] == "failing"
            self.full_disk_failures += has_failed
            return has_failed or (self.full_disk_failures and time.monotonic() > deadline)

        self._publish_until(self._answers)
        self._drain(down_to=_SMALL_BACKLOG)
        deadline = time.monotonic() + _FULL_DISK_S
        self._publish_until(is_over)
        self._publish_for(self._plan.uniform(0, 0.4))

    def _end(self):
        for receiver in (self.engine, *self.fhir.values()):
            receiver.behaves = True
        wait_for(self._answers)
        self._daemon.wait_until_subscribed()
        self.monitor.finish()
        self.feed.finish()
        self.beds.publish(LAST_BED)  # once this has come through the broker, so has all before it
        wait_for(lambda: any(b"ICU^99" in receipt.payload for receipt in self.engine.receipts[-500:]), 120)
        self._drain(down_to=0)
        self.discarded = {name: it["discarded"] for name, it in self._daemon.status()["destinations"].items()}

    def _drain(self, down_to):
        wait_for(lambda: all(it["queued"] <= down_to for it in self._daemon.status()["destinations"].values()), 600)

    def _answers(self):
        assert self._daemon.process.poll() is None, self._end_of_log()
        try:
            return self._daemon.status()
        except NotRunning:
            return None

    def _end_of_log(self):
        return self._daemon.log[-3000:]

    def _publish_for(self, seconds):
        deadline = time.monotonic() + seconds
        self._publish_until(lambda: time.monotonic() >= deadline)

    def _publish_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self._end_of_log()
            bed = self._turns.choice((*BEDS, *BUSY_BEDS, SERIAL_BED))
            self.serial.speak() if bed == SERIAL_BED else self.beds.publish(bed)
            time.sleep(_PAUSE_S)
