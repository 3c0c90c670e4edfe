"""Draws the waveform strip of an event. It needs matplotlib, so import it only when a picture is asked for."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from adapter.core.catalogue import Catalogue
from adapter.core.model import Event, Wave
from adapter.core.text import printable
from adapter.core.times import SECOND


def strip_figure(title: str, event: Event, waves: Sequence[Wave], catalogue: Catalogue) -> Figure:
    """One row for each wave, in seconds from the event, with its onset dashed. A gap stays a gap."""
    figure = Figure(figsize=(14, 1 + 1.6 * len(waves)), layout="constrained")
    figure.suptitle(printable(title), parse_math=False)
    first_s = (min(wave.start_ms for wave in waves) - event.time_ms) / SECOND
    last_s = (max(wave.end_ms for wave in waves) - event.time_ms) / SECOND
    for axes, wave in zip(figure.subplots(len(waves), sharex=True, squeeze=False)[:, 0], waves, strict=True):
        start_s = (wave.start_ms - event.time_ms) / SECOND
        axes.plot(
            [start_s + index / wave.rate_hz for index in range(len(wave.counts))],
            [math.nan if count is None else count * wave.resolution for count in wave.counts],
            color="#263238",
            linewidth=0.7,
        )
        axes.axvline((event.onset_ms - event.time_ms) / SECOND, color="grey", linestyle="--", linewidth=0.8)
        channel = catalogue.get(wave.channel)
        unit = f" ({channel.unit.label})" if channel and channel.unit.ucum != "1" else ""
        axes.set_ylabel(printable(wave.channel + unit), parse_math=False)
        axes.grid(alpha=0.3)
    figure.axes[-1].set(xlabel="seconds from the event; not to a diagnostic scale", xlim=(first_s, last_s))
    return figure
