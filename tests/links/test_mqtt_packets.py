"""paho writes the packets, and both paho and our cutter read them."""

from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from adapter.links.mqtt.packets import LONGEST_BODY, Packets, Publish
from adapter.links.placeholders import fill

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


class Reader(Client):
    """paho's own parser, on a stream in memory."""

    def __init__(self, stream):
        super().__init__(CallbackAPIVersion.VERSION2, manual_ack=True)
        self.stream, self.found = BytesIO(stream), []
        self.on_message = lambda _, __, it: self.found.append(Publish(it.topic, it.payload, it.mid, it.dup, it.retain))
        while self.stream.tell() < len(stream):
            self._packet_read()

    def _sock_recv(self, size):
        return self.stream.read(size)


def read(stream, size):
    packets = Packets()
    return [packet for start in range(0, len(stream), size) for packet in packets.feed(stream[start : start + size])]


payloads = st.binary(max_size=300) | st.integers(16_370, 16_390).map(bytes)
messages = st.builds(Publish, st.text(min_size=1), payloads, st.integers(0, 65535), st.booleans(), st.booleans())


@given(st.lists(messages | st.sampled_from([PINGRESP, UNSUBACK]), max_size=6), st.sampled_from([1, 2, 7, 100, 65536]))
def test_any_division_of_the_stream_gives_the_packets_that_were_written(packets, size):
    assert read(b"".join(map(Writer().write, packets)), size) == packets


@given(st.lists(messages | st.just(PINGRESP), max_size=6), st.sampled_from([1, 7, 65536]))
def test_the_cutter_finds_the_messages_that_pahos_parser_finds(packets, size):
    stream = b"".join(map(Writer().write, packets))
    assert [packet for packet in read(stream, size) if isinstance(packet, Publish)] == Reader(stream).found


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
