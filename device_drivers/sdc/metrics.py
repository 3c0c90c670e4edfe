"""Names a provider's metrics.

A report holds only what has changed. So names are given among all the metrics that the provider has, or a second
sensor would pass for the first whenever it reports alone.
"""

from collections.abc import Collection, Iterable

from device_drivers.multiparameter import terms
from device_drivers.multiparameter.terms import UNSTATED, Term
from device_drivers.sdc.report import Metric

MOST_METRICS = 2000
_NOT_CURRENT = ("Preset", "Rcmm")
"""Categories of a value that is only proposed."""


def term_of(metric: Metric) -> Term:
    term = terms.find_term("mdc" if metric.type.is_mdc else "sdc", metric.type.code)
    if metric.category in _NOT_CURRENT:
        return Term(term.rank, f"{terms.as_setting(term).channel}_proposed")
    return terms.as_setting(term) if metric.category == "Set" else term


def unit_of(metric: Metric) -> str:
    return terms.mdc_unit(metric.unit.code) if metric.unit.is_mdc and metric.unit.code else UNSTATED


class Metrics:
    """The latest state of each of a provider's metrics, waveforms apart."""

    def __init__(self) -> None:
        self.by_handle: dict[str, Metric] = {}

    def update(self, metrics: Iterable[Metric]) -> None:
        self.by_handle |= {metric.handle: metric for metric in metrics}

    def channels(self) -> dict[str, Metric]:
        """The metric that fills each channel. Where several could, one with a valid value is chosen."""
        valid = {handle for handle, it in self.by_handle.items() if it.is_valid and it.value is not None}
        working = self._handles(valid)
        handles = {name: handle for name, handle in self._handles(self.by_handle).items() if name in working}
        handles |= {name: handle for name, handle in working.items() if handle}
        return {name: self.by_handle[handle] for name, handle in handles.items() if handle}

    def _handles(self, with_values: Collection[str]) -> dict[str, str]:
        """Name the metrics as a monitor's values are named, with each handle standing in for its value."""
        stand_ins = (
            (term_of(metric), handle if handle in with_values else None, unit_of(metric))
            for handle, metric in self.by_handle.items()
        )
        return {name: str(handle or "") for name, handle in terms.numerics(stand_ins).readings(None).values.items()}
