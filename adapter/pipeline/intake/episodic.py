"""Tells a new episodic measurement from a device's repeat of its last one."""

import msgspec

from adapter.core.model import Stamp, Value

_KEPT = 16
"""Enough to recognise what a broker redelivers, or a device sends from its memory."""
_SAME_MOMENT_MS = 5000


class _Measurement(msgspec.Struct, array_like=True):
    time_ms: int
    measured: str | None
    values: dict[str, Value]


class EpisodicMemory:
    """The last few measurements of each panel or channel of one device. It outlives patients and restarts."""

    def __init__(self, dumped: bytes = b"{}") -> None:
        self._groups = msgspec.json.decode(dumped, type=dict[str, list[_Measurement]])

    def dump(self) -> bytes:
        return msgspec.json.encode(self._groups)

    def is_repeat(self, group: str, values: dict[str, Value], stamp: Stamp, measured: str | None = None) -> bool:
        """By the device's own time of measurement if there is one, else by value."""
        past = self._groups.get(group, [])
        if measured is not None:
            candidates = [earlier for earlier in past if earlier.measured == measured]
            # A result first sent in the moment of measuring shows only in its repeats that this time was its own.
            candidates += [it for it in past if not it.measured and abs(it.time_ms - stamp.time_ms) <= _SAME_MOMENT_MS]
        elif stamp.by_gateway:
            candidates = past[-1:]
        else:  # a redelivered payload repeats what was current at its own time
            candidates = past[-1:] + [earlier for earlier in past if earlier.time_ms <= stamp.time_ms][-1:]
        return any(values.items() <= earlier.values.items() for earlier in candidates)

    def remember(self, group: str, values: dict[str, Value], stamp: Stamp, measured: str | None = None) -> None:
        past = self._groups.get(group, [])
        self._groups[group] = [*past[1 - _KEPT :], _Measurement(stamp.time_ms, measured, values)]
