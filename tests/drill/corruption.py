"""Seeded corruptions of a store with a backlog. The daemon must start, flow, and send nothing altered.

The daemon runs in this process, between Mosquitto and an engine. What the undamaged store gives is the standard.
"""

import json
import re
import shutil
import time
from collections import Counter
from contextlib import closing, contextmanager
from random import Random

from adapter.delivery.render import Blocked, Renderer, installed_emitters
from adapter.service import patient_operations
from adapter.store.database import FILE, Store
from adapter.store.records import Body, Publication, publish
from adapter.store.space import PAGE_BYTES
from adapter.store.summary import summary
from tests.delivery.rig import QUICK, daemon_in, queue_in, until
from tests.drill.engine import MoodyEngine
from tests.support.mosquitto import Mosquitto
from tests.support.needs import ROOT
from tests.support.process import ward_config
from tests.support.waiting import eventually

BEDS = ("01", "02", "03", "04")
QUEUED, DELIVERED = 600, 60
FORMAT_NUMBER_AT = 63
"""A flip in this one byte reads as a newer release's store, which is refused by name."""
NEW_RATE = 222
KEPT = ROOT / "build/drill"
"""Where a drill leaves the evidence of a fault."""


def flip_bits(data, random):
    """Six bits, in bytes that are in use: SQLite leaves the rest of a page as zeros."""
    unused = {at for run in re.finditer(rb"\0{16,}", data) for at in range(*run.span())} | {FORMAT_NUMBER_AT}
    for at in random.sample([at for at in range(len(data)) if at not in unused], 6):
        data[at] ^= 1 << random.randrange(8)


def zero_a_page(data, random):
    at = random.randrange(len(data) // PAGE_BYTES) * PAGE_BYTES
    data[at : at + PAGE_BYTES] = bytes(PAGE_BYTES)


def cut_the_file(data, random):
    del data[random.randrange(1, len(data)) :]


KINDS = (flip_bits, zero_a_page, flip_bits, cut_the_file)


class CorruptionDrill:
    def __init__(self, folder):
        self.outcomes, self.faults = Counter(), Counter()
        self.arrived = Counter()
        """By kind of damage, how many of the queued readings still reached the engine."""
        self._folder = folder

    async def run(self, seeds):
        with self._surroundings():
            await self._fill_the_store()
            self._sound = (self._folder / "sound/state" / FILE).read_bytes()
            old, self._new_patients, _ = await self._run_on(self._sound)
            self._standard = {_id_of(payload): self._comparable(payload) for payload in old}
            assert len(self._standard) == QUEUED and self._new_patients == {b: f"P{b}-2" for b in BEDS}
            for seed in seeds:
                damage, data = KINDS[seed % len(KINDS)], bytearray(self._sound)
                damage(data, Random(seed))
                try:
                    faults = list(self._judge(damage.__name__.replace("_", " "), *await self._run_on(data)))
                except Exception as error:
                    faults = [f"did not start or flow ({error!r}, after {len(self._engine.receipts)} messages)"]
                if faults:  # the store has the time of day in it, so the seed alone does not give it again
                    KEPT.mkdir(parents=True, exist_ok=True)
                    (KEPT / f"seed-{seed}.db").write_bytes(data)
                self.faults.update(f"seed {seed}: {fault}" for fault in faults)
        return self

    @contextmanager
    def _surroundings(self):
        self._engine = MoodyEngine(None)
        self._engine.behaves = True
        with Mosquitto(self._folder / "broker") as self._broker:
            self._engine.start()
            try:
                yield
            finally:
                self._engine.stop()

    async def _fill_the_store(self):
        """Two patients in turn at each bed. Some readings are delivered, some possibly sent, and most only queued."""
        start_ms, random = time.time_ns() // 1_000_000 - 3_600_000, Random(0)

        def readings(numbers):
            for number in numbers:
                bed, time_ms = BEDS[number % len(BEDS)], start_ms + number * 1000
                body = Body({"hr": random.randint(50, 150), "spo2": random.randint(85, 100)})
                yield Publication(f"{bed}-monitor", f"ICU^{bed}", time_ms, time_ms, False, body, {"engine": "send"})

        def queue_the_rest(db):
            for publication in readings(range(DELIVERED, DELIVERED + QUEUED)):
                publish(db, publication, "GENERAL")

        (self._folder / "sound").mkdir()
        async with queue_in(self._folder / "sound", QUICK) as queue:
            for bed in BEDS:
                for turn, since_ms in ((1, start_ms), (2, start_ms + 300_000)):
                    stay = f"ICU^{bed}", f"P{bed}-{turn}", since_ms, None, "nurse", since_ms
                    await queue.store.call(patient_operations.assign, *stay)
            await queue.publish(*readings(range(DELIVERED)))
            await queue.drained()
        with closing(Store(self._folder / "sound/state")) as store:
            await store.call(queue_the_rest)
            ready, _ = await store.call(
                Renderer(queue.consumer.route, installed_emitters()).prepare, Blocked((), ()), 40, start_ms
            )
            self._possibly_sent = {it.message.message_id.encode() for it in ready}

    async def _run_on(self, data):
        """Gives the old readings' messages, the patient of each bed's new reading, and the daemon's last word."""
        site = self._folder / "site"
        shutil.rmtree(site, ignore_errors=True)
        (site / "state").mkdir(parents=True)
        (site / "state" / FILE).write_bytes(data)
        self._engine.receipts = receipts = []

        def new_ones():
            return {_bed_of(it.payload): _patient_of(it.payload) for it in receipts if _is_new(it.payload)}

        async def is_drained():
            daemon.consumers.wake()
            return not (await daemon.reporter.status()).destinations["engine"].queued

        async with daemon_in(site, ward_config(self._broker.url, self._engine.url, QUICK)) as daemon:
            for bed in BEDS:
                self._broker.publish(f"icu/{bed}/vitals", json.dumps({"hr": NEW_RATE}).encode())
            await eventually(
                lambda: len(receipts) >= len(BEDS) and _is_new(receipts[-1].payload) and len(new_ones()) == len(BEDS)
            )
            await daemon.store.inspect()  # as the daemon does by itself a few minutes after its start
            await until(is_drained)
            stored = await daemon.store.call(summary, daemon.clock.wall_ms())
        return [it.payload for it in receipts if not _is_new(it.payload)], new_ones(), stored

    def _judge(self, kind, old, new_patients, stored):
        if any(self._standard.get(_id_of(payload)) != self._comparable(payload) for payload in old):
            yield "sent something altered"
        if any(patient not in (self._new_patients[bed], "") for bed, patient in new_patients.items()):
            yield "sent a new reading under the wrong patient"
        is_reported = re.search("history of patients is lost|any other bed may have lost", stored.last_salvage)
        if not all(it or is_reported or f"ICU^{bed}" in stored.conflicts for bed, it in new_patients.items()):
            yield "lost a bed's patient in silence"
        arrived, parked = len(set(map(_id_of, old))), stored.counts.get("engine", {}).get("parked", 0)
        lost = re.search(r"saved and (\d+|an unknown number) lost", stored.last_salvage or "saved and 0 lost")[1]
        if lost.isdigit() and arrived + parked + int(lost) < QUEUED:
            yield "lost a reading in silence"
        self.arrived[kind] += arrived
        self.outcomes[kind, "salvaged" if stored.last_salvage else "parked" if parked else "no harm"] += 1

    def _comparable(self, payload):
        """A message that has never left is dated when it is built, in MSH-7."""
        fields = payload.split(b"|")
        return fields if _id_of(payload) in self._possibly_sent else fields[:6] + fields[7:]


def _id_of(payload):
    return payload.split(b"|")[9]


def _is_new(payload):
    return b"|%d|" % NEW_RATE in payload


def _bed_of(payload):
    return re.search(rb"\rPV1\|[^|]*\|[^|]*\|ICU\^(\d+)", payload)[1].decode()


def _patient_of(payload):
    return re.search(rb"\rPID\|[^|]*\|[^|]*\|([^|^\r]*)", payload)[1].decode().strip('"')
