"""The status report for Prometheus. It has no vital value and no patient event, and no label is free text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from adapter.patients.feed_status import FeedStatus
from adapter.service.status.model import BrokerStatus, DestinationStatus, DeviceStatus, Report, StoreStatus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

T = TypeVar("T")
Table = Mapping[str, tuple[str, Callable[[T], float | None]]]
"""By a metric's name: its help text, and the function that gives its value. A name ending in `_total` is a counter."""

_DAEMON: Table[Report] = {
    "problems": ("Things that need a person.", lambda report: len(report.problems)),
    "acknowledged_problems": ("Problems that are quieted.", lambda r: len(r.problem_details) - len(r.problems)),
    "flowing": ("1 if a device is live and every destination is reached.", lambda it: it.flowing),
    "misplaced_messages": ("Messages that may have gone to the wrong patient.", lambda it: it.misplaced),
    "bed_conflicts": ("Beds that are unassigned because two patients claim them.", lambda r: len(r.conflicts)),
}
_DEVICE: Table[DeviceStatus] = {
    "live": ("1 if it gives valid readings.", lambda device: device.state == "live"),
    "needs_person": ("1 if it needs a person.", lambda it: it.needs_person),
    "last_reading_age_seconds": ("Time since its last valid reading.", lambda it: it.last_reading_age_s),
    "clock_skew_seconds": ("How far its clock is ahead of this box's.", lambda it: it.clock_skew_s),
    "samples_total": ("Valid values taken.", lambda it: it.samples),
    "errors_total": ("Frames and values refused.", lambda it: sum(it.errors.values())),
    "unmapped_names": ("Names that it sends and that are no channel.", lambda device: len(device.unmapped)),
}
_DESTINATION: Table[DestinationStatus] = {
    "up": ("1 if it is reached and takes messages.", lambda it: it.is_up),
    "queued_messages": ("Messages that wait to be sent.", lambda it: it.queued),
    "parked_messages": ("Messages that wait for an operator.", lambda it: it.parked),
    "held_messages": ("Messages that wait for a patient.", lambda it: it.held),
    "discarded_messages": ("Messages given up, as the store remembers them.", lambda it: it.discarded),
    "oldest_age_seconds": ("How long the oldest queued message has waited.", lambda it: it.oldest_age_s or 0),
    "last_ack_age_seconds": ("Time since it last accepted a message.", lambda it: it.last_ack_age_s),
    "acknowledged_total": ("Messages that it accepted.", lambda it: it.acknowledged),
    "rejections_total": ("Attempts that it rejected.", lambda it: it.rejections),
}
_BROKER: Table[BrokerStatus] = {
    "up": ("1 if the connection works.", lambda broker: not broker.cause),
    "errors_total": ("Messages skipped.", lambda it: sum(it.errors.values())),
}
_STORE: Table[StoreStatus] = {
    "ok": ("1 if it can be written and has room.", lambda store: store.state == "ok"),
    "backlog_bytes": ("What undelivered messages take.", lambda it: it.backlog_bytes),
    "budget_bytes": ("The disk budget.", lambda it: it.budget_bytes),
    "free_bytes": ("Free space on its file system.", lambda it: it.free_bytes),
    "time_left_seconds": ("When the room runs out, while the backlog grows.", lambda it: it.time_left_s),
}
_ADT: Table[FeedStatus] = {
    "up": ("1 if the listener works.", lambda adt: adt.state not in ("down", "failing")),
    "last_message_age_seconds": ("Time since the last message.", lambda it: it.last_message_age_s),
}


class _Snapshot(Collector):
    def __init__(self, report: Report) -> None:
        self._report = report

    def collect(self) -> Iterable[Metric]:
        report = self._report
        yield from _families("vitalgate", _DAEMON, {"": report})
        yield from _families("vitalgate_device", _DEVICE, report.devices, "device")
        yield from _families("vitalgate_destination", _DESTINATION, report.destinations, "destination")
        yield from _families("vitalgate_broker", _BROKER, report.brokers, "broker")
        yield from _families("vitalgate_store", _STORE, {"": report.store})
        if report.adt and report.adt.state != "off":
            yield from _families("vitalgate_adt", _ADT, {"": report.adt})
        yield from ProcessCollector(registry=None).collect()


def render(report: Report) -> bytes:
    return generate_latest(_Snapshot(report))


def _families(prefix: str, table: Table[T], entries: Mapping[str, T], label: str = "") -> Iterator[Metric]:
    for name, (help_text, source) in table.items():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"{prefix}_{name}", help_text, labels=[label] if label else [])
        for key, entry in entries.items():
            if (value := source(entry)) is not None:
                family.add_metric([key] if label else [], float(value))
        yield family
