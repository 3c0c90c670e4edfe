"""Copies states out of the library's mirror of a provider's MDIB, into plain reports. It decides nothing about them.

The keys are those of `device_drivers/sdc/report.py`, and the values are spelled as BICEPS spells them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from sdc11073.xml_types import pm_qnames

Json = dict[str, Any]

_METRICS = (pm_qnames.NumericMetricState, pm_qnames.StringMetricState, pm_qnames.EnumStringMetricState)
_CONDITIONS = (pm_qnames.AlertConditionState, pm_qnames.LimitAlertConditionState)


def loaded(mdib: Any) -> Json:
    """Everything that the provider holds now, whatever its age."""
    device, model = mdib.sdc_client.host_description.this_device, mdib.sdc_client.host_description.this_model
    identity = {"serial": device.SerialNumber, "model": next((name.text for name in model.ModelName), None)}
    return changed(mdib, metrics=_states(mdib, _METRICS)) | alerts(mdib) | {"loaded": True, "identity": identity}


def changed(mdib: Any, metrics: Iterable[Any] = (), waves: Iterable[Any] = ()) -> Json:
    """States that the provider has just sent."""
    return {"patients": _patients(mdib), "metrics": [_metric(mdib, state) for state in (*metrics, *waves)]}


def alerts(mdib: Any) -> Json:
    """Every alert condition that is present."""
    present = [_alert(mdib, state) for state in _states(mdib, _CONDITIONS) if state.Presence]
    return {"patients": _patients(mdib), "alerts": present}


def _states(mdib: Any, kinds: Iterable[object]) -> list[Any]:
    states = (state for kind in kinds for state in mdib.states.NODETYPE.get(kind, []))
    return sorted(states, key=lambda state: state.DescriptorHandle)


def _patients(mdib: Any) -> list[Json]:
    return [
        {
            "ids": [{"root": it.Root or "", "extension": it.Extension or ""} for it in state.Identification or ()],
            "association": _word(state.ContextAssociation),
            "validated": bool(state.Validator),
            "since": state.BindingStartTime,
        }
        for state in mdib.context_states.NODETYPE.get(pm_qnames.PatientContextState, [])
    ]


def _metric(mdib: Any, state: Any) -> Json:
    descriptor, measured = mdib.descriptions.handle.get_one(state.DescriptorHandle), state.MetricValue
    metric = _common(mdib, descriptor) | {
        "unit": _coded(descriptor.Unit),
        "category": _word(descriptor.MetricCategory),
        "availability": _word(descriptor.MetricAvailability),
        "sample_period": getattr(descriptor, "SamplePeriod", None),
    }
    if measured is not None:
        value = getattr(measured, "Value", None)
        metric |= {
            "value": value if value is None or isinstance(value, str) else float(value),
            "samples": [float(sample) for sample in getattr(measured, "Samples", None) or ()],
            "validity": _word(measured.MetricQuality.Validity),
            "mode": _word(measured.MetricQuality.Mode) or "Real",
            "time": measured.DeterminationTime,
        }
    return metric


def _alert(mdib: Any, state: Any) -> Json:
    descriptor = mdib.descriptions.handle.get_one(state.DescriptorHandle)
    return _common(mdib, descriptor) | {
        "text": next((it.text for it in getattr(descriptor.Type, "ConceptDescription", None) or ()), None) or "",
        "kind": _word(descriptor.Kind),
        "priority": _word(state.ActualPriority or descriptor.Priority),
        "sources": list(descriptor.Source or ()),
    }


def _common(mdib: Any, descriptor: Any) -> Json:
    states = list(_with_parents(mdib, descriptor))
    return {
        "handle": descriptor.Handle,
        "type": _coded(descriptor.Type),
        "activations": [_word(getattr(state, "ActivationState", None)) or "On" for state in states],
        "operating_mode": _word(getattr(states[-1], "OperatingMode", None)) or "Nml",
    }


def _with_parents(mdib: Any, descriptor: Any) -> Iterator[Any]:
    """The states of a descriptor and of all above it, up to its device's. A loop of parents ends at the limit."""
    for _ in range(16):
        yield mdib.states.descriptor_handle.get_one(descriptor.Handle, allow_none=True)
        if descriptor.parent_handle is None:
            return
        descriptor = mdib.descriptions.handle.get_one(descriptor.parent_handle)


def _coded(coded: Any) -> Json:
    return {} if coded is None else {"code": coded.Code, "system": coded.CodingSystem or ""}


def _word(member: Any) -> str:
    return str(getattr(member, "value", member) or "")
