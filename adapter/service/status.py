"""The status report, as plain data. `vitalgate status`, the page and the metrics all show this one report.

It holds no patient's identity. `problems` has a sentence for each thing that needs a person.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from adapter.core.text import counted
from adapter.core.times import HOUR, MINUTE, SECOND, format_duration
from adapter.delivery.consumer import Health
from adapter.pipeline.device import DeviceState
from adapter.pipeline.router import Router, Subscription
from adapter.service.health import Condition, destination_condition, device_condition
from adapter.service.report import NOTHING_HEARD, Report, assemble, destination_entry, seconds
from adapter.store import queries
from adapter.store.database import StoreError

if TYPE_CHECKING:
    from adapter.service.daemon import Daemon

log = logging.getLogger(__name__)

_STORE_PATIENCE_S = 2


class Reporter:
    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._started_ms = daemon.clock.monotonic_ms()
        self._summary: dict[str, Any] = queries.EMPTY_SUMMARY
        self._logged: dict[str, str] = {}

    async def status(self) -> Report:
        daemon, store_answers = self._daemon, False
        daemon.consumers.write_results()
        with suppress(StoreError, TimeoutError):
            summary = daemon.store.call(queries.summary, daemon.clock.wall_ms())
            self._summary, store_answers = await asyncio.wait_for(summary, _STORE_PATIENCE_S), True
        now_ms = daemon.clock.monotonic_ms()
        states = daemon.pipeline.devices.values()
        devices = {device.name: _device(device, now_ms) for device in states}
        in_use = {device.entry for device in states}
        for subscription in self._subscriptions():
            if subscription.entry not in in_use:
                devices[subscription.entry] = self._unused_entry(subscription, now_ms)
        report = assemble(
            daemon.site.config,
            self._summary,
            devices=devices,
            destinations={
                name: self._destination(name, c.health, now_ms) for name, c in daemon.consumers.by_destination.items()
            },
            events=[event for bed in daemon.pipeline.ward.beds.values() for event in bed.open_episodes],
            problems=[*self._own_problems(now_ms), *([] if store_answers else ["store: it does not answer"])],
            store_failure=daemon.store.failure,
            time_left=daemon.housekeeper.time_left_ms,
        )
        return report | self._while_running(now_ms) | {"notes": [*report["notes"], *self._notes(now_ms)]}

    async def run(self) -> None:
        """Log each change of a link's or a device's state, once."""
        while True:
            await asyncio.sleep(1)
            now_ms, states = self._daemon.clock.monotonic_ms(), {}
            for broker, router in self._routers().items():
                problem = router.link.problem.removeprefix(f"broker {router.link.broker}: ")
                states[f"broker {broker}"] = Condition("down", problem, True) if problem else Condition("connected")
            for device in self._daemon.pipeline.devices.values():
                if not device.link.is_waiting:  # the broker's one line speaks for all its devices
                    states[f"device {device.name}"] = device_condition(device, now_ms)
            # A device behind a dead broker is forgotten too, so that its return gets a line.
            self._logged = {subject: state for subject, state in self._logged.items() if subject in states}
            for subject, (state, cause, needs_person) in states.items():
                if (needs_person or not cause) and self._logged.get(subject) != state:
                    self._logged[subject] = state
                    level = logging.WARNING if needs_person else logging.INFO
                    log.log(level, "%s: %s%s", subject, state, f": {cause}" if cause else "")

    def _routers(self) -> dict[str, Router]:
        """By the broker's address, with the login before it where one broker has several."""
        routers = self._daemon.inputs.routers
        logins = Counter(map(str, routers))
        return {
            (f"{broker.client_id or broker.username or ''}@" if logins[str(broker)] > 1 else "") + str(broker): router
            for broker, router in routers.items()
        }

    def _subscriptions(self) -> list[Subscription]:
        return [s for router in self._daemon.inputs.routers.values() for s in router.subscriptions.values()]

    def _unused_entry(self, subscription: Subscription, now_ms: int) -> Report:
        config = subscription.config
        condition = Condition("waiting", f"no device has published on {config.topic}")
        if subscription.problem:
            condition = Condition("down", subscription.problem, True)
        elif 0 < config.silent_after_ms < now_ms - self._started_ms:
            condition = Condition("silent", condition.cause, True)
        return {"bed": config.bed, "driver": config.driver, **condition._asdict(), **NOTHING_HEARD}

    def _destination(self, name: str, health: Health, now_ms: int) -> Report:
        summary = self._summary
        condition = destination_condition(health, summary["counts"].get(name, {}), summary["oldest"].get(name), now_ms)
        return destination_entry(name, summary, condition) | {
            "last_ack_age_s": _age(health.last_ack_ms, now_ms),
            "last_error": health.last_error or None,
            "last_error_age_s": _age(health.last_error_ms, now_ms),
            "acknowledged": health.acknowledged,
            "rejections": health.rejections,
            "stray_acks": health.stray_answers,
        }

    def _while_running(self, now_ms: int) -> Report:
        daemon = self._daemon
        brokers = {
            name: {
                "state": router.link.state,
                "cause": router.link.problem,
                "errors": dict(router.faults),
            }
            for name, router in self._routers().items()
        }
        step = daemon.clock.last_step
        return {
            "running": True,
            "uptime_s": seconds(now_ms - self._started_ms),
            "brokers": brokers,
            "adt": daemon.adt.report() if daemon.adt else None,
            "clock_step_s": seconds(step[0]) if step else None,
        }

    def _own_problems(self, now_ms: int) -> Iterator[str]:
        daemon = self._daemon
        if daemon.reload_error:
            yield f"the configuration was not reloaded, and the earlier one still holds: {daemon.reload_error}"
        if daemon.clock.in_doubt:
            waits = ", and delivery waits for it" if daemon.clock.pauses_delivery else ""
            yield f"clock: it shows a time before the last run; set it{waits}"
        if daemon.adt and (adt := daemon.adt.report())["state"] in ("down", "failing"):
            yield f"ADT: {adt['cause']}"
        if daemon.web and daemon.web.problem:
            yield f"status page: {daemon.web.problem}"
        for broker, router in daemon.inputs.routers.items():
            for cause, refused_ms in router.refused_ms.items():
                if now_ms - refused_ms < MINUTE:
                    yield f"broker {broker}: messages are refused: {cause}"
        for name, (count, _, _) in daemon.outbox.overflow.items():
            lost = counted(count, "message was", "messages were")
            yield f"destination {name}: {lost} lost while the store could not be written"
        if daemon.outbox.failed_writes:
            yield f"store: {counted(daemon.outbox.failed_writes, 'record')} could not be stored; see the log"
        faults = {item for bed in daemon.pipeline.ward.beds.values() if bed.watch for item in bed.watch.faults.items()}
        for rule, cause in sorted(faults):
            yield f"rule {rule}: its function fails with {cause}"

    def _notes(self, now_ms: int) -> Iterator[str]:
        """What has happened lately and is over."""
        daemon = self._daemon
        if step := daemon.clock.last_step:
            size, ago = format_duration(step[0]), format_duration(now_ms - step[1])
            yield f"clock: it was stepped by {size}, {ago} ago; readings not yet sent were corrected"
        if daemon.store.last_failure and not daemon.store.failure:
            cause, at_s = daemon.store.last_failure
            if (ago_ms := (time.monotonic() - at_s) * SECOND) < 24 * HOUR:
                yield f"store: {format_duration(ago_ms)} ago it could not be written ({cause}); it works again"


def _device(device: DeviceState, now_ms: int) -> Report:
    clock = device.intake.clock
    return {
        "bed": device.bed.name,
        "driver": device.config.driver,
        **device_condition(device, now_ms)._asdict(),
        "last_reading_age_s": _age(device.good_ms, now_ms),
        "samples": device.samples,
        "errors": dict(device.intake.faults),
        "unmapped": dict(device.intake.normaliser.unmapped),
        "clock_skew_s": seconds(clock.skew_ms),
        "charted_clock": "device" if clock.is_trusted and clock.skew_ms is not None else "gateway",
    }


def _age(then_ms: int | None, now_ms: int) -> float | None:
    return None if then_ms is None else seconds(now_ms - then_ms)
