"""A `[devices.NAME]` table."""

import re
from dataclasses import replace
from ipaddress import ip_address
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from adapter.core import plugins
from adapter.core.beds import normal_bed
from adapter.core.errors import suggest
from adapter.core.settings import Duration, SecretFile, Section, Tls, Zone, is_host
from adapter.driver import Driver, Line

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}", re.ASCII)
DEVICE_PLACEHOLDER = "device"
"""The placeholder that a payload can fill, if the topic does not."""

_NETWORK_SCHEMES = ("mqtt", "mqtts", "socket", "rfc2217", "udp", "listen")
_OTHER_SCHEMES = ("", "loop", "hwgrep", "spy", "alt", "cp2110")
_MQTT_KEYS = {"topic", "username", "password_file", "client_id", "tls"}
_STREAM_KEYS = {"baud", "bits", "parity", "stop_bits", "rtscts", "listen_only"}


class Device(Section):
    driver: str
    url: str = Field(min_length=1)
    bed: Annotated[str, AfterValidator(normal_bed), Field(min_length=1)]
    options: SerializeAsAny[Section] = Field(default={}, validate_default=True)
    rename: dict[str, str] = Field(default_factory=dict)
    clock: Literal["device", "gateway"] | None = None
    timezone: Zone | None = None
    silent_after: Duration | None = None
    serial_number: str | None = None

    baud: int | None = Field(None, gt=0)
    bits: Literal[7, 8] | None = None
    parity: Literal["none", "even", "odd"] | None = None
    stop_bits: Literal[1, 2] | None = None
    rtscts: bool | None = None
    listen_only: bool = False
    peer: Annotated[str, AfterValidator(lambda text: str(ip_address(text)))] | None = None

    topic: str | None = None
    username: str | None = None
    password_file: SecretFile | None = None
    client_id: str | None = Field(None, min_length=1)
    tls: Tls = Tls()

    @field_validator("driver")
    @classmethod
    def _is_installed(cls, name: str) -> str:
        plugins.load(plugins.DRIVERS, name)
        return name

    @field_validator("options", mode="plain")
    @classmethod
    def _fit_the_driver(cls, table: object, info: ValidationInfo) -> Any:
        if "driver" not in info.data:
            return table
        return plugins.load(plugins.DRIVERS, info.data["driver"]).Options.model_validate(table, context=info.context)

    @field_validator("url")
    @classmethod
    def _is_a_link(cls, url: str, info: ValidationInfo) -> str:
        parts = urlsplit(url)
        if parts.scheme not in (known := _NETWORK_SCHEMES + _OTHER_SCHEMES):
            raise ValueError(f"unknown scheme {parts.scheme!r}{suggest(parts.scheme, known)}")
        if parts.username or parts.password:
            raise ValueError("a URL holds no login; use username and password_file")
        if not url.isprintable():
            raise ValueError(f"{url!r} has a control character")
        has_address = is_host(parts.hostname or "") and (parts.port or "mqtt" in parts.scheme)
        if parts.scheme in _NETWORK_SCHEMES and not has_address:
            raise ValueError(f"write it as {parts.scheme}://HOST:PORT")
        return url if parts.scheme or not info.context else str(info.context["folder"] / url)

    @field_validator("topic")
    @classmethod
    def _is_a_filter(cls, topic: str) -> str:
        levels = topic.split("/")
        for level in levels:
            if re.search(r"[{}+#\0]", level) and level not in ("+", "#") and not PLACEHOLDER.fullmatch(level):
                raise ValueError(f"in {level!r}: a {{name}}, + or # must be a whole topic level")
        names = PLACEHOLDER.findall(topic)
        if not topic or "#" in levels[:-1] or len(names) != len(set(names)):
            raise ValueError("a topic is not empty, has # only at its end, and captures each {name} once")
        return topic

    @model_validator(mode="after")
    def _keys_fit_the_link(self) -> Self:
        if self.is_mqtt and not self.topic:
            raise ValueError("an MQTT device needs a topic")
        if misplaced := self.model_fields_set & (_STREAM_KEYS if self.is_mqtt else _MQTT_KEYS):
            raise ValueError(f"{min(misplaced)} does not apply to {self.url}")
        if self.peer and self.scheme != "listen":
            raise ValueError("peer applies only to listen://")
        if "tls" in self.model_fields_set and self.scheme != "mqtts":
            raise ValueError("tls needs an mqtts:// URL")
        if self.password_file and not self.username:
            raise ValueError("password_file needs username")
        return self

    @model_validator(mode="after")
    def _units_come_before_renaming(self) -> Self:
        for name, channel in self.rename.items():
            if name != channel and channel in getattr(self.options, "units", ()):  # else the unit would be ignored
                raise ValueError(f"options.units: write {name!r}, the name that the device sends, not {channel!r}")
        return self

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme

    @property
    def is_mqtt(self) -> bool:
        return self.scheme in ("mqtt", "mqtts")

    @property
    def broker_address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883)

    @property
    def driver_class(self) -> type[Driver[Any]]:
        driver: type[Driver[Any]] = plugins.load(plugins.DRIVERS, self.driver)
        return driver

    @property
    def line(self) -> Line:
        given = self.model_fields_set & (_STREAM_KEYS - {"listen_only"})
        return replace(self.driver_class.line, **{key: getattr(self, key) for key in given})

    @property
    def charts_device_time(self) -> bool:
        return (self.clock or ("device" if self.is_mqtt else self.driver_class.default_clock)) == "device"

    @property
    def silent_after_ms(self) -> int:
        return self.driver_class.silent_after_ms if self.silent_after is None else self.silent_after

    def make_driver(self) -> Driver[Any]:
        return self.driver_class(self.options, listen_only=self.listen_only, datagrams=self.scheme == "udp")
