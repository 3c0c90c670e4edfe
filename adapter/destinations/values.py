"""An observation's value as text, for any format."""

from math import isfinite

from adapter.core.entities import Observation


def plain_value(observation: Observation) -> str:
    """A text or coded value as it is, or a number as a plain decimal. Raises ValueError for NaN or infinity."""
    if isinstance(observation.value, str):
        return observation.value
    if not isfinite(observation.value):
        raise ValueError(f"{observation.channel.name} is not a number")
    return observation.number


def worded(observation: Observation) -> str:
    """A value for people to read, such as `SpO2 86 %`."""
    value = answer.label if (answer := observation.answer) else plain_value(observation)
    return f"{observation.channel.label} {value} {observation.unit.label}".removesuffix(" 1")
