"""The example plug-in, installed as a user would install it."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.needs import ROOT

EXAMPLE = ROOT / "examples/example-driver"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), str(ROOT)])}
        command = [sys.executable, "-m", *map(str, arguments)]
        done = subprocess.run(command, cwd=target, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", target, EXAMPLE)
    return run


def test_vitalgate_finds_and_runs_it(python):
    printed = python("adapter", "decode", "--driver", "example-thermometer", EXAMPLE / "tests/sample.txt", "--json")
    rows = [json.loads(line) for line in printed.splitlines()]
    assert [(row["channel"], row["value"]) for row in rows] == [("temp", 36.8), ("temp", None), ("temp", 37.1)]


def test_its_own_tests_pass(python):
    assert " passed" in python("pytest", "-q", "-p", "no:cacheprovider", "-c", EXAMPLE / "pyproject.toml", EXAMPLE)
