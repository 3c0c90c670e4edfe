"""Each kind of problem has a runbook, which can be read on the box, and whose commands exist."""

import re
import shlex
import subprocess
from importlib import import_module

import pytest
import typer

from adapter.cli.main import COMMANDS
from adapter.service.status import runbooks
from adapter.service.status.kinds import Kind
from tests.support.needs import ROOT
from tests.support.process import COMMAND


@pytest.mark.parametrize("name", Kind.__members__)
def test_every_kind_of_problem_has_a_runbook_with_steps(name):
    assert Kind[name].name == name  # two kinds with the same next step would be one
    assert "\n1. " in runbooks.by_anchor()[Kind[name].runbook]


def test_every_runbook_belongs_to_a_problem_and_needs_no_other_page():
    assert runbooks.by_anchor().keys() - {kind.runbook for kind in Kind} == {"dead-box"}
    assert runbooks.text() == (ROOT / "docs/runbooks.md").read_text()
    assert re.findall(r"\]\([^#]", runbooks.text()) == []


def test_every_command_and_option_that_is_advised_exists():
    app = typer.Typer()
    for name in COMMANDS:
        command = getattr(import_module(f"adapter.cli.{name}"), name)
        app.add_typer(command, name=name) if isinstance(command, typer.Typer) else app.command(name)(command)
    advised = re.findall(r"`(vitalgate [^`]*)`", runbooks.text()) + [kind.command for kind in Kind]
    root = typer.main.get_command(app)
    for line in (line for line in advised if line.startswith("vitalgate ")):
        command, words = root, shlex.split(line)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options, line


def test_the_command_prints_a_runbook_by_its_name_or_a_problems_key():
    def run(*words):
        return subprocess.run([*COMMAND, "runbook", *words], capture_output=True, text=True)

    assert "vitalgate queue resend --all" in run("parked:engine").stdout
    assert "wrong-patient\n" in run().stdout
    assert (run("parkd").returncode, "did you mean 'parked'" in run("parkd").stderr) == (2, True)
