"""The real `vitalgate` process."""

import json
import os
import signal
import subprocess
import sys
from textwrap import dedent

from adapter.service.control_socket import NotRunning, ask_daemon
from tests.support.waiting import wait_for

COMMAND = [sys.executable, "-m", "adapter"]


def ward_config(broker_url, engine_url, destination="", top="", format_name="hl7-pcd"):
    """One MQTT entry for the beds `ICU^<bed>` on `icu/<bed>/vitals`, and the destination `engine`."""
    return f"""
state_dir = "state"
facility = "GENERAL"
{dedent(top)}

[devices."{{bed}}-monitor"]
driver = "json"
url = "{broker_url}"
topic = "icu/{{bed}}/vitals"
bed = "ICU^{{bed}}"

[destinations.engine]
format = "{format_name}"
url = "{engine_url}"
{dedent(destination)}
"""


class Vitalgate:
    """One site in a folder. Its configuration must say `state_dir = "state"`."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.file, self.state_dir = folder, folder / "vitalgate.toml", folder / "state"
        self.process = None

    def configure(self, text):
        self.file.write_text(dedent(text))
        return self

    def start(self, wait=True, env=None, **popen):
        with (self.folder / "log").open("a") as log:
            command = [*COMMAND, "run", "-c", self.file]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | (env or {}), **popen)
        if wait:
            wait_for(self._answers)
        return self

    def stop(self, how=signal.SIGTERM):
        """Gives the exit status."""
        process, self.process = self.process, None
        if process:
            process.send_signal(how)
            return process.wait(20)
        return None

    def kill(self):
        self.stop(signal.SIGKILL)

    def reload(self):
        before = self.log.count("reloaded")
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.count("reloaded") > before)

    def run(self, *words, expect=0):
        """Any other command, as a user types it. Gives what it printed."""
        done = subprocess.run(
            [*COMMAND, *map(str, words), "-c", self.file], input="", capture_output=True, text=True, timeout=60
        )
        assert expect is None or done.returncode == expect, done.stdout + done.stderr
        return done.stdout + done.stderr

    def status(self):
        """The report of `status --json`; while the daemon runs, without the cost of starting a process."""
        if self.process:
            return self.ask("status")
        return json.loads(self.run("status", "--json", expect=1))

    def ask(self, operation, /, **arguments):
        return ask_daemon(self.state_dir, operation, arguments, 20)

    def destination(self, name="engine"):
        return self.status()["destinations"][name]

    def device(self, name):
        return self.status()["devices"].get(name, {})

    def wait_until_subscribed(self):
        wait_for(lambda: all(broker["state"] == "connected" for broker in self.status()["brokers"].values()))
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def _answers(self):
        assert self.process.poll() is None, self.log
        try:
            return self.status()
        except NotRunning:
            return None
