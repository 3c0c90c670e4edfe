"""A broker, a receiver and the real daemon in a temporary folder, and the kernel's account of a process."""

import os
import re
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec import json

from adapter.service.control_socket import NotRunning, ask_daemon
from benchmarks.load import CHANNELS, Message, MllpClient, Publisher
from benchmarks.receiver import Receiver
from benchmarks.report import require
from benchmarks.versions import CURRENT, Version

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


class Duration(NamedTuple):
    elapsed_s: float
    cpu_s: float


def usage(pid: int) -> Usage:
    """The CPU time includes that of the process's children that have ended."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    text = Path(f"/proc/{pid}/status").read_text() + Path(f"/proc/{pid}/io").read_text()
    numbers = {name: int(number) for name, number in re.findall(r"^(\w+):\s+(\d+)", text, re.MULTILINE)}
    memory_mb, peak_mb = (numbers[name] * 1024 / 1e6 for name in ("VmRSS", "VmHWM"))
    return Usage(ticks / os.sysconf("SC_CLK_TCK"), memory_mb, peak_mb, numbers["write_bytes"])


def usage_once_idle(pid: int) -> Usage:
    """Wait until a process has all but stopped working, so that what it does after starting is not counted."""
    before = usage(pid)
    while True:
        time.sleep(0.5)
        if (after := usage(pid)).cpu_s - before.cpu_s < 0.035:
            return after
        before = after


def wait_for(condition: Callable[[], object], every_s: float = 0.25, at_most_s: float = 900) -> None:
    deadline = time.monotonic() + at_most_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark is stuck")
        time.sleep(every_s)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def destination(name: str, port: int) -> str:
    return f'[destinations.{name}]\nformat = "hl7-pcd"\nurl = "mllp://127.0.0.1:{port}"\n'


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

    def __init__(self, version: Version = CURRENT) -> None:
        super().__init__()
        self.version = version

    def __enter__(self) -> Self:
        os.sched_setaffinity(0, _OTHER_CORES)
        # Not /tmp, which is often in memory, where a sync costs nothing.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.state_dir, self._file = self.folder / "state", self.folder / "vitalgate.toml"
        self.broker_port, self.engine_port = free_port(), free_port()
        settings = self.folder / "mosquitto.conf"
        settings.write_text(f"listener {self.broker_port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n")
        mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin") or sys.exit("needs mosquitto")
        self.spawn([mosquitto, "-c", str(settings)])
        wait_for(lambda: _is_listening(self.broker_port), 0.02)
        self.publisher = self.enter_context(closing(Publisher(self.broker_port)))
        return self

    def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[str]:
        process = self.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, text=True, **options))
        self.callback(process.kill)
        return process

    def start_contender(self, command: list[str], **options: Any) -> subprocess.Popen[str]:
        with on_contenders_core():
            return self.spawn(command, **options)

    def start_receiver(self, port: int = 0) -> Receiver:
        return self.enter_context(closing(Receiver(port or self.engine_port)))

    def connect(self, port: int) -> MllpClient:
        wait_for(lambda: _is_listening(port), 0.02, at_most_s=60)
        return self.enter_context(closing(MllpClient(port)))

    def fill(self, messages: Iterable[Message], destination: str = "engine") -> None:
        """Queue a reading for each message, before the daemon starts."""
        script = [str(self.version.programs / "python"), "-P", str(Path(__file__).with_name("fill.py"))]
        subprocess.run(
            [*script, str(self.state_dir), destination], input=json.Encoder().encode_lines(messages), check=True
        )

    def start_daemon(self, rules: str = "adult", devices: str = "", top: str = "", end: str = "") -> float:
        """Start the daemon, and give the seconds until it answered.

        `top` is put before the configuration's tables, and `end` after the keys of the destination `engine`.
        """
        self._file.write_text(
            f'state_dir = "state"\nfacility = "GENERAL"\nrules = ["{rules}"]\n{top}\n'
            f"{devices or WARD.format(port=self.broker_port)}\n{destination('engine', self.engine_port)}{end}"
        )
        started_s = time.monotonic()
        self.daemon = self.start_contender([str(self.version.programs / "vitalgate"), "run", "-c", str(self._file)])
        wait_for(self._daemon_answers, 0.02)
        ready_s = time.monotonic() - started_s
        wait_for(lambda: all(broker["state"] == "connected" for broker in self.status()["brokers"].values()), 0.02)
        return ready_s

    def run_command(self, *words: str) -> Duration:
        """Run `vitalgate` with these words, and give what it took."""
        command = [str(self.version.programs / "vitalgate"), *words]
        environment = os.environ | {"VITALGATE_CONFIG": str(self._file)}
        started_s, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(command, env=environment, capture_output=True, check=False)
        elapsed_s, after = time.monotonic() - started_s, resource.getrusage(resource.RUSAGE_CHILDREN)
        # `status` exits with 1 when something needs a person, such as a backlog.
        require(done.returncode in (0, words[0] == "status") and bool(done.stdout), f"{words}: {done.stderr!r}")
        return Duration(elapsed_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)

    def status(self) -> Any:
        return ask_daemon(self.state_dir, "status", {}, 60)

    def usage(self) -> Usage:
        return usage(self.daemon.pid)

    def messages_read(self) -> int:
        return int(sum(device["samples"] for device in self.status()["devices"].values()) // len(CHANNELS))

    def wait_until_read(self, count: int) -> None:
        wait_for(lambda: self.messages_read() >= count, every_s=1)

    def queued(self) -> int:
        return int(sum(each["queued"] for each in self.status()["destinations"].values()))

    def _daemon_answers(self) -> bool:
        if self.daemon.poll() is not None:
            sys.exit(f"the daemon ended with status {self.daemon.returncode}")
        try:
            return bool(self.status())
        except NotRunning:
            return False
