"""The ward's side: an oximeter and a ventilator on pseudo-terminals, and a monitor on an embedded MQTT broker."""

import asyncio
import os
import tty
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

import msgspec
from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.client import MQTTClient

from adapter.core import plugins
from adapter.core.times import to_datetime
from adapter.simulation.demo.plan import Moment, Values

TOPIC = "icu/08/vitals"


class _Cable(NamedTuple):
    """A pseudo-terminal: the port that the daemon opens, and the device's end for reading and for writing."""

    port: str
    master: int
    line: asyncio.WriteTransport


class Beds:
    """The demo's simulated devices. Make one with `simulated_beds`, and `switch_on` before the first `play`."""

    def __init__(self, oximeter: _Cable, ventilator: _Cable | None, broker_url: str, client: MQTTClient) -> None:
        self.oximeter_port, self.broker_url = oximeter.port, broker_url
        self.ventilator_port = ventilator and ventilator.port
        self.frames_sent = 0
        self._line, self._ventilator_cable, self._client = oximeter.line, ventilator, client
        self._shown: Values = {}

    def switch_on(self, origin_ms: int) -> None:
        driver = plugins.load(plugins.DRIVERS, "masimo-ascii")
        self._origin_ms = origin_ms
        self._oximeter = driver.simulator(driver.Options(), lambda _: self._shown, to_datetime(origin_ms))
        if cable := self._ventilator_cable:
            driver = plugins.load(plugins.DRIVERS, "puritan-bennett")
            self._ventilator = driver.simulator(driver.Options(), lambda _: {}, to_datetime(origin_ms))
            asyncio.get_running_loop().add_reader(cable.master, self._answer_poll, cable)

    def switch_off(self) -> None:
        if self._ventilator_cable:
            asyncio.get_running_loop().remove_reader(self._ventilator_cable.master)

    def _answer_poll(self, cable: _Cable) -> None:
        """Answer the daemon as the ventilator. It speaks only when asked, so it keeps live pace at any speed."""
        for reply in self._ventilator.on_bytes(os.read(cable.master, 4096), 0):
            cable.line.write(reply)
            self.frames_sent += 1

    async def play(self, moment: Moment) -> None:
        if "spo2" in moment.oximeter:  # else the oximeter would say that its sensor is off
            self._shown = moment.oximeter
            for line in self._oximeter.on_tick(moment.offset_ms):
                self._line.write(line)
                self.frames_sent += 1
        if moment.monitor:
            payload = msgspec.json.encode({**moment.monitor, "time": self._origin_ms + moment.offset_ms})
            await self._client.publish(TOPIC, payload, qos=1)
            self.frames_sent += 1


@asynccontextmanager
async def simulated_beds(ventilated: bool) -> AsyncIterator[Beds]:
    async with AsyncExitStack() as stack:
        oximeter, ventilator = await _cable(stack), await _cable(stack) if ventilated else None
        broker_url = await stack.enter_async_context(_broker())
        client = MQTTClient(config={"auto_reconnect": False, "plugins": {}})
        await client.connect(broker_url)
        stack.push_async_callback(client.disconnect)
        beds = Beds(oximeter, ventilator, broker_url, client)
        stack.callback(beds.switch_off)
        yield beds


async def _cable(stack: AsyncExitStack) -> _Cable:
    master, slave = os.openpty()
    stack.callback(os.close, slave)
    tty.setraw(slave)
    line, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, os.fdopen(master, "wb", 0))
    stack.callback(line.abort)
    return _Cable(os.ttyname(slave), master, line)


@asynccontextmanager
async def _broker() -> AsyncIterator[str]:
    """Run an MQTT broker, and give its URL. The listener is ours, since amqtt does not tell which port it got."""
    anyone = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "external"}}, "plugins": anyone})

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await broker.external_connected(StreamReaderAdapter(reader), StreamWriterAdapter(writer), "default")

    await broker.start()
    server = await asyncio.start_server(attend, "127.0.0.1", 0)
    try:
        yield f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        await broker.shutdown()
