"""vitalgate's public API. With `adapter.driver` it is all that plug-ins may rely on; the rest is free to change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adapter.core.entities import Alert as Alert
    from adapter.core.entities import Vitals as Vitals
    from adapter.delivery.builtin_emitters import AlertEmitter as AlertEmitter
    from adapter.delivery.builtin_emitters import VitalsEmitter as VitalsEmitter
    from adapter.delivery.emitter import Emitter as Emitter
    from adapter.delivery.emitter import EmitterContext as EmitterContext
    from adapter.pipeline.gate.emission import EmissionGate as EmissionGate
    from adapter.rules.chain import ChainedEvaluationFunction as ChainedEvaluationFunction
    from adapter.rules.chain import EvaluationContext as EvaluationContext
    from adapter.rules.chain import EvaluationFunction as EvaluationFunction
    from adapter.rules.chain import OverallTimeout as OverallTimeout
    from adapter.rules.chain import StateTimeout as StateTimeout

_MODULES = {
    **dict.fromkeys(("Alert", "Vitals"), "core.entities"),
    **dict.fromkeys(("AlertEmitter", "VitalsEmitter"), "delivery.builtin_emitters"),
    **dict.fromkeys(("Emitter", "EmitterContext"), "delivery.emitter"),
    "EmissionGate": "pipeline.gate.emission",
    **dict.fromkeys(("ChainedEvaluationFunction", "EvaluationContext", "EvaluationFunction"), "rules.chain"),
    **dict.fromkeys(("OverallTimeout", "StateTimeout"), "rules.chain"),
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that a command loads only what it needs."""
    if name not in _MODULES:
        raise AttributeError(f"module 'adapter' has no attribute {name!r}")
    return getattr(import_module(f"adapter.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
