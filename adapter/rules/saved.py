"""How far the rules have got, in the form that is stored so that a restart does not begin their holds again.

It is stored as JSON, so a new field needs a default. Times within a rule are the rule's own: see `RuleInputs`.
"""

from msgspec import Struct

from adapter.core.model import Value
from adapter.core.times import FOREVER

SavedTime = tuple[str, int]
"""A device, and the time that it would chart."""


class HoldProgress(Struct, omit_defaults=True):
    """The state of one hold. Its tracker changes it in place."""

    onset_ms: int | None = None
    """When the condition began to hold; None while it does not."""
    since_ms: int = FOREVER
    """From when it has been true without a break."""
    true_until_ms: int = -FOREVER
    """The last time at which it is still true, if no other sample comes."""
    readings: int = 0
    counted_ms: int = -FOREVER
    next_reading_by_ms: int = FOREVER
    spans: list[tuple[int, int]] = []
    """For a hold with `out_of`: the stretches in which it was true, oldest first."""
    total_ms: int = 0
    """The length of `spans` together."""
    met: tuple[int, int] | None = None
    """For a part of `all` that has been met: until when that counts, and its onset."""


class StepResult(Struct, frozen=True):
    """A finished step."""

    onset_ms: int
    sample_ms: int
    """The time of the sample that met it."""
    met_ms: int
    """The rule's time then. It is later than `sample_ms` if that sample was reported late."""
    values: dict[str, Value]


class SavedRun(Struct, frozen=True):
    fingerprint: str
    """Of the rule and its limits. Progress under other ones means nothing."""
    last_event_ms: int
    newest: SavedTime
    elapsed_ms: int
    steps: list[StepResult]
    holds: list[HoldProgress]
    """Those of the step that the pass is at."""
    tiers: dict[int, HoldProgress]
    ending: HoldProgress | None


class SavedSignal(Struct, frozen=True):
    channel: str
    fixed_age_ms: int | None
    time: SavedTime
    value: Value | None
    intervals: tuple[int, ...]
    highest: dict[int, list[tuple[int, float]]]
    """For each span of `highest`, its entries, with times relative to `time`."""


class Measurement(Struct, frozen=True, array_like=True, gc=False):
    time_ms: int
    value: Value
    is_single: bool
    """It is a measurement of its own, as from a spot check, and not one of a stream."""


class SavedScore(Struct, frozen=True):
    scored: SavedTime
    latest: dict[str, Measurement]
    """By channel, with times relative to `scored`."""
    risk: int
    last_event_ms: int
    lower_for_ms: int | None = None
    """For how long, up to `scored`, the scores have been in a lower class than `risk`."""


class SavedRules(Struct, frozen=True):
    offsets_ms: dict[str, int]
    signals: list[SavedSignal]
    runs: dict[str, SavedRun]
    scores: dict[str, SavedScore] = {}
