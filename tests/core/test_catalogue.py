"""No code in the catalogue is a guess."""

import csv
import re
from collections import Counter

import pytest

from adapter.core.catalogue import event_codes, standard_catalogue
from adapter.delivery.site_codes import load_site_codes
from adapter.pipeline.intake.values import Normaliser
from tests.support.needs import shared

CATALOGUE = standard_catalogue()
# The channels whose codes are not in the table of codes, or are corrected elsewhere, by the text that gives them.
SHEETS = {
    "standards/waveforms.md": ("ecg_i", "ecg_iii", "abp", "paw"),
    "standards/ehr-profiles.md": ("perf", "vt_exp", "vt_insp", "weight"),
    "protocols/ventilators.md": ("ie_ratio", "vent_mode"),
    "protocols/capnography.md": ("tcpco2",),
    "protocols/brain-and-haemodynamics.md": (
        "bis_suppression_ratio",
        "bis_spectral_edge",
        "bis_total_power",
        "bis_emg",
    ),
}
# The sheet has these numbers alone. Their reference ids are those of IEEE 11073-10408, the thermometer standard.
THERMOMETER_SITES = ("temp_oral", "temp_ear", "temp_finger", "temp_toe")
FROM_SHEETS = {name: sheet for sheet, names in SHEETS.items() for name in names}


def text(name):
    return shared(name).read_text(encoding="utf-8")


def rows(name):
    return list(csv.DictReader(text(f"standards/{name}").splitlines()))


@pytest.mark.parametrize(
    "name", sorted(name for name in CATALOGUE.keys() - {*FROM_SHEETS, *THERMOMETER_SITES} if CATALOGUE[name].mdc)
)
def test_a_channels_codes_unit_and_review_mark_are_those_of_one_source_row(name):
    channel = CATALOGUE[name]
    mdc = channel.mdc.code, channel.mdc.refid
    found = [
        row for row in rows("codes.csv") if (row["mdc_code"], row["mdc_refid"], row["loinc"]) == (*mdc, channel.loinc)
    ]
    assert [row["ucum"] for row in found] == [channel.unit.ucum]
    assert channel.vital_sign_loinc == found[0]["fhir_vital_signs_loinc"]
    assert channel.needs_review or "by-name" not in found[0]["source"]


@pytest.mark.parametrize(("name", "sheet"), FROM_SHEETS.items())
def test_a_code_from_a_sheet_stands_there_beside_its_reference_id(name, sheet):
    mdc = CATALOGUE[name].mdc
    assert re.search(rf"{mdc.code}[\s*`|]+(MDC_)?{mdc.refid.removeprefix('MDC_')}`", text(sheet))


def test_the_codes_of_thermometer_sites_are_the_sheets():
    codes = "; ".join(f"{CATALOGUE[name].mdc.code}*" for name in THERMOMETER_SITES)
    assert f"| Mouth; ear; finger; toe | {codes} |" in text("protocols/bluetooth-health.md")


def test_a_setting_shares_no_code_with_a_measurement():
    settings = {name: channel for name, channel in CATALOGUE.items() if channel.is_setting}
    assert {name for name in CATALOGUE if name.endswith("_setting")} | {"vent_mode"} == settings.keys()
    measured = {code for name in CATALOGUE.keys() - settings for code in (CATALOGUE[name].mdc, CATALOGUE[name].loinc)}
    for channel in settings.values():
        assert not {channel.mdc, channel.loinc} & (measured - {None, ""})
        assert not channel.vital_sign_loinc


def test_every_loinc_code_is_in_a_source():
    known = {row["loinc"] for row in rows("codes.csv")}
    for name, channel in CATALOGUE.items():
        assert channel.loinc in known or channel.loinc in text(FROM_SHEETS.get(name, "standards/scores.md"))


def test_relative_perfusion_has_no_unit_and_the_perfusion_index_is_in_percent():
    assert [CATALOGUE.find(f"mdc:{code}").unit.ucum for code in (150448, 150488)] == ["1", "%"]


def test_mean_airway_pressure_is_not_the_mean_of_inspiration_alone():
    names = {row["mdc_code"]: row["name"] for row in rows("codes.csv")}
    assert names[CATALOGUE["paw_mean"].mdc.code].startswith(CATALOGUE["paw_mean"].label)
    assert CATALOGUE.find("mdc:151819").name == "paw_insp_mean"


def test_event_codes_are_those_of_the_source():
    known = {(row["mdc_code"], row["mdc_refid"]) for row in rows("event-codes.csv")}
    assert {(term.code, term.refid) for term in event_codes().values()} <= known


def test_no_spelling_names_two_channels():
    for channel in CATALOGUE.values():
        assert {CATALOGUE.find(spelling).name for spelling in (channel.name.upper(), *channel.aliases)} == {
            channel.name
        }


@pytest.mark.parametrize("unit", ["1", "%"])
def test_perf_is_the_same_number_with_no_unit_and_with_its_first_one(unit):
    assert Normaliser(CATALOGUE, {}, Counter()).normalise({"perf": 2.35}, {"perf": unit}) == {"perf": 2.35}


@pytest.mark.parametrize(("cells", "sent"), [(",", "1"), ("%,", "%"), (",%", "1")])
def test_a_codes_file_may_still_give_perf_in_percent(tmp_path, cells, sent):
    (tmp_path / "codes.csv").write_text(f"channel,code,unit,unit_text\nperf,77,{cells}\n")
    unit = load_site_codes(tmp_path / "codes.csv", CATALOGUE)["perf"].unit
    assert (unit.ucum, CATALOGUE["perf"].unit.convert(2.5, unit)) == (sent, 2.5)
