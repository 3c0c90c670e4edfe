"""The examples of docs/rules.md, taken from the page itself."""

import math
import re

import pytest

from adapter.rules.chain import EvaluationContext
from adapter.rules.load import load_rules, packs
from tests.rules.bedside import CATALOGUE, Bedside, rules_from
from tests.support.needs import ROOT

PAGE = (ROOT / "docs/rules.md").read_text(encoding="utf-8")


def example(containing):
    return next(block for block in re.findall(r"(?s)```\w+\n(.*?)```", PAGE) if containing in block)


def test_every_shipped_rule_is_listed(tmp_path):
    assert [rule.name for rule in load_rules(list(packs()), tmp_path, CATALOGUE) if f"`{rule.name}`" not in PAGE] == []


def test_the_first_example(tmp_path):
    bedside = Bedside(rules_from(tmp_path, example("hypoxic-bradycardia"))).stream(0, 29, spo2=85, hr=70)
    bedside.stream(30, 39, spo2=85, hr=45).stream(40, 60, spo2=95, hr=70)
    assert bedside.story("desaturation") == [("start", 15), ("end", 50)]
    assert bedside.story("hypoxic-bradycardia") == [("start", 30), ("end", 40)]


def test_changing_a_pack(tmp_path):
    rules = {rule.name: rule for rule in rules_from(tmp_path, example("bed_limits"), ["adult"])}
    assert rules["desaturation"].thresholds("WARD^12") == [("spo2", 85)]
    assert rules["tachycardia"].thresholds("WARD^12") == [("hr", 130)]


def test_escalation(tmp_path):
    bedside = Bedside(rules_from(tmp_path, example("deepening"))).stream(0, 20, spo2=85).stream(21, 60, spo2=75)
    assert [(event.phase, event.priority) for event in bedside.events] == [("start", "medium"), ("escalate", "high")]


def test_tiers(tmp_path):
    bedside = Bedside(rules_from(tmp_path, example("slow-heart"))).stream(0, 700, hr=45)
    assert bedside.story() == [("start", 10), ("escalate", 610)]


@pytest.mark.parametrize(("later", "story"), [(50, [("start", 660)]), (75, [])])
def test_something_that_does_not_happen(tmp_path, later, story):
    bedside = Bedside(rules_from(tmp_path, example("unchecked"))).stream(0, 99, abp_mean=50)
    assert bedside.stream(100, 700, abp_mean=later).story() == story


@pytest.mark.parametrize(
    ("apnoea_lasts", "slow_at", "low_at", "starts"),
    [(20, 45, 60, [60]), (20, 60, 45, [60]), (20, 45, 85, [85]), (20, 45, 86, []), (20, 45, 999, []), (8, 45, 60, [])],
)
def test_neonatal_abd(tmp_path, apnoea_lasts, slow_at, low_at, starts):
    bedside = Bedside(rules_from(tmp_path, example("neonatal-abd")), "NICU^2")
    breath = [3 * math.sin(2 * math.pi * index / 25) for index in range(20)] + [0] * 5
    for second in range(120):
        bedside.wave(second, "flow", [0] * 25 if 30 < second <= 30 + apnoea_lasts else breath, 25)
        bedside.send(second, hr=80 if 0 <= second - slow_at < 5 else 150, spo2=75 if 0 <= second - low_at < 5 else 95)
    assert [second for phase, second in bedside.story() if phase == "start"] == starts


def test_the_python_function():
    names = {}
    exec(example("class Rise").replace("from adapter ", "from adapter.rules.chain "), names)
    rise = names["Rise"](by=30)
    contexts = [EvaluationContext(0, values) for values in ({"hr": 80}, {"hr": 70}, {}, {"hr": 100})]
    for context in contexts:
        rise.evaluate(context)
    assert [context.collected for context in contexts] == [[], [], [], ["risen"]]
