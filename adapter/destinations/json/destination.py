"""Ties the JSON settings to their encoder, sender and specification, which are imported only when used."""

from adapter.delivery.contract import Encoder, Listener, Sender, Specification
from adapter.destinations.json.settings import JsonSettings


class JsonDestination(JsonSettings):
    def make_encoder(self, facility: str) -> Encoder:
        from adapter.destinations.json.encoder import JsonEncoder

        return JsonEncoder(self, facility)

    def specification(self, facility: str) -> Specification:
        from adapter.destinations.json import spec

        return Specification(spec.describe(self), spec.columns)

    def make_sender(self, listener: Listener) -> Sender:
        if self.is_broker:
            from adapter.destinations.json.publisher import MqttSender

            return MqttSender(self)
        from adapter.destinations.json.webhook import WebhookSender

        return WebhookSender(self)
