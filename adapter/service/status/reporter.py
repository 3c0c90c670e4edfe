"""Collects a running daemon's figures for the status report, and logs when a device or a broker changes state."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from adapter.core.catalogue import Channel
from adapter.core.times import HOUR, SECOND, format_duration
from adapter.delivery.health import Health
from adapter.links.contract import Entry
from adapter.links.mqtt.link import MqttLink
from adapter.pipeline.device import DeviceState
from adapter.rules.unused import unused_channels
from adapter.service.status import patients, problems
from adapter.service.status.assembly import assemble, destination_status, open_event, store_status
from adapter.service.status.conditions import destination_condition, device_condition
from adapter.service.status.event_log import EventLog
from adapter.service.status.model import BrokerStatus, Condition, DestinationStatus, DeviceStatus, Report, seconds
from adapter.service.status.parts import DaemonParts
from adapter.service.status.readings import Reading, latest_readings, missing
from adapter.service.status.rules import RuleFindings
from adapter.service.status.tracker import Tracker
from adapter.service.status.trends import Trends
from adapter.service.status.turns import in_turns
from adapter.store import problems as stored_problems
from adapter.store.summary import Summary, summary

log = logging.getLogger(__name__)

_STORE_TIMEOUT_S = 2


class Reporter:
    def __init__(self, daemon: DaemonParts) -> None:
        self._daemon = daemon
        self._started_ms = daemon.clock.monotonic_ms()
        self._summary = Summary()
        self._logged: dict[str, str] = {}
        self._tracker = Tracker(lambda changed, ended: daemon.outbox.write(stored_problems.save, changed, ended))
        self.trends = Trends(daemon.pipeline.devices, lambda: bool(daemon.site.config.web.listen))
        self.event_log = EventLog(daemon.pipeline.ward.subjects)
        daemon.pipeline.observers += self.trends, self.event_log

    def restore(self, problems: Mapping[str, stored_problems.OpenProblem]) -> None:
        """Take over the problems that were open when the last run ended."""
        self._tracker.restore(problems)

    async def acknowledge(self, keys: list[str], user: str, reason: str, for_ms: int) -> list[str]:
        """Acknowledge problems, or with a time of 0 take that back, and give their texts. All change, or none."""
        texts = {problem.key: problem.text for problem in (await self.status()).problem_details}
        now_ms = self._daemon.clock.wall_ms()
        changed = {key: self._tracker.acknowledged(key, user, reason, now_ms, for_ms) for key in keys}
        detail = f"{', '.join(changed)} {f'for {format_duration(for_ms)}' if for_ms else 'cancelled'}: {reason}"
        await self._daemon.store.call(stored_problems.acknowledge, changed, user, detail.removesuffix(": "))
        self._tracker.apply(changed)
        return [texts[key] for key in changed]

    async def status(self, is_routine: bool = False) -> Report:
        """Make the report. If the store does not answer, its last summary is used.

        A routine report costs the disk no commit, and so may count a message as queued that was just accepted.
        """
        daemon, store_answers = self._daemon, False
        if not is_routine:
            daemon.consumers.write_results()
        with suppress(Exception):  # the report must come all the more when the store is failing
            reading = daemon.store.call(summary, daemon.clock.wall_ms())
            self._summary, store_answers = await asyncio.wait_for(reading, _STORE_TIMEOUT_S), True
        devices, rules = await self._devices()
        subjects = in_turns(daemon.pipeline.ward.subjects.values())
        events = [open_event(event) async for subject in subjects for event in subject.open_episodes]
        now_ms, wall_ms = daemon.clock.monotonic_ms(), daemon.clock.wall_ms()
        in_use = {device.entry for device in daemon.pipeline.devices.values()}
        for name, entry in daemon.inputs.entries.items():
            if name not in in_use:
                devices[name] = self._unused_entry(entry, now_ms)
        config, step = daemon.site.config, daemon.clock.last_step
        report = assemble(
            config,
            self._summary,
            store_status(config, self._summary, daemon.store.failure, daemon.housekeeper.time_left_ms),
            devices,
            {name: self._destination(name, it.health, now_ms) for name, it in daemon.consumers.by_destination.items()},
            events,
            problems.in_daemon(daemon, self._summary, rules, store_answers, now_ms),
            wall_ms,
            lambda found: self._tracker.update(found, wall_ms, now_ms - self._started_ms) if daemon.is_started else {},
        )
        return replace(
            report,
            running=True,
            notes=list(self._notes(rules, now_ms)),
            brokers={
                name: BrokerStatus(link.connection.state_in_words, link.connection.problem, dict(link.faults))
                for name, link in self._brokers().items()
            },
            uptime_s=seconds(now_ms - self._started_ms),
            adt=daemon.adt.report() if daemon.adt else None,
            clock_step_s=seconds(step[0]) if step else None,
        )

    def readings(self, device: str) -> list[Reading]:
        """The latest reading of each of a device's channels, for its present patient."""
        history, clock = self.trends.of(device), self._daemon.clock
        if not history:
            return []
        return list(latest_readings(history, self._daemon.site.catalogue, clock.wall_ms(), clock.monotonic_ms()))

    async def _devices(self) -> tuple[dict[str, DeviceStatus], RuleFindings]:
        devices, rules, site = {}, RuleFindings(), self._daemon.site
        unused = set(unused_channels(site.catalogue, site.catalogue, site.rules, site.scores))
        async for device in in_turns(self._daemon.pipeline.devices.values()):
            devices[device.name] = self._device(device, unused)
            rules.add(device)
        return devices, rules

    def _device(self, device: DeviceState, unused: set[str]) -> DeviceStatus:
        now_ms, clock = self._daemon.clock.monotonic_ms(), device.intake.clock
        absent = self._missing(device)
        condition = device_condition(device, now_ms, absent, partial(self._is_unused, device))
        entry = self._daemon.inputs.entries.get(device.entry)
        return DeviceStatus(
            device.subject.bed,
            device.config.driver,
            *condition,
            last_reading_age_s=_age(device.good_ms, now_ms),
            samples=device.samples,
            errors=dict(device.intake.faults),
            unmapped=dict(device.intake.normaliser.unmapped),
            unused=sorted(unused.intersection(device.intake.normaliser.channels)),
            clock_skew_s=seconds(clock.skew_ms),
            charted_clock="device" if clock.is_trusted and clock.skew_ms is not None else "gateway",
            link=entry.link.name if entry else "",
            missing=[channel.name for channel in absent],
        )

    def _missing(self, device: DeviceState) -> list[Channel]:
        """The channels that have stopped, with those whose signal was lost before a restart or a long while ago."""
        absent = missing(self.readings(device.name))
        for event in device.subject.episodes.values():
            if event.name == "signal-lost" and event.device == device.name and event.phase != "end":
                channel = self._daemon.site.catalogue.get(event.channel or "")
                absent += [channel] if channel and channel not in absent else []
        return absent

    def _is_unused(self, device: DeviceState) -> bool:
        return patients.is_unused(device, self._summary, self._daemon.clock.wall_ms(), self._daemon.pipeline.placement)

    async def log_changes(self) -> None:
        """Log each change of a broker's or a device's state, once."""
        while True:
            await asyncio.sleep(1)
            now_ms, states = self._daemon.clock.monotonic_ms(), {}
            for broker, link in self._brokers().items():
                problem = link.connection.problem.removeprefix(f"{link.name}: ")
                states[f"broker {broker}"] = Condition("down", problem, True) if problem else Condition("connected")
            async for device in in_turns(self._daemon.pipeline.devices.values()):
                if not device.link.is_waiting:  # else the broker's log line covers it
                    states[f"device {device.name}"] = device_condition(
                        device, now_ms, (), partial(self._is_unused, device)
                    )
            # A device whose broker is down is forgotten too, so that its return is logged.
            self._logged = {subject: state for subject, state in self._logged.items() if subject in states}
            for subject, (state, cause, needs_person) in states.items():
                if (needs_person or not cause or state == "idle") and self._logged.get(subject) != state:
                    self._logged[subject] = state
                    level = logging.WARNING if needs_person else logging.INFO
                    log.log(level, "%s: %s%s", subject, state, f": {cause}" if cause else "")

    def _brokers(self) -> dict[str, MqttLink]:
        """The MQTT links by the broker's address, with the login before it where one broker has several."""
        links = {
            link.connection.broker: link for link in self._daemon.inputs.links.values() if isinstance(link, MqttLink)
        }
        logins = Counter(map(str, links))
        return {
            (f"{broker.client_id or broker.username or ''}@" if logins[str(broker)] > 1 else "") + str(broker): link
            for broker, link in links.items()
        }

    def _unused_entry(self, entry: Entry, now_ms: int) -> DeviceStatus:
        """The status of an entry with a placeholder, from which no device has been made."""
        config = entry.config
        cause = f"no device has published on {config.topic}" if config.topic else f"no device is heard on {config.url}"
        condition = Condition("waiting", cause)
        if entry.problem:
            condition = Condition("down", entry.problem, True)
        elif 0 < config.silent_after_ms < now_ms - self._started_ms:
            condition = Condition("silent", cause, True)
        return DeviceStatus(config.bed, config.driver, *condition, errors=dict(entry.link.faults), link=entry.link.name)

    def _destination(self, name: str, health: Health, now_ms: int) -> DestinationStatus:
        stored = self._summary
        condition = destination_condition(health, stored.counts.get(name, {}), stored.oldest.get(name), now_ms)
        return replace(
            destination_status(name, stored, condition),
            last_ack_age_s=_age(health.last_ack_ms, now_ms),
            last_error=health.last_error or None,
            last_error_age_s=_age(health.last_error_ms, now_ms),
            acknowledged=health.acknowledged,
            rejections=health.rejections,
            stray_acks=health.stray_answers,
            outage_code=(health.outage and health.outage_code) or None,
            login_refused=bool(health.outage) and health.login_refused,
        )

    def _notes(self, rules: RuleFindings, now_ms: int) -> Iterator[str]:
        """Describe what went wrong lately and needs nobody now."""
        daemon = self._daemon
        yield from patients.notes(daemon)
        yield from rules.notes()
        if step := daemon.clock.last_step:
            size, ago = format_duration(step[0]), format_duration(now_ms - step[1])
            yield f"clock: it was stepped by {size}, {ago} ago; readings not yet sent were corrected"
        if daemon.store.last_failure and not daemon.store.failure:
            cause, at_s = daemon.store.last_failure
            if (ago_ms := (time.monotonic() - at_s) * SECOND) < 24 * HOUR:
                yield f"store: {format_duration(ago_ms)} ago it could not be written ({cause}); it works again"


def _age(then_ms: int | None, now_ms: int) -> float | None:
    return None if then_ms is None else seconds(now_ms - then_ms)
