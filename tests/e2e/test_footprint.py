"""What the daemon and the most frequent command leave unloaded."""

import json
import os
import signal
import subprocess
import sys

from tests.support.process import ward_config

CONFIG = ward_config("mqtt://127.0.0.1:1", "mllp://127.0.0.1:1")


def status(vitalgate, *options):
    command = [sys.executable, "-X", "importtime", "-m", "adapter", "status", *options]
    environment = os.environ | {"VITALGATE_CONFIG": str(vitalgate.file)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_plain_status_gives_what_the_parser_would_without_loading_it(vitalgate):
    vitalgate.configure(CONFIG).start()
    plain, parsed = status(vitalgate, "--json"), status(vitalgate, "--json", "-c", vitalgate.file)
    assert plain.returncode == parsed.returncode == 1
    assert json.loads(plain.stdout).keys() == json.loads(parsed.stdout).keys()
    assert "DESTINATION" in status(vitalgate).stdout
    assert "pydantic" not in plain.stderr


def test_status_ends_quietly_when_its_reader_has_gone(vitalgate):
    vitalgate.configure(CONFIG)
    reading, writing = os.pipe()
    os.close(reading)
    environment = os.environ | {"VITALGATE_CONFIG": str(vitalgate.file)}
    with os.fdopen(writing) as pipe:
        command = [sys.executable, "-m", "adapter", "status"]
        done = subprocess.run(command, env=environment, stdout=pipe, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_daemon_does_not_keep_the_validator(vitalgate):
    (vitalgate.folder / "sitecustomize.py").write_text(
        "import atexit, sys\n"
        "atexit.register(lambda: print('validator kept:', 'hl7apy' in sys.modules, file=sys.stderr))"
    )
    vitalgate.configure(CONFIG).start(env={"PYTHONPATH": str(vitalgate.folder)}).stop()
    assert "validator kept: False" in vitalgate.log


def test_the_daemon_refuses_to_start_if_its_messages_would_be_invalid(vitalgate):
    vitalgate.configure(CONFIG + 'fields."PID-7" = "soon"')
    assert "destinations.engine: its messages would be invalid: hl7apy" in vitalgate.run("run", expect=2)


def test_the_daemon_starts_under_a_parent_that_ignores_its_children(vitalgate):
    vitalgate.configure(CONFIG).start(preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert vitalgate.stop() == 0
