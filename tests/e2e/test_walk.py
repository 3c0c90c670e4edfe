"""docs/connect-a-ward.md, followed line by line."""

import re
import shlex
import subprocess
from contextlib import ExitStack

from tests.support.needs import ROOT
from tests.support.process import COMMAND
from tests.support.waiting import free_port, wait_for

PAGE = (ROOT / "docs/connect-a-ward.md").read_text()
EXPECTED = {"probe": "Working", "status": "OK", "explain": "acknowledged, for patient MRN123"}


def test_the_walk_ends_with_a_charted_value(tmp_path):
    page = PAGE.replace("2575", str(free_port())).replace("8457", str(free_port()))
    (tmp_path / "ward.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", page)[1])
    lines = [shlex.split(line) for block in re.findall(r"(?s)```sh\n(.*?)```", page) for line in block.splitlines()]
    assert EXPECTED.keys() <= {words[1] for words in lines} and all(text in page for text in EXPECTED.values())

    def succeeds(words):
        """A person would wait for what runs in the background, and try again."""
        done = subprocess.run([*COMMAND, *words], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode == 0 and EXPECTED.get(words[0], "") in done.stdout

    with ExitStack() as running:
        for _, *words in lines:
            if words[-1] == "&":
                process = subprocess.Popen([*COMMAND, *words[:-1]], cwd=tmp_path, stdout=subprocess.DEVNULL)
                running.enter_context(process)
                running.callback(process.terminate)
            else:
                wait_for(lambda words=words: succeeds(words), 60)
