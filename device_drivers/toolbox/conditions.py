"""What a device's status flags mean for its numbers and alarms. The flags themselves are in `mappings/devices/`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from adapter.driver import Alarm, Alarms, DeviceTime, Priority, Readings, shipped_table


@dataclass(frozen=True)
class Condition:
    text: str
    voids: str = ""
    """The channels whose numbers are no measurements meanwhile, separated by spaces, or `all`."""
    alarm: Alarm | None = None


def load_conditions(table: str) -> dict[str, Condition]:
    """The conditions of a shipped table, by flag.

    These protocols carry no priority for an alarm, so those in the tables are this project's own.
    """
    return {row["flag"]: Condition(row["text"], row["voids"], _alarm(row)) for row in shipped_table(table)}


def _alarm(row: Mapping[str, str]) -> Alarm | None:
    if not row["alarm"]:
        return None
    return Alarm(
        key=row["text"].lower().replace(" ", "-"),
        text=row["text"],
        priority=cast(Priority, row["priority"]),
        technical=row["alarm"] == "technical",
        code=row["code"] or None,
        channel=row["channel"] or None,
    )


def readings_under(
    conditions: Sequence[Condition], values: Mapping[str, float | None], time: DeviceTime | None = None
) -> Readings:
    void = {name for condition in conditions for name in condition.voids.split()}
    valid = {name: None if void & {"all", name} else value for name, value in values.items()}
    # No oximeter measures a saturation or a pulse of 0: that is what some print while they search.
    valid |= {name: None for name in ("spo2", "pulse") if valid.get(name) == 0}
    notes = [each.text for each in conditions if each.voids or not each.alarm or each.alarm.technical]
    return Readings(valid, time=time, note=", ".join(dict.fromkeys(notes)))


def alarms_under(conditions: Sequence[Condition], time: DeviceTime | None = None) -> Alarms:
    return Alarms(list(dict.fromkeys(each.alarm for each in conditions if each.alarm)), time)


def conditions_in(table: Mapping[str, Condition], field: str, bits: int) -> list[Condition]:
    """The conditions whose bits are set in a status field. The table spells a flag as the field and its bit in hex."""
    flags = (f"{field} {1 << place:X}" for place in range(bits.bit_length()) if bits >> place & 1)
    return [table[flag] for flag in flags if flag in table]
