"""Access control for the status page, and the headers that limit what a browser may do with it."""

from base64 import b64encode
from hashlib import sha256
from hmac import compare_digest

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from adapter.core.sockets import is_loopback

USER = "vitalgate"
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


def password_guard(password: str) -> Middleware:
    wanted = sha256(b64encode(f"{USER}:{password}".encode())).digest()  # digests, so that no length shows either

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, login = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "basic" or not compare_digest(sha256(login.encode(errors="replace")).digest(), wanted):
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
