import sqlite3
import sys
from types import SimpleNamespace

import pytest

from adapter import Emitter
from adapter.core import plugins
from adapter.core.entities import Vitals
from adapter.core.errors import UsageError
from adapter.delivery.builtin_emitters import VitalsEmitter
from adapter.delivery.emitter import EmitterContext
from adapter.delivery.render import installed_emitters
from adapter.store.salvage import damaged_files
from tests.delivery.rig import queue_in, vitals

CONTEXT = EmitterContext(config=None)
PLUG_IN = """
from dataclasses import replace
from adapter import VitalsEmitter

class Moving(VitalsEmitter):
    def batch(self, external_ids, context):
        return (replace(entity, bed="ICU^" + context.config.format) for entity in super().batch(external_ids, context))

class Broken(VitalsEmitter):
    def __init__(self):
        raise RuntimeError("no licence")
"""


class OneByOne(Emitter):
    def run(self, external_id, context):
        return None if external_id == "none" else SimpleNamespace(external_id=external_id)


class InBulk(Emitter):
    def batch(self, external_ids, context):
        return (SimpleNamespace(external_id=name) for name in reversed(external_ids) if name != "none")


@pytest.mark.parametrize("emitter", [OneByOne(), InBulk()])
def test_run_or_batch_gives_the_other(emitter):
    assert emitter.run("a", CONTEXT).external_id == "a"
    assert emitter.run("none", CONTEXT) is None
    assert sorted(entity.external_id for entity in emitter.batch(["a", "none", "b"], CONTEXT)) == ["a", "b"]


def test_an_emitter_with_neither_says_so():
    with pytest.raises(NotImplementedError, match="run or batch"):
        Emitter().run("a", CONTEXT)


class Fussy(Emitter):
    """Gives its entities in reverse, and lets `trouble` deal with a heart rate of 73."""

    def __init__(self, trouble):
        self.trouble, self.sizes = trouble, []

    def supports(self):
        return Vitals

    def batch(self, external_ids, context):
        self.sizes.append(len(external_ids))
        for entity in reversed(list(VitalsEmitter().batch(external_ids, context))):
            yield from self.trouble() if entity.observations[0].value == 73 else [entity]


def damage_in_its_own_database():
    error = sqlite3.DatabaseError("file is not a database")
    error.sqlite_errorcode = sqlite3.SQLITE_NOTADB
    raise error


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (sys.exit, "SystemExit"),
        (list, "gave nothing"),
        (lambda: ["no entity"], "AttributeError"),
        (damage_in_its_own_database, "not a database"),
    ],
)
async def test_an_id_that_fails_is_parked_alone(tmp_path, trouble, reason):
    emitter = Fussy(trouble)
    async with queue_in(tmp_path, emitters=[emitter]) as queue:
        await queue.publish(*(vitals(second=rate, hr=rate) for rate in range(70, 80)))
        await queue.drained()
        assert queue.receiver.attempts == [f"01:{rate}" for rate in range(70, 80) if rate != 73]
        (parked,) = await queue.jobs("parked")
        assert parked["values"] == {"hr": 73} and reason in parked["reason"]
        assert max(emitter.sizes) > 1
        assert not damaged_files(queue.store.folder)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def emitter(name):
        (tmp_path / "site_emitters.py").write_text(PLUG_IN)
        (info := tmp_path / "site_emitters-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: site-emitters\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[vitalgate.emitters]\nzz-site = site_emitters:{name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        plugins.installed.cache_clear()

    yield emitter
    plugins.installed.cache_clear()


async def test_a_plug_in_takes_the_place_of_the_built_in_emitter(tmp_path, install):
    install("Moving")
    async with queue_in(tmp_path) as queue:
        await queue.publish(vitals())
        await queue.drained()
        assert queue.receiver.attempts == ["hl7-pcd:70"]


def test_a_plug_in_that_cannot_be_made_is_named(install):
    install("Broken")
    with pytest.raises(UsageError, match=r"zz-site.*no licence"):
        installed_emitters()
