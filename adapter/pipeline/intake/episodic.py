"""Tells a new episodic measurement from a device's repeat of its last one."""

import msgspec

from adapter.core.model import Stamp, Value

_KEPT = 16
"""Enough to recognise what a broker redelivers, or a device sends from its memory."""
_SAME_MOMENT_MS = 5000
_MAX_GROUPS = 400


class _Measurement(msgspec.Struct, array_like=True):
    time_ms: int
    measured: str | None
    values: dict[str, Value]


class EpisodicMemory:
    """The last few measurements of each panel or channel of one device. It outlives patients and restarts.

    Where each reading names its patient, a group's name is prefixed with a hash of that patient's id and a slash.
    """

    def __init__(self, dumped: bytes = b"{}") -> None:
        self._groups = msgspec.json.decode(dumped, type=dict[str, list[_Measurement]])

    def dump(self) -> bytes:
        return msgspec.json.encode(self._groups)

    def is_repeat(self, group: str, values: dict[str, Value], stamp: Stamp, measured: str | None = None) -> bool:
        """Whether a measurement was seen before: by the device's own time for it if there is one, else by value."""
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
        past = self._groups.pop(group, [])
        self._groups[group] = [*past[1 - _KEPT :], _Measurement(stamp.time_ms, measured, values)]
        if len(self._groups) > _MAX_GROUPS:
            del self._groups[next(iter(self._groups))]

    def was_another_patients(self, group: str, values: dict[str, Value], measured: str) -> bool:
        """Whether the very same measurement has been given for someone else."""
        name = group.rpartition("/")[2]
        others = (past for other, past in self._groups.items() if other != group and other.endswith(f"/{name}"))
        return any(it.measured == measured and values.items() <= it.values.items() for past in others for it in past)
