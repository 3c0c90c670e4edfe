"""What the driver asks of the monitor, and when.

Asked once, the monitor sends until it is stopped or restarts, so the request is repeated whenever usable data stays
away. In ASCII that also brings a new header. There the serial number is asked for first, each time, since another
monitor may be on the cable after a silence. A monitor that does not tell it is read all the same.
"""

from enum import Enum, auto

from device_drivers.medtronic_bis.framing import Kind, Packet
from device_drivers.toolbox.state_machine import Event, StateTable

SEND_VERSION, SEND_DATA, STOP_OUTPUT = b"V", b"D", b"C"
SEND_VARIABLES = Packet(Kind.DATA, 115, b"\0")  # 0: without spectra
STOP_VARIABLES = Packet(Kind.DATA, 116)


class State(Enum):
    CLOSED = auto()
    IDENTIFYING = auto()
    REQUESTING = auto()
    STREAMING = auto()


ASCII = StateTable(
    initial=State.CLOSED,
    transitions={
        (State.CLOSED, Event.OPENED): (State.IDENTIFYING, [SEND_VERSION]),
        (State.IDENTIFYING, Event.IDENTIFIED): (State.REQUESTING, [SEND_DATA]),
        (State.IDENTIFYING, Event.TIMED_OUT): (State.REQUESTING, [SEND_DATA]),
        (State.IDENTIFYING, Event.CLOSING): (State.CLOSED, [STOP_OUTPUT]),
        (State.REQUESTING, Event.DATA): (State.STREAMING, []),
        (State.REQUESTING, Event.TIMED_OUT): (State.IDENTIFYING, [SEND_VERSION]),
        (State.REQUESTING, Event.CLOSING): (State.CLOSED, [STOP_OUTPUT]),
        (State.STREAMING, Event.DATA): (State.STREAMING, []),
        (State.STREAMING, Event.TIMED_OUT): (State.IDENTIFYING, [SEND_VERSION]),
        (State.STREAMING, Event.CLOSING): (State.CLOSED, [STOP_OUTPUT]),
    },
    timeouts_ms={State.IDENTIFYING: 1000, State.REQUESTING: 7000, State.STREAMING: 15_000},  # a line every 5 s
)

BINARY = StateTable(
    initial=State.CLOSED,
    transitions={
        (State.CLOSED, Event.OPENED): (State.REQUESTING, [SEND_VARIABLES.to_bytes()]),
        (State.REQUESTING, Event.DATA): (State.STREAMING, []),
        (State.REQUESTING, Event.TIMED_OUT): (State.REQUESTING, [SEND_VARIABLES.to_bytes()]),
        (State.REQUESTING, Event.CLOSING): (State.CLOSED, [STOP_VARIABLES.to_bytes()]),
        (State.STREAMING, Event.DATA): (State.STREAMING, []),
        (State.STREAMING, Event.TIMED_OUT): (State.REQUESTING, [SEND_VARIABLES.to_bytes()]),
        (State.STREAMING, Event.CLOSING): (State.CLOSED, [STOP_VARIABLES.to_bytes()]),
    },
    timeouts_ms={State.REQUESTING: 3000, State.STREAMING: 5000},  # a packet every second
)
