"""A linear state machine of evaluation functions. It reads no clock: time is the context's."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(slots=True)
class EvaluationContext:
    """One evaluation: its time, the current value of each channel, and the events collected from it."""

    time_ms: int
    values: Mapping[str, Any]
    collected: list[Any] = field(default_factory=list, init=False)

    def collect(self, event: Any) -> None:
        self.collected.append(event)


class EvaluationFunction(Protocol):
    def evaluate(self, context: EvaluationContext) -> None: ...


class ChainTimeout(TimeoutError):
    """A deadline of a chain has passed. The context's time is when that was noticed; `deadline_ms` is when it was."""

    def __init__(self, deadline_ms: int) -> None:
        super().__init__(deadline_ms)
        self.deadline_ms = deadline_ms


class StateTimeout(ChainTimeout):
    """One state took too long."""


class OverallTimeout(ChainTimeout):
    """The states after the first took too long together."""


Factory = Callable[[], EvaluationFunction]


class ChainedEvaluationFunction:
    """Runs one state at a time, until it collects an event; the next state sees the next evaluation.

    The states' events stay inside until `on_complete` or `on_error` gets them, and only what those collect leaves
    the chain. Then a new pass begins, with new states from the factories. A sample exactly at a deadline is in time.
    """

    def __init__(
        self,
        states: Iterable[tuple[Factory, int | None]],
        overall_timeout_ms: int | None = None,
        on_complete: Callable[[list[Any], EvaluationContext], object] | None = None,
        on_error: Callable[[list[Any], Exception, EvaluationContext], object] | None = None,
    ) -> None:
        self._states = tuple(states)
        if not self._states:
            raise ValueError("a chain needs at least one state")
        if any((timeout or 0) < 0 for timeout in (overall_timeout_ms, *(timeout for _, timeout in self._states))):
            raise ValueError("a time-out cannot be negative")
        self._overall_timeout_ms = overall_timeout_ms
        self._on_complete = on_complete
        self._on_error = on_error
        self._index = 0
        self._state: EvaluationFunction | None = None
        self._events: list[Any] = []
        self._state_deadline: int | None = None
        self._overall_deadline: int | None = None

    @property
    def events(self) -> tuple[Any, ...]:
        """What the states of this pass have collected so far."""
        return tuple(self._events)

    @property
    def deadline_ms(self) -> int | None:
        """The last time that is still in time, here or in a nested chain; None while nothing can time out."""
        nested = self._state.deadline_ms if isinstance(self._state, ChainedEvaluationFunction) else None
        deadlines = (self._state_deadline, self._overall_deadline, nested)
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def evaluate(self, context: EvaluationContext) -> None:
        self._time_out(context)
        if self._index == 0 and self._state is None:
            self._enter(0, context.time_ms)
        self._run(self._evaluate_state, context)

    def expire(self, context: EvaluationContext) -> None:
        """Let time pass without a sample: fire the deadline, if it lies before the context's time."""
        self._time_out(context)
        if isinstance(self._state, ChainedEvaluationFunction):
            self._run(self._state.expire, context)

    def _evaluate_state(self, context: EvaluationContext) -> None:
        if self._state is None:
            self._state = self._states[self._index][0]()
        self._state.evaluate(context)

    def _run(self, action: Callable[[EvaluationContext], None], context: EvaluationContext) -> None:
        inner = EvaluationContext(context.time_ms, context.values)
        try:
            action(inner)
        except Exception as error:
            self._fail(error, context)
        else:
            if inner.collected:
                self._events += inner.collected
                self._advance(context)

    def _advance(self, context: EvaluationContext) -> None:
        if self._index == 0 and self._overall_timeout_ms is not None:
            self._overall_deadline = context.time_ms + self._overall_timeout_ms
        if self._index + 1 < len(self._states):
            self._enter(self._index + 1, context.time_ms)
            return
        events = self._events
        self._reset()
        if self._on_complete:
            self._on_complete(events, context)

    def _enter(self, index: int, time_ms: int) -> None:
        timeout_ms = self._states[index][1]
        self._index, self._state = index, None
        self._state_deadline = None if timeout_ms is None else time_ms + timeout_ms

    def _time_out(self, context: EvaluationContext) -> None:
        state, overall = self._state_deadline, self._overall_deadline
        if state is not None and state < context.time_ms and (overall is None or state <= overall):
            self._fail(StateTimeout(state), context)
        elif overall is not None and overall < context.time_ms:
            self._fail(OverallTimeout(overall), context)

    def _fail(self, error: Exception, context: EvaluationContext) -> None:
        events = self._events
        self._reset()  # first, so that an extractor that raises leaves a working chain
        if self._on_error:
            self._on_error(events, error, context)

    def _reset(self) -> None:
        self._index, self._events = 0, []
        self._state = self._state_deadline = self._overall_deadline = None
