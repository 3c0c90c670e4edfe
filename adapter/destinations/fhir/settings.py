"""A destination that takes FHIR R4 over HTTP, and the ways of signing in to it."""

import re
from ipaddress import ip_address
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from adapter.core.settings import SecretFile, Section, Tls
from adapter.delivery.settings import Destination


def is_uri(text: str) -> bool:
    return bool(re.fullmatch(r"[a-z][a-z0-9+.-]*:[!-~]+", text))


def _http_url(url: str) -> str:
    """The complaints never repeat the URL, which may hold a password."""
    parts = urlsplit(url)
    has_host = re.fullmatch(r"([^.]{1,63}\.)*[^.]{1,63}\.?", parts.hostname or "")
    if parts.scheme not in ("http", "https") or not has_host or parts.port == 0 or re.search(r"[^!-~]", url):
        raise ValueError('write a URL such as "https://fhir.example/r4"')
    if parts.username is not None:
        raise ValueError("a URL may not hold a user or password; use the auth table")
    return url


def confidential_url(url: str) -> str:
    """The URL, if credentials sent there stay out of others' sight. Raises ValueError otherwise."""
    parts = urlsplit(_http_url(url))
    if parts.scheme != "https" and not _is_loopback(parts.hostname or ""):
        raise ValueError("credentials go over https:// only, unless the server is on this machine")
    return url


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Name = Annotated[str, Field(min_length=1)]
TokenUrl = Annotated[str, AfterValidator(confidential_url)]


class BearerAuth(Section):
    type: Literal["bearer"]
    token_file: SecretFile


class BasicAuth(Section):
    type: Literal["basic"]
    username: Name
    password_file: SecretFile

    @field_validator("username")
    @classmethod
    def _has_no_colon(cls, username: str) -> str:
        if ":" in username:
            raise ValueError("basic authentication allows no colon in a user name")
        return username


class OAuth2Auth(Section):
    """The client-credentials grant, with a shared secret."""

    type: Literal["oauth2"]
    token_url: TokenUrl
    client_id: Name
    client_secret_file: SecretFile
    secret_in: Literal["header", "body"] = "header"
    scope: str = ""


class SmartAuth(Section):
    """SMART Backend Services. The kind of key decides between RS384 and ES384."""

    type: Literal["smart"]
    token_url: TokenUrl | None = None
    client_id: Name
    key_file: SecretFile
    key_id: Name
    scope: str = "system/Observation.cus system/Patient.rs"


Auth = Annotated[BearerAuth | BasicAuth | OAuth2Auth | SmartAuth, Field(discriminator="type")]


class FhirSettings(Destination):
    format: Literal["fhir"]
    unassigned: Literal["send", "hold", "drop"] = "hold"
    patient_system: str
    patient_reference: Literal["search", "logical"] = "search"
    status: Literal["preliminary", "final"] = "preliminary"
    max_entries: int = Field(100, ge=1)
    auth: Auth | None = None

    @field_validator("url")
    @classmethod
    def _is_base_url(cls, url: str) -> str:
        if re.search("[?#]", _http_url(url)):
            raise ValueError("write the server's base URL, with no ? or #")
        return url.rstrip("/")

    @field_validator("auth", mode="before")
    @classmethod
    def _has_type(cls, table: object) -> object:
        if isinstance(table, dict) and "type" not in table:
            raise ValueError('needs a type: "bearer", "basic", "oauth2" or "smart"')
        return table

    @field_validator("patient_system")
    @classmethod
    def _is_uri(cls, system: str) -> str:
        if not is_uri(system):
            raise ValueError(f'{system!r} is not a URI; write one such as "urn:oid:2.999.1"')
        return system

    @model_validator(mode="after")
    def _is_as_secure_as_it_looks(self) -> Self:
        if self.auth:
            confidential_url(self.url)
        if self.tls != Tls() and urlsplit(self.url).scheme != "https":
            raise ValueError("tls is set, so url must begin with https://")
        return self
