"""The whole daemon on a box with no battery in its clock."""

import os
import tty
from contextlib import closing
from datetime import datetime

import pytest

from adapter.core.clock import BoxClock, wall_ms
from adapter.core.times import DAY, MINUTE
from adapter.service.daemon import running
from adapter.service.site import load_site
from adapter.store.database import Store
from tests.support.hl7 import field, readings
from tests.support.waiting import eventually

SITE = """
state_dir = "state"
[devices.monitor]
driver = "json"
url = "{port}"
bed = "ICU^07"
[destinations.engine]
format = "hl7-pcd"
url = "{engine}"
"""


@pytest.fixture
def cable():
    ends = os.openpty()
    tty.setraw(ends[1])
    yield ends
    for end in ends:
        os.close(end)


async def test_what_is_read_two_weeks_behind_goes_out_corrected_and_to_todays_patient(vitalgate, engine, cable):
    site = load_site(vitalgate.configure(SITE.format(port=os.ttyname(cable[1]), engine=engine.url)).file)
    now_ms = wall_ms()
    with closing(Store(site.config.state_dir)) as store:
        async with running(site, store) as daemon:
            for patient, days in (("EARLIER", 15), ("TODAY", 1)):
                times = {"since_ms": now_ms - days * DAY, "until_ms": None, "now_ms": now_ms}
                await daemon.command("assign", {"bed": "ICU^07", "patient_id": patient, "user": "nurse", **times})

        error_ms = -14 * DAY
        async with running(site, store, BoxClock(lambda: wall_ms() + error_ms)) as daemon:
            device = daemon.pipeline.devices["monitor"]
            await eventually(lambda: not device.link.problem)
            os.write(cable[0], b'{"hr": 72}\n')
            await eventually(lambda: device.samples)
            await daemon.outbox.flushed()
            status = await daemon.reporter.status()
            assert status.destinations["engine"].queued == 1
            assert "delivery waits" in " ".join(status.problems)

            error_ms = 0
            (message,) = await eventually(lambda: engine.accepted)
            assert "stepped by" in " ".join((await daemon.reporter.status()).notes)

    assert field(message.segment("PID"), 3).startswith("TODAY^")
    assert readings(message) == {"147842": 72}
    measured = field(message.segment("OBR"), 7)
    assert abs(datetime.strptime(measured[:14] + "+0000", "%Y%m%d%H%M%S%z").timestamp() * 1000 - now_ms) < 2 * MINUTE
