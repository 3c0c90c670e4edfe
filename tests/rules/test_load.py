import tomllib

import pytest

from adapter.core.errors import UsageError
from adapter.rules.load import load_rules, packs
from tests.rules.bedside import BED, CATALOGUE, Bedside, rules_from

LOW = '{ when = "hr < 50" }'


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f'steps = [{LOW}, {{ when = "sop2 < 9" }}]', "step 2: when: unknown channel 'sop2'; did you mean 'spo2'?"),
        (
            f'steps = [{LOW}, {{ when = "hr < 9", witin = "1s" }}]',
            "step 2: unknown key 'witin'; did you mean 'within'?",
        ),
        ('steps = [{ when = "hr < 9", for = 15 }]', "step 1: for: 15 is not a duration"),
        (f'steps = [{LOW}, {{ all = [{LOW}, {{ for = "1s" }}] }}]', "step 2: part 2: when: is required"),
        (f'steps = [{LOW}]\nends = {{ when = "hr" }}', "ends: when: 'hr' is a number"),
        (f'steps = [{LOW}]\nunless = "puls > 1"', "unless: unknown channel 'puls'; did you mean 'pulse'?"),
        ('steps = [{ when = "hr < 9", for = "9s", out_of = "9s" }]', "step 1: out_of needs a shorter for"),
        (f"steps = [{LOW}]\ntiers = [{LOW}]", "tiers need ends"),
        (f'steps = [{LOW}]\nends = {LOW}\ntiers = [{{ when = "hr" }}]', "tier 1: when: 'hr' is a number"),
        ("steps = []", "steps: "),
        ('steps = [{ for = "1s" }]', "step 1: give exactly one of"),
        ('steps = [{ when = "hr < 9", within = "1s" }]', "step 1: within runs from the step before"),
        (f"steps = [{{ all = [{LOW}] }}]", "step 1: all needs within"),
        (f'steps = [{LOW}, {{ when = "hr < 9", for = "1m", within = "30s" }}]', "step 2: for must be shorter"),
        (f'steps = [{LOW}]\nalert_on = "timeout"', 'alert_on = "timeout" needs a second step'),
        (f'steps = [{LOW}]\ncode = "MDC_EVT_LEAD_OFF"', "code: 'MDC_EVT_LEAD_OFF' is not a known code of a patient"),
        (f'steps = [{LOW}]\npriority = "urgent"', "priority: "),
        (f"steps = [{LOW}]\nlimits = {{ hr = 1 }}", "limits: 'hr' must be one word that is not a channel's"),
        (f"steps = [{LOW}]\nlimits.low = 1\nbed_limits.A.lo = 2", "bed_limits: A: the rule has no limit 'lo'; did you"),
        ('steps = [{ function = "nothing", channels = ["hr"] }]', "step 1: no function named 'nothing' is installed"),
        ("enabled = false", "it has no steps, and there is no earlier rule of that name"),
    ],
)
def test_a_mistake_gets_file_rule_step_and_cause(tmp_path, table, message):
    with pytest.raises(UsageError) as error:
        rules_from(tmp_path, f"[rules.mine]\n{table}")
    (line,) = str(error.value).splitlines()
    assert line.startswith(f"{tmp_path / 'site.toml'}: rule 'mine': {message}")


def test_every_wrong_rule_of_a_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"(?s)rule 'a/b': a name has.*did you mean 'apnoea'"):
        rules_from(tmp_path, f'[rules."a/b"]\nsteps = [{LOW}]\n[rules.apnea]\nenabled = false', ["adult"])


def test_a_name_that_is_neither_file_nor_pack(tmp_path):
    with pytest.raises(UsageError, match="the packs are adult, opioid"):
        load_rules(["adults"], tmp_path, CATALOGUE)


def test_a_later_file_replaces_changes_and_switches_off(tmp_path):
    site = """
        [rules.bradycardia]
        steps = [{ when = "pulse < 45" }]
        [rules.hypoxic-bradycardia]
        priority = "High"
        limits.LOW_HR = 40
        [rules.apnoea]
        enabled = false
    """
    rules = {rule.name: rule for rule in rules_from(tmp_path, site, ["adult"])}
    assert "apnoea" not in rules
    assert rules["bradycardia"].channels == ("pulse",)
    assert rules["hypoxic-bradycardia"].thresholds(BED) == [("spo2", 90), ("hr", 40)]


def test_beds_and_their_own_limits(tmp_path):
    site = """
        [rules.desaturation]
        beds = ["ICU^*", "WARD^*"]
        bed_limits."WARD^*" = { low = 88 }
        bed_limits."WARD^2" = { low = 85 }
    """
    rules = rules_from(tmp_path, site, ["adult"])

    def alerts(bed, spo2):
        return bool(Bedside(rules, bed).stream(0, 15, spo2=spo2).events)

    highest_that_alerts = {
        bed: max((spo2 for spo2 in range(80, 95) if alerts(bed, spo2)), default=None)
        for bed in ["ICU^07", "WARD^1", "WARD^2", "OR^1"]
    }
    assert highest_that_alerts == {"ICU^07": 89, "WARD^1": 87, "WARD^2": 84, "OR^1": None}
    assert rules[0].thresholds("OR^1") == []


@pytest.mark.parametrize("pack", packs())
def test_every_shipped_rule_loads_and_asks_for_approval(tmp_path, pack):
    tables = tomllib.loads(packs()[pack].read_text(encoding="utf-8"))["rules"]
    assert [rule.name for rule in load_rules([pack], tmp_path, CATALOGUE)] == list(tables)
    assert all(table["source"].endswith(". A site must approve it.") for table in tables.values())


def test_a_rule_added_to_a_pack_leaves_a_sites_earlier_rule_of_that_name(tmp_path):
    (tmp_path / "site.toml").write_text('[rules.hypertension]\nsteps = [{ when = "art_sys > 180" }]')
    rules = {rule.name: rule for rule in load_rules(["site.toml", "adult"], tmp_path, CATALOGUE)}
    assert rules["hypertension"].channels == ("art_sys",)
