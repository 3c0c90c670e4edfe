"""The status report for Prometheus. It has no vital value and no patient event, and no label is free text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Entry = dict[str, Any]
Table = Mapping[str, tuple[str, str | Callable[[Entry], float]]]
"""By name: the help text, and the key or function that gives the value. A name in `_total` is a counter's."""


def _errors(entry: Entry) -> float:
    return float(sum(entry["errors"].values()))


_DAEMON: Table = {
    "problems": ("Things that need a person.", lambda report: len(report["problems"])),
    "flowing": ("1 if a device is live and every destination is reached.", "flowing"),
    "misplaced_messages": ("Messages that may have gone to the wrong patient.", "misplaced"),
    "bed_conflicts": ("Beds that are unassigned because two patients claim them.", lambda r: len(r["conflicts"])),
}
_DEVICE: Table = {
    "live": ("1 if it gives valid readings.", lambda device: device["state"] == "live"),
    "needs_person": ("1 if it needs a person.", "needs_person"),
    "last_reading_age_seconds": ("Time since its last valid reading.", "last_reading_age_s"),
    "clock_skew_seconds": ("How far its clock is ahead of this box's.", "clock_skew_s"),
    "samples_total": ("Valid values taken.", "samples"),
    "errors_total": ("Frames and values refused.", _errors),
    "unmapped_names": ("Names that it sends and that are no channel.", lambda device: len(device["unmapped"])),
}
_DESTINATION: Table = {
    "up": ("1 if it is reached and takes messages.", lambda it: it["state"] in ("up", "catching up")),
    "queued_messages": ("Messages that wait to be sent.", "queued"),
    "parked_messages": ("Messages that wait for an operator.", "parked"),
    "held_messages": ("Messages that wait for a patient.", "held"),
    "discarded_messages": ("Messages given up, as the store remembers them.", "discarded"),
    "oldest_age_seconds": ("How long the oldest queued message has waited.", lambda it: it["oldest_age_s"] or 0),
    "last_ack_age_seconds": ("Time since it last accepted a message.", "last_ack_age_s"),
    "acknowledged_total": ("Messages that it accepted.", "acknowledged"),
    "rejections_total": ("Attempts that it rejected.", "rejections"),
}
_BROKER: Table = {
    "up": ("1 if the connection works.", lambda broker: not broker["cause"]),
    "errors_total": ("Messages skipped.", _errors),
}
_STORE: Table = {
    "ok": ("1 if it can be written and has room.", lambda store: store["state"] == "ok"),
    "backlog_bytes": ("What undelivered messages take.", "backlog_bytes"),
    "budget_bytes": ("The disk budget.", "budget_bytes"),
    "free_bytes": ("Free space on its file system.", "free_bytes"),
    "time_left_seconds": ("When the room runs out, while the backlog grows.", "time_left_s"),
}
_ADT: Table = {
    "up": ("1 if the listener works.", lambda adt: adt["state"] not in ("down", "failing")),
    "last_message_age_seconds": ("Time since the last message.", "last_message_age_s"),
}


class _Snapshot(Collector):
    def __init__(self, report: Entry) -> None:
        self._report = report

    def collect(self) -> Iterable[Metric]:
        report = self._report
        yield from _families("vitalgate", _DAEMON, {"": report})
        yield from _families("vitalgate_device", _DEVICE, report["devices"], "device")
        yield from _families("vitalgate_destination", _DESTINATION, report["destinations"], "destination")
        yield from _families("vitalgate_broker", _BROKER, report["brokers"], "broker")
        yield from _families("vitalgate_store", _STORE, {"": report["store"]})
        if report["adt"] and report["adt"]["state"] != "off":
            yield from _families("vitalgate_adt", _ADT, {"": report["adt"]})
        yield from ProcessCollector(registry=None).collect()


def render(report: Entry) -> bytes:
    return generate_latest(_Snapshot(report))


def _families(prefix: str, table: Table, entries: Mapping[str, Entry], label: str = "") -> Iterator[Metric]:
    for name, (help_text, source) in table.items():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"{prefix}_{name}", help_text, labels=[label] if label else [])
        for key, entry in entries.items():
            if (value := entry[source] if isinstance(source, str) else source(entry)) is not None:
                family.add_metric([key] if label else [], float(value))
        yield family
