"""Values and events as text, for any format."""

from math import isfinite

from adapter.core.entities import Alert, Observation, Strip


def plain_value(observation: Observation) -> str:
    """A text or coded value as it is, or a number as a plain decimal. Raises ValueError for NaN or infinity."""
    if isinstance(observation.value, str):
        return observation.value
    if not isfinite(observation.value):
        raise ValueError(f"{observation.channel.name} is not a number")
    return observation.number


def checked_value(observation: Observation) -> str:
    """The plain value, if it is of its channel's type. A plug-in's emitter could give any other."""
    channel, value = observation.channel, observation.value
    if channel.value_type == "number" and not isinstance(value, str) and isfinite(value):
        return observation.number
    if isinstance(value, str) == (channel.value_type == "number"):
        raise ValueError(f"the value of {channel.name} does not fit its type, {channel.value_type}")
    if channel.value_type == "coded" and not observation.answer:
        raise ValueError(f"the value of {channel.name} is not one of its answers")
    return plain_value(observation)


def worded(observation: Observation) -> str:
    """A value for people to read, such as `SpO2 86 %`."""
    value = answer.label if (answer := observation.answer) else plain_value(observation)
    return f"{observation.channel.label} {value} {observation.unit.label}".removesuffix(" 1")


def summary(alert: Alert) -> str:
    """An event in one line for people, with its values and why it ended."""
    event = alert.event
    kind = "Technical alert" if event.technical else "Patient alert"
    phase = "waveforms" if isinstance(alert, Strip) else event.phase
    values = () if event.technical else map(worded, alert.observations)
    return "; ".join(filter(None, [f"{kind}, {phase}: {event.text or event.name}", event.reason, *values]))
