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
from adapter.core.model import PatientCheck, PatientFrom
from adapter.core.settings import Duration, SecretFile, Section, Tls, Zone, is_host
from adapter.driver import Driver, Line
from adapter.links.placeholders import DEVICE_PLACEHOLDER, PLACEHOLDER
from adapter.links.schemes import SCHEMES, SERIAL_KEYS, Scheme

_LINK_KEYS = frozenset().union(*(scheme.keys for scheme in SCHEMES.values()))


class Device(Section):
    driver: str
    url: str = Field(min_length=1)
    bed: Annotated[str, AfterValidator(normal_bed)] = ""
    patient_from: PatientFrom = "bed"
    patient_check: PatientCheck = "known"
    options: SerializeAsAny[Section] = Field(default={}, validate_default=True)
    rename: dict[str, str] = Field(default_factory=dict)
    clock: Literal["device", "gateway"] | None = None
    timezone: Zone | None = None
    silent_after: Duration | None = None
    serial_number: str | None = None
    eui64: str | None = Field(None, pattern=r"^[0-9A-Fa-f]{16}$")

    baud: int | None = Field(None, gt=0)
    bits: Literal[7, 8] | None = None
    parity: Literal["none", "even", "odd"] | None = None
    stop_bits: Literal[1, 2] | None = None
    rtscts: bool | None = None
    listen_only: bool = False
    peer: Annotated[str, AfterValidator(lambda text: str(ip_address(text)))] | None = None
    max_connections: int = Field(64, ge=1, le=500)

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
        if parts.scheme not in SCHEMES:
            raise ValueError(f"unknown scheme {parts.scheme!r}{suggest(parts.scheme, SCHEMES)}")
        if parts.username or parts.password:
            raise ValueError("a URL holds no login; use username and password_file")
        if not url.isprintable():
            raise ValueError(f"{url!r} has a control character")
        scheme = SCHEMES[parts.scheme]
        if scheme.is_network and not (is_host(parts.hostname or "") and (parts.port or scheme.default_port)):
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
    def _has_a_patient(self) -> Self:
        if self.patient_from == "bed" and not self.bed:
            raise ValueError('bed is required, unless patient_from is "reading" or "association"')
        return self

    @model_validator(mode="after")
    def _keys_fit_the_link(self) -> Self:
        if "topic" in self.scheme_traits.keys and not self.topic:
            raise ValueError("an MQTT device needs a topic")
        if (only := self.scheme_traits.only_driver) not in (None, self.driver):
            raise ValueError(f"{self.scheme}:// is only for the driver {only!r}")
        if misplaced := self.model_fields_set & _LINK_KEYS - self.scheme_traits.keys:
            key = min(misplaced)
            fitting = [f"{name}://" for name, scheme in SCHEMES.items() if key in scheme.keys]
            hint = f"; it needs {' or '.join(fitting)}" if len(fitting) <= 2 else ""
            raise ValueError(f"{key} does not apply to {self.url}{hint}")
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
    def scheme_traits(self) -> Scheme:
        return SCHEMES[self.scheme]

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or self.scheme_traits.default_port or 0

    @property
    def driver_class(self) -> type[Driver[Any]]:
        driver: type[Driver[Any]] = plugins.load(plugins.DRIVERS, self.driver)
        return driver

    @property
    def line(self) -> Line:
        given = self.model_fields_set & SERIAL_KEYS
        return replace(self.driver_class.line, **{key: getattr(self, key) for key in given})

    @property
    def charts_device_time(self) -> bool:
        return (self.clock or self.scheme_traits.default_clock or self.driver_class.default_clock) == "device"

    @property
    def silent_after_ms(self) -> int:
        if self.silent_after is not None:
            return self.silent_after
        return 0 if self.patient_from == "reading" else self.driver_class.silent_after_ms  # it rests between rounds

    def make_driver(self) -> Driver[Any]:
        datagrams = self.scheme_traits.unit == "datagrams"
        driver = self.driver_class(self.options, listen_only=self.listen_only, datagrams=datagrams)
        driver.patient_from = self.patient_from
        return driver

    def check_name(self, name: str) -> None:
        """Raise ValueError unless the placeholders in the entry's name and bed can be filled, and tell beds apart."""
        fillable = {*PLACEHOLDER.findall(self.topic or ""), *[DEVICE_PLACEHOLDER] * self.scheme_traits.many_devices}
        in_name, in_bed = set(PLACEHOLDER.findall(name)), set(PLACEHOLDER.findall(self.bed))
        if unknown := (in_name | in_bed) - fillable:
            why = "is not a level of its topic" if self.topic else f"cannot be filled on {self.url}"
            raise ValueError(f"devices.{name}: {{{min(unknown)}}} {why}")
        if missing := in_bed - in_name:
            raise ValueError(f"devices.{name}: the name needs {{{min(missing)}}} too, or beds would share a device")
        if "max_connections" in self.model_fields_set and not in_name:
            raise ValueError(f"devices.{name}: max_connections needs {{device}} in the name, as one device has one")
