"""EmissionGate: a throttle with state per key."""

from typing import Self


class EmissionGate:
    """Throttles values by key with two filters, both of which a value must pass. The caller supplies the clock.

    Check and commit are not one atomic step: two threads may both pass, but no value is ever lost.
    """

    def __init__(self, on_change: bool, min_interval_ms: int) -> None:
        if min_interval_ms < 0:
            raise ValueError("min_interval_ms cannot be negative")
        self._default = on_change, min_interval_ms, 0.0
        self._filters: dict[str, tuple[bool, int, float]] = {}
        self._attempts: dict[str, int] = {}
        self._values: dict[str, object] = {}

    @classmethod
    def passthrough(cls) -> Self:
        return cls(on_change=False, min_interval_ms=0)

    @staticmethod
    def key_for(device_id: str, channel_id: str) -> str:
        return f"{device_id}.{channel_id}"

    def allows(self, key: str, value: object, now_ms: int) -> bool:
        """The check alone; it changes nothing."""
        on_change, interval_ms, deadband = self._filters.get(key, self._default)
        attempt_ms = self._attempts.get(key)
        # The distance counts, so that a clock that steps back cannot silence a key until it has caught up.
        if attempt_ms is not None and abs(now_ms - attempt_ms) < interval_ms:
            return False
        return not (on_change and _repeats(value, self._values.get(key), deadband))

    def commit_attempt(self, key: str, now_ms: int) -> None:
        """Start the interval: call it when a fallible emission starts."""
        self._attempts[key] = now_ms

    def commit_value(self, key: str, value: object) -> None:
        """Note the value: call it only once the receiver has accepted it. None is ignored."""
        if value is not None:
            self._values[key] = value

    def commit(self, key: str, value: object, now_ms: int) -> None:
        self.commit_attempt(key, now_ms)
        self.commit_value(key, value)

    def allow(self, key: str, value: object, now_ms: int) -> bool:
        """Check and, if it passes, commit: for emissions that cannot fail."""
        allowed = self.allows(key, value, now_ms)
        if allowed:
            self.commit(key, value, now_ms)
        return allowed

    def configure(self, key: str, on_change: bool, min_interval_ms: int, deadband: float = 0) -> None:
        """Give one key its own filters. A number within `deadband` of the committed one counts as a repeat."""
        self._filters[key] = on_change, min_interval_ms, deadband

    def forget(self, key: str) -> None:
        """Drop all that is known about a key, its own filters included."""
        self._filters.pop(key, None)
        self._attempts.pop(key, None)
        self._values.pop(key, None)


def _repeats(value: object, committed: object, deadband: float) -> bool:
    if deadband and isinstance(value, int | float) and isinstance(committed, int | float):
        return round(abs(value - committed), 9) <= deadband  # 37.2 - 37.0 is a hair over 0.2
    return committed is not None and value == committed
