"""vitalgate's public API. With `adapter.driver` it is all that plug-ins may rely on; the rest is free to change."""

from adapter.core.entities import Alert, Vitals
from adapter.delivery.builtin_emitters import AlertEmitter, VitalsEmitter
from adapter.delivery.emitter import Emitter, EmitterContext
from adapter.pipeline.gate.emission import EmissionGate
from adapter.rules.chain import (
    ChainedEvaluationFunction,
    EvaluationContext,
    EvaluationFunction,
    OverallTimeout,
    StateTimeout,
)

__all__ = [
    "Alert",
    "AlertEmitter",
    "ChainedEvaluationFunction",
    "EmissionGate",
    "Emitter",
    "EmitterContext",
    "EvaluationContext",
    "EvaluationFunction",
    "OverallTimeout",
    "StateTimeout",
    "Vitals",
    "VitalsEmitter",
]
