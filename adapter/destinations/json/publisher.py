"""Publishes each message to an MQTT broker with QoS 1, and counts it as delivered on the PUBACK.

Each connection has a new paho client and a clean session. Only our queue repeats a message, so the one that paho
might still hold can never go out after its readings have moved to another patient.
"""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import replace
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from adapter.core.errors import UsageError
from adapter.core.threads import in_thread
from adapter.core.times import SECOND, format_duration
from adapter.delivery.contract import Outcome, Sender, Verdict
from adapter.destinations.connect_errors import peer_name, why_no_connection
from adapter.destinations.json.schema import load
from adapter.destinations.json.settings import JsonSettings
from adapter.destinations.json.topic import parse_topic, topic_of
from adapter.links.mqtt.broker import CONNECT_TIMEOUT_S, KEEP_ALIVE_S, Broker

_ABOUT_THE_MESSAGE = ("Topic name invalid", "Payload format invalid")
"""Any other refusal is about the client or the broker, and so is an outage."""
_ABOUT_THE_LOGIN = ("Bad user name or password", "Not authorized")


class _Connection:
    """A paho client on its own thread, which hands the broker's answers to the event loop."""

    def __init__(self, broker: Broker, version: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._answers: asyncio.Queue[ReasonCode | None] = asyncio.Queue()
        self._has_connack = False
        self.is_open = True
        self.client = Client(
            CallbackAPIVersion.VERSION2,
            broker.client_id or f"vitalgate-out{secrets.token_hex(4)}",
            protocol=MQTTv5 if version == "5" else MQTTv311,
            reconnect_on_failure=False,
        )
        self.client.on_connect = self._on_connack
        self.client.on_publish = lambda _client, _data, _mid, code, _properties: self._hand_over(code)
        self.client.on_disconnect = self._on_end
        broker.prepare(self.client)

    async def answer(self, timeout_s: float) -> ReasonCode:
        """The next CONNACK or PUBACK. Raises OSError if none comes."""
        async with asyncio.timeout(timeout_s):
            code = await self._answers.get()
        if code is None:
            raise ConnectionResetError("it closed the connection without an MQTT answer")
        return code

    def drop(self) -> None:
        self.is_open = False
        self.client.disconnect()  # paho's thread then ends by itself

    def _on_connack(self, _client: Client, _data: Any, _flags: Any, code: ReasonCode, _properties: Any) -> None:
        if not self._has_connack:  # a second one must not pass for a PUBACK
            self._has_connack = True
            self._hand_over(code)

    def _on_end(self, *_: object) -> None:
        self.is_open = False
        self._hand_over(None)

    def _hand_over(self, code: ReasonCode | None) -> None:
        with suppress(RuntimeError):  # the loop is closed, since the daemon is ending
            self._loop.call_soon_threadsafe(self._answers.put_nowait, code)


class MqttSender(Sender):
    def __init__(self, settings: JsonSettings) -> None:
        self._settings = settings
        self._topic = parse_topic(settings.topic)
        self._peer = f"broker {peer_name(settings.address)}"
        tls = settings.tls if settings.uses_tls else None
        self._broker = Broker(*settings.address, tls, settings.username, settings.password_file, settings.client_id)
        self._broker.prepare(Client(CallbackAPIVersion.VERSION2))  # so that an unusable secret shows at start-up
        self._connection: _Connection | None = None

    async def connect(self) -> Outcome | None:
        if self._connection and self._connection.is_open:
            return None
        code, login_refused = "", False
        try:
            self._connection = connection = _Connection(self._broker, self._settings.mqtt_version)
            await in_thread(connection.client.connect, *self._settings.address, KEEP_ALIVE_S)
            connection.client.loop_start()
            answer = await connection.answer(CONNECT_TIMEOUT_S)
            if not answer.is_failure:
                return None
            code, login_refused = str(answer.value), str(answer) in _ABOUT_THE_LOGIN
            cause = f"{self._peer} refused the login: {answer}; check username and password_file"
        except UsageError as error:
            cause = str(error)
        except OSError as error:
            cause = why_no_connection(error, self._settings.address, CONNECT_TIMEOUT_S * SECOND, bool(self._broker.tls))
        await self.close()
        return Outcome(Verdict.UNAVAILABLE, cause, code, may_be_stored=False, login_refused=login_refused)

    async def send(self, message_id: str, payload: bytes) -> Outcome:
        if failure := await self.connect():
            return failure
        connection, timeout_ms = self._connection, self._settings.ack_timeout
        assert connection
        connection.client.publish(topic_of(self._topic, load(payload)), payload, qos=1)
        try:
            answer = await connection.answer(timeout_ms / SECOND)
        except OSError as error:
            await self.close()  # so that a late PUBACK cannot be taken for the next message's
            when = f"within {format_duration(timeout_ms)}" if isinstance(error, TimeoutError) else "before it hung up"
            return Outcome(Verdict.UNAVAILABLE, f"no PUBACK from {self._peer} {when}")
        if not answer.is_failure:
            return Outcome(Verdict.ACCEPTED, code=str(answer.value), answer=f"PUBACK: {answer}")
        verdict = Verdict.REJECTED if str(answer) in _ABOUT_THE_MESSAGE else Verdict.UNAVAILABLE
        cause = f"{self._peer} refused a message: {answer}"
        outcome = Outcome(verdict, cause, str(answer.value), answer=f"PUBACK: {answer}", may_be_stored=False)
        return replace(outcome, login_refused=str(answer) in _ABOUT_THE_LOGIN)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.drop()
