"""A real Mosquitto on loopback, and a publisher for it."""

import json
import socket
import subprocess

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.needs import program
from tests.support.waiting import free_port, wait_for


class Mosquitto:
    """It keeps its port across `stop` and `start`, and with `persistence` its sessions too."""

    def __init__(self, folder, persistence=False, settings=("allow_anonymous true",)):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        folder.mkdir(exist_ok=True)
        self._config, self._log = folder / "mosquitto.conf", folder / "mosquitto.log"
        lines = [f"listener {self.port} 127.0.0.1", "user root", "max_queued_messages 0", *settings]
        lines += ["persistence true", f"persistence_location {folder}/"] if persistence else []
        self._config.write_text("\n".join([*lines, "log_type error", ""]))
        self.process = self._publisher = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen([program("mosquitto"), "-c", self._config], stderr=log)
        wait_for(self._listens)
        return self

    def stop(self):
        if self._publisher:
            self._publisher.disconnect()
            self._publisher.loop_stop()
        if self.process:
            self.process.terminate()
            self.process.wait()
        self.process = self._publisher = None

    def publish(self, topic, *payloads, qos=1, retain=False):
        """Anything but bytes goes as JSON. Returns once the broker has them all."""
        if not self._publisher:
            self._publisher = Client(CallbackAPIVersion.VERSION2)
            self._publisher.connect("127.0.0.1", self.port)
            self._publisher.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._publisher.loop_start()
        encoded = (payload if isinstance(payload, bytes) else json.dumps(payload) for payload in payloads)
        for sent in [self._publisher.publish(topic, payload, qos, retain) for payload in encoded]:
            sent.wait_for_publish(30)

    def subscribe(self, stack):
        """A list that gains the topic, QoS, retain flag and payload of each message, until the ExitStack closes."""
        client, received, granted = Client(CallbackAPIVersion.VERSION2), [], []
        client.on_message = lambda _client, _data, it: received.append((it.topic, it.qos, it.retain, it.payload))
        client.on_subscribe = lambda *_: granted.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        stack.callback(client.disconnect)
        wait_for(lambda: granted)
        return received

    def _listens(self):
        assert self.process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
