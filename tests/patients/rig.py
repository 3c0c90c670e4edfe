"""The daemon on a clock that the test turns, with an ADT feed as text and three kinds of device.

Times are in seconds from the start. A reading is known again by its device and time.
"""

import json
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from itertools import count

from adapter.core.clock import BoxClock
from adapter.patients.attribution import IN_DOUBT
from adapter.store import binding
from tests.delivery.rig import START_MS, daemon_in

SITE = """
state_dir = "state"
{top}
[patients]
{patients}
[devices."monitor-{{bed}}"]
driver = "json"
url = "mqtt://127.0.0.1:1"
topic = "monitor/{{bed}}"
bed = "ICU^{{bed}}"
options.patient_key = "patient"
{monitor}
[devices."patch-{{device}}"]
driver = "json"
url = "mqtt://127.0.0.1:1"
topic = "patch/{{device}}"
patient_from = "association"
options.patient_key = "patient"
{patch}
[devices.trolley]
driver = "json"
url = "mqtt://127.0.0.1:1"
topic = "trolley"
patient_from = "reading"
options = {{ patient_key = "patient", operator_key = "nurse" }}
{trolley}
[destinations.engine]
format = "hl7-pcd"
url = "{engine}"
retry.max_wait = "50ms"
{destination}
"""
EVERY_READING = 'min_interval = "0s"\nsend = ["vitals"]'
_control_ids = count()


def hl7_time(second):
    return f"{datetime.fromtimestamp(START_MS / 1000 + second, UTC):%Y%m%d%H%M%S%z}"


def segment(name, **fields):
    """`segment("PV1", f3="ICU^1")`."""
    numbered = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(str(numbered.get(number, "")) for number in range(1, max(numbered, default=0) + 1))])


def pid(patient, account="", authority="GH", name="DOE^PAT"):
    return segment("PID", f3=f"{patient}^^^{authority}^MR", f5=name, f18=account)


def pv1(bed, visit="", kind="I", **more):
    return segment("PV1", f2=kind, f3=bed, f19=visit, **more)


def mrg(patient="", account="", visit=""):
    return segment("MRG", f1=patient and f"{patient}^^^GH^MR", f3=account, f5=visit)


def adt_message(event, at, *segments, issued=None, processing="P", facility="GH"):
    sent = hl7_time(at if issued is None else issued)
    header = f"MSH|^~\\&|HIS|{facility}|||{sent}||ADT^{event}|C{next(_control_ids)}|{processing}|2.5"
    return "\r".join([header, segment("EVN", f2=sent, f6=hl7_time(at)), *segments])


def pcim_message(device, patient, at, on=True, status="F", order="", parent="", issued=None):
    header = f"MSH|^~\\&|MANAGER|GH|||{hl7_time(issued or at)}||ORU^R01^ORU_R01|C{next(_control_ids)}|P|2.6|||AL|NE"
    report = segment("OBR", f3=order or f"O{next(_control_ids)}", f4="69136^^MDC", f29=parent and f"^{parent}&MANAGER")
    event = segment("OBX", f2="CWE", f3="68487^^MDC", f5="198332" if on else "198334", f11=status)
    time = {"f11" if on else "f12": "" if at is None else hl7_time(at)}
    return "\r".join([header, pid(patient), report, event, segment("PRT", f4="EQUIP", f10=device, **time)])


class Site:
    def __init__(self, folder, running, settings):
        defaults = dict.fromkeys(("top", "patients", "monitor", "patch", "trolley"), "")
        defaults |= {"engine": "mllp://127.0.0.1:1", "destination": EVERY_READING}
        self._folder, self._running, self._config = folder, running, SITE.format(**defaults | settings)
        self.now = 0

    async def restart(self):
        await self._running.aclose()
        clock = BoxClock(lambda: START_MS + round(1000 * self.now), lambda: round(1000 * self.now))
        self.daemon = await self._running.enter_async_context(daemon_in(self._folder, self._config, clock, False))

    async def tell(self, message):
        """Gives MSA-1."""
        ack = (await self.daemon._feed().answer(message.encode())).ack.decode()
        return ack.split("\r")[1].split("|")[1]

    async def adt(self, event, *segments, at=None, **how):
        """Let a minute pass, and send an event of that moment, or one that is dated back."""
        self.now += 60
        message = adt_message(event, self.now if at is None else at, *segments, issued=self.now, **how)
        assert await self.tell(message) == "AA"

    async def operate(self, subject, patient, since, until=None):
        self.now += 1
        times = {"since_ms": START_MS + 1000 * since, "until_ms": until and START_MS + 1000 * until}
        who = {"bed": subject, "patient_id": patient, "user": "nurse", "now_ms": self.daemon.clock.wall_ms()}
        await self.daemon.command("assign", who | times)

    async def admit(self, patient="A", bed="ICU^1", visit="V1", account="AC1"):
        await self.adt("A01", pid(patient, account), pv1(bed, visit))

    def measure(self, topic, at=None, **payload):
        """Let a second pass, and publish a reading. Gives its time."""
        self.now += 1
        at = self.now if at is None else at
        (link,) = self.daemon.inputs.links.values()
        body = {"time": START_MS + round(1000 * at)} | (
            payload if payload.keys() - {"patient", "nurse"} else {"hr": 70} | payload
        )
        link.message(topic, json.dumps(body).encode(), self.daemon.clock.arrival(waited=at != self.now))
        return at

    async def query(self, query, *parameters):
        self.daemon.consumers.write_results()
        await self.daemon.outbox.flushed()
        while await self.daemon.store.call(binding.continue_rebinding):
            pass
        return await self.daemon.store.call(lambda db: db.execute(query, parameters).fetchall())

    async def whose(self, *times):
        """For the vitals of each time: the patient; "held"; or None, also in doubt."""
        query = "SELECT time_ms, iif(hold IN ('', ?), patient_id, 'held') FROM records WHERE kind = 'vitals'"
        rows = await self.query(query, IN_DOUBT)
        by_time = {(time_ms - START_MS) / 1000: patient for time_ms, patient in rows}
        return [by_time[time] for time in times]

    async def who_has(self, topic, **payload):
        return (await self.whose(self.measure(topic, **payload)))[0]

    async def problems(self):
        """Without those about the broker and the engine, which are not there."""
        await self.daemon.outbox.flushed()
        report = await self.daemon.reporter.status()
        return " ".join(f"{it.text} {it.command}" for it in report.problem_details if "127.0.0.1" not in it.text)


@asynccontextmanager
async def site_with(folder, **settings):
    async with AsyncExitStack() as running:
        site = Site(folder, running, settings)
        await site.restart()
        yield site
