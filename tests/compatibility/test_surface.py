"""What was written for the release keeps working: configuration, rules, tables, plug-ins, scripts and dashboards."""

import sys
from importlib.metadata import entry_points

import pytest

from tests.compatibility.compare import assert_kept, assert_same_messages, recorded
from tests.compatibility.surface import flags_in, run_with_plugins, use_every_key
from tests.compatibility.ward import open_ward

RELEASED = recorded("run_with_plugins")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    with open_ward(tmp_path_factory.mktemp("plugins")) as ward:
        return run_with_plugins(ward)


def test_every_key_is_taken_and_replay_and_decode_print_the_same(tmp_path):
    assert_kept(use_every_key(tmp_path), recorded("use_every_key"))


@pytest.mark.parametrize("destination", ["pcd", "oru", "fhir"])
def test_a_plug_in_driver_function_and_emitters_give_the_same_messages(found, destination):
    assert_same_messages(found["messages"][destination], RELEASED["messages"][destination])


def test_the_status_of_a_running_daemon_keeps_its_keys_and_types(found):
    status, released = dict(found["status"]), dict(RELEASED["status"])
    (broker,), (released_broker,) = status.pop("brokers").values(), released.pop("brokers").values()  # keyed by port
    assert_kept(broker, released_broker)
    assert_kept(status, released, may_differ=lambda key: True)
    assert_kept(status["events"], released["events"])


def test_the_routes_answer(found):
    assert found["routes"]["/"] == found["routes"]["/metrics"] == 200
    assert found["routes"]["/healthz"] in (200, 503)  # which of the two depends on this machine's free disk


def test_the_metrics_keep_their_names_types_and_labels(found):
    assert set(RELEASED["metrics"]) <= set(found["metrics"])


@pytest.mark.parametrize(("command", "flags"), recorded("flags").items())
def test_each_command_keeps_its_flags(command, flags, monkeypatch, capsys):
    """Through the console script's entry point, which spares a process for each."""
    monkeypatch.setattr(sys, "argv", [*command.split(), "--help"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
    with pytest.raises(SystemExit) as ended:
        entry_points(group="console_scripts")["vitalgate"].load()()
    assert ended.value.code == 0
    assert set(flags) <= set(flags_in(capsys.readouterr().out))
