"""What every destination has, whatever its format."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import json
from pydantic import Field

from adapter.core.beds import bed_matches
from adapter.core.model import Priority
from adapter.core.settings import Duration, Section, SitePath, Timeout, Tls, Zone
from adapter.core.times import MINUTE, SECOND
from adapter.delivery.contract import Encoder, Listener, Sender, Specification

Pick = Literal["first", "last", "median"]
Attempts = Annotated[int, Field(ge=1, le=1000)]
Detail = Literal["other_ids", "name", "birth_date", "sex", "visit", "account"]
"""What a destination may be told about a patient beside the id."""


class Filters(NamedTuple):
    """The gate's settings for one channel, with its exceptions applied."""

    on_change: bool
    min_interval_ms: int
    deadband: float = 0


class ChannelGate(Section):
    """One channel's exceptions to the destination's gate."""

    min_interval: Duration | None = None
    on_change: bool | None = None
    deadband: float = Field(0, ge=0)
    pick: Pick | None = None


class Retry(Section):
    attempts: Attempts = 4
    codes: dict[str, Attempts | Literal["outage", "park"]] = Field(default_factory=dict)
    max_wait: Timeout = 10 * SECOND
    outage_beds: int = Field(3, ge=2)


class Destination(Section):
    """The keys that every destination has. A format's subclass adds its own, and makes its encoder and sender."""

    syntax: ClassVar[str] = "json"
    """The language of its messages, as a Markdown code block names it."""

    format: str
    url: str
    tls: Tls = Tls()
    ack_timeout: Timeout = 30 * SECOND
    retry: Retry = Retry()
    max_rate: float | None = Field(None, gt=0)

    min_interval: Duration = MINUTE
    on_change: bool = False
    refresh: Timeout = 5 * MINUTE
    pick: Pick = "first"
    gate: dict[str, ChannelGate] = Field(default_factory=dict)
    group_by: Literal["device", "bed"] = "device"
    prefer: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field(default_factory=dict)

    send: frozenset[Literal["vitals", "events", "technical"]] = frozenset({"vitals", "events", "technical"})
    min_priority: Priority = "low"
    beds: tuple[str, ...] = ("*",)
    waveforms: bool = False
    channels: frozenset[str] | None = None
    unassigned: Literal["send", "hold", "drop"] = "send"

    codes: SitePath | None = None
    timezone: Zone = ZoneInfo("UTC")
    production: bool = True

    def takes(self, kind: str, bed: str) -> bool:
        return kind in self.send and bed_matches(bed, self.beds)

    def filters_for(self, channel: str, is_text: bool = False) -> Filters:
        """The gate's settings for one channel. Text and codes go out on change, unless their own gate differs."""
        own = self.gate.get(channel) or ChannelGate()
        on_change = (self.on_change or is_text) if own.on_change is None else own.on_change
        return Filters(on_change, self.min_interval if own.min_interval is None else own.min_interval, own.deadband)

    @property
    def has_secrets(self) -> bool:
        return bool(self.model_fields_set & {"tls", "auth", "password_file"})

    @property
    def can_withdraw(self) -> bool:
        """Whether the receiver can be told that an earlier message was wrong."""
        return True

    def advice(self, facility: str) -> Iterable[tuple[str, str]]:
        """The settings that are allowed but doubtful, each as its key and a warning."""
        return ()

    def make_encoder(self, facility: str) -> Encoder:
        raise NotImplementedError

    def make_sender(self, listener: Listener) -> Sender:
        """Reads the destination's secrets and certificates; raises UsageError if it cannot."""
        raise NotImplementedError

    def specification(self, facility: str) -> Specification:
        raise NotImplementedError

    def readable(self, payload: bytes) -> str:
        """One of its messages, laid out for people."""
        return json.format(payload).decode()
