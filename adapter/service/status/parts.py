"""The parts of the daemon that the status report reads. The daemon imports the report, and so cannot be named here."""

from typing import Protocol

from adapter.core.clock import BoxClock
from adapter.patients.listener import AdtListener
from adapter.pipeline.pipeline import Pipeline
from adapter.service.consumers import Consumers
from adapter.service.housekeeping import Housekeeper
from adapter.service.inputs import Inputs
from adapter.service.site import Site
from adapter.store.database import Store
from adapter.store.outbox import Outbox


class DaemonParts(Protocol):
    site: Site
    store: Store
    clock: BoxClock
    outbox: Outbox
    pipeline: Pipeline
    inputs: Inputs
    consumers: Consumers
    housekeeper: Housekeeper
    adt: AdtListener | None
    reload_error: str

    @property
    def is_started(self) -> bool: ...

    @property
    def web_error(self) -> str: ...
