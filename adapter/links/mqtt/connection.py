"""The connection to one MQTT broker, on the pipeline's event loop. `states.py` describes its states.

A message is acknowledged, in order, once all that it published is on disk.
"""

import asyncio
import logging
import socket
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

from paho.mqtt.client import ConnectFlags
from paho.mqtt.reasoncodes import ReasonCode
from tenacity import AsyncRetrying

from adapter.core.clock import BoxClock
from adapter.core.errors import UsageError
from adapter.core.model import Arrival
from adapter.core.sockets import keep_alive
from adapter.core.threads import in_thread
from adapter.core.times import SECOND
from adapter.links.contract import Receiver
from adapter.links.mqtt.broker import CONNECT_TIMEOUT_S, KEEP_ALIVE_S, Broker
from adapter.links.mqtt.client import BulkClient
from adapter.links.mqtt.packets import Publish
from adapter.links.mqtt.states import TRANSITIONS, State, Trigger
from adapter.links.retry import FIRST_PAUSE_S, RECONNECT
from adapter.links.stream.transports import describe

log = logging.getLogger(__name__)

STALL_MS = 3 * SECOND
RESUBSCRIBE_MS = 10 * SECOND
_NO_FILTER = "vitalgate/round-trip"


class Connection:
    def __init__(
        self,
        broker: Broker,
        client_id: str,
        receiver: Receiver,
        clock: BoxClock,
        on_message: Callable[[str, bytes, Arrival], None],
        faults: Counter[str],
    ) -> None:
        self.broker = broker
        self.problem = f"not yet connected to the broker at {broker}"
        self.refused_filters: dict[str, str] = {}
        self._state = State.DOWN
        self._client_id = client_id
        self._on_message, self._faults = on_message, faults
        self._receiver = receiver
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
        self._had_session = False
        self._reading = False
        self._read_ms = self._subscribed_ms = 0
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
    def state_in_words(self) -> str:
        if self.problem:
            return "down"
        return "connected" if self._state is State.LIVE and not self._subscribing else "catching up"

    @property
    def may_have_backlog(self) -> bool:
        return self._state is not State.LIVE or self.is_stalled

    @property
    def is_stalled(self) -> bool:
        """Whether the store keeps acknowledgements waiting, so that the broker may be holding messages back."""
        return bool(self._unacked) and self._clock.monotonic_ms() - self._unacked[0][1] > STALL_MS

    def pause(self) -> None:
        """Take no more messages: the broker keeps them for the next connection."""
        self._paused = True

    async def run(self) -> None:
        while True:
            await AsyncRetrying(**RECONNECT)(self._attempt)
            await asyncio.sleep(FIRST_PAUSE_S)

    def acknowledge(self) -> None:
        """Acknowledge all that is stored, and write what is due."""
        client = self._client
        if not client:
            return
        if self._unnumbered and (write_number := self._receiver.write_number()) is not None:
            self._unacked.append((write_number, self._arrival.monotonic_ms, self._unnumbered))
            self._unnumbered = []
        while self._unacked and self._receiver.is_stored(self._unacked[0][0]):
            if self.is_stalled:
                self._change_state(Trigger.STALLED)
            client.ack_all(self._unacked.popleft()[2])
        self._read_if_there_is_room(client)
        if self._state is State.CATCHING_UP and self._trip is None and not self._unacked and not self._unnumbered:
            self._trip, self._trip_messages = client.unsubscribe(_NO_FILTER)[1], 0
        try:
            client.write_all()
        except OSError as error:
            self._lose(describe(error))

    def _change_state(self, trigger: Trigger) -> None:
        self._state = TRANSITIONS.get((self._state, trigger), self._state)
        if trigger in (Trigger.RESUMED_SESSION, Trigger.STALLED):
            self._trip, self._fullest_trip = None, 0

    def _arrival_now(self) -> Arrival:
        return self._clock.arrival(waited=self._state is not State.LIVE)

    async def _attempt(self) -> bool:
        """Connect, and stay connected until that fails. Return whether it worked for a while."""
        started_ms = self._clock.monotonic_ms()
        try:
            await self._stay_connected()
        except (OSError, UsageError) as error:
            self._lose(describe(error))
        except Exception as error:  # one link's fault must not end the daemon
            self._lose(f"the link failed with {type(error).__name__}")
        return self._clock.monotonic_ms() - started_ms > CONNECT_TIMEOUT_S * SECOND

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
        self._client, self._reading = client, False
        self._change_state(Trigger.OPENED)
        self._lost.clear()
        try:
            while not self._lost.is_set():
                self._note_reading()
                client.loop_misc()
                if client.is_connected() and self._read_ms - self._subscribed_ms > RESUBSCRIBE_MS:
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
        """Stop reading while the store is behind, and go on when it has caught up.

        A broker need not limit its window, and may send a backlog faster than the store takes it.
        """
        if (connection := cast(socket.socket | None, client.socket())) and self._reading == self._receiver.is_behind():
            self._note_reading()
            self._reading = not self._reading
            loop = asyncio.get_running_loop()
            loop.add_reader(connection, self._on_readable) if self._reading else loop.remove_reader(connection)

    def _on_closed(self, loop: asyncio.AbstractEventLoop, descriptor: int) -> None:
        loop.remove_reader(descriptor)
        self._lose("the connection was lost")

    def _lose(self, cause: str) -> None:
        if self._state is State.LOGGING_IN:  # in TLS 1.3 a refused certificate shows only as a hang-up
            wish = "a client certificate that it trusts" if self.broker.tls else "mqtts://"
            cause += f", before the login was answered; it may require {wish}"
        if not (self._client and self._lost.is_set()):  # the first cause is the true one
            self.problem = f"broker {self.broker}: {cause}"
        self._change_state(Trigger.LOST)
        self._lost.set()

    def _note_reading(self) -> None:
        """Note that the socket is being read now, and notice if it has not been for a while."""
        now_ms = self._clock.monotonic_ms()
        if now_ms - self._read_ms > STALL_MS:
            self._change_state(Trigger.STALLED)
        if self._reading or self.problem:
            self._read_ms = now_ms

    def _on_readable(self) -> None:
        if self._client:
            self._note_reading()
            self._arrival = self._arrival_now()
            try:
                for message in self._client.read_all():
                    self._take(message)
            except OSError as error:
                self._lose(describe(error))
            except Exception as error:  # a malformed packet; the rest of the stream cannot be trusted
                self._lose(f"it sent what is not MQTT ({type(error).__name__})")
            self.acknowledge()

    def _on_connect(self, client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any) -> None:
        if reason.is_failure:
            self._change_state(Trigger.LOST)
            self._lose(f"login refused: {reason}")
            return
        self.problem = ""
        self._change_state(Trigger.RESUMED_SESSION if flags.session_present else Trigger.NEW_SESSION)
        self._arrival = self._arrival_now()
        if self._had_session and not flags.session_present:
            log.warning("broker %s forgot the session: what was published meanwhile is lost", self.broker)
            self._faults["the broker forgot the session"] += 1
        elif not flags.session_present:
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
            if 2 * self._trip_messages <= self._fullest_trip:
                self._change_state(Trigger.CAUGHT_UP)
            self._trip, self._arrival = None, self._arrival_now()

    def _take(self, message: Publish) -> None:
        if self._paused:
            return
        arrival = self._arrival
        if message.dup or message.retain:
            arrival = self._clock.arrival(waited=True, retained=message.retain)
        if message.payload:  # an empty one only clears a retained message
            self._on_message(message.topic, message.payload, arrival)
        if message.mid:
            self._trip_messages += 1
            self._unnumbered.append(message.mid)
