"""The states of the conversation with a Servo, and its timers.

Theory of operation: the host sends one command at a time, and a reply says neither what it answers nor which channels
it holds. So the state is what gives a reply its meaning, and after any doubt about it the driver stops, lets the line
fall quiet, and only then asks again.

The driver first aborts whatever an earlier host left running. It learns the model, which decides the dialect, selects a
protocol version, reads the channels on offer with their scales, and defines its lists. Then it polls: settings first,
because only that poll is sure to be refused in standby, then breath values, then alarms. If curves are wanted, one
such round is followed by a stream, which brings changes as they happen. A state with nothing to ask is passed over.

Damage costs a new round, which also replaces any change of settings or alarms that was lost in a stream. Silence or a
refusal costs a new start, since the ventilator may have restarted or be another one.

A driver that only listens follows the same table, so that it can read a capture of its own conversation. Wherever the
table would have it send an escape, it is OVERHEARING instead: it reads stream blocks, by the lists in its options.
"""

from enum import Enum, auto

QUIET_MS = 700
"""A reply starts, and a new list is in force, within 500 ms. After this long, neither is still to come."""
SILENCE_MS = 3000
"""A reply or stream that has not begun, or has stopped, for this long is given up."""
STATE_LIMIT_MS = 30_000
"""No wait but a stream lasts longer, even if bytes still come. The list of all channels takes some seconds."""


class State(Enum):
    ABORTING = auto()
    READING_MODEL = auto()
    READING_VERSION = auto()
    SETTING_VERSION = auto()
    READING_SERIAL = auto()
    READING_CHANNELS = auto()
    DEFINING_SETTINGS = auto()
    DEFINING_BREATH = auto()
    DEFINING_EXTENDED_ALARMS = auto()
    DEFINING_ALARMS = auto()
    DEFINING_CURVES = auto()
    AWAITING_QUIET = auto()
    POLLING_SETTINGS = auto()
    POLLING_BREATH = auto()
    POLLING_ALARMS = auto()
    STREAMING = auto()
    IDLE = auto()
    INTERRUPTING = auto()
    OVERHEARING = auto()


class Event(Enum):
    DONE = auto()
    """The state's reply has come, its wait is over, or it has nothing to ask."""
    MODEL = auto()
    STANDBY = auto()
    REFUSED = auto()
    DAMAGED = auto()
    LOST = auto()
    """Silence, a ventilator without our lists, or a reply of the wrong shape."""


TRANSITIONS: dict[State, dict[Event, State]] = {
    State.ABORTING: {Event.DONE: State.READING_MODEL},
    State.READING_MODEL: {Event.MODEL: State.READING_VERSION},
    State.READING_VERSION: {Event.DONE: State.SETTING_VERSION, Event.REFUSED: State.READING_SERIAL},
    State.SETTING_VERSION: {Event.DONE: State.READING_SERIAL},
    State.READING_SERIAL: {Event.DONE: State.READING_CHANNELS, Event.REFUSED: State.READING_CHANNELS},
    State.READING_CHANNELS: {Event.DONE: State.DEFINING_SETTINGS},
    State.DEFINING_SETTINGS: {Event.DONE: State.DEFINING_BREATH},
    State.DEFINING_BREATH: {Event.DONE: State.DEFINING_EXTENDED_ALARMS},
    State.DEFINING_EXTENDED_ALARMS: {Event.DONE: State.DEFINING_ALARMS, Event.REFUSED: State.DEFINING_ALARMS},
    State.DEFINING_ALARMS: {Event.DONE: State.DEFINING_CURVES},
    State.DEFINING_CURVES: {Event.DONE: State.AWAITING_QUIET},
    State.AWAITING_QUIET: {Event.DONE: State.POLLING_SETTINGS},
    State.POLLING_SETTINGS: {
        Event.DONE: State.POLLING_BREATH,
        Event.STANDBY: State.POLLING_ALARMS,
        Event.DAMAGED: State.INTERRUPTING,
    },
    State.POLLING_BREATH: {
        Event.DONE: State.POLLING_ALARMS,
        Event.STANDBY: State.POLLING_ALARMS,
        Event.DAMAGED: State.INTERRUPTING,
    },
    State.POLLING_ALARMS: {Event.DONE: State.STREAMING, Event.STANDBY: State.IDLE, Event.DAMAGED: State.INTERRUPTING},
    State.STREAMING: {
        Event.DONE: State.IDLE,
        Event.STANDBY: State.IDLE,
        Event.DAMAGED: State.INTERRUPTING,
        Event.REFUSED: State.INTERRUPTING,
    },
    State.IDLE: {Event.DONE: State.POLLING_SETTINGS},
    State.INTERRUPTING: {Event.DONE: State.POLLING_SETTINGS},
    State.OVERHEARING: {Event.MODEL: State.READING_VERSION},
}
"""An event that a state does not list leads to ABORTING."""

ESCAPING = (State.ABORTING, State.INTERRUPTING)
"""These send an escape, and drop what comes until the line is quiet."""
WAITING = (*ESCAPING, State.AWAITING_QUIET, State.IDLE)
"""These expect no reply."""


class Conversation:
    def __init__(self, poll_interval_ms: int, listen_only: bool) -> None:
        self.state = State.OVERHEARING if listen_only else State.ABORTING
        self._poll_interval_ms = poll_interval_ms
        self._listen_only = listen_only
        self._entered_ms = self._polled_ms = 0

    def move(self, event: Event, now_ms: int) -> None:
        state = TRANSITIONS[self.state].get(event, State.ABORTING)
        if self._listen_only and state in ESCAPING:
            state = State.OVERHEARING
        elif self._listen_only and state in WAITING:  # the other host does the waiting
            state = TRANSITIONS[state][Event.DONE]
        self.state, self._entered_ms = state, now_ms
        if state is State.POLLING_SETTINGS:
            self._polled_ms = now_ms

    def timer_event(self, now_ms: int, heard_ms: int) -> Event | None:
        """The event that is due by the clock, if any."""
        quiet_ms = now_ms - max(heard_ms, self._entered_ms)
        overlong = now_ms - self._entered_ms >= STATE_LIMIT_MS and self.state is not State.STREAMING
        if self._listen_only:
            return None
        if self.state is State.IDLE:
            return Event.DONE if now_ms - self._polled_ms >= self._poll_interval_ms else None
        if self.state in WAITING and quiet_ms >= QUIET_MS:
            return Event.DONE
        return Event.LOST if quiet_ms >= SILENCE_MS or overlong else None
