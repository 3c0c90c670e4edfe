from collections import deque

from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.core.catalogue import standard_catalogue
from adapter.core.model import Frame, Stamp
from adapter.delivery.settings import Destination
from adapter.pipeline.gate.throttle import Throttle


class Chart:
    """A destination that accepts its queue when it is told to."""

    def __init__(self, **settings):
        self.throttle = Throttle(Destination(format="any", url="any", **settings), standard_catalogue())
        self.queue, self.sequence = deque(), 0

    def offer(self, second, device="monitor", bed="ICU^07", once=(), **values):
        self.sequence += 1
        due = self.throttle.take(Frame(device, bed, Stamp(second * 1000, 0), values, frozenset(once)), self.sequence)
        if due:
            self.queue.append((device, due, self.sequence))
        return due or {}

    def accept(self, count=None):
        for _ in range(len(self.queue) if count is None else min(count, len(self.queue))):
            self.throttle.accepted(*self.queue.popleft())


def test_a_return_to_the_accepted_value_is_a_change_while_another_is_unacknowledged():
    chart = Chart(on_change=True, min_interval="0s")
    chart.offer(0, hr=70)
    chart.accept()
    assert [chart.offer(second, hr=hr) for second, hr in enumerate((70, 90, 70), 1)] == [{}, {"hr": 90}, {"hr": 70}]


def test_a_value_that_is_only_queued_or_was_parked_holds_nothing_back():
    chart = Chart(on_change=True, min_interval="0s")
    assert chart.offer(0, hr=70) == chart.offer(1, hr=70) == {"hr": 70}
    chart.queue.clear()
    assert chart.offer(2, hr=70)
    chart.accept()
    assert not chart.offer(3, hr=70)


def test_a_steady_value_is_sent_again_after_refresh():
    chart, sent = Chart(on_change=True, min_interval="10s", refresh="2m"), []
    for second in range(300):
        sent += [second] if chart.offer(second, hr=70) else []
        chart.accept()
    assert sent == [0, 120, 240]


def test_an_episodic_measurement_passes_both_filters():
    chart, cuff = Chart(on_change=True), {"nibp_sys": 120, "nibp_dia": 80}
    chart.offer(0, once=cuff, hr=70, **cuff)
    chart.accept()
    assert chart.offer(1, once=cuff, hr=71, **cuff) == cuff


def test_a_pressure_goes_whole_if_one_part_has_changed():
    chart = Chart(on_change=True, min_interval="0s")
    chart.offer(0, hr=70, abp_sys=120, abp_dia=80, abp_mean=93)
    chart.accept()
    assert chart.offer(1, hr=70, abp_sys=121, abp_dia=80, abp_mean=93).keys() == {"abp_sys", "abp_dia", "abp_mean"}


def test_a_channel_has_its_own_interval_and_deadband():
    chart = Chart(gate={"temp": {"min_interval": "0s", "on_change": True, "deadband": 0.2}})
    sent = []
    for second, temp in enumerate((37.0, 37.1, 37.2, 37.3, 37.1)):
        sent.append(chart.offer(second, temp=temp, hr=70 + second))
        chart.accept()
    assert sent == [{"temp": 37.0, "hr": 70}, {}, {}, {"temp": 37.3}, {}]


def test_a_destination_takes_only_its_beds_and_channels():
    chart = Chart(beds=["ICU^*"], channels=["hr"])
    assert chart.offer(0, hr=70, spo2=97) == {"hr": 70}
    assert chart.offer(0, device="other", bed="ED^1", hr=70) == {}


def test_an_acceptance_for_the_previous_patient_holds_nothing_back():
    chart = Chart(on_change=True, min_interval="0s")
    chart.offer(0, hr=70)
    chart.throttle.forget("monitor")
    chart.offer(1, hr=90)
    chart.accept(1)
    assert chart.offer(2, hr=70) == {"hr": 70}


frames = st.tuples(
    st.sampled_from("ab"),
    st.dictionaries(st.sampled_from(["hr", "rr"]), st.sampled_from([None, 70, 90]), min_size=1),
    st.sampled_from([0, 1, 2, 3]),
)


@settings(max_examples=400)
@given(st.booleans(), st.sampled_from([0, 3]), st.lists(frames | st.integers(1, 3), max_size=60))
def test_the_throttle_agrees_with_a_model_that_keeps_every_message(on_change, interval, script):
    chart = Chart(on_change=on_change, min_interval=f"{interval}s", refresh="10s")
    sent, acknowledged, now = [], 0, 0  # each message: device, time, values
    for step in script:
        if isinstance(step, int):
            chart.accept(step)
            acknowledged = min(len(sent), acknowledged + step)
            continue
        device, values, later = step
        now += later
        expected = {}
        for channel, value in values.items():
            own = [(n, at, due[channel]) for n, (of, at, due) in enumerate(sent) if of == device and channel in due]
            accepted = [old for n, _, old in own if n < acknowledged][-1:]
            is_news = accepted != [value] or any(old != value for n, _, old in own if n >= acknowledged)
            age = now - own[-1][1] if own else 1000
            if value is not None and age >= interval and (not on_change or is_news or age >= 10):
                expected[channel] = value
        due = chart.offer(now, device, **values)
        # An extra emission is acceptable while messages are unacknowledged; a lost one never is.
        assert due == expected or (on_change and acknowledged < len(sent) and expected.items() < due.items())
        sent += [(device, now, due)] if due else []
