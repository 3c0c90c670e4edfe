"""What one rule sees: its signals, and its own time."""

from collections.abc import Iterable

from adapter.core.model import Value
from adapter.rules.condition import Condition, Reads
from adapter.rules.signals import Signals
from adapter.rules.timeline import NEVER, SampleTime


class RuleInputs:
    """The signals that one rule reads at a bed, and the rule's own time.

    That time moves only with samples that concern the rule. So one device's live samples do not make another's
    backlog too old for a rule that reads only the second device.
    """

    __slots__ = ("elapsed_ms", "newest", "sample", "signals")

    def __init__(self, signals: Signals) -> None:
        self.signals = signals
        self.sample = NEVER
        """The sample that is being evaluated."""
        self.newest = NEVER
        """The sample furthest along the timeline."""
        self.elapsed_ms = 0
        """The chain's time. It advances with `newest`, but never runs back or jumps with a device's offset."""

    def advance(self, sample: SampleTime) -> int:
        """Move on to this sample, and return the rule's present time on the timeline."""
        self.sample = sample
        time_ms, newest_ms = sample.time_ms, self.newest.time_ms
        if time_ms < newest_ms:
            return newest_ms
        self.elapsed_ms = time_ms if self.newest is NEVER else self.elapsed_ms + time_ms - newest_ms
        self.newest = sample
        return time_ms

    @property
    def timeline_offset_ms(self) -> int:
        """The timeline's time less the chain's."""
        return self.newest.time_ms - self.elapsed_ms

    @property
    def sample_ms(self) -> int:
        """The time of `sample`, on the chain's time."""
        return self.sample.time_ms - self.timeline_offset_ms

    def charted(self, time_ms: int) -> int:
        """A time of the chain, as the device of `sample` would chart it."""
        return self.sample.charted(time_ms + self.timeline_offset_ms)

    def truth(self, condition: Condition) -> bool | None:
        return condition.test(self.signals, self.newest.time_ms)

    def updated_by(self, channels: Iterable[str], sample: SampleTime) -> bool:
        for channel in channels:  # noqa: SIM110  # `any` takes three times as long
            if self.signals[channel].sample is sample:
                return True
        return False

    def values(self, reads: Reads) -> dict[str, Value]:
        now_ms, signals = self.newest.time_ms, self.signals
        return {name: value for name in reads.channels if (value := signals[name].reported(now_ms)) is not None}
