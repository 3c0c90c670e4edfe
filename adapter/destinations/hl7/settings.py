"""A destination that takes HL7 v2 over MLLP."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from adapter.core.errors import suggest
from adapter.core.settings import Timeout
from adapter.core.times import MINUTE, SECOND
from adapter.delivery.settings import Destination, Detail
from adapter.destinations.hl7.field_settings import FieldTemplate, check_fields_exist, parse_fields
from adapter.hl7.syntax import timestamp

CODECS = {"UNICODE UTF-8": "utf-8", "ASCII": "ascii"} | {f"8859/{n}": f"iso8859-{n}" for n in (*range(1, 10), 15)}
"""Python's name for each MSH-18. In all of them a byte below 128 is that ASCII character and nothing else."""

ACK_REQUESTS = {"original": ("", ""), "commit": ("AL", "NE"), "application": ("NE", "AL"), "both": ("AL", "AL")}
"""MSH-15 and MSH-16 for each `ack_mode`."""

NAME_LENGTH = 20
"""The most characters that HL7 allows in the name of an application, a facility or an authority."""
ACK_LIMIT = 64 * 1024
VITALS_ONLY = ("OBR", "NTE", "OBX")
"""The segments whose `fields` do not apply to events, which they would make look like vitals."""
REFUSALS = ("AE", "AR", "CE", "CR")


def _charset(spelling: str) -> str:
    with suppress(LookupError):
        codec = CODECS.get(spelling.upper()) or codecs.lookup(spelling).name
        return {codec: name for name, codec in CODECS.items()}[codec]
    raise ValueError(f"{spelling!r} is not one of {', '.join(CODECS)}")


def _designator(text: str) -> str:
    if text.count("^") > 2:
        raise ValueError(f"{text!r} has too many parts; write name or name^id^id-type")
    return text


Designator = Annotated[str, AfterValidator(_designator)]
"""HL7's HD type: `name`, or `name^id^id-type`."""


class Hl7Settings(Destination):
    format: Literal["hl7-pcd", "hl7-oru"]
    fallback_url: str | None = None
    version: Annotated[Literal["2.3", "2.3.1", "2.4", "2.5", "2.5.1", "2.6"], BeforeValidator(str)] = "2.6"
    charset: Annotated[str, AfterValidator(_charset)] = "UNICODE UTF-8"

    sending_application: Designator = Field("vitalgate", min_length=1)
    sending_facility: Designator | None = None
    receiving_application: Designator = ""
    receiving_facility: Designator = ""
    vitals_profile: str = "IHE_PCD_001^IHE PCD^1.3.6.1.4.1.19376.1.6.1.1.1^ISO"
    alert_profile: str = "IHE_PCD_ACM_001^IHE PCD^1.3.6.1.4.1.19376.1.6.1.4.1^ISO"

    assigning_authority: Designator | None = None
    patient_details: frozenset[Detail] = frozenset()
    result_status: Literal["R", "P", "F"] = "R"
    blood_pressure: Literal["separate", "combined"] = "separate"
    time_precision: Literal["minute", "second", "millisecond"] | None = None
    time_offset: bool = True
    obx_time: Literal["always", "episodic"] = "always"
    fields: dict[str, str] = Field(default_factory=dict)
    event_fields: dict[str, str] = Field(default_factory=dict)

    ack_mode: Literal["original", "commit", "application", "both"] | None = None
    settled_by: Literal["any", "application"] = "any"
    trust_ack_without_id: bool = False
    connect_timeout: Timeout = 5 * SECOND
    connect_per_message: bool = False

    @property
    def is_pcd(self) -> bool:
        return self.format == "hl7-pcd"

    @property
    def is_encrypted(self) -> bool:
        return urlsplit(self.url).scheme == "mllps"

    @property
    def address(self) -> tuple[str, int]:
        return _address(self.url)

    @property
    def addresses(self) -> list[tuple[str, int]]:
        """The engine's address, and then its standby's if it has one."""
        return [_address(url) for url in (self.url, self.fallback_url) if url]

    @property
    def has_obx_18(self) -> bool:
        return self.version not in ("2.3", "2.3.1")

    @property
    def vitals_templates(self) -> list[FieldTemplate]:
        return parse_fields(self.fields)

    @property
    def event_templates(self) -> list[FieldTemplate]:
        shared = {key: text for key, text in self.fields.items() if not key.startswith(VITALS_ONLY)}
        return parse_fields(shared | self.event_fields, for_events=True)

    @property
    def codec(self) -> str:
        return CODECS[self.charset]

    @property
    def ack_request(self) -> tuple[str, str]:
        """MSH-15 and MSH-16."""
        pcd_mode = "both" if self.settled_by == "application" else "commit"
        return ACK_REQUESTS[self.ack_mode or (pcd_mode if self.is_pcd else "original")]

    def timestamp(self, time_ms: int, *, precise: bool = False) -> str:
        """A time as this destination wants it. Finer parts are cut off, since rounding could put it in the future."""
        full = timestamp(time_ms, self.timezone)
        local, offset = full[:-5], full[-5:]
        if self.time_precision and not precise:
            length = {"minute": 12, "second": 14, "millisecond": 18}[self.time_precision]
            local = f"{local}.000"[:length]
        return local + offset if self.time_offset else local

    def advice(self, facility: str) -> Iterator[tuple[str, str]]:
        for key in ("sending_application", "sending_facility", "receiving_application", "receiving_facility"):
            yield from _long_name(key, getattr(self, key), facility)
        yield from _long_name("assigning_authority", self.assigning_authority, facility)
        if not self.time_offset and self.timezone.utcoffset(None) is None:
            yield "time_offset", "without an offset, the hour that repeats when clocks go back is charted twice"
        intervals = [self.filters_for(channel).min_interval_ms for channel in ("", *self.gate)]
        if self.time_precision == "minute" and min(intervals) < MINUTE:
            yield "time_precision", 'several values will share one minute; set min_interval = "60s"'

    @field_validator("fields", "event_fields", mode="before")
    @classmethod
    def _has_quoted_keys(cls, table: object) -> object:
        for key, value in table.items() if isinstance(table, dict) else ():
            if isinstance(value, dict):  # TOML reads an unquoted PV1-3.1 as a table within a table
                raise ValueError(f'write a key with a dot in quotes: "{key}.{next(iter(value), 1)}"')
        return table

    @field_validator("fields", "event_fields")
    @classmethod
    def _are_templates(cls, table: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        parse_fields(table, for_events=info.field_name == "event_fields")
        if table and "version" in info.data:
            check_fields_exist(table, info.data["version"])
        return table

    @field_validator("url", "fallback_url")
    @classmethod
    def _is_mllp(cls, url: str) -> str:
        _address(url)
        return url

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.is_pcd and self.version != "2.6":
            raise ValueError(f'hl7-pcd is always version 2.6; for {self.version} write format = "hl7-oru"')
        if not self.is_pcd and self.model_fields_set & {"vitals_profile", "alert_profile"}:
            raise ValueError("vitals_profile and alert_profile fill MSH-21, which only hl7-pcd sends")
        if self.tls.model_fields_set and not self.is_encrypted:
            raise ValueError("tls is set, but mllp:// is not encrypted; write mllps://")
        if self.fallback_url and urlsplit(self.fallback_url).scheme != urlsplit(self.url).scheme:
            raise ValueError("fallback_url and url must both be mllp://, or both mllps://")
        if self.fallback_url and self.addresses[0] == self.addresses[1]:
            raise ValueError("fallback_url is the same as url")
        if self.settled_by == "application" and self.ack_mode == "commit":
            raise ValueError('settled_by = "application" waits for an ACK that ack_mode = "commit" does not ask for')
        if self.ack_mode == "both" and self.settled_by == "any" and self.connect_per_message:
            raise ValueError('connect_per_message would hang up before the second ACK; set settled_by = "application"')
        for code in self.retry.codes:
            if code not in REFUSALS:
                raise ValueError(f"retry.codes: {code!r} is not one of {', '.join(REFUSALS)}{suggest(code, REFUSALS)}")
        return self


def _long_name(key: str, designator: str | None, facility: str) -> Iterator[tuple[str, str]]:
    name = facility if designator is None else designator.partition("^")[0]
    if len(name) > NAME_LENGTH:
        limit = f"{name!r} is longer than the {NAME_LENGTH} characters that HL7 allows"
        yield key, f'{limit}; if the receiver refuses it, write its short code, such as {key} = "GENERAL"'


def _address(url: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(url)
        has_more = parts.username or parts.path.strip("/") or parts.query
        if parts.scheme in ("mllp", "mllps") and parts.hostname and parts.port and not has_more:
            parts.hostname.encode("idna")  # as the resolver will, which refuses an empty or overlong label
            return parts.hostname, parts.port
    raise ValueError('write "mllp://HOST:PORT", or "mllps://HOST:PORT" for TLS')
