"""The monitor's lists of patient and technical alarms."""

from datetime import datetime

from adapter.driver import Alarm, Alarms, Priority
from device_drivers.multiparameter.naming import alarm_text
from device_drivers.philips_intellivue import codes
from device_drivers.philips_intellivue.fields import Attribute, Reader
from device_drivers.philips_intellivue.messages import PollResult

_LISTS = (Attribute.PATIENT_ALARMS, Attribute.TECHNICAL_ALARMS)
_PRIORITIES: dict[int, Priority] = {1: "low", 2: "medium", 4: "high", 0x100: "low", 0x200: "medium", 0x400: "high"}
_SWITCHED_OFF, _TEST, _STANDBY, _DEMO = 0x8000, 0x0400, 0x0200, 0x0100
_INFO_WITH_TEXT = 0x0204
_SOURCE_IS_A_CLASS = 1


def read_alarms(poll: PollResult, time: datetime | None, demo: bool) -> list[Alarms]:
    """Reads the active alarms, but only from a poll with both lists: an alarm that is not listed has ended."""
    fields = [field for _, attributes in poll.objects for field in attributes.items()]
    if not {name for name, _ in fields}.issuperset(_LISTS):
        return []
    if demo or any(name == Attribute.ALERT_CONDITION and Reader(value).u16() & _DEMO for name, value in fields):
        return [Alarms([], time)]
    entries = [
        _read_entry(entry, technical=name == Attribute.TECHNICAL_ALARMS)
        for name, value in fields
        if name in _LISTS
        for entry in Reader(value).items()
    ]
    return [Alarms(list({alarm.key: alarm for alarm in entries if alarm}.values()), time)]


def _read_entry(entry: Reader, technical: bool) -> Alarm | None:
    source, code, kind, state, context, handle, info_kind = entry.take("4H2x3H")
    info = entry.sized()
    if state & (_SWITCHED_OFF | _TEST | _STANDBY | _DEMO):
        return None
    channel = None if code & _SOURCE_IS_A_CLASS else codes.NUMERICS.get(source)
    known = codes.ALARMS.get(code & ~_SOURCE_IS_A_CLASS, {"text": f"alarm {code:04x}", "event": ""})
    shown = Reader(info[10:]).sized().decode("utf-16-be", "ignore") if info_kind == _INFO_WITH_TEXT else ""
    return Alarm(
        # With the type in the key, a yellow alarm that turns red is announced again.
        key=f"{source:04x}-{code:04x}-{kind:04x}-{context:x}-{handle:04x}",
        text=alarm_text(shown) or f"{channel or f'source {source:04x}'} {known['text']}",
        priority=_PRIORITIES.get(kind, "medium"),
        technical=technical,
        code=known["event"] or None,
        channel=channel,
    )
