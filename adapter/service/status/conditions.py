"""Judges the condition of one device or destination. A condition holds no patient data."""

import errno
import os
from collections.abc import Callable, Sequence

from adapter.core.catalogue import Channel
from adapter.core.text import counted
from adapter.core.times import MINUTE, format_duration
from adapter.delivery.health import Health
from adapter.pipeline.device import DeviceState
from adapter.pipeline.signal_tracker import GAP_MS
from adapter.service.status.model import Condition, first_few
from adapter.store.summary import OldestJob

BACKLOG_MS = MINUTE
"""A message that has waited this long makes a backlog."""
STALLED_MS = 2 * MINUTE
_CANNOT_LISTEN = tuple(map(os.strerror, (errno.EADDRINUSE, errno.EADDRNOTAVAIL, errno.EACCES)))


def device_condition(
    device: DeviceState, now_ms: int, missing: Sequence[Channel] = (), is_unused: Callable[[], bool] = lambda: False
) -> Condition:
    """Judge a device. `missing` are its channels that have stopped, and `is_unused` says whether nobody is on it."""
    condition = _by_last_reading(device, now_ms)
    if condition.state == "live" and missing:
        labels = dict.fromkeys((channel.panel or channel).label for channel in missing)
        is_lost = any(is_signal_lost(device, channel.name) for channel in missing)
        condition = Condition("live", f"no current value for {first_few(list(labels))}", is_lost)
    if condition.cause and _may_be_switched_off(device, condition.state) and is_unused():
        return Condition("idle", "no patient is on it")
    return condition


def is_signal_lost(device: DeviceState, channel: str) -> bool:
    return device.subject.is_open(f"signal-lost/{device.name}.{channel}")


def _may_be_switched_off(device: DeviceState, state: str) -> bool:
    if state == "down":  # a broker, a serial port or our own listener stays there while the device is off
        is_direct = device.config.url.startswith(("socket://", "udp://", "listen://"))
        return is_direct and not any(cause in device.link.problem for cause in _CANNOT_LISTEN)
    return state in ("waiting", "silent", "no signal", "live")


def _by_last_reading(device: DeviceState, now_ms: int) -> Condition:
    """Judge a device by the age of its last valid reading, never by a connection flag alone."""
    if device.link.problem:
        is_gone = device.link.problem.endswith(os.strerror(errno.ENOENT)) and not device.config.scheme_traits.is_network
        return Condition("down", device.link.problem + " (unplugged?)" * is_gone, True)
    limit_ms = device.silent_after_ms
    if device.heard_ms is None or 0 < limit_ms < now_ms - device.heard_ms:
        return _without_frames(device, now_ms)
    if device.wrong_device:
        return Condition("refused", device.wrong_device, True)
    if device.good_ms is None or device.heard_ms - device.good_ms > min(GAP_MS, limit_ms):
        invalid = next(iter(device.intake.normaliser.causes.values()), "")
        unmapped = "no name that it sends is a known channel" if device.intake.normaliser.unmapped else ""
        cause = device.note or invalid or (device.good_ms is None and unmapped) or "the device gives no valid value"
        overdue = now_ms - (device.good_ms or device.added_ms) > limit_ms
        return Condition("no signal", cause, overdue)
    if device.intake.clock.fault:
        return Condition("clock fault", f"{device.intake.clock.fault}, so the time of arrival is charted", True)
    return Condition("live")


def _without_frames(device: DeviceState, now_ms: int) -> Condition:
    was_silent = device.subject.is_open(f"device-silent/{device.name}")  # perhaps before a restart
    overdue = device.silent_after_ms > 0 and (was_silent or device.silent_after_ms < now_ms - device.expected_ms)
    since_ms = max(device.heard_ms or 0, now_ms - (device.silent_after_ms or GAP_MS))
    if device.fault_ms > since_ms:
        return Condition("garbled", f"bytes but no valid frames: {device.last_fault}", True)
    if overdue and (device.link.last_bytes_ms or 0) > since_ms:
        return Condition("garbled", "bytes but no valid frames: check the baud rate and the driver", True)
    if overdue:
        silent_ms = now_ms - (device.added_ms if device.heard_ms is None else device.heard_ms)
        at_least = "at least " * (device.heard_ms is None)
        return Condition("silent", f"nothing has come for {at_least}{format_duration(silent_ms)}", True)
    return Condition("waiting", "nothing has come yet")


def destination_condition(health: Health, counts: dict[str, int], oldest: OldestJob | None, now_ms: int) -> Condition:
    if health.outage:
        return Condition("down", health.outage, True)
    if not health.reached:
        return Condition("connecting")
    if health.is_rejecting and (counts.get("queued") or counts.get("parked")):
        return Condition("rejecting", health.last_error, True)
    if unknown := health.unknown_patients.count(now_ms):
        return Condition("waiting", f"it does not know {counted(unknown, 'patient')} yet, whose messages wait", True)
    if oldest and oldest.waited_ms > BACKLOG_MS:
        if now_ms - health.progress_ms > STALLED_MS:
            return Condition("stalled", f"messages wait, and none has left for {format_duration(STALLED_MS)}", True)
        return Condition("catching up", "a backlog is being sent")
    return Condition("up", health.standby and f"on its standby: {health.standby}")
