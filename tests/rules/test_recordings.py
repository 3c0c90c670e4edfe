"""The packs on real recordings. The expected times follow from the spans that the recordings' notes list."""

import csv

import pytest

from tests.rules.bedside import Bedside, rules_from, seconds
from tests.support.needs import shared


@pytest.fixture
def play(tmp_path):
    def play(recording, site="", packs=("adult",), blank_is_invalid=True):
        bedside = Bedside(rules_from(tmp_path, site, packs))
        with shared(f"recordings/{recording}.clean.csv").open() as file:
            for row in csv.DictReader(file):
                second = float(row.pop("time"))
                cells = {name: float(cell) if cell else None for name, cell in row.items() if cell or blank_is_invalid}
                bedside.send(second, arrived=0, **cells)
        return bedside

    return play


def starts(bedside, rule):
    return [second for phase, second in bedside.story(rule) if phase == "start"]


def test_one_desaturation_where_a_bare_limit_gives_five(play):
    bedside = play("uw_100004", '[rules.bare]\nsteps = [{ when = "spo2 < 90" }]')
    assert starts(bedside, "bare") == [314, 380, 416, 446, 498]
    start, _, end = (event for event in bedside.events if event.rule == "desaturation")
    assert (seconds(start.onset_ms), seconds(start.time_ms)) == (498, 513)
    assert seconds(end.time_ms) >= 870
    assert end.alert_id == start.alert_id


def test_a_heart_that_is_already_slow_completes_the_chain_at_the_next_sample(play):
    assert starts(play("uw_100004"), "hypoxic-bradycardia")[0] == 514


@pytest.mark.parametrize("blank_is_invalid", [True, False])
def test_an_ecg_dropout_is_no_bradycardia(play, blank_is_invalid):
    bedside = play("uw_100003", '[rules.bare]\nsteps = [{ when = "hr < 50" }]', blank_is_invalid=blank_is_invalid)
    assert starts(bedside, "bare") == starts(bedside, "bradycardia") == []
    assert starts(bedside, "desaturation")[0] == 328  # with the dip at 312-314


def test_loss_of_co2_alerts_at_once_and_escalates_with_the_saturation(play):
    assert play("uw_100003").story("airway-loss")[:2] == [("start", 497), ("escalate", 507)]


@pytest.mark.parametrize("blank_is_invalid", [True, False])
def test_rows_a_minute_apart_show_the_fall_of_spo2_and_no_bradycardia_from_lead_off(play, blank_is_invalid):
    bedside = play("mimic_s25047n", blank_is_invalid=blank_is_invalid)
    assert starts(bedside, "bradycardia") == []
    assert starts(bedside, "desaturation")[0] == 2400
    assert starts(bedside, "low-cuff-pressure")[0] == 360


@pytest.mark.parametrize(("site", "start"), [("", 32), ("[rules.hypotension]\ntiers = []", 62)])
def test_a_mean_pressure_of_30_alerts_sooner_by_its_tier_and_never_clears(play, site, start):
    assert play("mimic_037_abp_derived", site).story("hypotension") == [("start", start)]


def test_bradycardia_after_desaturation_is_said_once_for_one_desaturation(play):
    assert starts(play("uw_100004"), "hypoxic-bradycardia") == [514]


@pytest.mark.parametrize("pack", ["adult", "opioid"])
def test_a_poor_impedance_signal_beside_full_saturation_is_never_high(play, pack):
    assert {event.priority for event in play("bidmc_13_Numerics", packs=[pack]).events} == {"medium"}


def test_flushing_and_zeroing_a_line_is_no_event(play):
    bedside = play("mimic_flush_a_derived", '[rules.bare]\nsteps = [{ when = "abp_mean < 65" }]')
    assert starts(bedside, "bare") == [9, 135]
    assert {event.rule for event in bedside.events} == {"bare"}


def test_tachycardia_is_one_episode_despite_its_dips(play):
    assert starts(play("bidmc_25_Numerics"), "tachycardia") == [15]


def test_a_slow_pulse_beside_a_normal_ecg_is_no_event(play):
    assert play("bidmc_41_Numerics").events == []


def test_the_opioid_pack_wants_more_than_30_seconds_of_apnoea(play):
    site = '[rules.opioid-apnoea]\nends = { when = "missing(rr) or rr >= 1" }'
    assert starts(play("bidmc_13_Numerics", site, ["opioid"]), "opioid-apnoea") == [276, 345]
