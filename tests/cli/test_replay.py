"""The command as a user types it. The times expected of real recordings follow from the spans in their notes."""

import csv
import json
import os
import struct
import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime
from xml.etree import ElementTree

import pytest

from adapter.cli.main import main
from tests.support.hl7 import field
from tests.support.needs import shared
from tests.support.process import COMMAND, ward_config
from tests.support.waiting import wait_for

LOW = "time,spo2\n" + "".join(f"{second},{85 if 10 <= second < 40 else 97}\n" for second in range(61))


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    """Runs with the pack `adult` and then `rules`. A recording is a path, or the text of a file."""

    def replay(recording, *words, rules="[rules.apnoea]", status=0):
        if isinstance(recording, str):
            (tmp_path / "night.csv").write_text(recording)
            recording = "night.csv"
        (tmp_path / "site.toml").write_text(rules)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["", "replay", str(recording), "--rules=adult", "--rules=site.toml", *words])
        with pytest.raises(SystemExit) as exited:
            main()
        printed = capsys.readouterr()
        assert exited.value.code == status, printed.err
        return printed

    return replay


def real(name):
    return shared(f"recordings/{name}.csv")


def bare(condition):
    return f'[rules.bare]\nsteps = [{{ when = "{condition}" }}]\n'


def events(printed):
    return [json.loads(line) for line in printed.out.splitlines()]


def starts(printed, rule):
    return [event["time"] for event in events(printed) if (event["rule"], event["phase"]) == (rule, "start")]


def test_one_desaturation_where_a_bare_limit_gives_five(replay):
    printed = replay(real("uw_100004.clean"), "--json", rules=bare("spo2 < 90"))
    assert starts(printed, "bare") == [314, 380, 416, 446, 498]
    assert starts(printed, "desaturation") == [513]
    assert '"phase": "start", "time": 513, "onset": 498, "priority": "medium"' in printed.out


def test_an_original_with_times_of_day_and_a_header_out_of_step(replay):
    printed = replay(real("uw_100004"), "--json", "--column=1=time", "--column=SpO2 2=spo2")
    assert starts(printed, "desaturation") == ["13:20:28"]
    assert "columns not read: SpO2 1, SpO2 3" in printed.err


def test_false_zeros_of_the_ecg_are_no_bradycardia(replay):
    printed = replay(real("uw_100003"), "--json", "--column=8=pulse", "--column=42=hr", rules=bare("hr < 50"))
    assert starts(printed, "bare") == starts(printed, "bradycardia") == []
    assert "hr: zero while the pulse shows a rate (3)" in printed.err


def test_rows_a_minute_apart_raise_events_unless_max_age_forbids_it(replay):
    strict = replay(real("mimic_s25047n.clean"), rules='[rules.desaturation]\nmax_age = "10s"')
    assert "desaturation cannot fire: spo2 comes every 60 s and counts for 10 s; raise max_age" in strict.err
    printed = replay(real("mimic_s25047n.clean"), "--json")
    assert starts(printed, "bradycardia") == []
    assert starts(printed, "desaturation")[0] == 2400


def test_hypotension_and_none_from_a_flush(replay):
    assert starts(replay(real("mimic_037_abp_derived.clean"), "--json"), "hypotension") == [32]
    assert events(replay(real("mimic_flush_a_derived.clean"), "--json")) == []


@pytest.mark.parametrize(
    ("name", "rule", "first"), [("13", "apnoea", 83), ("25", "tachycardia", 15), ("41", "bare", 75)]
)
def test_bidmc_originals_are_read_as_they_are(replay, name, rule, first):
    printed = replay(real(f"bidmc_{name}_Numerics"), "--json", rules=bare("pulse < 50"))
    assert (starts(printed, rule)[0], printed.err) == (first, "")


def test_the_daemon_sends_the_same_events_for_the_same_rows(replay, vitalgate, broker, engine):
    with real("uw_100003.clean").open() as file:
        rows = [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]
    replayed = [(e["text"], e["phase"], e["time"]) for e in events(replay(real("uw_100003.clean"), "--json"))]
    assert {phase for _, phase, _ in replayed} == {"start", "escalate", "end"}

    vitalgate.configure(ward_config(broker.url, engine.url, 'min_interval = "15s"', 'rules = ["adult"]'))
    vitalgate.start().wait_until_subscribed()
    start = int(time.time()) - len(rows) - 5
    broker.publish("icu/07/vitals", *(row | {"time": start + row["time"]} for row in rows))
    # The last row is due at this cadence, and events go before it.
    wait_for(lambda: start + rows[-1]["time"] in map(measured, engine.accepted))

    alerts = [(m.segments("OBX")[-7:], m) for m in engine.accepted if "R40" in field(m.segment("MSH"), 9)]
    sent = [(field(r[0], 5), field(r[2], 5), measured(m) - start) for r, m in alerts if field(r[6], 5) == "SP"]
    assert sorted(sent) == sorted(replayed)


def measured(message):
    return datetime.strptime(field(message.segments("OBX")[-1], 14).replace(".000", ""), "%Y%m%d%H%M%S%z").timestamp()


def test_the_table_has_episodes_and_alarms_per_hour(replay):
    lines = [" ".join(line.split()) for line in replay(LOW).out.splitlines()]
    assert "desaturation medium 10 25 50 25 s spo2=85" in lines
    assert "desaturation 1 60.0 -" in lines
    assert "bradycardia 0 - hr" in lines


def test_a_deadline_in_a_silence_is_stamped_on_time(replay):
    rules = (
        '[rules.late]\nalert_on = "timeout"\nsteps = [{ when = "spo2 < 90" }, { when = "spo2 > 95", within = "30s" }]'
    )
    assert starts(replay("time,spo2,hr\n100,85,\n200,,70\n", "--json", rules=rules), "late") == [130]


@pytest.mark.parametrize(
    ("name", "times"),
    [("ring-oximeter", ["02:10:36 Apr 03 2026", "02:11:00 Apr 03 2026"]), ("vitaldb-tracks", [37.5, 61.5])],
)
def test_exports_are_replayed_with_no_option(replay, name, times):
    found = events(replay(shared(f"field-inputs/{name}.csv"), "--json"))
    assert [(event["rule"], event["time"]) for event in found] == [("desaturation", time) for time in times]


@pytest.mark.parametrize("header", ["Sat", "Oxygen"])
@pytest.mark.parametrize("output", [(), ("--json",)])
def test_no_episodes_is_not_the_answer_while_a_needed_channel_may_be_unread(replay, header, output):
    text = f"time,pulse,{header}\n" + "".join(f"{second},60,70\n" for second in range(60))
    printed = replay(text, *output, status=1)
    assert "No episodes" not in printed.out
    assert f"columns of numbers were not read: {header}; give each a channel" in printed.err
    assert "No episodes. 14 of the 16 rules lacked a channel." in replay(text, f"--column={header}=ignore").out


def test_a_file_with_nothing_for_any_rule_has_no_result(replay):
    assert "No result: no rule had its channels; they need abp_mean," in replay("time,temp\n0,37\n", status=1).err


def test_a_channel_whose_every_value_is_refused_gives_no_result(replay):
    assert "No result: every value of spo2 was refused" in replay("time,hr,spo2\n0,70,0.84\n1,70,0.83\n", status=1).err


def test_a_file_without_one_valid_value_gives_no_result(replay):
    assert "No result: no rule had a valid value" in replay("time,spo2\n0,--\n1,--\n", status=1).err


def test_rules_compare_a_column_of_codes(replay):
    printed = replay("time,ACVPU\n0,Alert\n60,\n120,v\n180,a\n", "--plot=night.png", rules=bare("acvpu != 'A'"))
    assert "bare medium 120 120 180 60 s acvpu=V" in [" ".join(line.split()) for line in printed.out.splitlines()]


ROUNDS = "time,rr,spo2,oxygen,nibp_sys,pulse,acvpu,temp\n0,16,90,air,120,70,A,37\n3600,22,97,oxygen,121,95,A,37\n"


def test_news2_of_each_row_and_its_rise(replay):
    lines = events(replay(ROUNDS, "--scores=news2", "--spo2-scale=2", "--json"))
    assert [(line["rule"], line["time"], line["text"]) for line in lines[:1]] == [("news2", 3600, "NEWS2 8, high risk")]
    assert [(line["time"], line["scores"]["news2"]) for line in lines[1:]] == [(0, 0), (3600, 8)]


def test_with_spot_a_pressure_equal_to_the_last_rounds_counts_again(replay):
    rounds = f"{ROUNDS}36000,16,97,air,121,70,A,37\n"
    assert events(replay(rounds, "--scores=news2", "--json"))[-1]["scores"]["news2_missing"] == "systolic"
    assert events(replay(rounds, "--scores=news2", "--json", "--spot"))[-1]["scores"]["news2"] == 0


def test_a_sites_scores_come_from_its_configuration(replay, tmp_path):
    (tmp_path / "vitalgate.toml").write_text('scores = ["news2"]')
    printed = replay(f"{ROUNDS}90000,,96,,,,,\n", "-c", "vitalgate.toml", "--plot=night.svg")
    lines = [" ".join(line.split()) for line in printed.out.splitlines()]
    assert "news2 0 3, low-medium risk" in lines
    assert "news2 90000 at least 0; no respiration, oxygen, systolic, pulse, ACVPU, temperature" in lines


def test_a_sites_rules_come_from_its_configuration_unless_others_are_typed(vitalgate, tmp_path):
    vitalgate.configure('rules = ["low.toml"]\nscores = ["news2"]')
    (vitalgate.folder / "low.toml").write_text(bare("spo2 < 90"))
    (tmp_path / "night.csv").write_text(LOW)
    configured = vitalgate.run("replay", tmp_path / "night.csv", "--json")
    assert '"rule": "bare"' in configured and '"rule": "desaturation"' not in configured
    typed = vitalgate.run("replay", tmp_path / "night.csv", "--json", "--rules=adult")
    assert '"rule": "desaturation"' in typed and '"rule": "bare"' not in typed


def test_a_rule_file_without_rules_is_pointed_out(replay):
    assert "site.toml has no rules" in replay(LOW, rules="# nothing yet").err


def test_a_bed_has_its_own_limits(replay):
    rules = '[rules.desaturation]\nbed_limits."WARD^*" = { low = 80 }\n[rules.apnoea]\nbeds = ["WARD^*"]'
    assert replay(LOW, "--json", "--bed=WARD^12", rules=rules) == ("", "")
    printed = replay(LOW, "--json", rules=rules)
    assert starts(printed, "desaturation") == [25]
    assert "other beds: apnoea" in printed.err and "without their bed_limits: desaturation" in printed.err


def test_a_sites_own_channels(replay, tmp_path):
    (tmp_path / "channels.csv").write_text("name,unit\nurine,mL\n")
    (tmp_path / "vitalgate.toml").write_text('channels = "channels.csv"')
    printed = replay("time,Urine [L]\n0,0.1\n1,0.02\n", "--json", "-c", "vitalgate.toml", rules=bare("urine < 30"))
    assert [(event["time"], event["values"]) for event in events(printed)] == [(1, {"urine": 20})]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--column=Sat", "write HEADER=CHANNEL"),
        ("--timezone=Berlin", "'Berlin' is no time zone"),
        ("--plot=night.csv", "must end in .png"),
        ("--plot=absent/night.png", "No such file"),
    ],
)
def test_a_wrong_option_is_named(replay, option, message):
    assert message in replay(LOW, option, status=2).err


def test_a_bad_row_late_in_the_file_leaves_no_partial_result(replay):
    assert replay(f"{LOW}61,low\n", "--json", status=2) == ("", "night.csv: row 63: 'spo2': 'low' is not a number\n")


def test_plots_are_written(replay, tmp_path):
    replay(LOW, "--plot=night.png")
    replay("time,spo2\n0,NaN\n", "--plot=empty.svg", status=1)
    assert struct.unpack_from(">4s12xI", (tmp_path / "night.png").read_bytes()) == (b"\x89PNG", 1100)
    assert ElementTree.parse(tmp_path / "empty.svg").getroot().tag.endswith("svg")


def test_a_plot_without_matplotlib_names_the_extra(replay, monkeypatch):
    monkeypatch.delitem(sys.modules, "adapter.replay.plot", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    assert "pip install '.[plot]'" in replay(LOW, "--plot=night.png", status=2).err


def test_a_long_file_shows_progress_on_a_terminal_and_not_among_the_events(tmp_path):
    file = tmp_path / "long.csv"
    file.write_text("time,spo2,note\n" + "".join(f"{second},85,{'x' * 300}\n" for second in range(2000)))
    screen, terminal = os.openpty()
    command = [*COMMAND, "replay", file, "--rules=adult", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):  # a terminal ends with an error
            while chunk := reader.read(4096):
                shown += chunk
        assert json.loads(run.stdout.read().splitlines()[0])["time"] == 15
    assert b"Replaying" in shown
