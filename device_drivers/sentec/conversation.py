"""What the driver asks of the monitor, and when.

Once asked, the monitor sends a line a second. It does not announce a restart, so the request is repeated whenever the
lines stay away. Other commands may change its settings, and none is sent.

The start and stop commands are unconfirmed: the one open reader defines them, but never sends them.
"""

from enum import Enum, auto

from device_drivers.toolbox.state_machine import Event, StateTable

ONLINE_ON = b"/online=on\r\n"
ONLINE_OFF = b"/online=off\r\n"


class State(Enum):
    CLOSED = auto()
    REQUESTING = auto()
    STREAMING = auto()


STATE_TABLE = StateTable(
    initial=State.CLOSED,
    transitions={
        (State.CLOSED, Event.OPENED): (State.REQUESTING, [ONLINE_ON]),
        (State.REQUESTING, Event.DATA): (State.STREAMING, []),
        (State.REQUESTING, Event.TIMED_OUT): (State.REQUESTING, [ONLINE_ON]),
        (State.REQUESTING, Event.CLOSING): (State.CLOSED, [ONLINE_OFF]),
        (State.STREAMING, Event.DATA): (State.STREAMING, []),
        (State.STREAMING, Event.TIMED_OUT): (State.REQUESTING, [ONLINE_ON]),
        (State.STREAMING, Event.CLOSING): (State.CLOSED, [ONLINE_OFF]),
    },
    timeouts_ms={State.REQUESTING: 3000, State.STREAMING: 5000},
)
