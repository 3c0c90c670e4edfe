"""How long an event takes from the deciding sample's publication to the receiver, beside other work."""

import gzip
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median, quantiles
from threading import Event
from urllib.request import Request, urlopen

from benchmarks.load import adt_message, outage, recorded
from benchmarks.receiver import Receiver
from benchmarks.report import at_most, figure, ratio_at_most, require
from benchmarks.rig import Rig, destination, free_port, usage_once_idle, wait_for
from benchmarks.versions import Version, both_versions

BEDS = 1000
_HOLD_S = 15
"""Of the `adult` pack's desaturation."""
_FIRST_EVENT_S = 4
"""By then the daemon has caught up with the samples of the hold, which are sent at once."""
_SPREAD_S = 20
_PAGE_EVERY_S = 2


def latency() -> None:
    """1,000 live beds desaturate once each, within 20 s: with an empty queue, and while a backlog drains"""
    for label, queued, limit_ms in (("empty queue", 0, 10), ("while a backlog drains", 200_000, 20)):
        earlier, ours = (_with_backlog(version, queued) for version in both_versions())
        at_most(f"p99, {label} (median {median(ours):.1f} ms)", _p99(ours), limit_ms, "ms", _p99(earlier))


def page() -> None:
    """The same events while the status page of the 1,000 beds is refreshed every 2 s"""
    (earlier_body, earlier), (body, ours) = map(_with_page, both_versions())
    ratio_at_most("kB of a refresh, against the first release", len(body) / 1000, len(earlier_body) / 1000, 0.1)
    figure("the same before compression", f"{len(gzip.decompress(body)) / 1000:.0f} kB")
    at_most("p99 of the events", _p99(ours), 10, "ms", _p99(earlier))
    figure("the slowest event", f"{max(ours):.1f} ms, {max(ours) / max(earlier):.2f} x {max(earlier):.1f}")


def rebind() -> None:
    """The events of 200 beds while an A08, and then a correction, reach a stay of 50,000 records"""
    earlier, ours = map(_with_rebinding, both_versions())
    at_most("the slowest event", max(ours), 50, "ms", max(earlier))


def _with_backlog(version: Version, queued: int) -> list[float]:
    with Rig(version) as rig:
        rig.fill(outage(queued))
        receiver = rig.start_receiver()
        rig.start_daemon()
        delays_ms = _event_delays_ms(rig, receiver)
        require(not queued or rig.queued() > 0, "the backlog drained too soon")
        return delays_ms


def _with_page(version: Version) -> tuple[bytes, list[float]]:
    """Give the last refresh as it was sent, and the events' delays."""
    port, bodies = free_port(), []
    request = Request(f"http://127.0.0.1:{port}/page.json", headers={"Accept-Encoding": "gzip"})  # as a browser asks

    def refresh(finished: Event) -> None:
        while not finished.wait(_PAGE_EVERY_S):
            with urlopen(request) as answer:
                bodies.append(answer.read())

    with Rig(version) as rig:
        receiver = rig.start_receiver()
        rig.start_daemon(end=f'[web]\nlisten = "127.0.0.1:{port}"')
        with _meanwhile(refresh):
            delays_ms = _event_delays_ms(rig, receiver)
        return bodies[-1], delays_ms


def _with_rebinding(version: Version, beds: int = 200, records: int = 50_000) -> list[float]:
    """The stay is in a further bed. Its records wait for a destination that is down, and so hold up no event."""
    port, bed, first_s = free_port(), beds, int(time.time()) - records - 60

    def change_the_stay(finished: Event) -> None:
        time.sleep(_FIRST_EVENT_S + 2)
        feed.send(adt_message("A08", 1, bed, int(time.time()), name="Renamed"))
        time.sleep(_SPREAD_S / 2 - 2)
        rig.run_command("patient", "assign", f"ICU^{bed}", "2", "--since", f"{records + 600}s ago")

    with Rig(version) as rig:
        rig.fill(((bed, payload) for _, payload in recorded(1, first_s, records)), "down")
        down = destination("down", free_port()) + f'beds = ["ICU^{bed}"]\n'
        receiver = rig.start_receiver()
        rig.start_daemon(end=f'{down}[patients]\nadt_listen = "127.0.0.1:{port}"')
        feed = rig.connect(port)
        feed.send(adt_message("A01", 1, bed, first_s - 60))
        usage_once_idle(rig.daemon.pid)
        with _meanwhile(change_the_stay):
            return _event_delays_ms(rig, receiver, beds)


@contextmanager
def _meanwhile(work: Callable[[Event], None]) -> Iterator[None]:
    """Run `work` on a thread. Its argument is set when the block ends."""
    finished = Event()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(work, finished)
        try:
            yield
        finally:
            finished.set()
        result.result()


def _event_delays_ms(rig: Rig, receiver: Receiver, beds: int = BEDS) -> list[float]:
    decided_s: dict[bytes, float] = {}

    def desaturate(bed: int, second: int, payload: dict[str, float]) -> None:
        low_for_s = second - _FIRST_EVENT_S - bed % _SPREAD_S
        if low_for_s >= 0:
            payload["spo2"] = 85
        if low_for_s == _HOLD_S:
            decided_s[b"ICU^%d" % bed] = time.monotonic()

    rig.publisher.live(beds, _HOLD_S + _FIRST_EVENT_S + _SPREAD_S, desaturate, past_s=_HOLD_S)
    wait_for(lambda: len(receiver.tally().event_starts) == beds, at_most_s=30)
    return [(came_s - decided_s[bed]) * 1000 for bed, came_s in receiver.tally().event_starts]


def _p99(delays_ms: list[float]) -> float:
    return quantiles(delays_ms, n=100, method="inclusive")[98]
