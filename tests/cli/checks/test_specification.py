import json
import os
import subprocess

import pytest
from markdown_it import MarkdownIt

from tests.support import fhir
from tests.support.hl7 import assert_valid
from tests.support.process import COMMAND

CONFIG = """
facility = "GENERAL"
rules = ["adult"]

[destinations.engine]
format = "hl7-pcd"
url = "mllp://127.0.0.1:2575"
codes = "codes.csv"
min_interval = "150s"
gate.spo2 = { on_change = true, deadband = 2, min_interval = "5s", pick = "median" }
group_by = "bed"
prefer.spo2 = ["*-monitor", "*-oximeter"]
min_priority = "medium"
retry = { attempts = 7, codes = { AR = "park" } }

[destinations.ehr]
format = "fhir"
url = "https://127.0.0.1/r4"
patient_system = "urn:oid:2.999.1"
channels = ["hr", "spo2"]
auth = { type = "bearer", token_file = "credential:token" }
"""


def read(command, tmp_path, name):
    """Table rows by their first cell, and the code blocks, as a Markdown parser sees them."""
    (tmp_path / "codes.csv").write_text("channel,code,text\nhr,8,<b>*HR*</b> [a](b) _x_\n")
    tokens = MarkdownIt().enable("table").parse(command("spec", name, config=CONFIG))
    rows = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "tr_open":
            rows.append([])
        elif before and before.type == "td_open":
            rows[-1].append("".join(part.content for part in token.children if part.type in ("text", "code_inline")))
    return {row[0]: row[1:] for row in rows if row}, [token.content for token in tokens if token.type == "fence"]


def test_an_hl7_specification_follows_the_configuration(command, tmp_path):
    rows, samples = read(command, tmp_path, "engine")
    assert rows["all others"] == ["at most one in 150 s", "sent", "the first sample"]
    assert "medium" in rows["Events"][0] and "all of a patient's devices" in rows["One message of vitals holds"][0]
    text = command("spec", "engine")
    assert "deadband of 2 | the median sample" in text and r"| spo2 | \*-monitor, \*-oximeter |" in text
    assert rows["Rejection"][0].startswith("makes 7 attempts") and rows["Answer AR"] == ["parked at once"]
    assert rows["hr"][2].startswith("8^<b>*HR*</b> [a](b) _x_^")
    assert (rows["hr"][-1], rows["spo2"][-1]) == ("", "needed")
    assert "GENERAL" in rows["MSH-4"][0] and rows["desaturation"][-1] == "MDC_EVT_DESAT"
    assert len(samples) == 3
    for sample in samples:
        assert_valid(sample.replace("\n", "\r").encode())


def test_a_fhir_specification_lists_only_its_channels_and_needs_no_secret(command, tmp_path):
    rows, samples = read(command, tmp_path, "ehr")
    assert rows["hr"][2:4] == ["8867-4", "147842"] and "rr" not in rows
    fhir.assert_valid([entry["resource"] for sample in samples for entry in json.loads(sample)["entry"]])


def test_an_unknown_destination_is_told_the_known_ones(command, tmp_path):
    config = CONFIG.replace('codes = "codes.csv"', "")
    assert "it has engine, ehr" in command("spec", "engin", config=config, expect=2)


@pytest.mark.parametrize("words", [("spec", "pager"), ("check",)])
def test_an_ascii_locale_ends_no_command(file, words):
    file.write_text(
        'facility = "Süd"\n[destinations.pager]\nformat = "json"\nurl = "https://a.example/secret"\nwaveforms = true'
    )
    ascii_only = os.environ | {
        "LC_ALL": "C",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONUTF8": "0",
        "PYTHONIOENCODING": "ascii",
    }
    output = subprocess.check_output([*COMMAND, *words, "-c", file], env=ascii_only).decode()
    assert "secret" not in output
    assert "Süd" in output
