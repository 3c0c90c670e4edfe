"""The settings of a destination that takes JSON: a webhook or an MQTT broker."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from adapter.core.settings import SecretFile, is_host
from adapter.delivery.settings import Detail
from adapter.destinations.http.settings import HttpSettings, SmartAuth, http_url
from adapter.destinations.json.topic import parse_topic

_PORTS = {"http": 80, "https": 443, "mqtt": 1883, "mqtts": 8883}
_BROKER_KEYS = ("topic", "username", "password_file", "client_id", "mqtt_version")


class JsonSettings(HttpSettings):
    format: Literal["json"]
    patient_details: frozenset[Detail] = frozenset()

    topic: str = ""
    username: str | None = None
    password_file: SecretFile | None = None
    client_id: str | None = Field(None, min_length=1)
    mqtt_version: Annotated[Literal["3.1.1", "5"], BeforeValidator(str)] = "3.1.1"

    @property
    def is_broker(self) -> bool:
        return self.scheme.startswith("mqtt")

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or _PORTS[parts.scheme]

    @field_validator("url")
    @classmethod
    def _is_webhook_or_broker(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in _PORTS:
            raise ValueError('write "https://HOST/PATH" for a webhook, or "mqtt://HOST" or "mqtts://HOST" for a broker')
        if parts.scheme.startswith("http"):
            return http_url(url)
        has_more = parts.username is not None or parts.path.strip("/") or parts.query
        if not is_host(parts.hostname or "") or parts.port == 0 or has_more:
            raise ValueError(f'write "{parts.scheme}://HOST:PORT"; the topic and the login have keys of their own')
        return url

    @field_validator("topic")
    @classmethod
    def _is_topic(cls, topic: str) -> str:
        parse_topic(topic)
        return topic

    @field_validator("auth", mode="before")
    @classmethod
    def _is_for_a_webhook(cls, table: object, info: ValidationInfo) -> object:
        if urlsplit(info.data.get("url", "")).scheme.startswith("mqtt"):
            raise ValueError("a broker's login is username and password_file")
        return table

    @model_validator(mode="after")
    def _keys_fit_the_url(self) -> Self:
        if self.is_broker and not self.topic:
            raise ValueError('a broker needs a topic, such as "vitals/{bed}/{type}"')
        if not self.is_broker and (stray := [key for key in _BROKER_KEYS if key in self.model_fields_set]):
            raise ValueError(f"{stray[0]} applies only to a broker, whose url begins with mqtt:// or mqtts://")
        if self.password_file and not self.username:
            raise ValueError("password_file needs username")
        if isinstance(self.auth, SmartAuth) and not self.auth.token_url:
            raise ValueError("auth needs token_url, since a webhook has no SMART configuration to look it up in")
        return self
