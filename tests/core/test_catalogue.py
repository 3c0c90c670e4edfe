"""No code in the catalogue is a guess."""

import csv

import pytest

from adapter.core.catalogue import event_codes, standard_catalogue
from tests.support.needs import shared

CATALOGUE = standard_catalogue()


def rows(name):
    return list(csv.DictReader(shared(f"standards/{name}").read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("name", [name for name, channel in CATALOGUE.items() if channel.mdc])
def test_a_channels_codes_unit_and_review_mark_are_those_of_one_source_row(name):
    channel = CATALOGUE[name]
    mdc = channel.mdc.code, channel.mdc.refid
    found = [
        row for row in rows("codes.csv") if (row["mdc_code"], row["mdc_refid"], row["loinc"]) == (*mdc, channel.loinc)
    ]
    assert [row["ucum"] for row in found] == [channel.unit.ucum]
    assert channel.vital_sign_loinc == found[0]["fhir_vital_signs_loinc"]
    assert channel.needs_review or "by-name" not in found[0]["source"]


def test_every_loinc_code_is_in_the_source():
    assert {channel.loinc for channel in CATALOGUE.values()} <= {row["loinc"] for row in rows("codes.csv")}


def test_event_codes_are_those_of_the_source():
    known = {(row["mdc_code"], row["mdc_refid"]) for row in rows("event-codes.csv")}
    assert {(term.code, term.refid) for term in event_codes().values()} <= known


def test_no_spelling_names_two_channels():
    for channel in CATALOGUE.values():
        assert {CATALOGUE.find(spelling).name for spelling in (channel.name.upper(), *channel.aliases)} == {
            channel.name
        }
