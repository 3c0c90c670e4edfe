import pytest

from adapter.core.catalogue import standard_catalogue
from adapter.core.entities import SiteCode
from adapter.core.errors import UsageError
from adapter.delivery.site_codes import load_site_codes


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "codes.csv").write_text(text, "utf-8")
        return load_site_codes(tmp_path / "codes.csv", standard_catalogue())

    return load


@pytest.mark.parametrize(
    "text",
    [
        "channel,code,text,system,unit,unit_text,decimals\nhr,008,Pulse,FLO,,bpm,0\ntemp,,,,degF,,1\n",
        "Flowsheet rows\n\nRounding;Channel Name;Flowsheet ID;Label;Code System;Units;Unit Label\n"
        "1,0;Temperature;;;;°F;\n;;;;;;\n0;Heart Rate;'008;Pulse;FLO;BPM;bpm\n",
    ],
)
def test_codes_units_and_rounding_by_channel(load, text):
    assert {name: (each.code, each.unit.ucum, each.decimals) for name, each in load(text).items()} == {
        "hr": (SiteCode("008", "Pulse", "FLO", "bpm"), "/min", 0),
        "temp": (None, "[degF]", 1),
    }


def test_a_rate_keeps_the_channels_own_unit_code(load):
    assert load("channel,unit\nrr,bpm\n")["rr"].unit.mdc == standard_catalogue()["rr"].unit.mdc


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("hart_rate,8", "row 2: unknown channel 'hart_rate'"),
        (",8", "row 2: the channel is missing"),
        ("pleth,8", "waveforms are never charted"),
        ("hr,8\nHeart Rate,9", "row 3: hr is already in row 2"),
        ("hr,8\npulse,8", "row 3: code '8' is already in row 2"),
        ("hr,3.04E+09", "turned into a number"),
        ("etco2,8,%", "etco2 is in mmHg, which does not convert to %"),
        ("temp,8,grad", "unknown unit 'grad'"),
        ("temp,8,,F", "unit_text says degF, but the value would be in degC"),
        ("temp,,,deg", "unit_text needs a code"),
        ("temp,8,,,0.1", "the number of decimals, from 0 to 6"),
    ],
)
def test_a_mistake_names_its_row_and_cause(load, rows, message):
    with pytest.raises(UsageError, match=message):
        load(f"channel,code,unit,unit_text,decimals\n{rows}\n")
