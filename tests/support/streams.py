"""Short cuts for the tests of drivers that only listen."""

from datetime import UTC, datetime

from adapter.driver import Alarms, Fault, Readings
from adapter.driver.testing import Conversation

STARTED = datetime(2026, 5, 6, 7, 8, 9, tzinfo=UTC)


def make(driver, **options):
    return driver(driver.Options.model_validate(options))


def decode(driver, data, **options):
    instance = make(driver, **options)
    return [*instance.on_open(0), *instance.on_bytes(data, 0), *instance.on_close(0)]


def converse(driver, source, **options):
    instance = make(driver, **options)
    return Conversation(instance, driver.simulator(instance.options, source, STARTED))


def only(kind, outputs):
    return [output for output in outputs if isinstance(output, kind)]


def values(outputs):
    return [dict(readings.values) for readings in only(Readings, outputs)]


def oximetry(outputs):
    return [(each["spo2"], each["pulse"]) for each in values(outputs)]


def causes(outputs):
    return [fault.cause for fault in only(Fault, outputs)]


def alarm_keys(outputs):
    return [[alarm.key for alarm in alarms.active] for alarms in only(Alarms, outputs)]
