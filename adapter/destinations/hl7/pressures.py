"""Joins a systolic and a diastolic pressure into one value, such as `120/80`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from adapter.core.catalogue import Channel, Panel
from adapter.core.entities import Observation
from adapter.destinations.values import plain_value


def combine_pressures(observations: Sequence[Observation]) -> list[Observation]:
    """Join each systolic and diastolic into one value, such as `120/80`.

    Each pair takes the place and the site code of its systolic. A mean stays as it is.
    """
    combined: list[Observation] = []
    joined: list[Observation] = []
    for it in observations:
        panel = it.channel.panel
        if not panel or it.channel.name != panel.channels[0]:
            combined.append(it)
        elif diastolic := _diastolic_of(it, panel, observations):
            value = f"{plain_value(it)}/{plain_value(diastolic)}"
            combined.append(replace(it, channel=_pair_channel(it.channel, panel), value=value, decimals=None))
            joined.append(diastolic)
        else:
            combined.append(replace(it, site_code=None))  # the site's code stands for the pair
    return [it for it in combined if it not in joined]


def _diastolic_of(systolic: Observation, panel: Panel, observations: Sequence[Observation]) -> Observation | None:
    wanted = panel.channels[1], systolic.device, systolic.unit.ucum
    return next((it for it in observations if (it.channel.name, it.device, it.unit.ucum) == wanted), None)


@lru_cache
def _pair_channel(systolic: Channel, panel: Panel) -> Channel:
    return replace(systolic, name=panel.name, label=panel.label, mdc=panel.mdc, loinc=panel.loinc, value_type="text")
