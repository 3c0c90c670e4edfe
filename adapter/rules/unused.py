"""Finds the channels that a device fills and that nothing watches, such as a temperature from an unlabelled probe."""

from collections.abc import Iterable

from adapter.core.catalogue import Catalogue, Channel
from adapter.rules.rule import Rule
from adapter.rules.scores.score import Score

_VITAL_SIGN_LOINCS = ("8867-4", "9279-1", "8310-5", "29463-7")
"""Heart rate, breath rate, body temperature and weight. A more specific code has its channel's `vital_sign_loinc`."""


def unused_channels(
    names: Iterable[str], catalogue: Catalogue, rules: Iterable[Rule], scores: Iterable[Score]
) -> list[str]:
    """Those of the channels that no rule or score reads, and that have no vital-signs code. They are still sent."""
    read = {channel for rule in rules for channel in rule.channels}
    read |= {channel for score in scores for channels in score.sources.values() for channel in channels}
    return sorted(name for name in set(names) - read if not _is_vital_sign(catalogue[name]))


def _is_vital_sign(channel: Channel) -> bool:
    return bool(channel.vital_sign_loinc) or channel.loinc in _VITAL_SIGN_LOINCS
