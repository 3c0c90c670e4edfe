"""Comparisons with what the release gave."""

import json
import re

from tests.compatibility.ward import RELEASE

BUILD_TIMES = (
    r"^(MSH(?:\|[^|]*){5}\|)[^|]*",  # MSH-7
    r"(\|196616\^MDC_EVT_ALARM\^MDC\|\|\|)\d{14}\.?\d*\+0000",  # OBR-7 of an hl7-pcd alert
    r'("type":"batch","timestamp":")[^"]*',
)


def without_build_time(payload):
    for pattern in BUILD_TIMES:
        payload = re.sub(pattern, r"\1BUILT", payload)
    return payload


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def assert_same_messages(received, released, in_order=False):
    """Events overtake vitals as timing has it, so the order is fixed only where all were queued beforehand."""
    arrange = list if in_order else sorted
    assert arrange(map(without_build_time, received)) == arrange(map(without_build_time, released))


def assert_kept(now, released, may_differ=lambda key: False, path=()):
    """JSON may gain keys. Each old key keeps its type, and its value too unless `may_differ(key)`."""
    is_loose = any(may_differ(key) for key in path if isinstance(key, str))
    if is_loose and None in (now, released):  # null stands for unknown
        return
    assert _json_type(now) is _json_type(released), path
    if isinstance(released, dict):
        assert released.keys() <= now.keys(), (path, released.keys() - now.keys())
        for key in released:
            assert_kept(now[key], released[key], may_differ, (*path, key))
    elif isinstance(released, list):
        assert is_loose or len(now) == len(released), path
        for index, pair in enumerate(zip(now, released, strict=False)):
            assert_kept(*pair, may_differ, (*path, index))
    else:
        assert is_loose or now == released, path


def _json_type(value):
    return float if type(value) is int else type(value)
