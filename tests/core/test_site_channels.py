from dataclasses import replace

import pytest

from adapter.core.catalogue import first_channels, standard_catalogue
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


def test_a_site_adds_text_and_coded_channels_and_settings(load):
    catalogue = load('name,unit,type,values,setting\nnote,,Text\nposition,,,"on back, prone"\ndial,1,,,yes\n')
    kinds = [(catalogue[name].value_type, catalogue[name].is_setting) for name in ("note", "position", "dial")]
    assert kinds == [("text", False), ("coded", False), ("number", True)]
    assert catalogue["position"].find_answer("On Back").value == "on back"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("note,,txt", "write number, text or coded"),
        ("note,mL,text", "has no unit"),
        ("note,,coded", "in the column values"),
        ("note,,text,a b", "in the column values"),
        ("note,,coded,a A", "differ only in letter case"),
        ("note,1,,,maybe", "write yes or no"),
        ("hr,,text", "the type of the standard channel hr cannot change"),
        ("hr,,,,yes", "the setting mark of the standard channel hr cannot change"),
    ],
)
def test_a_mistake_in_a_type_names_its_cause(load, row, message):
    with pytest.raises(UsageError, match=message):
        load(f"name,unit,type,values,setting\n{row}\n")


def test_a_sites_own_column_named_type_is_reported_and_not_read(load, caplog):
    assert load("name,unit,type\nurine,mL,fluid\n")["urine"].value_type == "number"
    assert "row 2: the type 'fluid' is not read" in caplog.text


@pytest.mark.parametrize("name", sorted(standard_catalogue().keys() - first_channels()))
def test_a_sites_channel_wins_over_a_later_standard_one_of_its_name(load, name):
    own = load(f"name,unit,episodic\n{name},mbar,yes\nours,mbar,yes\n")
    assert own[name] == replace(own["ours"], name=name, label=name)


def test_a_sites_aliases_and_codes_win_over_later_standard_ones(load):
    catalogue = load(
        "name,unit,aliases,mdc,mdc_refid\nfio2,,oxygen\nvte,L,PEEP-setting,152664,MDC_VOL_AWAY_TIDAL_EXP\n"
        "perf_number,1\nvt_exp,mL\n"
    )
    found = [catalogue.find(each).name for each in ("oxygen", "peep_setting", "mdc:152664", "perf_number")]
    assert found == ["fio2", "vte", "vte", "perf_number"]
    assert catalogue["vt_exp"].mdc is None


def test_a_row_without_a_unit_adjusts_a_later_standard_channel(load):
    assert load("name,max\nbis_emg,80\n")["bis_emg"] == replace(standard_catalogue()["bis_emg"], high=80)


def test_perf_stays_in_percent_where_the_site_says_so(load):
    perf = load("name,unit,max\nperf,%,20\n")["perf"]
    assert (perf.unit.ucum, perf.high, perf.mdc.code) == ("%", 20, "150448")


def test_every_first_channel_still_has_its_spellings():
    for name, row in first_channels().items():
        spellings = [name, *row["aliases"].split(), *([f"mdc:{row['mdc']}"] if row["mdc"] else [])]
        assert {standard_catalogue().find(spelling).name for spelling in spellings} == {name}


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
