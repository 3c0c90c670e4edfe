"""When each channel of a device had a value: the spans that `explain` reads, and the signals that were lost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adapter.core.model import Frame, Value
from adapter.core.times import FOREVER, SECOND
from adapter.pipeline.intake.values import NO_VALUE
from adapter.store.pipeline_state import SignalSpan

VALID = "valid"
GAP_MS = 10 * SECOND
"""A longer pause ends a span."""
LOST_AFTER_MS = 30 * SECOND
_MAX_UNSAVED = 1000


@dataclass(slots=True)
class _Span:
    state: str
    since_ms: int
    until_ms: int


class SignalTracker:
    def __init__(self, device: str, bed: str) -> None:
        self._device, self._bed = device, bed
        self._spans: dict[str, _Span] = {}
        self._closed: list[SignalSpan] = []
        self._changed = False
        self._valid_at: dict[str, int] = {}  # on the steady timeline; a lost channel leaves it
        self._talking_since_ms = self._last_steady_ms = -FOREVER
        # While every frame has just these channels, all valid, only the two times move.
        self._routine: tuple[str, ...] = ()
        self._last_ms = -FOREVER

    def observe(
        self, frame: Frame, is_all_valid: bool, causes: Mapping[str, str], note: str
    ) -> Sequence[tuple[str, bool]]:
        """The channels that are now lost (True), or that have a value after having none (False)."""
        values, time_ms = frame.values, frame.stamp.time_ms
        steady_ms = time_ms - frame.stamp.jump_ms
        self._changed = True
        if is_all_valid and tuple(values) == self._routine and 0 <= time_ms - self._last_ms <= GAP_MS:
            self._last_ms, self._last_steady_ms = time_ms, steady_ms
            return ()
        if len(frame.once) == len(values):
            return ()
        self._catch_up()
        if abs(steady_ms - self._last_steady_ms) > GAP_MS:
            self._talking_since_ms = steady_ms
        self._last_ms, self._last_steady_ms = time_ms, steady_ms

        changes = []
        continuous = values.keys() - frame.once
        for channel in sorted(continuous):
            valid = values[channel] is not None
            self._extend(channel, VALID if valid else causes.get(channel) or note or NO_VALUE, time_ms)
            if valid:
                changes += [] if channel in self._valid_at else [(channel, False)]
                self._valid_at[channel] = steady_ms
        changes += [(channel, True) for channel in self._newly_lost(values, steady_ms)]
        is_routine = self._valid_at.keys() == continuous == frame.valid.keys() - frame.once
        self._routine = tuple(channel for channel in values if channel in continuous) if is_routine else ()
        return changes

    def note(self, time_ms: int, text: str) -> None:
        """Record something about the whole device, such as the state of its link."""
        self._extend("", text, time_ms)
        self._changed = True

    def forget_signals(self) -> None:
        """Forget which channels had values, so that the last patient's probes are not missed on the next."""
        self._catch_up()
        self._valid_at, self._routine = {}, ()

    def take_spans(self, with_open: bool) -> list[SignalSpan]:
        spans, self._closed = self._closed, []
        if with_open and self._changed:
            self._catch_up()
            self._changed = False
            spans += [self._as_signal_span(channel, span) for channel, span in self._spans.items()]
        return spans

    def _catch_up(self) -> None:
        for channel in self._routine:
            self._spans[channel].until_ms = max(self._spans[channel].until_ms, self._last_ms)
            self._valid_at[channel] = self._last_steady_ms

    def _extend(self, channel: str, state: str, time_ms: int) -> None:
        span = self._spans.get(channel)
        if span and span.state == state and span.since_ms <= time_ms <= span.until_ms + GAP_MS:
            span.until_ms = max(span.until_ms, time_ms)
            return
        if span and len(self._closed) < _MAX_UNSAVED:
            self._closed.append(self._as_signal_span(channel, span))
        self._spans[channel] = _Span(state, time_ms, time_ms)

    def _newly_lost(self, values: Mapping[str, Value | None], steady_ms: int) -> list[str]:
        lost = []
        for channel, valid_ms in list(self._valid_at.items()):
            if channel in values:
                overdue = steady_ms - valid_ms >= LOST_AFTER_MS
            else:
                overdue = steady_ms - max(valid_ms, self._talking_since_ms) >= LOST_AFTER_MS
            if overdue:
                del self._valid_at[channel]
                span = self._spans[channel]
                # One that is merely left out is lost only if it used to come steadily.
                if span.state != VALID or span.until_ms > span.since_ms:
                    lost.append(channel)
        return lost

    def _as_signal_span(self, channel: str, span: _Span) -> SignalSpan:
        return SignalSpan(self._bed, span.since_ms, self._device, channel, span.until_ms, span.state)
