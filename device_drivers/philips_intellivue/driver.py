"""The `philips-intellivue` driver: it sends the messages that are due, and decodes those that arrive."""

import struct

from adapter.driver import Driver, Fault, Line, Output, Send
from device_drivers.multiparameter.naming import with_derived_names
from device_drivers.philips_intellivue import association
from device_drivers.philips_intellivue.association import Kind
from device_drivers.philips_intellivue.codes import NUMERICS, WAVE_IDS
from device_drivers.philips_intellivue.conversation import Conversation
from device_drivers.philips_intellivue.decoding import Decoder
from device_drivers.philips_intellivue.framing import Framing
from device_drivers.philips_intellivue.messages import Message
from device_drivers.philips_intellivue.options import IntellivueOptions
from device_drivers.philips_intellivue.simulator import IntellivueSimulator


class PhilipsIntellivue(Driver[IntellivueOptions]):
    Options = IntellivueOptions
    line = Line(baud=115200)
    simulator = IntellivueSimulator

    def __init__(self, options: IntellivueOptions, *, listen_only: bool = False, datagrams: bool = False) -> None:
        super().__init__(options, listen_only=listen_only, datagrams=datagrams)
        self._framing = Framing(datagrams)
        self._conversation = Conversation([WAVE_IDS[name] for name in options.waveforms], datagrams)
        self._decoder = Decoder()

    def possible_channels(self) -> set[str]:
        return with_derived_names(NUMERICS.values())

    def on_open(self, now_ms: int) -> list[Output]:
        return self.on_tick(now_ms)

    def on_bytes(self, data: bytes, now_ms: int) -> list[Output]:
        outputs: list[Output] = []
        for message in self._framing.feed(data):
            try:
                outputs += [message] if isinstance(message, Fault) else self._receive(message, now_ms)
            except struct.error:
                outputs.append(Fault("malformed message"))
        return outputs

    def on_tick(self, now_ms: int) -> list[Output]:
        return self._send(self._conversation.next_message(now_ms))

    def on_close(self, now_ms: int) -> list[Output]:
        return self._send(association.RELEASE if self._conversation.is_associated else None)

    def _send(self, message: bytes | None) -> list[Output]:
        return [Send(self._framing.wrap(message))] if message and not self.listen_only else []

    def _receive(self, data: bytes, now_ms: int) -> list[Output]:
        if data[0] in (Kind.ACCEPTED, Kind.REFUSED, Kind.RELEASED, Kind.ABORTED):
            faults = self._conversation.on_control(data, now_ms)
            return [] if self.listen_only else [*faults]
        message = Message.from_bytes(data)
        if self.listen_only:
            return self._decoder.decode(message)
        # Until the create event has said which monitor this is, results could be another bed's.
        is_identified = self._conversation.is_associated or message.is_create_event
        outputs = self._decoder.decode(message) if is_identified else []
        return [*outputs, *self._conversation.on_message(message, now_ms)]
