"""The link to one MQTT broker, on the pipeline's event loop.

A message is acknowledged, in order, once all that it published is on disk.

MQTT does not say whether a message waited at the broker, and one without a time of its own can be dated only if it
did not. So after connecting to a stored session, or after a stall, the link *catches up*: it acknowledges what it has
and makes a round trip. A broker with a backlog refills its window within that trip; one without has little to send.
"""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol, cast

from paho.mqtt.client import ConnectFlags
from paho.mqtt.reasoncodes import ReasonCode

from adapter.core.clock import BoxClock
from adapter.core.errors import UsageError
from adapter.core.model import Arrival
from adapter.core.sockets import keep_alive
from adapter.core.threads import in_thread
from adapter.core.times import SECOND
from adapter.links.mqtt_client import CONNECT_TIMEOUT_S, KEEP_ALIVE_S, Broker, BulkClient
from adapter.links.mqtt_packets import Publish
from adapter.links.transports import describe

log = logging.getLogger(__name__)

STALL_MS = 3 * SECOND
RESUBSCRIBE_MS = 10 * SECOND
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 3.0
_NO_FILTER = "vitalgate/round-trip"


class MessageSink(Protocol):
    def message(self, topic: str, payload: bytes, arrival: Arrival) -> None: ...

    def session_lost(self) -> None: ...

    def write_number(self) -> int | None:
        """What `is_stored` must confirm for all messages so far; None while part of one is still only in memory."""

    def is_stored(self, write_number: int) -> bool: ...

    def is_behind(self) -> bool:
        """Whether further messages had better wait at the broker."""


class MqttLink:
    def __init__(self, broker: Broker, client_id: str, sink: MessageSink, clock: BoxClock) -> None:
        self.broker = broker
        self.problem = f"not yet connected to the broker at {broker}"
        self.refused_filters: dict[str, str] = {}
        self.catching_up = False
        self._client_id = broker.client_id or client_id
        self._sink = sink
        self._clock = clock
        self._filters: set[str] = set()
        self._dropped_filters: set[str] = set()
        self._client: BulkClient | None = None
        self._lost = asyncio.Event()
        self._subscribing: dict[int, list[str]] = {}
        self._arrival = clock.arrival()
        self._unnumbered: list[int] = []
        self._unacked: deque[tuple[int, int, list[int]]] = deque()  # write_number, arrival, message ids
        self._paused = False
        self._had_session = self._awaits_login = False
        self._reading = False
        self._turned_ms = self._subscribed_ms = 0
        self._trip: int | None = None
        self._trip_messages = self._fullest_trip = 0

    def set_filters(self, filters: Iterable[str]) -> None:
        wanted = set(filters)
        added = wanted - self._filters
        self._dropped_filters = (self._dropped_filters | self._filters) - wanted
        self._filters = wanted
        if self._client and self._client.is_connected():
            self._subscribe(self._client, added)
            self.acknowledge()

    @property
    def state(self) -> str:
        if self.problem:
            return "down"
        return "catching up" if self.catching_up or self._subscribing else "connected"

    @property
    def is_stalled(self) -> bool:
        """The store keeps acknowledgements waiting, and so the broker may be keeping messages."""
        return bool(self._unacked) and self._clock.monotonic_ms() - self._unacked[0][1] > STALL_MS

    def pause(self) -> None:
        """Take no more messages: the broker keeps them for the next connection."""
        self._paused = True

    async def run(self) -> None:
        pause = _FIRST_PAUSE_S
        while True:
            started_ms = self._clock.monotonic_ms()
            try:
                await self._stay_connected()
            except (OSError, UsageError) as error:
                self._lose(describe(error))
            worked = self._clock.monotonic_ms() - started_ms > CONNECT_TIMEOUT_S * SECOND
            pause = _FIRST_PAUSE_S if worked else min(2 * pause, _LONGEST_PAUSE_S)
            await asyncio.sleep(pause)

    def acknowledge(self) -> None:
        """Acknowledge all that is stored, and write what is due."""
        client = self._client
        if not client:
            return
        if self._unnumbered and (write_number := self._sink.write_number()) is not None:
            self._unacked.append((write_number, self._arrival.monotonic_ms, self._unnumbered))
            self._unnumbered = []
        while self._unacked and self._sink.is_stored(self._unacked[0][0]):
            if self.is_stalled:
                self._start_catching_up()
            client.ack_all(self._unacked.popleft()[2])
        self._read_if_there_is_room(client)
        if self.catching_up and self._trip is None and not self._unacked and not self._unnumbered:
            self._trip, self._trip_messages = client.unsubscribe(_NO_FILTER)[1], 0
        try:
            client.write_all()
        except OSError as error:
            self._lose(describe(error))

    async def _stay_connected(self) -> None:
        client = BulkClient(self._client_id)
        self.broker.prepare(client)
        client.on_connect = self._on_connect
        client.on_subscribe, client.on_unsubscribe = self._on_subscribe, self._on_unsubscribe
        await in_thread(client.connect, self.broker.host, self.broker.port, KEEP_ALIVE_S)
        connection = cast(socket.socket, client.socket())
        keep_alive(connection)
        loop, descriptor = asyncio.get_running_loop(), connection.fileno()
        client.on_socket_close = lambda *_: self._on_closed(loop, descriptor)
        self._client, self._reading, self._awaits_login = client, False, True
        self._lost.clear()
        try:
            while not self._lost.is_set():
                self._turn()
                client.loop_misc()
                if client.is_connected() and self._turned_ms - self._subscribed_ms > RESUBSCRIBE_MS:
                    self._subscribe(client, self._filters & self.refused_filters.keys())
                self.acknowledge()
                with suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._lost.wait()
        finally:
            # What is unacknowledged now comes again, under ids that only that connection knows.
            self._client, self._trip, self._unnumbered = None, None, []
            self._unacked.clear()
            client.on_socket_close = None
            if client.socket():
                loop.remove_reader(descriptor)
                connection.close()

    def _read_if_there_is_room(self, client: BulkClient) -> None:
        """A broker need not limit its window, and may send a backlog faster than the store takes it."""
        if (connection := cast(socket.socket | None, client.socket())) and self._reading == self._sink.is_behind():
            self._turn()
            self._reading = not self._reading
            loop = asyncio.get_running_loop()
            loop.add_reader(connection, self._on_readable) if self._reading else loop.remove_reader(connection)

    def _on_closed(self, loop: asyncio.AbstractEventLoop, descriptor: int) -> None:
        loop.remove_reader(descriptor)
        self._lose("the connection was lost")

    def _lose(self, cause: str) -> None:
        if self._client and self._awaits_login:  # in TLS 1.3 a refused certificate shows only as a hang-up
            wish = "a client certificate that it trusts" if self.broker.tls else "mqtts://"
            cause += f", before the login was answered; it may require {wish}"
        if not (self._client and self._lost.is_set()):  # the first cause is the true one
            self.problem = f"broker {self.broker}: {cause}"
        self._lost.set()

    def _turn(self) -> None:
        now_ms = self._clock.monotonic_ms()
        if now_ms - self._turned_ms > STALL_MS and not self.problem:
            self._start_catching_up()
        if self._reading or self.problem:
            self._turned_ms = now_ms

    def _start_catching_up(self) -> None:
        self.catching_up, self._trip, self._fullest_trip = True, None, 0

    def _on_readable(self) -> None:
        if self._client:
            self._turn()
            self._arrival = self._clock.arrival(waited=self.catching_up)
            try:
                for message in self._client.read_all():
                    self._take(message)
            except OSError as error:
                self._lose(describe(error))
            except Exception as error:  # a malformed packet; the rest of the stream cannot be trusted
                self._lose(f"it sent what is not MQTT ({type(error).__name__})")
            self.acknowledge()

    def _on_connect(self, client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any) -> None:
        self._awaits_login = False
        if reason.is_failure:
            self._lose(f"login refused: {reason}")
            return
        self.problem, self.catching_up = "", False
        if flags.session_present:
            self._start_catching_up()
            self._arrival = self._clock.arrival(waited=True)
        elif self._had_session:
            log.warning("broker %s forgot the session: what was published meanwhile is lost", self.broker)
            self._sink.session_lost()
        else:
            log.info("broker %s begins a new session, and has nothing from before it", self.broker)
        self._had_session = True
        self.refused_filters, self._subscribing = {}, {}
        self._subscribe(client, self._filters)

    def _subscribe(self, client: BulkClient, filters: set[str]) -> None:
        self._subscribed_ms = self._clock.monotonic_ms()
        if filters:
            mid = client.subscribe([(topic_filter, 1) for topic_filter in sorted(filters)])[1]
            self._subscribing[mid or 0] = sorted(filters)
        if self._dropped_filters:
            client.unsubscribe(sorted(self._dropped_filters))
            self._dropped_filters = set()

    def _on_subscribe(self, _: Any, __: Any, mid: int, reasons: list[ReasonCode], ___: Any) -> None:
        for topic_filter, reason in zip(self._subscribing.pop(mid, []), reasons, strict=False):
            self.refused_filters.pop(topic_filter, None)
            if reason.value != 1:
                answer = "refused the subscription" if reason.is_failure else "grants only QoS 0, which can lose data,"
                self.refused_filters[topic_filter] = f"broker {self.broker} {answer} for {topic_filter}"

    def _on_unsubscribe(self, _: Any, __: Any, mid: int, *___: Any) -> None:
        if mid == self._trip:
            self._fullest_trip = max(self._fullest_trip, self._trip_messages)
            self.catching_up, self._trip = 2 * self._trip_messages > self._fullest_trip, None
            self._arrival = self._clock.arrival(waited=self.catching_up)

    def _take(self, message: Publish) -> None:
        if self._paused:
            return
        arrival = self._arrival
        if message.dup or message.retain:
            arrival = self._clock.arrival(waited=True, retained=message.retain)
        if message.payload:  # an empty one only clears a retained message
            self._sink.message(message.topic, message.payload, arrival)
        if message.mid:
            self._trip_messages += 1
            self._unnumbered.append(message.mid)
