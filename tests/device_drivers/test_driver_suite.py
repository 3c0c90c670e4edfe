"""Each check of the suite passes a sound driver, and fails one that has the fault it looks for."""

import re
from datetime import UTC, datetime

import pytest

from adapter.driver import Driver, Fault, Readings, Section, Send, Simulator, Splitter
from adapter.driver.testing import Conversation, DriverSuite


def frame(pulse):
    return b"<%d:%02x>" % (pulse, sum(b"%d" % pulse))


class Polled(Simulator):
    def on_bytes(self, data, now_ms):
        return [frame(self.source(now_ms)["pulse"])]


class Sound(Driver):
    simulator = Polled

    def __init__(self, options, **link):
        super().__init__(options, **link)
        self.frames = Splitter(16, b">")
        self.kept = []

    def on_tick(self, now_ms):
        return [] if now_ms % 1000 else [Send(b"?")]

    def on_bytes(self, data, now_ms):
        return [each if isinstance(each, Fault) else self.decode(each) for each in self.frames.feed(data)]

    def decode(self, body):
        match = re.fullmatch(rb"<(\d+):(\w\w)", body)
        sound = match and b"%02x" % sum(match[1]) == match[2]
        return Readings({"pulse": int(match[1])}) if sound else Fault("bad frame")


class ForgetsBetweenChunks(Sound):
    def on_bytes(self, data, now_ms):
        return [self.decode(body) for body in data.split(b">")]


class TrustsFirstFragment(Sound):
    def decode(self, body):
        match = re.search(rb"(\d+):", body)
        return Readings({"pulse": int(match[1])}) if match else Fault("bad frame")


class FlushesLastFragment(Sound):
    def on_close(self, now_ms):
        return [Readings({"pulse": int(body[1:])}) for body in self.frames.feed(b">") if body[1:].isdigit()]


class IgnoresChecksum(Sound):
    def decode(self, body):
        match = re.fullmatch(rb"<(\d+):\w\w", body)
        return Readings({"pulse": int(match[1])}) if match else Fault("bad frame")


class Hoards(Sound):
    def on_bytes(self, data, now_ms):
        self.kept.append(data)
        return super().on_bytes(data, now_ms)


class TrustsEncoding(Sound):
    def on_bytes(self, data, now_ms):
        return super().on_bytes(data.decode().encode(), now_ms)


class GivesUp(Sound):
    def on_bytes(self, data, now_ms):
        outputs = [] if self.kept else super().on_bytes(data, now_ms)
        self.kept += [output for output in outputs if isinstance(output, Fault)]
        return outputs


class TestSoundDriver(DriverSuite):
    driver = Sound
    checksum = True


@pytest.mark.parametrize(
    ("driver", "check", "complaint"),
    [
        (ForgetsBetweenChunks, "test_any_chunking_gives_the_same_readings", "readings differ"),
        (TrustsFirstFragment, "test_truncation_never_invents_a_value", "starts at byte 2 invents"),
        (FlushesLastFragment, "test_truncation_never_invents_a_value", "ends at byte 2 invents"),
        (IgnoresChecksum, "test_a_corrupted_frame_never_yields_a_value", "flipped bit"),
        (Hoards, "test_noise_never_raises_or_grows_memory", "noise grew"),
        (TrustsEncoding, "test_noise_never_raises_or_grows_memory", "can't decode"),
        (GivesUp, "test_values_return_after_noise", "after noise"),
    ],
)
def test_a_faulty_driver_fails(driver, check, complaint):
    suite = type("Suite", (DriverSuite,), {"driver": driver, "checksum": True})()
    with pytest.raises((AssertionError, UnicodeDecodeError), match=complaint):
        getattr(suite, check)()


def test_a_sample_without_values_fails():
    suite = type("Suite", (DriverSuite,), {"driver": Sound, "sample": lambda self: b"nothing>"})()
    with pytest.raises(AssertionError, match="prove nothing"):
        suite.test_truncation_never_invents_a_value()


def converse(**link):
    simulator = Polled(Section(), lambda now_ms: {"pulse": 60 + now_ms // 1000}, datetime.now(UTC))
    return Conversation(Sound(Section(), **link), simulator)


def pulses(outputs):
    return [output.values["pulse"] for output in outputs if isinstance(output, Readings)]


def test_a_conversation_loses_what_is_sent_while_the_cable_is_out():
    conversation = converse()
    assert pulses(conversation.run(2000)) == [60, 61]
    assert pulses(conversation.run(2000, connected=False)) == []
    assert pulses(conversation.run(1000)) == [64]
    assert conversation.heard == frame(60) + frame(61) + frame(64)


def test_a_listening_driver_is_not_heard():
    assert pulses(converse(listen_only=True).run(2000)) == []
