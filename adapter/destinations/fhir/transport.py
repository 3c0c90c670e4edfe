"""One HTTP exchange, within limits of time and size. All that a peer or the network can do becomes a Failure."""

import os
import ssl
from collections.abc import Mapping

import aiohttp
from aiohttp.http import HttpProcessingError

from adapter.core.times import SECOND, format_duration
from adapter.destinations.fhir.answers import Answer, Failure, unavailable
from adapter.destinations.fhir.statuses import MAX_ANSWER_BYTES

CONNECT_TIMEOUT_S = 5
"""Short, so that an attempt begun while the server was unreachable does not delay delivery once it is back."""


class Transport:
    def __init__(self, tls: ssl.SSLContext, timeout_ms: int) -> None:
        self._tls = tls
        self._timeout_ms = timeout_ms
        self._session: aiohttp.ClientSession | None = None

    async def exchange(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None, *, status_only: bool = False
    ) -> Answer:
        """POST the body, or GET if there is none."""
        method = "GET" if body is None else "POST"
        try:
            async with self._open().request(method, url, headers=headers, data=body, allow_redirects=False) as response:
                text = "" if status_only else await _read(response.content)
                return Answer(response.status, response.headers, text)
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

    def _explain(self, error: Exception) -> Failure:
        """Never in the exception's own words: they may quote the URL, and so a patient's id."""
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


async def _read(stream: aiohttp.StreamReader) -> str:
    body = bytearray()
    async for chunk in stream.iter_any():
        body += chunk
        if len(body) > MAX_ANSWER_BYTES:
            raise unavailable(f"the answer is longer than {MAX_ANSWER_BYTES} bytes", may_be_stored=True)
    return body.decode("utf-8-sig", errors="replace")
