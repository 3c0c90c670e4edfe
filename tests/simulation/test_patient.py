from adapter.core.catalogue import standard_catalogue
from adapter.replay.recording import Row
from adapter.replay.run import Replay
from adapter.rules.load import load_rules
from adapter.simulation.patient import CUFF_EVERY_MS, synthetic


def watched(patient, seconds, folder):
    catalogue = standard_catalogue()
    replay = Replay(load_rules(["adult", "opioid"], folder, catalogue), "ICU^07", catalogue)
    list(replay.play(Row(second * 1000, second, patient(second * 1000)) for second in range(seconds)))
    assert not replay.intake.faults
    return [(episode.start.rule, episode.start.time_ms) for episode in replay.episodes]


def test_a_stable_patient_sets_off_no_rule(tmp_path):
    assert [watched(synthetic(seed), 1200, tmp_path) for seed in range(3)] == [[], [], []]


def test_desaturations_come_when_asked_and_every_four_minutes(tmp_path):
    assert watched(synthetic(0, 60_000), 400, tmp_path) == [("desaturation", 75_000), ("desaturation", 315_000)]


def test_values_depend_on_seed_and_time_alone():
    assert synthetic(1)(5000) == synthetic(1)(5000) != synthetic(2)(5000)


def test_each_cuff_result_differs_from_the_last():
    results = [synthetic()(cuff * CUFF_EVERY_MS)["nibp_sys"] for cuff in range(100)]
    assert all(results[cuff] != results[cuff - 1] for cuff in range(1, 100))
