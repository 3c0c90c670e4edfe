from zoneinfo import ZoneInfo

import pytest

from adapter.core.catalogue import standard_catalogue
from adapter.core.errors import UsageError
from adapter.replay.notation import DateOrder
from adapter.replay.recording import Recording


@pytest.fixture
def recording(tmp_path):
    def recording(text, columns=None, **options):
        (tmp_path / "night.csv").write_text(text, "utf-8")
        return Recording(tmp_path / "night.csv", standard_catalogue(), columns or {}, **options)

    return recording


def with_times(header, *times):
    return f"{header};hr\n" + "".join(f"{time};70\n" for time in times)


@pytest.mark.parametrize(
    "text",
    [
        "time,hr,spo2,temp\n0,72,NaN,37\n1.5,,97,36.5\n",
        "Bed 7, night\n\nTIME [s];Heart Rate;SPO2 (%);Temp [°C]\n0;72;n/a;37,0\n;;;\n1,5;;97;36,5\nLog closed\n",
        "time,hr,SpO₂\uff08%\uff09,temp\uff08℉\uff09\n0,72,NaN,98.6\n1.5,,97,97.7\n",
        "temp_f\tSpO2 %\thr_bpm\ttime_ms\n98.6\t---\t72\t0\n97.7\t97\t\t1500\n",
        "'Elapsed time','HR','SpO2','Temp'\n'hh:mm:ss.mmm','bpm','%','F'\n'0:00.000',72,-,98.6\n'0:01.500',,97,97.7\n",
        "t,hr,spo2,temp\n-,1/min,-,degC\n0,72 bpm,null,98.6°F\n1.5,,97%,36.5\n",
    ],
)
def test_a_recording_reads_the_same_however_it_was_saved(recording, text):
    assert [(row.offset_ms, row.values) for row in recording(text)] == [
        (0, {"hr": 72, "spo2": None, "temp": 37}),
        (1500, {"spo2": 97, "temp": 36.5}),
    ]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("time", "-0", "120"),
        ("Seconds", "-60", "60"),
        ("time (min)", "0.5", "2.5"),
        ("time", "1775217910", "1775218030"),
        ("time", "1775217910000", "1775218030000"),
        ("time", "1775217910000000000", "1775218030000000000"),
        ("time [d]", "46125.5", "46125.5013888889"),
        ("time", "23:59:00", "0:01:00"),
        ("time", "11:59 AM", "12:01 pm"),
        ("time", "11:59:00 p.m.", "12:01:00 a.m."),
        ("time", "23:59:00", "24:01:00"),
        ("time [hh:mm]", "09:59", "10:01"),
        ("time [mm:ss]", "59:00", "01:00"),
        ("timestamp", "2026-04-30T23:59:00Z", "2026-05-01T02:01:00+02:00"),
        ("timestamp", "2026-04-30_23:59:00", "2026-05-01_00:01:00"),
        ("timestamp", "2026/04/30 23:59", "2026/05/01 00:01"),
        ("timestamp", "20260430235900", "20260501000100"),
        ("timestamp", "202604302359", "202605010001"),
        ("timestamp", "01.02.2026 23:59:00", "02.02.2026 00:01:00"),
        ("timestamp", "12/04/2026 23:59", "13/04/2026 00:01"),
        ("timestamp", "4/30/26 11:59 PM", "5/1/26 12:01 AM"),
        ("timestamp", "30-Apr-2026 23:59:00", "1-May-2026 00:01:00"),
        ("timestamp", "Thu Apr 30 2026 23:59:00 GMT+0100", "Fri May 01 2026 01:01:00 GMT+0200"),
        ("Date;Time", "2026-04-30;23:59:00", "2026-05-01;00:01:00"),
    ],
)
def test_two_minutes_in_each_notation(recording, header, first, second):
    assert [row.offset_ms for row in recording(with_times(header, first, second))] == [0, 120_000]


@pytest.mark.parametrize(
    ("order", "days"), [(DateOrder.DMY, 31), (DateOrder.MDY, 1), (DateOrder.YMD, 31)], ids=list(DateOrder)
)
def test_the_order_of_a_date_can_be_stated(recording, order, days):
    rows = recording(with_times("time", "01/01/02 10:00", "01/02/02 10:00"), date_order=order)
    assert [row.offset_ms for row in rows] == [0, days * 86_400_000]


@pytest.mark.parametrize("times", [("2026-10-25 02:59", "2026-10-25 02:01"), ("2026-03-29 01:59", "2026-03-29 03:01")])
def test_a_change_of_the_clocks_is_no_step(recording, times):
    rows = recording(with_times("time", *times), zone=ZoneInfo("Europe/Berlin"))
    assert [row.offset_ms for row in rows] == [0, 120_000]


@pytest.mark.parametrize(
    ("times", "written"),
    [
        (("100", "102"), {2000: 102, 1500: 101.5}),
        (("9:00:00 AM", "9:00:02 AM"), {2000: "9:00:02 AM", 1500: "09:00:01.500"}),
        (
            ("1.2.2026 9:00:00", "1.2.2026 9:00:02"),
            {2000: "1.2.2026 9:00:02", 1500: "2026-02-01T09:00:01.500+00:00"},
        ),
    ],
)
def test_times_are_written_as_the_recording_has_them(recording, times, written):
    assert recording(with_times("time", *times)).times_at({1500, 2000}) == written


def test_columns_that_are_not_read_are_named(recording):
    rows = recording("time,Sat,SpO2 1,pleth,hr,,\n0,97,96,3,70,x,\n")
    assert rows.unmapped == ["Sat", "SpO2 1", "pleth", "column 6"]
    assert next(iter(rows)).values == {"hr": 70}


def test_chosen_columns_win_and_keep_their_units(recording):
    chosen = {"1": "time", "sat": "spo2", "Probe (F)": "temp", "CO2": "etco2 [kPa]", "hr": "ignore"}
    rows = recording(",Sat,SpO2,Probe (F),CO2,HR\n7,97,50,98.6,5,70\n", chosen)
    assert list(rows) == [(0, 7, {"spo2": 97, "temp": 37, "etco2": 38})]
    assert rows.unmapped == ["SpO2", "HR"]


def test_the_decimal_mark_can_be_stated(recording):
    assert next(iter(recording("time;vt\n0;1,250\n", decimal_mark="."))).values == {"vt": 1250}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_times("time", "01/02/2024 10:00"), "row 2: .*'01/02/2024' is ambiguous; give --date-order"),
        (with_times("time", "26-04-03 10:00"), "ambiguous; give --date-order"),
        (with_times("time", "13/02/2024 10:00", "02/14/2024 10:00"), "row 3: .*not a date with a time of day"),
        (with_times("time", "01/02 10:00"), "has no year"),
        (with_times("time", "10:44"), r'minutes and seconds; give --column "1=time \[hh:mm\]" or'),
        (with_times("time", "46125.5", "46125.50069"), r'count of days.*--column "1=time \[d\]"'),
        (with_times("time [samples]", "0"), "'samples' is no unit of time"),
        (with_times("time", "5", "4"), "row 3: .*earlier than the row above"),
        (with_times("time", "10:00:05", "10:00:04"), "row 3: .*earlier than the row above"),
        (with_times("time", *["2026-04-03 10:44"] * 60), "row 12: .*over 10 rows have the time"),
        (with_times("time", "0", ""), "row 3: the time is missing"),
        (with_times("time", "0", "1e99"), "too large for a time"),
        (with_times("time"), "no rows below the header"),
        ("time,HR,Heart Rate\n0,70,71\n", 'two columns for hr, .*--column "2=hr" or --column "3=hr"'),
        ("time,etco2 [%]\n0,5\n", "'%' is no unit that converts to mmHg"),
        ("time,temp [K]\n0,310\n", "'K' is no unit that converts to degC"),
        ("time,temp\ns,K\n0,310\n", "row 2: .*'K' is no unit"),
        ("time;vt\n0;1,250\n", "can mean 1.25 or 1250; give --decimal-mark"),
        ("time,hr\n0,70\n1,<30\n", "row 3: 'hr': '<30' is not a number"),
        ("time,hr,spo2\n0,70,97\n1,7", "row 3: the file ends in the middle of this row"),
        ("time,Patient ID,hr\n0,A,70\n1,B,90\n", "row 3: 'Patient ID' changes"),
        (",hr\n0,70\n", "no column for the time .*--column 1=time"),
        ("time,Sat\n0,97\n", "no column for a known channel among 'time', 'Sat'"),
    ],
)
def test_what_is_doubtful_names_its_cause(recording, text, message):
    with pytest.raises(UsageError, match=message):
        list(recording(text))


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("time,Sat\n0,97\n", {"Sta": "spo2"}, "no column 'Sta'; did you mean 'Sat'"),
        ("time,Sat\n0,97\n", {"Sat": "pleth"}, "'pleth' is no numeric channel"),
        ("time,Sat,Sat\n0,97,96\n", {"Sat": "spo2"}, "several columns are 'Sat'"),
        ("time,CO2 %\n0,5\n", {"CO2 %": "etco2"}, "'%' is no unit that converts"),
        ("0,97\n1,96\n", {"1": "time", "2": "spo2"}, "values without a header"),
    ],
)
def test_a_wrong_choice_of_column_is_refused(recording, text, columns, message):
    with pytest.raises(UsageError, match=message):
        recording(text, columns)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "Time,RelativeTime,SystemLocalTime,NOM_PULS_OXIM_SAT_O2,NOM_ECG_CARD_BEAT_RATE,NOM_RESP_RATE\n"
            "03-04-2026 10:05:24.480,8000,03-04-2026 10:04:34.674,97,72,-\n",
            {"spo2": 97, "hr": 72, "rr": None},
        ),
        (
            "Time,ECG_HR,NIBP_Systolic,SpO2,ET_CO2,AA_MAC_SUM,Agent_AA,ECG_RR,CO2_RR,P1_Mean,RR,\n"
            "03-04-2026 14:05:10,72,120,97,35,0.80,SEV,-,12,9,0,\n",
            {"hr": 72, "nibp_sys": 120, "spo2": 97, "etco2": 35, "rr": 12},
        ),
        (
            "VitalSignsCaptureWave v1.005\nDatex AS3 Monitor\n"
            "Date,Time,Heart Rate(/min),Systolic BP(mmHg),SpO2(%),ETCO2(mmHg), AA MAC SUM, RR, P1 HR, RR,\n"
            "4/13/2026,2:05:10 PM,72,120,97,35,0.8,12,70,0,\n",
            {"hr": 72, "nibp_sys": 120, "spo2": 97, "etco2": 35, "rr": 12},
        ),
        (
            "Time,SNUADC/ART,Primus/ETCO2,Solar8000/ETCO2,Solar8000/RR,Solar8000/RR_CO2,Solar8000/ART_MBP,Solar8000/HR\n"
            "0.5,91.2,,35,,12,80,nan\n",
            {"etco2": 35, "rr": 12, "abp_mean": 80},
        ),
        (
            "Time,Oxygen Level(%),Pulse Rate(bpm),Motion,Oxygen Level Reminder,PR Reminder,\n"
            '"10:15:02PM Apr 03, 2026",97,58,0,0,0,\n',
            {"spo2": 97, "pulse": 58},
        ),
        ("Time,Oxygen Level,Pulse Rate,Motion\n21:34:53 16/07/2026,--,62,5\n", {"spo2": None, "pulse": 62}),
        (
            "Session,Index,Timestamp,Date,Time,O2 Saturation,Beats / min,Perfusion Index,Pleth Variability,"
            "Breaths / min\n0,1,1775217910,4/3/26,2:05:10 PM,96,71,2.5,--,13\n",
            {"spo2": 96, "pulse": 71, "pi": 2.5, "rr": 13},
        ),
    ],
    ids=["philips", "ge", "earlier ge", "vitaldb", "ring on a desktop", "ring on a phone", "masimo"],
)
def test_other_programs_exports_need_no_option(recording, text, values):
    assert [row.values for row in recording(text)] == [values]


def test_a_chosen_column_wins_over_an_exports(recording):
    text = "Time,Solar8000/RR,Solar8000/RR_CO2\n0,20,12\n"
    assert [row.values for row in recording(text, {"Solar8000/RR_CO2": "rr"})] == [{"rr": 12}]
