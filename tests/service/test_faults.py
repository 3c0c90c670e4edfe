"""No reload and no command ends the daemon."""

import asyncio
import json
import sys

import pytest

from adapter.core.errors import Failure
from adapter.service import control, operations
from adapter.service import daemon as daemon_module
from adapter.service.control_socket import SOCKET, ask_daemon
from tests.delivery.rig import QUICK, daemon_in, labels
from tests.support.process import ward_config
from tests.support.waiting import eventually

DEEP = 3000
RULE = '[rules.a]\npriority = "high"\nsteps = [{{ when = "{}" }}]\n'
NESTED = {
    "lists": ("vitalgate.toml", "rules = " + "[" * DEEP + "]" * DEEP),
    "inline tables": ("vitalgate.toml", "store = " + "{a=" * DEEP + "1" + "}" * DEEP),
    "dotted keys": ("vitalgate.toml", "timezone" + ".a" * DEEP + " = 1"),
    "a huge number": ("vitalgate.toml", "max_devices = " + "9" * 5000),
    "a rule's lists": ("rules.toml", "x = " + "[" * DEEP + "]" * DEEP),
    "a rule's dotted keys": ("rules.toml", RULE.format("hr > 1") + "cooldown" + ".a" * DEEP + " = 1"),
    "a condition's brackets": ("rules.toml", RULE.format("(" * DEEP + "hr > 1" + ")" * DEEP)),
    "a condition's nots": ("rules.toml", RULE.format("not " * DEEP + "hr > 1")),
}


@pytest.fixture
async def daemon(tmp_path, broker, engine):
    """A daemon that must still deliver a reading after the test."""
    (tmp_path / "rules.toml").write_text(RULE.format("hr > 150"))
    started, done = asyncio.Future(), asyncio.Event()

    async def run():
        async with daemon_in(tmp_path, ward_config(broker.url, engine.url, QUICK, 'rules = ["rules.toml"]')) as it:
            started.set_result(it)
            await done.wait()

    running = asyncio.create_task(run())
    await asyncio.wait([running, started], return_when=asyncio.FIRST_COMPLETED)
    yield started.result()
    broker.publish("icu/01/vitals", {"hr": 70})
    assert labels(await eventually(lambda: engine.accepted)) == ["01:70"]
    done.set()
    await running


async def test_a_reload_of_a_deeply_nested_file_is_refused_by_name(daemon, tmp_path):
    for name, text in NESTED.values():
        sound = (tmp_path / name).read_text()
        (tmp_path / name).write_text(text)
        await daemon.reload()
        assert ".toml: " in daemon.reload_error
        (tmp_path / name).write_text(sound)
        await daemon.reload()
        assert not daemon.reload_error


@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda *_: sys.exit(1)])
async def test_any_failure_while_reading_the_files_is_reported(daemon, monkeypatch, fault):
    monkeypatch.setattr(daemon_module, "load_site", fault)
    await daemon.reload()
    assert "cannot be used" in daemon.reload_error


async def test_a_reload_that_fails_halfway_goes_back_to_the_earlier_configuration(daemon, monkeypatch):
    async def fails_once(config):
        monkeypatch.undo()
        raise KeyError

    earlier = daemon.site
    earlier.file.write_text(earlier.file.read_text().replace("mllp://127.0.0.1:", 'mllp://127.0.0.1:1" # '))
    monkeypatch.setattr(daemon.inputs, "configure", fails_once)
    await daemon.reload()
    assert daemon.site is earlier and "KeyError" in daemon.reload_error


async def test_a_command_that_fails_gets_an_answer(daemon, monkeypatch):
    monkeypatch.setitem(operations.OPERATIONS, "unencodable", lambda db: object())
    monkeypatch.setitem(operations.OPERATIONS, "exits", lambda db: sys.exit(1))
    for name, arguments in [("unknown", {}), ("list", {"wrong": 1}), ("unencodable", {}), ("exits", {})]:
        with pytest.raises(Failure, match=f"{name} failed"):
            await asyncio.to_thread(ask_daemon, daemon.store.folder, name, arguments, 20)
    for request in (b"\xff", b'["list",{"a":' + b"[" * 100_000):
        reader, writer = await asyncio.open_unix_connection(daemon.store.folder / SOCKET)
        writer.write(request)
        writer.write_eof()
        assert "the request failed" in json.loads(await reader.read())["failure"]
        writer.close()


async def test_a_command_that_never_finishes_its_request_is_hung_up_on(daemon, monkeypatch):
    monkeypatch.setattr(control, "REQUEST_WITHIN_S", 0.01)
    reader, writer = await asyncio.open_unix_connection(daemon.store.folder / SOCKET)
    assert await asyncio.wait_for(reader.read(), 20) == b""
    writer.close()
