from datetime import UTC, datetime
from pathlib import Path

from example_thermometer import Thermometer, ThermometerOptions, ThermometerSimulator

from adapter.driver import Fault, Readings
from adapter.driver.testing import Conversation, DriverSuite

SAMPLE = Path(__file__).with_name("sample.txt").read_bytes()


class TestThermometer(DriverSuite):
    driver = Thermometer
    checksum = True

    def sample(self):
        return SAMPLE


def test_the_sample():
    assert Thermometer(ThermometerOptions()).on_bytes(SAMPLE, 0) == [
        Readings({"temp": 36.8}, units={"temp": "degC"}),
        Readings({"temp": None}, note="probe off"),
        Fault("bad checksum"),
        Readings({"temp": 37.1}, units={"temp": "degC"}),
    ]


def test_fahrenheit_is_passed_on_as_it_is():
    options = ThermometerOptions(unit="degF")
    simulator = ThermometerSimulator(options, lambda now_ms: {"temp": 37}, datetime(2026, 1, 1, tzinfo=UTC))
    assert Conversation(Thermometer(options), simulator).run(1000) == [Readings({"temp": 98.6}, units={"temp": "degF"})]
