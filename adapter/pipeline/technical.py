"""Episodes about the equipment, and a device's own alarms. Each function gives the events that are now due."""

from typing import Any

from msgspec.structs import replace

from adapter.core.catalogue import Catalogue
from adapter.core.model import RANK, Event
from adapter.driver import Alarms
from adapter.pipeline.subject import Subject
from adapter.rules.run import ended, escalation_time

MAX_ALARMS = 64
"""How many alarms of one device are followed at a time."""


def device_silent(subject: Subject, device: str, time_ms: int, silent: bool) -> list[Event]:
    details = {"text": "Device silent", "priority": "medium", "code": "MDC_EVT_COMM_LOST"}
    return _set(subject, f"device-silent/{device}", device, time_ms, silent, **details)


def signal_lost(subject: Subject, device: str, time_ms: int, lost: bool, channel: str, label: str) -> list[Event]:
    details = {"text": f"Signal lost: {label}", "priority": "low", "channel": channel}
    return _set(subject, f"signal-lost/{device}.{channel}", device, time_ms, lost, **details)


def clock_skew(subject: Subject, device: str, time_ms: int, fault: str) -> list[Event]:
    details = {"text": f"Device clock not used: {fault}", "priority": "low"}
    return _set(subject, f"clock-skew/{device}", device, time_ms, bool(fault), **details)


def device_alarms(subject: Subject, device: str, time_ms: int, alarms: Alarms, catalogue: Catalogue) -> list[Event]:
    prefix = f"device-alarm/{device}/"
    active = {prefix + alarm.key: alarm for alarm in alarms.active[:MAX_ALARMS]}
    gone = [event for event in subject.open_episodes if event.rule.startswith(prefix) and event.rule not in active]
    events = [ended(event, time_ms) for event in gone]
    for rule, alarm in active.items():
        channel = catalogue.find(alarm.channel or "")
        details = {"text": alarm.text, "priority": alarm.priority, "technical": alarm.technical, "code": alarm.code}
        events += _set(subject, rule, device, time_ms, True, channel=channel and channel.name, **details)
        if subject.is_open(rule) and RANK[alarm.priority] > RANK[(episode := subject.episodes[rule]).priority]:
            events.append(replace(episode, phase="escalate", time_ms=escalation_time(episode, time_ms), **details))
    return events


def _set(subject: Subject, rule: str, device: str, time_ms: int, active: bool, **details: Any) -> list[Event]:
    if active == subject.is_open(rule):
        return []
    if not active:
        return [ended(subject.episodes[rule], time_ms)]
    details = {"technical": True, "time_ms": time_ms, "started_ms": time_ms, "onset_ms": time_ms} | details
    return [Event(bed=subject.bed, rule=rule, phase="start", device=device, **details)]
