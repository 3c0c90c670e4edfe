"""Tries every port, broker, destination and listener. No byte goes to a device, and no message to a destination.

What a running daemon holds is left alone, and its own report stands in for the trial: a terminal server may drop its
one client for a second, and a broker that names sessions by login would evict it.
"""

import asyncio
import errno
import os
import secrets
import socket
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from adapter.cli.checks.finding import Finding, Level
from adapter.core.errors import Failure, UsageError
from adapter.core.threads import in_thread
from adapter.delivery.contract import Listener
from adapter.delivery.settings import Destination
from adapter.links.mqtt.broker import CONNECT_TIMEOUT_S, Broker
from adapter.links.settings import Device
from adapter.links.stream.transports import NoCaller, Opener, describe
from adapter.service.config import Config
from adapter.service.control_socket import NotRunning, ask_daemon
from adapter.service.secrets import lacks_credentials

_NO_CREDENTIALS = "not tried, since its credentials are only there under systemd"
Report = dict[str, Any]
"""The status report, or a part of it, as JSON."""

_LEFT_ALONE = "not tried, so as not to disturb the running daemon"
_PORT_FIXES = {
    errno.ENOENT: "plug the adapter in, or take its name from `vitalgate ports`",
    errno.EACCES: "the user needs the group dialout",
    errno.EADDRINUSE: "another program listens there",
}


async def try_connections(config: Config) -> list[Finding]:
    daemon = _running_daemon(config.state_dir)
    brokers: dict[Broker, tuple[str, Device]] = {}
    trials = []
    for name, device in config.devices.items():
        if device.topic:
            brokers.setdefault(Broker.of(device), (f"devices.{name}", device))
        else:
            trials.append(in_thread(_port, name, device, daemon))
    trials += [in_thread(_broker, key, device, daemon) for key, device in brokers.values()]
    trials += [_destination(f"destinations.{name}", it) for name, it in config.destinations.items()]
    listeners = {"patients.adt_listen": config.patients.adt_listen, "web.listen": config.web.listen}
    trials += [in_thread(_listener, key, address, daemon) for key, address in listeners.items() if address]
    return [_state_dir(config.state_dir), *await asyncio.gather(*trials)]


def _running_daemon(state_dir: Path) -> Report | None:
    """The running daemon's status. It is empty if a daemon may be there and cannot be asked."""
    try:
        status: Report = ask_daemon(state_dir, "status", {}, CONNECT_TIMEOUT_S)
    except NotRunning:
        return None
    except (OSError, Failure, UsageError):
        return {"devices": {}, "brokers": {}}
    return status


def _state_dir(folder: Path) -> Finding:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Finding("ok", "state_dir", f"{folder} can be written")
    if nearest == Path("/var/lib"):
        return Finding("note", "state_dir", f"{folder} is not there yet; the systemd unit makes it")
    return Finding("FAILED", "state_dir", f"{folder} cannot be written; run this as the service's user, or change it")


def _port(name: str, device: Device, daemon: Report | None) -> Finding:
    key, seen = f"devices.{name}", daemon and daemon["devices"].get(name)
    if daemon is not None and device.scheme:  # only a local port has a lock to protect it
        return _as_the_daemon_sees(key, seen)
    try:
        with closing(Opener(device)) as opener, suppress(NoCaller):
            opener.open().close()
    except OSError as error:
        if daemon is not None and error.errno == errno.EWOULDBLOCK:
            return _as_the_daemon_sees(key, seen)
        usual = "check the address and the firewall" if device.scheme else "check the url, and what else uses the port"
        return Finding("FAILED", key, f"{device.url}: {describe(error)}; {_PORT_FIXES.get(error.errno or 0, usual)}")
    if device.scheme == "udp":
        return Finding("note", key, f"UDP shows nothing until the device is asked; try `vitalgate probe {name}`")
    return Finding("ok", key, f"{device.url} opens")


def _as_the_daemon_sees(key: str, seen: Report | None) -> Finding:
    if not seen:
        return Finding("note", key, _LEFT_ALONE)
    if seen["state"] == "down":
        return Finding("FAILED", key, f"the running daemon reports: {seen['cause']}")
    return Finding("ok", key, f"the running daemon has it open ({seen['state']})")


def _broker(key: str, device: Device, daemon: Report | None) -> Finding:
    broker = Broker.of(device)
    if daemon is not None and (broker.username or broker.tls):
        seen = daemon["brokers"].get(str(broker))
        if not seen or seen["state"] != "down":
            return _as_the_daemon_sees(key, seen)
    if lacks_credentials(device):
        return Finding("note", key, _NO_CREDENTIALS)
    try:
        answer = _log_in(broker)
    except OSError as error:
        fix = "check that it runs, the url and tls" if broker.tls else "check that it runs, and the url"
        return Finding("FAILED", key, f"broker {broker}: {describe(error)}; {fix}")
    if answer.is_failure:
        return Finding("FAILED", key, f"broker {broker}: login refused: {answer}; check username and password_file")
    return Finding("ok", key, f"broker {broker} accepts the login")


def _log_in(broker: Broker) -> ReasonCode:
    """Log in to the broker under a client id of its own, and leave no session behind."""
    answers: list[ReasonCode] = []
    client = Client(CallbackAPIVersion.VERSION2, f"vitalgate-check{secrets.token_hex(4)}", reconnect_on_failure=False)
    client.on_connect = lambda _client, _data, _flags, answer, _properties: answers.append(answer)
    broker.prepare(client)
    client.connect(broker.host, broker.port, CONNECT_TIMEOUT_S)
    deadline = time.monotonic() + CONNECT_TIMEOUT_S
    while not answers and time.monotonic() < deadline and client.loop(0.1) == MQTTErrorCode.MQTT_ERR_SUCCESS:
        pass
    client.disconnect()
    if not answers:
        raise ConnectionError("it takes the connection, but gives no MQTT answer")
    return answers[0]


async def _destination(key: str, destination: Destination) -> Finding:
    if lacks_credentials(destination):
        return Finding("note", key, _NO_CREDENTIALS)
    sender = destination.make_sender(Listener())
    try:
        outage = await sender.connect()
        lacking = [] if outage else await sender.shortcomings()
    finally:
        await sender.close()
    if outage:
        fix = "" if outage.code or "; " in outage.cause else "; check the url, the firewall, and that the receiver runs"
        return Finding("FAILED", key, f"{outage.cause}{fix}")
    if lacking:
        level: Level = "FAILED" if any(it.prevents_delivery for it in lacking) else "warning"
        return Finding(level, key, f"{destination.url} is reached, but {'. Also, '.join(it.text for it in lacking)}")
    return Finding("ok", key, f"{destination.url} is reached; nothing was sent")


def _listener(key: str, address: tuple[str, int], daemon: Report | None) -> Finding:
    host, port = address
    try:
        socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            return Finding("FAILED", key, f"{describe(error)}; name an address of this machine, and a port above 1023")
        if daemon is None:
            return Finding("FAILED", key, f"another program listens on {host}:{port}; choose another port")
        return Finding("note", key, f"{host}:{port} is in use, as it should be while the daemon runs")
    return Finding("ok", key, f"{host}:{port} is free")
