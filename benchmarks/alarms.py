"""Counts the `adult` pack's alarms on real recordings, and the sustained episodes that it misses.

The pack runs through `vitalgate replay`. Bare alarms and sustained episodes are found here, with no code of the rules.
"""

import argparse
import csv
import json
import math
import random
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
SUSTAINED_S = 60
LONGEST_GAP_S = 90
INVALID_SHARE = 0.05

LIMITS: dict[str, tuple[str, Callable[[float], bool]]] = {
    "desaturation": ("spo2", lambda value: value < 90),
    "bradycardia": ("hr", lambda value: value < 50),
    "tachycardia": ("hr", lambda value: value > 120),
    "slow-pulse": ("pulse", lambda value: value < 50),
    "fast-pulse": ("pulse", lambda value: value > 120),
    "hypotension": ("abp_mean", lambda value: value < 65),
    "low-cuff-pressure": ("nibp_mean", lambda value: value < 65),
    "hypertension": ("abp_sys", lambda value: value >= 220),
    "high-cuff-pressure": ("nibp_sys", lambda value: value >= 220),
    "apnoea": ("rr", lambda value: value < 1),
    "slow-breathing": ("rr", lambda value: 1 <= value < 6),
    "fast-breathing": ("rr", lambda value: value >= 30),
    "hypercapnia": ("etco2", lambda value: value >= 60),
    "airway-loss": ("etco2", lambda value: value <= 5),
}
"""For each rule, the bare limit that a monitor would have in its place."""

Rows = list[dict[str, str]]


class Span(NamedTuple):
    rule: str
    first: float
    last: float

    def overlaps(self, other: "Span") -> bool:
        return self.rule == other.rule and self.first <= other.last and other.first <= self.last


def beyond_limits(rows: Rows) -> Iterator[Span]:
    """Each unbroken run of valid values beyond a limit. The pulse counts only in a recording without an ECG."""
    for rule, (channel, is_beyond) in LIMITS.items():
        if channel == "pulse" and "hr" in rows[0]:
            continue
        run: list[float] = []
        for time, value in (
            (float(r["time"]), float(r[channel])) for r in rows if r.get(channel, "") not in ("", "NaN")
        ):
            if run and (not is_beyond(value) or time - run[-1] > LONGEST_GAP_S):
                yield Span(rule, run[0], run[-1])
                run = []
            run += [time] if is_beyond(value) else []
        if run:
            yield Span(rule, run[0], run[-1])


def sustained_episodes(rows: Rows) -> list[Span]:
    return [span for span in beyond_limits(rows) if span.last - span.first >= SUSTAINED_S]


def thinned(rows: Rows) -> Rows:
    return [next(minute) for _, minute in groupby(rows, lambda row: float(row["time"]) // 60)]


def with_invalid(rows: Rows) -> Rows:
    chance = random.Random(0)
    return [
        {name: "NaN" if name != "time" and cell and chance.random() < INVALID_SHARE else cell for name, cell in row}
        for row in map(dict.items, rows)
    ]


VARIANTS: dict[str, Callable[[Rows], Rows]] = {
    "as recorded": list,
    "one sample a minute": thinned,
    "5 % of samples invalid": with_invalid,
}


def episodes(rows: Rows, checkout: Path) -> list[Span]:
    """The episodes, from start to end, that the code in that checkout raises."""
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        file.flush()
        command = [sys.executable, "-m", "adapter", "replay", file.name, "--rules=adult", "--json"]
        lines = subprocess.run(command, cwd=checkout, check=True, capture_output=True).stdout.splitlines()
    spans: list[Span] = []
    for event in map(json.loads, lines):
        if event["phase"] == "start":
            spans.append(Span(event["rule"], event["time"], math.inf))
        elif event["phase"] == "end":
            index = max(index for index, span in enumerate(spans) if span.rule == event["rule"])
            spans[index] = spans[index]._replace(last=event["time"])
    return spans


def missed(sustained: list[Span], raised: list[Span]) -> list[Span]:
    """The sustained episodes during which their rule had no episode open."""
    return [span for span in sustained if not any(map(span.overlaps, raised))]


def describe_miss(span: Span, rows: Rows) -> str:
    """Say which episode was missed, and whether the rows still hold a sample by which it could be found."""
    is_visible = any(map(span.overlaps, beyond_limits(rows)))
    return f"{span.rule}, {span.first:g} to {span.last:g} s" + ("" if is_visible else "; none of its samples is left")


def report(recordings: dict[str, Rows], other: Path | None) -> Iterator[str]:
    hours = sum(float(rows[-1]["time"]) - float(rows[0]["time"]) for rows in recordings.values()) / 3600
    sustained = {name: sustained_episodes(rows) for name, rows in recordings.items()}
    yield f"{len(recordings)} recordings, {hours:.1f} hours, {sum(map(len, sustained.values()))} sustained episodes"
    other_rules = tomllib.loads((other / "mappings/rules/adult.toml").read_text())["rules"] if other else {}
    for variant, change in VARIANTS.items():
        count, misses, changes = Counter[str](), [], []
        for name, original in recordings.items():
            rows = change(original)
            raised = episodes(rows, ROOT)
            count.update(bare=len(list(beyond_limits(rows))), adult=len(raised))
            misses += [f"{name}: {describe_miss(span, rows)}" for span in missed(sustained[name], raised)]
            if other:
                theirs = episodes(rows, other)
                ours = sum(span.rule in other_rules for span in raised)
                count.update(shared=ours, theirs=len(theirs), their_misses=len(missed(sustained[name], theirs)))
                changes += [f"{name}: {ours} and {len(theirs)}"] if ours != len(theirs) else []
        yield f"\n{variant}"
        yield f"  bare limits: {count['bare']} alarms, {count['bare'] / hours:.1f} an hour"
        yield f"  adult: {count['adult']} alarms, {count['adult'] / hours:.1f} an hour"
        yield f"  sustained episodes missed: {len(misses)}"
        yield from (f"    {miss}" for miss in misses)
        if other:
            yield f"  under the rules of {other}: {count['shared']} alarms here and {count['theirs']} there"
            yield from (f"    {change}" for change in changes)
            yield f"  sustained episodes missed there: {count['their_misses']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.clean.csv: a column `time` in seconds, and channels")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another version's source, to compare with")
    arguments = parser.parse_args()
    files = sorted(arguments.folder.glob("*.clean.csv"))
    if not files:
        parser.error(f"{arguments.folder} holds no NAME.clean.csv")
    recordings = {file.name: list(csv.DictReader(file.read_text().splitlines())) for file in files}
    for line in report(recordings, arguments.against):
        print(line, flush=True)


if __name__ == "__main__":
    main()
