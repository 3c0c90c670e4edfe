"""Chooses between the two instants that a local time can mean in the hour that comes twice."""

from typing import NamedTuple

from adapter.core.times import MINUTE

_LIVE_MS = 2 * MINUTE
_FOLLOWS_MS = 5 * MINUTE
_HALF_HOUR_MS = 30 * MINUTE


class Choice(NamedTuple):
    time_ms: int
    other_ms: int | None = None
    """The other instant, if it cannot be ruled out."""


def choose(instants: list[int], now_ms: int, is_live: bool, previous: Choice | None, pause_ms: int) -> Choice:
    """Choose the instant that a frame's local time means.

    `now_ms` is what the device's clock shows by now, and `previous` came `pause_ms` ago.
    """
    earliest_ms = previous.time_ms - _HALF_HOUR_MS if previous else 0
    possible = [each for each in instants if earliest_ms <= each <= now_ms + _LIVE_MS]
    if len(possible) < 2:
        return Choice(possible[0] if possible else _nearest(instants, now_ms))
    live = next((each for each in possible if is_live and abs(each - now_ms) <= _LIVE_MS), None)
    follows = next((each for each in possible if previous and abs(each - previous.time_ms) <= _FOLLOWS_MS), None)
    if follows and pause_ms <= _FOLLOWS_MS:  # a backlog from the device's memory passes the live time of an hour ago
        live = live if live == follows else None
    chosen = live or follows or (_nearest(possible, now_ms) if is_live else possible[0])
    is_certain = follows in (None, live) if live else bool(follows and previous and previous.other_ms is None)
    return Choice(chosen, None if is_certain else sum(possible) - chosen)


def choose_past(instants: list[int], sent_ms: int) -> Choice:
    """Choose the instant that is meant by the local time of a single measurement, reported at `sent_ms`."""
    possible = [each for each in instants if each <= sent_ms + _LIVE_MS] or instants[:1]
    is_certain = len(possible) == 1 or sent_ms - possible[-1] <= _FOLLOWS_MS
    return Choice(possible[-1], None if is_certain else possible[0])


def _nearest(instants: list[int], time_ms: int) -> int:
    return min(instants, key=lambda instant: abs(instant - time_ms))
