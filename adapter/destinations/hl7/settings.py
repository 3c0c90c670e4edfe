"""A destination that takes HL7 v2 over MLLP."""

import codecs
from contextlib import suppress
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from adapter.core.errors import suggest
from adapter.core.settings import Timeout
from adapter.core.times import SECOND
from adapter.delivery.settings import Destination

CODECS = {"UNICODE UTF-8": "utf-8", "ASCII": "ascii"} | {f"8859/{n}": f"iso8859-{n}" for n in (*range(1, 10), 15)}
"""Python's name for each MSH-18. In all of them a byte below 128 is that ASCII character and nothing else."""

ACK_REQUESTS = {"original": ("", ""), "commit": ("AL", "NE"), "application": ("NE", "AL"), "both": ("AL", "AL")}
"""MSH-15 and MSH-16 for each `ack_mode`."""

ACK_LIMIT = 64 * 1024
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
Detail = Literal["other_ids", "name", "birth_date", "sex", "visit", "account"]


class Hl7Settings(Destination):
    format: Literal["hl7-pcd", "hl7-oru"]
    version: Annotated[Literal["2.3", "2.5.1", "2.6"], BeforeValidator(str)] = "2.6"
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
    def codec(self) -> str:
        return CODECS[self.charset]

    @property
    def ack_request(self) -> tuple[str, str]:
        """MSH-15 and MSH-16."""
        pcd_mode = "both" if self.settled_by == "application" else "commit"
        return ACK_REQUESTS[self.ack_mode or (pcd_mode if self.is_pcd else "original")]

    @field_validator("url")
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
        if self.settled_by == "application" and self.ack_mode == "commit":
            raise ValueError('settled_by = "application" waits for an ACK that ack_mode = "commit" does not ask for')
        if self.ack_mode == "both" and self.settled_by == "any" and self.connect_per_message:
            raise ValueError('connect_per_message would hang up before the second ACK; set settled_by = "application"')
        for code in self.retry.codes:
            if code not in REFUSALS:
                raise ValueError(f"retry.codes: {code!r} is not one of {', '.join(REFUSALS)}{suggest(code, REFUSALS)}")
        return self


def _address(url: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(url)
        has_more = parts.username or parts.path.strip("/") or parts.query
        if parts.scheme in ("mllp", "mllps") and parts.hostname and parts.port and not has_more:
            parts.hostname.encode("idna")  # as the resolver will, which refuses an empty or overlong label
            return parts.hostname, parts.port
    raise ValueError('write "mllp://HOST:PORT", or "mllps://HOST:PORT" for TLS')
