"""An HTTP client that signs in to one destination."""

from collections.abc import Callable, Mapping
from http import HTTPStatus

from adapter.destinations.http.answer import MAX_ANSWER_BYTES, Answer
from adapter.destinations.http.auth import Credentials
from adapter.destinations.http.settings import HttpSettings
from adapter.destinations.http.transport import Transport


class HttpClient:
    def __init__(self, settings: HttpSettings, clock: Callable[[], float]) -> None:
        """Raises UsageError if a secret or a certificate cannot be used. `clock` gives monotonic seconds."""
        self._has_auth = settings.auth is not None
        self._transport = Transport(settings.tls.client_context(), settings.ack_timeout)
        self.credentials = Credentials(settings, self._transport, clock)

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        max_bytes: int = MAX_ANSWER_BYTES,
        truncate: bool = False,
    ) -> Answer:
        """Make one request, and after a 401 repeat it once with renewed credentials. Raises AttemptFailed."""

        async def exchange() -> Answer:
            signed = {**headers, **await self.credentials.headers()}
            return await self._transport.exchange(method, url, signed, body, max_bytes=max_bytes, truncate=truncate)

        answer = await exchange()
        if answer.status == HTTPStatus.UNAUTHORIZED and self._has_auth:
            self.credentials.expire()
            return await exchange()
        return answer

    async def close(self) -> None:
        await self._transport.close()
