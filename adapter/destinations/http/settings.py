"""The settings of a destination that is reached over HTTP: its URL, and the ways of signing in to it."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from adapter.core.settings import SecretFile, Section, Tls
from adapter.core.sockets import is_loopback
from adapter.delivery.settings import Destination


def http_url(url: str) -> str:
    """The URL, if it is a valid one for HTTP. The ValueError never repeats the URL, which may hold a password."""
    parts = urlsplit(url)
    has_host = re.fullmatch(r"([^.]{1,63}\.)*[^.]{1,63}\.?", parts.hostname or "")
    if parts.scheme not in ("http", "https") or not has_host or parts.port == 0 or re.search(r"[^!-~]", url):
        raise ValueError('write a URL such as "https://server.example/path"')
    if parts.username is not None:
        raise ValueError("a URL may not hold a user or password; use the auth table")
    return url


def confidential_url(url: str) -> str:
    """The URL, if nobody on the network can read credentials that are sent to it. Raises ValueError otherwise."""
    parts = urlsplit(http_url(url))
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("credentials go over https:// only, unless the server is on this machine")
    return url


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
    scope: str = ""


Auth = Annotated[BearerAuth | BasicAuth | OAuth2Auth | SmartAuth, Field(discriminator="type")]


class HttpSettings(Destination):
    auth: Auth | None = None

    @field_validator("auth", mode="before")
    @classmethod
    def _has_type(cls, table: object) -> object:
        if isinstance(table, dict) and "type" not in table:
            raise ValueError('needs a type: "bearer", "basic", "oauth2" or "smart"')
        return table

    @model_validator(mode="after")
    def _security_fits_the_url(self) -> Self:
        if self.auth:
            confidential_url(self.url)
        if self.tls != Tls() and not self.uses_tls:
            raise ValueError(f"tls is set, so url must begin with {self.scheme}s://")
        return self

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme

    @property
    def uses_tls(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def scope(self) -> str:
        """The scope to ask a token endpoint for; empty for none."""
        return self.auth.scope if isinstance(self.auth, OAuth2Auth | SmartAuth) else ""
