"""The Authorization header: from a file, or from a token endpoint."""

import re
from base64 import b64encode
from collections.abc import Callable
from dataclasses import replace
from math import inf
from urllib.parse import quote_plus, urlencode, urlsplit

from msgspec import Struct

from adapter.core.errors import UsageError
from adapter.destinations.http.answer import AttemptFailed, unavailable
from adapter.destinations.http.settings import (
    Auth,
    BasicAuth,
    BearerAuth,
    HttpSettings,
    OAuth2Auth,
    SmartAuth,
    confidential_url,
)
from adapter.destinations.http.smart import assertion_form, signing_key
from adapter.destinations.http.transport import Transport

RENEW_AT = 0.8
"""The share of a token's life after which a new one is fetched."""

_JSON = {"Accept": "application/json"}
_FORM = _JSON | {"Content-Type": "application/x-www-form-urlencoded"}
_TOKEN = re.compile(r"[!-~]+")
_REFUSALS = (400, 401, 403)
"""OAuth 2 refuses a client or a scope with 400 too."""
_OAUTH_ERRORS = ("invalid_client", "invalid_grant", "invalid_request", "invalid_scope", "unauthorized_client")


class _Grant(Struct):
    access_token: str = ""
    expires_in: float | None = None
    error: str = ""


class _SmartConfiguration(Struct):
    token_endpoint: str


class Credentials:
    """Keeps the Authorization header, and renews it when its token is about to expire or has been refused.

    The secret's file is read at each renewal. A bearer token or a password has no expiry, so it is renewed only after a
    401.
    """

    def __init__(self, settings: HttpSettings, transport: Transport, clock: Callable[[], float]) -> None:
        self._auth = settings.auth
        self._base_url = settings.url
        self._scope = settings.scope
        self._transport = transport
        self._clock = clock
        self._headers: dict[str, str] = {}
        self._renew_at = -inf
        match self._auth:  # A secret that cannot be used shows at start-up, not at the first message.
            case BearerAuth() | BasicAuth():
                _from_file(self._auth)
            case OAuth2Auth():
                self._auth.client_secret_file.read()
            case SmartAuth():
                signing_key(self._auth)

    async def headers(self) -> dict[str, str]:
        if self._auth and (now := self._clock()) >= self._renew_at:
            try:
                header, lifetime_s = await self._obtain(self._auth)
            except UsageError as error:
                raise unavailable(f"auth: {error}") from None
            except AttemptFailed as failure:
                raise failure.before_sending("no access token") from None
            self._headers, self._renew_at = {"Authorization": header}, now + RENEW_AT * lifetime_s
        return self._headers

    def expire(self) -> None:
        self._renew_at = -inf

    async def _obtain(self, auth: Auth) -> tuple[str, float]:
        """Get a new header, and the seconds for which it is valid."""
        match auth:
            case BearerAuth() | BasicAuth():
                return _from_file(auth), inf
            case OAuth2Auth(secret_in="body"):
                form = {"client_id": auth.client_id, "client_secret": auth.client_secret_file.read()}
                return await self._request_token(auth.token_url, form, {})
            case OAuth2Auth():
                header = _basic(quote_plus(auth.client_id), quote_plus(auth.client_secret_file.read()))
                return await self._request_token(auth.token_url, {}, {"Authorization": header})
            case SmartAuth():
                url = auth.token_url or await self._discover_token_url()
                return await self._request_token(url, assertion_form(auth, url), {})

    async def _request_token(self, url: str, form: dict[str, str], headers: dict[str, str]) -> tuple[str, float]:
        form = {"grant_type": "client_credentials"} | ({"scope": self._scope} if self._scope else {}) | form
        answer = await self._transport.exchange("POST", url, _FORM | headers, urlencode(form).encode())
        grant = answer.read(_Grant) or _Grant()
        if answer.ok and _TOKEN.fullmatch(grant.access_token):
            return f"Bearer {grant.access_token}", grant.expires_in or inf
        error = f" ({grant.error})" if grant.error in _OAUTH_ERRORS else ""
        outcome = unavailable(f"the token endpoint gave none, with HTTP {answer.status}{error}; check auth").outcome
        wait_ms = answer.retry_after_ms(str(answer.status))
        raise AttemptFailed(replace(outcome, retry_after_ms=wait_ms, login_refused=answer.status in _REFUSALS))

    async def _discover_token_url(self) -> str:
        answer = await self._transport.exchange("GET", f"{self._base_url}/.well-known/smart-configuration", _JSON)
        found = answer.read(_SmartConfiguration)
        if not answer.ok or not found:
            raise unavailable(f"the server has no SMART configuration (HTTP {answer.status}); set auth.token_url")
        try:
            if urlsplit(confidential_url(found.token_endpoint)).scheme in ("https", urlsplit(self._base_url).scheme):
                return found.token_endpoint
        except ValueError:
            pass
        raise unavailable("the server names a token endpoint that is not https://; set auth.token_url")


def _from_file(auth: BearerAuth | BasicAuth) -> str:
    if isinstance(auth, BasicAuth):
        return _basic(auth.username, auth.password_file.read())
    token = re.sub(r"(?i)^bearer +", "", auth.token_file.read())
    if not _TOKEN.fullmatch(token):
        raise UsageError(f"{auth.token_file.path}: must hold the token alone, on one line")
    return f"Bearer {token}"


def _basic(username: str, password: str) -> str:
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()
