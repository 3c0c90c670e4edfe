"""The real pipeline and json driver on a clock that the test turns. Times are in seconds from `T0`."""

import json

from adapter.core.clock import BoxClock
from adapter.pipeline.pipeline import Observer, Pipeline
from adapter.service.site import load_site
from adapter.store.pipeline_state import KnownDevice

T0 = 1_775_000_000


class Box(Observer):
    """It is also the pipeline's outbox, and the link of its device."""

    problem, is_waiting, last_bytes_ms = "", False, None

    def __init__(self, folder, device="", top="", destination='min_interval = "0s"', start=T0):
        (folder / "site.toml").write_text(
            f'{top}\n[devices.monitor]\ndriver = "json"\nurl = "mqtt://127.0.0.1"\ntopic = "t"\nbed = "ICU^07"\n'
            f'{device}\n[destinations.engine]\nformat = "hl7-pcd"\nurl = "mllp://127.0.0.1:1"\n{destination}'
        )
        self.site, self.start = load_site(folder / "site.toml"), start
        self.now, self.wall_error = 0, 0
        self.clock = BoxClock(
            lambda: round(1000 * (start + self.now + self.wall_error)), lambda: round(1000 * self.now)
        )
        self.vitals, self.events = [], []
        self.restart()

    def restart(self, memory=b"{}", clock=b"{}"):
        self.pipeline = Pipeline(self.site, self, self.clock)
        self.pipeline.restore_devices([KnownDevice("monitor", "monitor", "ICU^07", memory, clock)])
        config = self.site.config.devices["monitor"]
        self.device = self.pipeline.add_device("monitor", "monitor", "ICU^07", config, self)
        self.driver = config.make_driver()

    def send(self, at=None, waited=False, retained=False, **payload):
        """`at` is the device's time, in seconds or as text."""
        time = {} if at is None else {"time": at if isinstance(at, str) else self.start + at}
        for output in self.driver.on_message(json.dumps(time | payload).encode(), {}, 0):
            self.report(output, waited=waited or retained, retained=retained)

    def report(self, output, **how):
        self.pipeline.handle(self.device, output, self.clock.arrival(**how))

    def stream(self, seconds, skew=0, **payload):
        """A payload a second, from a device whose clock is `skew` ahead. With None it sends no time."""
        for _ in range(seconds):
            self.send(None if skew is None else self.now + skew, **payload)
            self.wait(1)

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.pipeline.tick()

    def publish(self, publication):
        second = publication.time_ms / 1000 - self.start
        if not publication.destinations:
            return
        if event := publication.body.event:
            self.events.append(event)
        else:
            self.vitals.append((second, publication.body.values))
            self.last_body = publication.body

    def write(self, *_):
        pass

    @property
    def times(self):
        return [second for second, _ in self.vitals]

    @property
    def faults(self):
        return dict(self.device.intake.faults)

    def story(self, name):
        return [(event.phase, event.time_ms / 1000 - self.start) for event in self.events if event.name == name]
