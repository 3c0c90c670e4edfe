"""Access control for the status page, and the headers that limit what a browser may do with it."""

import logging
import math
from base64 import b64encode
from collections.abc import Callable
from hashlib import sha256
from hmac import compare_digest

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from adapter.core.sockets import is_loopback
from adapter.core.times import MINUTE, SECOND

log = logging.getLogger(__name__)

USER = "vitalgate"
MOST_WRONG_PASSWORDS = 10
"""From one address in one minute."""
_MOST_ADDRESSES = 100
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Server": "vitalgate",
}


class WrongPasswords:
    """Counts each address's wrong passwords, a minute at a time.

    The same one counts once, so a screen that still has the old password locks nobody out.
    """

    def __init__(self, monotonic_ms: Callable[[], int]) -> None:
        self._monotonic_ms = monotonic_ms
        self._tried: dict[str, set[bytes]] = {}
        self._until_ms = 0

    def wait_s(self, address: str) -> int:
        """How long the address must wait before it may log in; 0 if it may now."""
        left_ms = self._until_ms - self._monotonic_ms()
        if left_ms <= 0:
            self._tried.clear()
        is_over_limit = len(self._tried.get(self._key(address), ())) >= MOST_WRONG_PASSWORDS
        return math.ceil(left_ms / SECOND) if is_over_limit else 0

    def add(self, address: str, login: bytes) -> None:
        if not self._tried:
            self._until_ms = self._monotonic_ms() + MINUTE
        tried = self._tried.setdefault(self._key(address), set())
        tried.add(login)
        if len(tried) == MOST_WRONG_PASSWORDS:
            log.warning("status page: too many wrong passwords from %s, which must wait up to a minute", address)

    def _key(self, address: str) -> str:
        """Once many addresses have tried, all further ones share one count."""
        return address if address in self._tried or len(self._tried) < _MOST_ADDRESSES else ""


def password_guard(password: str, monotonic_ms: Callable[[], int]) -> Middleware:
    wrong = WrongPasswords(monotonic_ms)
    wanted = sha256(b64encode(f"{USER}:{password}".encode())).digest()  # digests, so that no length shows either

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, login = request.headers.get("Authorization", "").partition(" ")
        address, given = request.remote or "", sha256(login.encode(errors="replace")).digest()
        if wait_s := wrong.wait_s(address):  # the right password too, or the answer would tell it from a wrong one
            text = f"Too many wrong passwords. Try again in {wait_s} s.\n"
            raise web.HTTPTooManyRequests(headers={"Retry-After": str(wait_s)}, text=text)
        if scheme.lower() != "basic" or not compare_digest(given, wanted):
            if login:
                wrong.add(address, given)
            challenge = {"WWW-Authenticate": 'Basic realm="vitalgate", charset="UTF-8"'}
            raise web.HTTPUnauthorized(headers=challenge, text=f"Log in as {USER}, with the page's password.\n")
        return await handler(request)

    return guard


@web.middleware
async def host_guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse other host names, or a site open in a local browser could point its name here and read the page."""
    try:
        host = request.url.host or ""
    except ValueError:
        host = ""
    if not is_loopback(host):
        raise web.HTTPForbidden(text="Open this page as localhost or 127.0.0.1, or set web.password_file.\n")
    return await handler(request)


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
