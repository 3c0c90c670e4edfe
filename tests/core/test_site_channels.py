from dataclasses import replace

import pytest

from adapter.core.catalogue import standard_catalogue
from adapter.core.errors import UsageError
from adapter.core.site_channels import load_site_channels


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "channels.csv").write_text(text, "utf-8")
        return load_site_channels(tmp_path / "channels.csv", standard_catalogue())

    return load


@pytest.mark.parametrize(
    "text",
    [
        "name,label,unit,precision,min,max,episodic,aliases\nblood_sugar,Glycémie,mmol/L,1,0.5,55,yes,bg glu\n",
        "Our channels\nChannel;Description;Units;Decimals;Low;High;Kind;Alias\n\n"
        "Blood Sugar;Glycémie;mmol/L;1;0,5;55,0;TRUE;bg, glu\n",
    ],
)
def test_a_site_adds_a_channel(load, text):
    channel = load(text).find("GLU")
    assert (channel.name, channel.label, channel.unit.ucum) == ("blood_sugar", "Glycémie", "mmol/L")
    assert (channel.precision, channel.low, channel.high, channel.kind) == (1, 0.5, 55, "episodic")
    assert (channel.mdc, channel.loinc) == (None, "")


def test_a_standard_channel_changes_only_where_a_cell_is_filled(load):
    standard = standard_catalogue()["temp"]
    assert load("name,label,min,max\ntemp,,15,\n")["temp"] == replace(standard, low=15)
    assert standard_catalogue()["temp"].low == 26


def test_every_shipped_loinc_code_passes_the_check_digit(load):
    codes = sorted({channel.loinc for channel in standard_catalogue().values()} - {""})
    catalogue = load("name,unit,loinc\n" + "".join(f"own{index},1,{code}\n" for index, code in enumerate(codes)))
    assert [channel.loinc for name, channel in catalogue.items() if name.startswith("own")] == codes != []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("urine", "row 2: urine is a new channel and needs a unit"),
        ("a.b,mL", "no channel name"),
        ("time,s", "has a meaning in payloads or rules"),
        ("urine,mL\nUrine,L", "row 3: urine is already in row 2"),
        ("heart_rate,/min", "already stands for the channel hr"),
        ("temp,degF", "the unit of the standard channel temp cannot change"),
        ("temp,,50", r"min \(50\) is not below max \(45\)"),
        ("urine,mL,,maybe", "write yes or no"),
        ("urine,mL,,,8867-5", "check digit"),
        ("urine,mL,,,,12345", "needs its number in mdc and its name in mdc_refid"),
    ],
)
def test_a_mistake_names_its_row_and_cause(load, rows, message):
    with pytest.raises(UsageError, match=message):
        load(f"name,unit,min,episodic,loinc,mdc\n{rows}\n")
