"""The Python names that the release documented, used as a plug-in's author and their tests would use them."""

import runpy
from datetime import UTC, datetime

import adapter
import adapter.driver
from adapter import ChainedEvaluationFunction, EmissionGate, EvaluationContext, OverallTimeout, StateTimeout
from adapter.driver import Readings, shipped_table
from adapter.driver.testing import Conversation, DriverSuite
from tests.compatibility.ward import RELEASE

PLUGINS = runpy.run_path(str(RELEASE / "plugins/ward_plugins.py"))


class TestPlugInDriver(DriverSuite):
    driver = PLUGINS["Meter"]
    options = {"every": "1s"}  # noqa: RUF012
    checksum = True
    buffer_limit = 64
    trials = 20

    def sample(self):
        return b"".join(PLUGINS["frame"](1000 * second, 60 + second) for second in range(8))


def test_a_driver_talks_to_its_simulator():
    options = PLUGINS["MeterOptions"](every="1s")
    simulator = PLUGINS["MeterSimulator"](options, lambda now_ms: {"hr": 72}, datetime(2025, 3, 1, tzinfo=UTC))
    conversation = Conversation(PLUGINS["Meter"](options), simulator, now_ms=0)
    assert [each.values["hr"] for each in conversation.run(2000) if isinstance(each, Readings)] == [72, 72]
    assert conversation.run(2000, connected=False) == []
    assert (conversation.now_ms, conversation.simulator.complaints) == (4000, [])
    assert b",72*" in conversation.heard


def test_the_names_that_the_plug_ins_do_not_use_are_there_too():
    assert {"EmitterContext", "EvaluationFunction", "Vitals"} <= set(dir(adapter))
    assert {"DeviceTime", "Output", "Priority", "Source"} <= set(dir(adapter.driver))
    assert "hr" in [row["name"] for row in shipped_table("channels.csv")]


def test_the_emission_gate_keeps_its_members():
    gate, key = EmissionGate(on_change=True, min_interval_ms=1000), EmissionGate.key_for("monitor", "hr")
    assert key == "monitor.hr"
    gate.commit_attempt(key, now_ms=0)
    gate.commit_value(key, 72)
    assert [gate.allows(key, value, now_ms) for value, now_ms in ((73, 999), (72, 1000), (73, 1000))] == [0, 0, 1]
    gate.configure(key, on_change=True, min_interval_ms=0, deadband=5)
    gate.commit(key, 80, now_ms=2000)
    assert [gate.allow(key, value, now_ms=2000) for value in (82, 90, 90)] == [False, True, False]
    gate.forget(key)
    assert gate.allows(key, 90, now_ms=2000)
    assert EmissionGate.passthrough().allow(key, 90, now_ms=0)


def test_a_chain_reports_each_kind_of_time_out():
    def time_out(state_ms, overall_ms):
        states = [(lambda: PLUGINS["Rise"](0), None), (lambda: PLUGINS["Rise"](50), state_ms)]
        chain = ChainedEvaluationFunction(
            states, overall_ms, lambda events, context: None, lambda events, error, context: context.collect(error)
        )
        chain.evaluate(EvaluationContext(time_ms=1000, values={"hr": 70}))
        assert (list(chain.events), chain.deadline_ms) == ([1000], 1500)
        chain.expire(later := EvaluationContext(9000, {}))
        (error,) = later.collected
        return type(error), error.deadline_ms

    assert time_out(500, 5000) == (StateTimeout, 1500)
    assert time_out(5000, 500) == (OverallTimeout, 1500)
