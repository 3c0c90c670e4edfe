"""One connection to an SDC provider. Each read gives one of its reports as JSON, for the `sdc` driver.

Three habits of the library are kept from showing. It does not reconnect, so a lost subscription is raised as an
OSError, and the reader opens a new connection. It keeps a dead provider's values valid, so values are copied only when
the provider sends them. Its default dispatcher has a thread that never ends and keeps each consumer alive, so reports
are handled on the thread that receives them.
"""

import gc
import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import Any

import msgspec
from sdc11073 import observableproperties
from sdc11073.certloader import SSLContextContainer
from sdc11073.consumer.consumerimpl import SdcConsumer, default_components_factory
from sdc11073.definitions_sdc import SdcV1Definitions
from sdc11073.dispatch import RequestDispatcher
from sdc11073.mdib import ConsumerMdib

from adapter.links.settings import Device
from adapter.links.stream.sdc import reports
from adapter.links.stream.sdc.body import ENCODING
from adapter.links.stream.sdc.listener import ReportListener
from adapter.links.stream.sdc.requirements import tls_contexts

_TIMEOUT_S = 3
_RENEW_S = 2
_MOST_WAITING = 2000

# The library logs whole messages, which name the patient.
logging.getLogger("sdc").propagate = False
logging.getLogger("sdc").addHandler(logging.NullHandler())


class SdcConnection:
    def __init__(self, device: Device, read_timeout_s: float) -> None:
        self._read_timeout_s = read_timeout_s
        self._waiting: Queue[bytes] = Queue(_MOST_WAITING)
        self._failure = ""
        contexts = tls_contexts(device)
        own_host = _own_host_towards(device, contexts and contexts[0])
        components = default_components_factory()
        components.action_dispatcher_class = RequestDispatcher
        self._mdib: Any = None
        self._consumer: Any = SdcConsumer(
            device.url,
            SdcV1Definitions,
            contexts and SSLContextContainer(*contexts),
            components=components,
            socket_timeout=_TIMEOUT_S,
            force_ssl_connect=contexts is not None,
        )
        self.listener = ReportListener(own_host, contexts and contexts[1], self._fail)
        try:
            self._subscribe()
        except Exception as error:  # the library raises many kinds, and their text may quote a message
            cause = type(error).__name__
        else:
            return
        self.close()
        raise ConnectionError(f"the provider did not answer as one ({cause}); check its id in the url, and tls")

    def _subscribe(self) -> None:
        self._consumer.set_used_compression(ENCODING)
        self._consumer.start_all(fixed_renew_interval=_RENEW_S, shared_http_server=self.listener)
        mdib = self._mdib = ConsumerMdib(self._consumer)
        mdib.init_mdib()
        with mdib.mdib_lock:  # so that no change falls between the first report and the callbacks
            self._put(lambda: reports.loaded(mdib))
            observableproperties.strongbind(
                mdib,
                metrics_by_handle=lambda states: self._put(lambda: reports.changed(mdib, metrics=states.values())),
                waveform_by_handle=lambda states: self._put(lambda: reports.changed(mdib, waves=states.values())),
                alert_by_handle=lambda _: self._put(lambda: reports.alerts(mdib)),
                context_by_handle=lambda _: self._put(lambda: reports.alerts(mdib)),
            )
            observableproperties.strongbind(
                self._consumer, description_modification_report=lambda _: self._put(lambda: reports.loaded(mdib))
            )

    def _put(self, make_report: Callable[[], reports.Json]) -> None:
        """Queue a report, on one of the library's threads. After a failure none is kept, since one would be missing."""
        try:
            with self._mdib.mdib_lock:
                if not self._failure:
                    self._waiting.put_nowait(msgspec.json.encode(make_report()))
        except Full:
            self._fail("the provider sends faster than its reports can be stored")
        except Exception as error:
            self._fail(f"a report could not be read ({type(error).__name__})")

    def _fail(self, cause: str) -> None:
        self._failure = self._failure or cause

    def read(self) -> bytes:
        with suppress(Empty):
            return self._waiting.get(timeout=self._read_timeout_s)
        if self._failure:
            raise ConnectionError(self._failure)
        if not self._consumer.is_connected:
            raise ConnectionError("the subscription has ended: the provider is gone, or cannot connect back")
        if not self._mdib.is_initialized:
            raise ConnectionError("the provider has restarted")
        return b""

    def write(self, data: bytes) -> None:
        """Do nothing: a consumer that only listens has nothing to send."""

    def close(self) -> None:
        self._failure = "closed"
        consumer, self._consumer, self._mdib = self._consumer, None, None
        with suppress(Exception):  # a provider that is gone cannot be told
            consumer.subscription_mgr.unsubscribe_all()
        self.listener.close()
        consumer.stop_all(unsubscribe=False)
        del consumer
        gc.collect()  # its XML schemas take megabytes, of which Python's own schedule of collections knows nothing


def _own_host_towards(device: Device, context: ssl.SSLContext | None) -> str:
    """Our address as the device sees it. One that is away gives the system's own error, before a consumer is made."""
    with socket.create_connection(device.address, _TIMEOUT_S) as connection:
        host: str = connection.getsockname()[0]
        if context:
            context.wrap_socket(connection).close()
    return host
