"""What `status` reports of the ADT listener."""

from msgspec import Struct


class FeedStatus(Struct):
    state: str
    cause: str
    connections: int
    counts: dict[str, int]
    last_message_age_s: float | None

    @property
    def needs_person(self) -> bool:
        return self.state in ("down", "failing", "refusing", "quiet")
