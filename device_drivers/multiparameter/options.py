"""The `waveforms` option."""

from collections.abc import Collection, Iterable


def known_waveforms(wanted: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip().casefold() for name in wanted))
    for name in names:
        if name not in known:
            raise ValueError(f"unknown waveform {name!r}; choose from {', '.join(known)}")
    return names
