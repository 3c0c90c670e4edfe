from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from adapter.cli.typed_times import parse_time
from adapter.core.errors import UsageError
from adapter.core.times import MINUTE, SECOND, to_ms

BERLIN = ZoneInfo("Europe/Berlin")


def ms(text):
    return to_ms(datetime.fromisoformat(text).replace(tzinfo=BERLIN))


def read(text, now="2026-03-14 09:30:30"):
    return parse_time("--at", text, BERLIN, ms(now))


SPELLINGS = {
    "2026-03-14 02:14": [
        *("02:14", "2:14", " 2.14 ", "0214", "2h14", "02:14:00", "2:14 AM", "2:14a.m.", "Today at 2:14", "01:14Z"),
        *("2026-03-14T02:14", "2026-03-14 02:14:00+01:00", "2026-03-14t01:14:00.000z", "2026/3/14 2:14"),
        *("14.03.2026 02:14", "14/03/2026, 02:14", "3/14/2026 2:14 am", "20260314021400+0100", "01:14 UTC"),
        *("14 Mar 2026 02:14", "14-Mar-2026 02:14", "March 14, 2026 2:14 am"),
    ],
    "2026-03-13 14:00": ["14:00", "2pm", "yesterday 2 PM", "1400"],
    "2026-03-14 00:05": ["12:05 am"],
    "2026-03-01 02:14": ["01.03.2026 02:14"],
    "2026-03-14 09:10:30": ["20m ago", "20 min ago"],
    "2026-03-14 09:31": ["09:31"],  # a watch that is half a minute fast does not mean yesterday
}


@pytest.mark.parametrize(("text", "meant"), [(text, meant) for meant, texts in SPELLINGS.items() for text in texts])
def test_a_time_is_read_as_people_type_it(text, meant):
    assert read(text).ms == ms(meant)


def test_a_time_is_as_long_as_its_last_digit():
    assert [read(text).precision_ms for text in ("02:14", "02:14:00")] == [MINUTE, SECOND]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/01/2026 02:14", "day or month first"),
        ("2025-10-26 02:14", "comes twice"),
        ("2025-03-30 02:14", "does not exist"),
        *((text, "is not a time") for text in ("", "2", "25:00", "13pm", "soon", "x ago", "1/2/26 2:14")),
        *((text, "is not a time") for text in ("0026-03-14 02:14", "14.03.0026 02:14", "2026-13-03 02:14")),
        *((text, "is not a time") for text in ("2026-03-14", "20260314", "2026-02-30 02:14", "14.03.2026")),
    ],
)
def test_a_time_that_would_need_a_guess_is_refused_with_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text)


@pytest.mark.parametrize("text", ["01:00-01:20", "0100-0120", "1pm-02", "today 01:00-05:00", "2026-03-14 01:00-01:20"])
def test_a_period_is_not_taken_for_a_time_with_an_offset(text):
    with pytest.raises(UsageError, match="--since 01:00 --until 01:20"):
        read(text)


@pytest.mark.parametrize("text", ["2026-03-14T01:00-05:00", "2026-03-14 01:00:00 -0500"])
def test_a_full_timestamp_may_be_west_of_utc(text):
    assert read(text).ms == ms("2026-03-14 07:00")
