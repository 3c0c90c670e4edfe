"""Going through a ward in turns, on a clock that the test moves."""

import asyncio

import pytest

from adapter.service.status.turns import in_turns


@pytest.mark.parametrize(("pause_ms", "items_in_a_turn"), [(1, 4), (4, 4), (20, 16), (500, 24)])
async def test_a_turn_takes_a_tenth_of_the_pause_before_it_within_limits(monkeypatch, pause_ms, items_in_a_turn):
    now_ms, given, paused_at = [0], [], []

    async def sleep(seconds):
        assert seconds > 0
        paused_at.append(len(given))
        now_ms[0] += pause_ms

    monkeypatch.setattr(asyncio, "sleep", sleep)
    async for item in in_turns(range(400), lambda: now_ms[0] / 1000):
        given.append(item)
        now_ms[0] += 0.126
    assert given == list(range(400))
    assert paused_at == list(range(4, 400, items_in_a_turn))
