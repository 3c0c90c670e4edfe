"""Turns the monitor's messages into outputs. It depends on nothing that we send, so it also works listen-only."""

from datetime import datetime, timedelta

from adapter.driver import Fault, Identity, Output
from device_drivers.philips_intellivue.alarms import read_alarms
from device_drivers.philips_intellivue.fields import TICKS_PER_MS, Attribute, Attributes, Reader, read_time
from device_drivers.philips_intellivue.messages import Link, Message, Polled, PollResult
from device_drivers.philips_intellivue.numerics import NumericsDecoder
from device_drivers.philips_intellivue.waves import WaveDecoder

_DEMO_OR_SERVICE_MODE = 0x3000
_LONGEST_STEP = timedelta(minutes=1)
_LONGEST_PAUSE_BETWEEN_POLLS = timedelta(seconds=5)


class Decoder:
    def __init__(self) -> None:
        self._numerics = NumericsDecoder()
        self._start_association()

    def _start_association(self) -> None:
        self._waves = WaveDecoder()
        self._linked_results: dict[int, _LinkedResult] = {}
        self._time_reference: tuple[datetime, int] | None = None
        self._numerics_ticks: int | None = None
        self._demo = False

    def decode(self, message: Message) -> list[Output]:
        if message.is_create_event:
            monitor = Reader(message.body[20:]).attributes()
            self._start_association()
            self._follow_clock_and_mode(monitor)
            return [_identity(monitor)]
        if not message.is_poll_result:
            return []
        result = PollResult.from_body(message.body)
        if result.polled == Polled.WAVES:
            return [*self._waves.decode(result, self._time_at(result.ticks), self._demo)]
        if result.polled in (Polled.NUMERICS, Polled.ALERTS):
            return self._join(message, result)
        if result.polled == Polled.MONITOR:
            for _, monitor in result.objects:
                self._follow_clock_and_mode(monitor)
        return []

    def _join(self, message: Message, part: PollResult) -> list[Output]:
        """Joins a poll's linked parts. Half a poll would end active alarms, and could mix up two sensors of a kind."""
        linked = self._linked_results.pop(part.polled, None)
        outputs: list[Output] = []
        if linked and not linked.is_continued_by(message, part):
            linked, outputs = None, [Fault("incomplete poll")]
        linked = linked or _LinkedResult(message, part)
        if message.link:
            linked.parts[message.link_number] = message.link, part
            self._linked_results[part.polled] = linked
            return outputs
        if not linked.is_whole:
            return [*outputs, Fault("incomplete poll")]
        objects = [found for _, earlier in linked.parts.values() for found in earlier.objects] + part.objects
        return outputs + self._decode_whole(PollResult(part.polled, part.sequence, part.ticks, objects))

    def _decode_whole(self, result: PollResult) -> list[Output]:
        time = self._time_at(result.ticks)
        if result.polled == Polled.ALERTS:
            return [*read_alarms(result, time, self._demo)]
        before, self._numerics_ticks = self._numerics_ticks, result.ticks
        follows_last_poll = before is not None and abs(_between(before, result.ticks)) <= _LONGEST_PAUSE_BETWEEN_POLLS
        return [*self._numerics.decode(result, time, self._demo, follows_last_poll)]

    def _follow_clock_and_mode(self, monitor: Attributes) -> None:
        if Attribute.MODE in monitor:
            self._demo = bool(int.from_bytes(monitor[Attribute.MODE]) & _DEMO_OR_SERVICE_MODE)
        if Attribute.CLOCK in monitor and Attribute.TICKS in monitor:
            time = read_time(monitor[Attribute.CLOCK])
            self._time_reference = (time, int.from_bytes(monitor[Attribute.TICKS])) if time else None

    def _time_at(self, ticks: int) -> datetime | None:
        """Converts ticks to a time. The reference advances, as ticks wrap. A long step, maybe a restart, voids it."""
        if not self._time_reference or not ticks:
            return None
        step = _between(self._time_reference[1], ticks)
        self._time_reference = (self._time_reference[0] + step, ticks) if abs(step) <= _LONGEST_STEP else None
        return self._time_reference[0] if self._time_reference else None


class _LinkedResult:
    """The linked parts of one result, by their number."""

    def __init__(self, message: Message, part: PollResult) -> None:
        self._poll = message.invoke_id, part.sequence
        self.parts: dict[int, tuple[int, PollResult]] = {}

    def is_continued_by(self, message: Message, part: PollResult) -> bool:
        return (message.invoke_id, part.sequence) == self._poll and message.link_number not in self.parts

    @property
    def is_whole(self) -> bool:
        last = len(self.parts)
        return not last or (sorted(self.parts) == [*range(1, last + 1)] and self.parts[last][0] == Link.LAST)


def _between(earlier_ticks: int, later_ticks: int) -> timedelta:
    signed = (later_ticks - earlier_ticks + 2**31) % 2**32 - 2**31
    return timedelta(milliseconds=signed / TICKS_PER_MS)


def _identity(monitor: Attributes) -> Identity:
    serial = model = None
    if Attribute.SYSTEM_ID in monitor:
        serial = Reader(monitor[Attribute.SYSTEM_ID]).sized().hex(":").upper()
    if Attribute.MODEL in monitor:
        names = Reader(monitor[Attribute.MODEL])
        maker_and_model = (names.sized() + b" " + names.sized()).decode("ascii", "ignore")
        model = "".join(filter(str.isprintable, maker_and_model))
    return Identity(serial, model)
