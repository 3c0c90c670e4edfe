"""Ties the HL7 settings to their encoder, sender and specification, which are imported only when used."""

from functools import partial
from typing import ClassVar

from adapter.delivery.contract import Encoder, Listener, Sender, Specification
from adapter.destinations.hl7.settings import Hl7Settings


class Hl7Destination(Hl7Settings):
    syntax: ClassVar[str] = "text"

    def make_encoder(self, facility: str) -> Encoder:
        from adapter.destinations.hl7.encoder import Hl7Encoder

        return Hl7Encoder(self, facility)

    def specification(self, facility: str) -> Specification:
        from adapter.destinations.hl7 import spec

        return Specification(spec.describe(self, facility), partial(spec.columns, self))

    def readable(self, payload: bytes) -> str:
        return payload.decode(self.codec).rstrip("\r").replace("\r", "\n")

    def make_sender(self, listener: Listener) -> Sender:
        from adapter.destinations.hl7.failover import FailoverSender
        from adapter.destinations.hl7.sender import MllpSender

        first, *standby = (MllpSender(self, address, listener) for address in self.addresses)
        return FailoverSender(first, standby[0], listener) if standby else first
