"""What an ADT message costs as the history of the beds grows."""

import time

from benchmarks.load import adt_message
from benchmarks.report import ratio_at_most, require
from benchmarks.rig import Rig, free_port

_BEDS, _SMALL, _LARGE, _MEASURED = 20, 2_000, 20_000, 1_000
_APART_S = 100
"""So that all movements lie within the 30 days that the history keeps."""


def adt() -> None:
    """Admissions and discharges at 20 beds, over MLLP"""
    first_s, port = int(time.time()) - (_LARGE + _MEASURED) * _APART_S, free_port()
    with Rig() as rig:
        rig.start_daemon(end=f'[patients]\nadt_listen = "127.0.0.1:{port}"')
        feed, cpu_s = rig.connect(port), {}
        for number in range(_LARGE + _MEASURED):
            if number % _MEASURED == 0:
                cpu_s[number] = rig.usage().cpu_s
            turn, bed = divmod(number, _BEDS)
            patient = turn // 2 * _BEDS + bed + 1
            feed.send(adt_message("A03" if turn % 2 else "A01", patient, bed, first_s + number * _APART_S))
        cpu_s[_LARGE + _MEASURED] = rig.usage().cpu_s
        require(rig.status()["adt"]["counts"]["applied"] == _LARGE + _MEASURED, "not all messages were applied")
    small, large = ((cpu_s[count + _MEASURED] - cpu_s[count]) / _MEASURED * 1000 for count in (_SMALL, _LARGE))
    ratio_at_most("ms of CPU a message, after 20,000 movements against 2,000", large, small, 1.3)
