"""paho writes the packets, and we read them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from adapter.links.mqtt_packets import LONGEST_BODY, Packets, Publish
from adapter.links.topics import fill

PINGRESP, UNSUBACK = b"\xd0\x00", b"\xb0\x02\x00\x07"


class Writer(Client):
    def __init__(self):
        super().__init__(CallbackAPIVersion.VERSION2)

    def _packet_queue(self, command, packet, *_):
        return bytes(packet)

    def write(self, packet):
        if isinstance(packet, bytes):
            return packet
        self._sock = "connected"
        try:
            qos = int(packet.mid > 0)
            return self._send_publish(packet.mid, packet.topic.encode(), packet.payload, qos, packet.retain, packet.dup)
        finally:
            self._sock = None


def read(stream, size):
    packets = Packets()
    return [packet for start in range(0, len(stream), size) for packet in packets.feed(stream[start : start + size])]


payloads = st.binary(max_size=300) | st.integers(16_370, 16_390).map(bytes)
messages = st.builds(Publish, st.text(min_size=1), payloads, st.integers(0, 65535), st.booleans(), st.booleans())


@given(st.lists(messages | st.sampled_from([PINGRESP, UNSUBACK]), max_size=6), st.sampled_from([1, 2, 7, 100, 65536]))
def test_any_division_of_the_stream_gives_the_packets_that_were_written(packets, size):
    assert read(b"".join(map(Writer().write, packets)), size) == packets


@pytest.mark.parametrize("size", [1000, 65536, 10**7])
def test_a_huge_message_is_cut_and_what_follows_is_whole(size):
    huge, small = Publish("a", b"\x30" * 3_000_000, 1, False, False), Publish("b", b"72", 2, False, False)
    cut, after = read(Writer().write(huge) + Writer().write(small), size)
    assert (cut.topic, cut.mid, len(cut.payload), after) == ("a", 1, LONGEST_BODY - 5, small)


@pytest.mark.parametrize("stream", [b"\x30\xff\xff\xff\xff", b"\x32\x03\x00\x01a", b"\x34\x05\x00\x01a\x00\x01"])
def test_a_malformed_packet_is_refused(stream):
    with pytest.raises(ValueError, match=r"length|PUBLISH"):
        read(stream, 100)


def test_a_topic_that_is_not_text_names_no_bed():
    (message,) = read(b"\x30\x05\x00\x020\xff1", 100)
    assert fill("ICU^{bed}", {"bed": message.topic}) is None
