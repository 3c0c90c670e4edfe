"""vitalgate's public API. With `adapter.driver` it is all that plug-ins may rely on; the rest is free to change."""

from adapter.emitter.base import Emitter, EmitterContext
from adapter.emitter.builtin import AlertEmitter, VitalsEmitter
from adapter.entities import Alert, Vitals
from adapter.gate.emission import EmissionGate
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
