"""What a session has learnt of the device, and the readings that follow from its responses."""

from collections.abc import Iterator
from datetime import datetime

from adapter.driver import Alarm, Alarms, Fault, Identity, Output, Readings
from device_drivers.draeger_medibus import decoding
from device_drivers.draeger_medibus.framing import Code, Command, Response
from device_drivers.draeger_medibus.options import MedibusOptions
from device_drivers.draeger_medibus.realtime import CURVE_CODES, Choice, Curves, Scale, read_offer

# Page 1 comes last of the numerics and of the alarms, so that it can close each set.
_POLL = (
    *(Code.TEXTS, Code.SETTINGS, Code.CLOCK, Code.MEASURED_2, Code.MEASURED_1),
    *(Code.ALARMS_3, Code.ALARMS_2, Code.ALARMS_1),
)


class Session:
    """Merges each poll's responses into outputs. With `listen_only` their order is unknown, so each stands alone."""

    def __init__(self, options: MedibusOptions, listen_only: bool) -> None:
        self._listen_only = listen_only
        self._configured_variant = self._variant = options.variant
        self._identified = False
        self._standby: decoding.Standby = ""
        self._clock: datetime | None = None
        self._earlier_pages: list[Readings] = []
        self._channels: dict[int, list[str]] = {}
        self._alarms: dict[int, list[Alarm]] = {}
        self._wanted = [(CURVE_CODES[name], 1) for name in options.waveforms]
        self._offer: dict[str, Scale] = {}
        self._curves_configured = not self._wanted
        self.choice: Choice = self._wanted
        self.curves = Curves({}, ())

    def plan(self) -> Iterator[Command]:
        """The requests of the next poll. Curves come last: numerics never wait for them."""
        self._earlier_pages, self._clock = [], None
        if not self._identified:
            yield Command(Code.IDENTIFY)
        yield from map(Command, _POLL)
        if not self._curves_configured:
            yield Command(Code.OFFER_CURVES)

    def read(self, response: Response) -> Iterator[Output]:
        code, payload = response.code, response.payload
        match code:
            case Code.IDENTIFY:
                model, variant, kind = decoding.identity(payload)
                self._identified, self._variant = True, self._configured_variant or variant
                yield Identity(model=model, kind=kind)
            case Code.TEXTS:
                self._standby = decoding.standby(payload)
                yield from self._merge(code, decoding.texts(payload, self._standby))
            case Code.CLOCK if not self._listen_only:
                self._clock = decoding.clock(payload)
            case Code.MEASURED_1 | Code.MEASURED_2 | Code.SETTINGS:
                yield from self._merge(code, decoding.numerics(code, payload, self._variant, self._standby))
            case Code.ALARMS_1 | Code.ALARMS_2 | Code.ALARMS_3:
                self._alarms[code] = decoding.alarms(code, payload)
                if self._listen_only or code == Code.ALARMS_1:
                    yield Alarms([alarm for page in self._alarms.values() for alarm in page])
            case Code.OFFER_CURVES:
                yield from self._choose_curves(read_offer(payload))
            case Code.CHOOSE_CURVES:
                yield from self.curves.flush()
                self.curves, self._curves_configured = Curves(self._offer, self.choice), True

    def forget_curves(self) -> Iterator[Output]:
        """Outputs the remaining samples and drops the curve configuration, which the device has changed."""
        yield from self.curves.flush()
        self.curves, self._offer, self._curves_configured = Curves({}, ()), {}, not self._wanted

    def _merge(self, code: int, page: Readings) -> Iterator[Readings]:
        # The device leaves out what it can no longer measure.
        values: dict[str, float | str | None] = dict.fromkeys(self._channels.get(code, ())) | dict(page.values)
        self._channels[code] = list(page.values)
        if code != Code.MEASURED_1 and not self._listen_only:
            self._earlier_pages = [*self._earlier_pages[-2:], Readings(values, page.units)]
        elif values or code == Code.MEASURED_1:
            units = dict(page.units or {})
            for earlier in self._earlier_pages:
                values, units = {**earlier.values, **values}, {**(earlier.units or {}), **units}
            yield Readings(values, units, time=self._clock, note=page.note)
            self._earlier_pages, self._clock = [], None

    def _choose_curves(self, offer: dict[str, Scale]) -> Iterator[Fault]:
        self._offer = offer
        if not self._listen_only:
            self.choice = [(code, nth) for code, nth in self._wanted if code in offer]
            self._curves_configured = not self.choice
            if self.choice != self._wanted:
                yield Fault("waveform not offered")
        elif not self.choice:
            yield Fault("curves need the option waveforms")
