"""Posts each message to a URL."""

import asyncio
import time

from adapter.core.times import SECOND
from adapter.delivery.contract import Outcome, Sender, Verdict
from adapter.destinations.connect_errors import why_no_connection
from adapter.destinations.http.answer import MAX_REASON_LENGTH, AttemptFailed
from adapter.destinations.http.client import HttpClient
from adapter.destinations.http.transport import CONNECT_TIMEOUT_S
from adapter.destinations.json.settings import JsonSettings


class WebhookSender(Sender):
    def __init__(self, settings: JsonSettings) -> None:
        self._settings = settings
        self._tls = settings.tls.client_context() if settings.uses_tls else None
        self._http = HttpClient(settings, time.monotonic)
        self._reachable = False

    async def connect(self) -> Outcome | None:
        """Get a token, and see that the server takes a connection. Any request at all might set the webhook off."""
        address = self._settings.address
        try:
            await self._http.credentials.headers()
            if not self._reachable:
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    _, writer = await asyncio.open_connection(*address, ssl=self._tls)
                writer.transport.abort()
        except AttemptFailed as failure:
            return failure.outcome
        except OSError as error:
            cause = why_no_connection(error, address, CONNECT_TIMEOUT_S * SECOND, self._settings.uses_tls)
            return Outcome(Verdict.UNAVAILABLE, cause, may_be_stored=False)
        self._reachable = True
        return None

    async def send(self, message_id: str, payload: bytes) -> Outcome:
        headers = {"Content-Type": "application/json", "Idempotency-Key": message_id}
        try:
            answer = await self._http.request(
                "POST", self._settings.url, headers, payload, max_bytes=MAX_REASON_LENGTH, truncate=True
            )
        except AttemptFailed as failure:
            self._reachable = False
            return failure.outcome
        return answer.outcome(answer.text)

    async def close(self) -> None:
        self._reachable = False
        await self._http.close()
