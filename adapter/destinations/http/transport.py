"""One HTTP exchange, within limits of time and size. Any fault of the server or the network raises AttemptFailed."""

import os
import ssl
from collections.abc import Mapping

import aiohttp
from aiohttp.http import HttpProcessingError

from adapter.core.times import SECOND, format_duration
from adapter.destinations.http.answer import MAX_ANSWER_BYTES, Answer, AttemptFailed, unavailable

CONNECT_TIMEOUT_S = 5
"""Short, so that an attempt begun while the server was unreachable does not delay delivery once it is back."""


class Transport:
    def __init__(self, tls: ssl.SSLContext, timeout_ms: int) -> None:
        self._tls = tls
        self._timeout_ms = timeout_ms
        self._session: aiohttp.ClientSession | None = None

    async def exchange(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        max_bytes: int = MAX_ANSWER_BYTES,
        truncate: bool = False,
    ) -> Answer:
        """Send a request and read its answer. One over `max_bytes` is a failure, or with `truncate` is cut there."""
        try:
            async with self._open().request(method, url, headers=headers, data=body, allow_redirects=False) as response:
                return Answer(response.status, response.headers, await _read(response.content, max_bytes, truncate))
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            raise self._explain(error) from None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls),
            timeout=aiohttp.ClientTimeout(total=self._timeout_ms / SECOND, sock_connect=CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "vitalgate"},
        )
        return self._session

    def _explain(self, error: Exception) -> AttemptFailed:
        """Describe the error in our own words. The exception's may quote the URL, and so a patient's id."""
        match error:
            case aiohttp.ClientConnectorCertificateError():
                detail = getattr(error.certificate_error, "verify_message", "unknown reason")
                return unavailable(f"the server's certificate is not trusted ({detail}); check tls.ca_file")
            case aiohttp.ClientSSLError():
                return unavailable("the TLS handshake failed; check url and tls")
            case aiohttp.ClientConnectorDNSError() | aiohttp.InvalidURL():
                return unavailable("the server's name cannot be resolved")
            case aiohttp.ClientConnectorError():
                return unavailable(f"cannot connect: {os.strerror(error.errno) if error.errno else 'no way through'}")
            case aiohttp.ConnectionTimeoutError():
                return unavailable(f"cannot connect within {CONNECT_TIMEOUT_S} s")
            case TimeoutError():
                return unavailable(f"no answer within {format_duration(self._timeout_ms)}", may_be_stored=True)
            case aiohttp.ClientResponseError():
                return unavailable("the answer is not HTTP; check url", may_be_stored=True)
            case _:
                return unavailable("the connection ended without a complete answer", may_be_stored=True)


async def _read(stream: aiohttp.StreamReader, max_bytes: int, truncate: bool) -> str:
    body = bytearray()
    while len(body) <= max_bytes and (chunk := await stream.readany()):
        body += chunk
    if len(body) > max_bytes and not truncate:
        raise unavailable(f"the answer is longer than {max_bytes} bytes", may_be_stored=True)
    return body[:max_bytes].decode("utf-8-sig", errors="replace")
