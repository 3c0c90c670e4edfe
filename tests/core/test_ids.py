import re

from adapter.core.ids import digest


def test_ids_fit_msh_10_differ_and_use_the_whole_alphabet():
    ids = {digest("ICU^07", number) for number in range(1000)}
    assert len(ids) == 1000
    assert all(re.fullmatch("[A-Z2-7]{20}", each) for each in ids)
    assert len({each[-1] for each in ids}) == 32
