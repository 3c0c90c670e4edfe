import pytest

from tests.fuzz.checksums import FRAMINGS, contents_of, framed
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_runs_on_its_seeds(name):
    for seed in TARGETS[name].seeds():
        assert seed
        TARGETS[name].run(seed)


@pytest.mark.parametrize("name", FRAMINGS)
def test_what_is_framed_for_a_driver_passes_its_checksum(name):
    (seed,) = TARGETS[f"{name}-checked"].seeds()
    assert seed and contents_of(name, framed(name, seed)) == seed
