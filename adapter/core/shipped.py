"""The data files in `mappings/`."""

import csv
from importlib.resources import files


def shipped_table(name: str) -> list[dict[str, str]]:
    """The rows of a CSV file in `mappings/`, such as `devices/masimo-alarms.csv`."""
    with files("mappings").joinpath(name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
