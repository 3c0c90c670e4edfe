"""The states of a connection to a broker.

MQTT does not say whether a message waited at the broker, and one without a time of its own can be dated only if it
did not. So after resuming a stored session, or after a stall, the connection *catches up*: it acknowledges what it has
and makes a round trip. A broker with a backlog refills its window within that trip; one without has little to send.
"""

from enum import Enum, auto


class State(Enum):
    DOWN = auto()
    LOGGING_IN = auto()
    CATCHING_UP = auto()
    LIVE = auto()


class Trigger(Enum):
    OPENED = auto()
    NEW_SESSION = auto()
    RESUMED_SESSION = auto()
    STALLED = auto()
    """We stopped reading or acknowledging for a while, so the broker may have kept messages."""
    CAUGHT_UP = auto()
    LOST = auto()


TRANSITIONS = {
    (State.DOWN, Trigger.OPENED): State.LOGGING_IN,
    (State.LOGGING_IN, Trigger.NEW_SESSION): State.LIVE,
    (State.LOGGING_IN, Trigger.RESUMED_SESSION): State.CATCHING_UP,
    (State.LIVE, Trigger.STALLED): State.CATCHING_UP,
    (State.CATCHING_UP, Trigger.CAUGHT_UP): State.LIVE,
    **{(state, Trigger.LOST): State.DOWN for state in State},
}
"""A trigger that is not listed for a state leaves it as it is."""
