"""Gives each sample to the rules that it concerns.

For speed, a rule sleeps (is not evaluated) until a value could make its first step true. Each channel has a band of
values in which none of its rules can begin, so a sample inside it costs one comparison, however many rules there are.
A rule that begins with arithmetic has no fixed band. It sleeps while its channels stay in ranges near their recent
values, if its condition cannot hold anywhere in those ranges.
"""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from adapter.core.catalogue import Catalogue, Channel
from adapter.core.model import Block, Event
from adapter.rules.operators import Range, around
from adapter.rules.pace import FAST_MS
from adapter.rules.rule import Plan, Rule
from adapter.rules.run import RuleRun, ended
from adapter.rules.saved import SavedRules
from adapter.rules.signals import Signal
from adapter.rules.timeline import JITTER_MS, NEVER, SampleTime, SteadyClock, Timeline


@dataclass(slots=True)
class _Input:
    """A signal, and the rules that its values wake, by index."""

    channel: str
    signal: Signal
    is_text: bool
    low: float = -math.inf
    high: float = math.inf
    woken_outside: tuple[int, ...] = ()
    without_band: tuple[int, ...] = ()
    near: Range = ()
    woken_near: tuple[int, ...] = ()
    """Those of `without_band` that could begin a pass while all values stay in their `near`."""
    quiet_low: float = -math.inf
    quiet_high: float = math.inf
    """A value between these two wakes no rule."""

    def update_quiet_range(self) -> None:
        self.quiet_low, self.quiet_high = self.low, self.high
        if self.without_band:
            low, high = self.near if self.near and not self.woken_near else (math.inf, -math.inf)
            self.quiet_low, self.quiet_high = max(self.low, low), min(self.high, high)


class Dispatcher:
    """Runs all rules of one patient. `remembered` is the last stored event of each rule."""

    def __init__(
        self, rules: Iterable[Rule], bed: str, catalogue: Catalogue, remembered: Iterable[Event], timeline: Timeline
    ) -> None:
        self._timeline = timeline
        self._inputs: dict[str, list[_Input]] = {}
        self._last = NEVER
        self._last_channels: tuple[str, ...] = ()
        self._last_inputs: list[_Input] = []
        self.runs: list[RuleRun] = []
        self._never_asleep: set[int] = set()
        """The rules that a missing value can set off, and that therefore never sleep."""
        self._waiting: Container[str] = ()
        last = {event.rule: event for event in remembered if not event.technical and event.rule == event.name}
        for rule in rules:
            if plan := rule.plan_for(bed):
                self.runs.append(RuleRun(plan, bed, self._connect(plan, catalogue), last.pop(rule.name, None)))
        self._awake = self._never_asleep | {index for index, run in enumerate(self.runs) if not run.idle}
        self._episodes_to_end = [event for event in last.values() if event.phase != "end"]
        """Open episodes of rules that no longer watch this bed."""

    @property
    def is_busy(self) -> bool:
        """Whether a hold has begun or an episode is open."""
        return any(not self.runs[index].idle for index in self._awake)

    def save(self) -> SavedRules:
        inputs = ((channel, each.signal) for channel, inputs in self._inputs.items() for each in inputs)
        return SavedRules(
            self._timeline.saved_offsets(),
            [signal.save(name) for name, signal in inputs if signal.sample is not NEVER and signal.kind != "waveform"],
            {run.plan.name: run.save() for run in self.runs if not run.idle and run.inputs.newest is not NEVER},
        )

    def restore(self, saved: SavedRules) -> None:
        timeline = self._timeline
        for signal in saved.signals:
            for each in self._inputs.get(signal.channel, ()):
                if each.signal.fixed_age_ms == signal.fixed_age_ms:
                    each.signal.restore(signal, timeline.restored(signal.time))
        for index, run in enumerate(self.runs):
            if progress := saved.runs.get(run.plan.name):
                run.restore(progress, timeline.restored(progress.newest))
                self._awake.add(index)

    def forget(self) -> None:
        """Forget all values and holds. Open episodes stay open."""
        for run in self.runs:
            run.forget_progress()
            for signal in run.inputs.signals.values():
                signal.forget()

    def observe(self, values: Mapping[str, Any], sample: SampleTime) -> Sequence[Event]:
        last, self._last, moved = self._last, sample, False
        just_before = last if sample.clock is last.clock and 0 < sample.steady_ms - last.steady_ms <= FAST_MS else None
        if (channels := tuple(values)) != self._last_channels:
            self._last_channels = channels
            self._last_inputs = [each for channel in channels for each in self._inputs.get(channel, ())]
        for each in self._last_inputs:
            signal, value = each.signal, values[each.channel]
            if signal.sample is just_before and signal.only_needs_value:  # as nearly always, so it is spared a call
                signal.sample, signal.value = sample, value
                if signal.highest:
                    signal.note_highest()
            elif not signal.take(sample, value):
                continue
            if value is None:
                continue
            if each.is_text:
                self._awake.update(each.without_band)
            elif not each.quiet_low < value < each.quiet_high:
                moved |= self._wake(each, value)
        if moved:
            self._update_near_ranges()
        return self._evaluate(sample) if self._awake or self._episodes_to_end else ()

    def observe_block(self, block: Block) -> Sequence[Event]:
        if block.channel not in self._inputs or not block.samples:
            return ()
        sample = self._timeline.place(block.device, block.stamp)
        for each in self._inputs[block.channel]:
            if each.signal.take_wave(sample, block.samples, block.rate_hz):
                self._awake.update(each.without_band)
        return self._evaluate(sample)

    def tick(self, now_ms: int, waiting: Container[str]) -> Sequence[Event]:
        """Fire the deadlines that silent devices have passed by the monotonic time, unless a backlog may yet come."""
        self._waiting = waiting
        if not self._awake:
            return ()
        events = []
        for index in sorted(self._awake):
            run = self.runs[index]
            if (deadline_ms := run.deadline_ms) is not None:
                clocks = self._clocks_of(run, run.awaited_channels)
                if all(clock.device not in waiting and clock.reached(now_ms) > deadline_ms for clock in clocks):
                    events += run.expire()
                    self._sleep_if_idle(index)
        return events

    def _wake(self, each: _Input, value: float) -> bool:
        """Wake the rules that this value could set off. Return whether it has left its `near`."""
        if not each.low < value < each.high:
            self._awake.update(each.woken_outside)
        is_near = each.near and each.near[0] <= value <= each.near[1]
        self._awake.update(each.woken_near if is_near else each.without_band)
        return bool(each.without_band) and not is_near

    def _update_near_ranges(self) -> None:
        inputs = [each for inputs in self._inputs.values() for each in inputs if each.without_band]
        indexes = {index for each in inputs for index in each.without_band}
        in_reach = {index for index in indexes if self.runs[index].may_begin_nearby}
        for each in inputs:
            each.near, each.woken_near = around(each.signal.value), tuple(in_reach.intersection(each.without_band))
            each.update_quiet_range()

    def _evaluate(self, sample: SampleTime) -> list[Event]:
        events = [ended(episode, sample.stamp.time_ms, "rule removed") for episode in self._episodes_to_end]
        self._episodes_to_end.clear()
        for index in sorted(self._awake):
            run = self.runs[index]
            if index in self._never_asleep or not run.idle or run.may_begin(sample):
                events += self._offer(run, sample)
            self._sleep_if_idle(index)
        return events

    def _sleep_if_idle(self, index: int) -> None:
        if self.runs[index].idle and index not in self._never_asleep:
            self._awake.discard(index)

    def _offer(self, run: RuleRun, sample: SampleTime) -> list[Event]:
        reads, events = run.plan.reads, []
        concerned = run.inputs.updated_by(reads.channels, sample)
        if reads.asks_missing and not concerned:
            concerned = not self._backlog_due(self._clocks_of(run, reads.channels), sample, sample.time_ms - JITTER_MS)
        if (deadline_ms := run.deadline_ms) is not None:
            clocks, late = self._clocks_of(run, run.awaited_channels), sample.time_ms > deadline_ms
            # The rule's time stands still for a backlog that could finish its step, or that would come too old.
            if self._backlog_due(clocks, sample, deadline_ms) and (late or not run.needs(sample)):
                return []
            if late and (concerned or sample.clock in clocks):
                events = run.expire()
        return events + run.evaluate(sample) if concerned else events

    def _backlog_due(self, clocks: Iterable[SteadyClock], sample: SampleTime, until_ms: int) -> bool:
        """Whether another device may still bring samples from before that time."""
        others = (clock for clock in clocks if clock is not sample.clock and clock.device in self._waiting)
        return any(clock.latest_ms + clock.offset_ms < until_ms for clock in others)

    def _clocks_of(self, run: RuleRun, channels: Iterable[str]) -> set[SteadyClock]:
        """The clocks of the devices that give the channels; all clocks, if a channel has had no value yet."""
        clocks = {run.inputs.signals[channel].sample.clock for channel in channels}
        return set(self._timeline.clocks.values()) if NEVER.clock in clocks else clocks

    def _connect(self, plan: Plan, catalogue: Catalogue) -> dict[str, Signal]:
        """Give the next rule its signals, and register it with those that can wake it."""
        index, first = len(self.runs), plan.trigger_reads
        inputs = {name: self._input(catalogue[name], plan.spec.max_age) for name in plan.reads.channels}
        for channel, key in plan.reads.windows:
            inputs[channel].signal.start_window(key)
        has_bands = all(low < high for low, high in first.channels.values())
        for channel, (low, high) in first.channels.items():
            each = inputs[channel]
            if has_bands:
                each.low, each.high = max(each.low, low), min(each.high, high)
                each.woken_outside += (index,)
            else:
                each.without_band += (index,)
            each.update_quiet_range()
        if first.asks_missing:
            self._never_asleep.add(index)
        return {channel: each.signal for channel, each in inputs.items()}

    def _input(self, channel: Channel, max_age_ms: int | None) -> _Input:
        """Find or make the channel's input. Rules share one if they have the same `max_age`."""
        inputs = self._inputs.setdefault(channel.name, [])
        for each in inputs:
            if each.signal.fixed_age_ms == max_age_ms:
                return each
        # A score, or a coded value such as a level of consciousness, is an assessment. It counts until the next one.
        kind = "episodic" if channel.is_score or channel.value_type == "coded" else channel.kind
        signal = Signal(kind, max_age_ms, is_derived=channel.is_score)
        inputs.append(_Input(channel.name, signal, channel.value_type != "number"))
        return inputs[-1]
