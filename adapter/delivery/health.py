"""What a consumer knows of its destination, for `status`."""

from dataclasses import dataclass, field

from adapter.delivery.unknown_patients import UnknownPatients


@dataclass
class Health:
    """How a destination is doing, for `status`. Times are on the monotonic clock."""

    progress_ms: int
    """Its last acceptance or outage, or else its start."""
    unknown_patients: UnknownPatients = field(default_factory=lambda: UnknownPatients(0))
    reached: bool = False
    outage: str = ""
    outage_code: str = ""
    """The ACK code or HTTP status behind the outage. If there is one, the network is not at fault."""
    login_refused: bool = False
    """Whether the outage is a refusal of the credentials."""
    standby: str = ""
    """Why messages go to `fallback_url`; empty while they do not."""
    is_rejecting: bool = False
    last_error: str = ""
    last_error_ms: int | None = None
    last_ack_ms: int | None = None
    acknowledged: int = 0
    rejections: int = 0
    stray_answers: int = 0
