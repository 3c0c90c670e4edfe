"""A broker, a receiver and the real daemon in a temporary folder, and the kernel's account of a process."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from adapter.service.control_socket import NotRunning, ask_daemon
from benchmarks.load import CHANNELS, Publisher
from benchmarks.receiver import Receiver

_CORES = sorted(os.sched_getaffinity(0))
_OTHER_CORES = _CORES[:-1] or _CORES
WARD = """
[devices."{{bed}}"]
driver = "json"
url = "mqtt://127.0.0.1:{port}"
topic = "icu/{{bed}}/vitals"
bed = "ICU^{{bed}}"
"""


class Usage(NamedTuple):
    cpu_s: float
    memory_mb: float
    peak_mb: float
    written_bytes: int


def usage(pid: int) -> Usage:
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
    text = Path(f"/proc/{pid}/status").read_text() + Path(f"/proc/{pid}/io").read_text()
    numbers = {name: int(number) for name, number in re.findall(r"^(\w+):\s+(\d+)", text, re.MULTILINE)}
    memory_mb, peak_mb = (numbers[name] * 1024 / 1e6 for name in ("VmRSS", "VmHWM"))
    return Usage(ticks / os.sysconf("SC_CLK_TCK"), memory_mb, peak_mb, numbers["write_bytes"])


def wait_for(condition: Callable[[], object], every_s: float = 0.25, at_most_s: float = 900) -> None:
    deadline = time.monotonic() + at_most_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark is stuck")
        time.sleep(every_s)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def on_contenders_core() -> Iterator[None]:
    os.sched_setaffinity(0, _CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, _OTHER_CORES)


class Rig(ExitStack):
    """What is measured has one core to itself. Broker, publisher and receiver stand for other machines."""

    daemon: subprocess.Popen[str]

    def __enter__(self) -> Self:
        os.sched_setaffinity(0, _OTHER_CORES)
        # Not /tmp, which is often in memory, where a sync costs nothing.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.state_dir = self.folder / "state"
        self.broker_port, self.engine_port = free_port(), free_port()
        settings = self.folder / "mosquitto.conf"
        settings.write_text(f"listener {self.broker_port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n")
        mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin") or sys.exit("needs mosquitto")
        self.spawn([mosquitto, "-c", str(settings)])
        wait_for(self._broker_listens, 0.02)
        self.publisher = self.enter_context(closing(Publisher(self.broker_port)))
        return self

    def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[str]:
        process = self.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, text=True, **options))
        self.callback(process.kill)
        return process

    def start_contender(self, command: list[str], **options: Any) -> subprocess.Popen[str]:
        with on_contenders_core():
            return self.spawn(command, **options)

    def start_receiver(self) -> Receiver:
        return self.enter_context(closing(Receiver(self.engine_port)))

    def start_daemon(self, rules: str = "adult", devices: str = "") -> float:
        """Gives the seconds until it answered."""
        file = self.folder / "vitalgate.toml"
        file.write_text(
            f'state_dir = "state"\nfacility = "GENERAL"\nrules = ["{rules}"]\n'
            f"{devices or WARD.format(port=self.broker_port)}\n"
            f'[destinations.engine]\nformat = "hl7-pcd"\nurl = "mllp://127.0.0.1:{self.engine_port}"\n'
        )
        started_s = time.monotonic()
        self.daemon = self.start_contender([sys.executable, "-m", "adapter", "run", "-c", str(file)])
        wait_for(self._daemon_answers, 0.02)
        ready_s = time.monotonic() - started_s
        wait_for(lambda: all(broker["state"] == "connected" for broker in self.status()["brokers"].values()), 0.02)
        return ready_s

    def status(self) -> Any:
        return ask_daemon(self.state_dir, "status", {}, 60)

    def usage(self) -> Usage:
        return usage(self.daemon.pid)

    def messages_read(self) -> int:
        return int(sum(device["samples"] for device in self.status()["devices"].values()) // len(CHANNELS))

    def wait_until_read(self, count: int) -> None:
        wait_for(lambda: self.messages_read() >= count, every_s=1)

    def _broker_listens(self) -> bool:
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.broker_port))

    def _daemon_answers(self) -> bool:
        if self.daemon.poll() is not None:
            sys.exit(f"the daemon ended with status {self.daemon.returncode}")
        try:
            return bool(self.status())
        except NotRunning:
            return False
