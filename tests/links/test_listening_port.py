"""`listen://` entries in the daemon, with real connections."""

import asyncio
import json
import socket
import threading
from contextlib import ExitStack, suppress

from adapter.core.times import MINUTE
from adapter.hl7.mllp import frame
from adapter.links.stream import link as stream_link
from adapter.links.stream import reader, transports
from tests.delivery.rig import daemon_in
from tests.support.waiting import eventually, free_port


def entry(name, port, bed, more=""):
    return f'[devices."{name}"]\ndriver = "json"\nurl = "listen://127.0.0.1:{port}"\nbed = "{bed}"\n{more}\n'


def station(port, more=""):
    return entry("m{device}", port, "ICU^{device}", f'options.device_key = "from"\n{more}')


def site(*entries, top=""):
    return f'state_dir = "state"\n{top}\n' + "".join(entries)


class Callers(ExitStack):
    def __init__(self, port):
        super().__init__()
        self.port = port

    async def call(self, **payload):
        def connect():
            with suppress(ConnectionRefusedError):
                return socket.create_connection(("127.0.0.1", self.port), 20)

        connection = self.enter_context(await eventually(connect))
        if payload:
            connection.sendall(json.dumps(payload).encode() + b"\n")
        return connection


def samples(daemon):
    return {name: device.samples for name, device in daemon.pipeline.devices.items() if device.samples}


async def is_closed(connection):
    with suppress(ConnectionResetError):
        return await asyncio.to_thread(connection.recv, 1) == b""
    return True


async def test_one_port_serves_many_devices_over_many_connections(tmp_path):
    with Callers(free_port()) as callers:
        async with daemon_in(tmp_path, site(station(callers.port)), subscribed=False) as daemon:
            for bed in range(5):
                await callers.call(**{"from": str(bed), "hr": 70})
            await eventually(lambda: len(samples(daemon)) == 5)
            report = await daemon.reporter.status()
    assert {name: (it.bed, it.state) for name, it in report.devices.items()} == {
        f"m{bed}": (f"ICU^{bed}", "live") for bed in range(5)
    }


async def test_a_connection_that_never_sent_anything_valid_makes_way(tmp_path):
    with Callers(free_port()) as callers:
        async with daemon_in(tmp_path, site(entry("m", callers.port, "ICU^1")), subscribed=False) as daemon:
            idle = await callers.call()
            await callers.call(hr=70)
            await eventually(lambda: samples(daemon))
            assert await is_closed(idle)


async def test_a_connection_in_use_keeps_its_place_and_the_refusal_is_reported(tmp_path):
    with Callers(free_port()) as callers:
        async with daemon_in(tmp_path, site(station(callers.port, "max_connections = 1")), subscribed=False) as daemon:
            await callers.call(**{"from": "1", "hr": 70})
            await eventually(lambda: samples(daemon))
            assert await is_closed(await callers.call(**{"from": "2", "hr": 80}))
            (link,) = daemon.inputs.links.values()
            await eventually(lambda: link.faults)
            assert any("a further connection" in problem for problem in (await daemon.reporter.status()).problems)
            assert samples(daemon) == {"m1": 1}


async def test_a_flood_waits_at_its_sender_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(stream_link, "MAX_WAITING", 100)
    lines, most_waiting = 20_000, 0
    with Callers(free_port()) as callers:
        async with daemon_in(tmp_path, site(entry("m", callers.port, "ICU^1")), subscribed=False) as daemon:
            flood = await callers.call()
            threading.Thread(target=flood.sendall, args=[b'{"hr": 70}\n' * lines]).start()
            (link,) = daemon.inputs.links.values()
            while samples(daemon) != {"m": lines}:
                most_waiting = max(most_waiting, link._waiting_outputs)
                await asyncio.sleep(0)
    assert 0 < most_waiting <= 150


async def test_an_entry_whose_driver_names_no_device_says_which_option_is_missing(tmp_path):
    with Callers(free_port()) as callers:
        entry = (
            f'[devices."m{{device}}"]\ndriver = "json"\nurl = "listen://127.0.0.1:{callers.port}"\nbed = "{{device}}"\n'
        )
        async with daemon_in(tmp_path, site(entry), subscribed=False) as daemon:
            (link,) = daemon.inputs.links.values()
            await callers.call(hr=70)
            await eventually(lambda: any("device_key" in cause for cause in link.faults))


async def test_a_flood_of_new_names_does_not_keep_out_a_bed_that_has_a_patient(tmp_path):
    with Callers(free_port()) as callers:
        async with daemon_in(tmp_path, site(station(callers.port), top="max_devices = 2"), subscribed=False) as daemon:
            now_ms, (link,) = daemon.clock.wall_ms(), daemon.inputs.links.values()
            times = {"since_ms": now_ms - MINUTE, "until_ms": None, "now_ms": now_ms}
            await daemon.command("assign", {"bed": "ICU^1", "patient_id": "7", "user": "nurse", **times})
            caller = await callers.call()
            for name in ("a", "b", "c", "1", "d"):
                caller.sendall(json.dumps({"from": name, "hr": 70}).encode() + b"\n")
            await eventually(lambda: link.faults["more devices than max_devices"] >= 2)
            assert "m1" in samples(daemon) and len(daemon.pipeline.devices) == 2


async def test_a_long_silent_device_without_a_patient_makes_way_for_a_new_one(tmp_path):
    with Callers(free_port()) as callers:
        config = site(station(callers.port), top="max_devices = 2")
        async with daemon_in(tmp_path, config, subscribed=False) as daemon:
            clock = daemon.clock
            times = {"since_ms": clock.wall_ms() - 60 * MINUTE, "until_ms": None, "now_ms": clock.wall_ms()}
            await daemon.command("assign", {"bed": "ICU^1", "patient_id": "7", "user": "nurse", **times})
            for count, bed in enumerate("12", 1):
                await callers.call(**{"from": bed, "hr": 70})
                await eventually(lambda count=count: len(samples(daemon)) == count)
            (link,) = daemon.inputs.links.values()
            await callers.call(**{"from": "3", "hr": 70})
            await eventually(lambda: link.faults["more devices than max_devices"])

            for device in daemon.pipeline.devices.values():
                device.heard_ms -= 10 * MINUTE
            daemon.inputs._router._searched_ms = None
            await callers.call(**{"from": "3", "hr": 70})
            await eventually(lambda: samples(daemon).keys() == {"m1", "m3"})


async def test_a_sender_that_waits_for_each_ack_does_not_wait_for_a_read_to_time_out(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "TICK_S", 600)
    monkeypatch.setattr(transports._Socket, "read", lambda self: self._socket.recv(4096))
    monkeypatch.setattr(transports, "_WRITE_TIMEOUT_S", 600)  # which is then a read's timeout too
    port = free_port()
    monitor = f'[devices.m]\ndriver = "hl7-monitor"\nurl = "listen://127.0.0.1:{port}"\nbed = "ICU^1"\n'
    async with daemon_in(tmp_path, site(monitor), subscribed=False):
        with Callers(port) as callers:
            connection = await callers.call()
            for number in range(3):
                report = f"MSH|^~\\&|||||||ORU^R01|{number}|P|2.6\rOBR\rOBX||NM|147842^^MDC||70|264864^^MDC|||||R\r"
                connection.sendall(frame(report.encode()))
                assert b"MSA|AA|%d" % number in await asyncio.to_thread(connection.recv, 4096)
