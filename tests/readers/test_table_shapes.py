"""Headers, stray rows, clocks and containers as people save them: each reads right, or is refused with its cause."""

import struct
import zipfile
from datetime import datetime

import pandas as pd
import pytest

import lablag
from lablag import InputError
from lablag.options.settings import ReadingOptions
from lablag.readers import Reader, read_lab
from lablag.readers.reading import Resume
from lablag.timeline.readings import Tag

DAYS = pd.date_range("2025-03-14 08:00", periods=6, freq="D")
VALUES = [1.5, 2.25, 1.75, 3.5, 2.5, 4.25]
SERIES = dict(zip(DAYS, VALUES, strict=True))
HOUR = pd.Timedelta("1h")


def lines(line):
    return "".join(line(at, value) + "\n" for at, value in SERIES.items())


def series(path, **options):
    return {name: cells.dropna().to_dict() for name, cells in lablag.read(path, **options).items()}


def serial(at):
    return (at - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")


@pytest.mark.parametrize("name", ["\uff26\uff4c\uff4f\uff57", "±±±", "°C", "Ciśnienie", "온도", "Θερμοκρασία"])
def test_valid_utf8_is_read_as_utf8(write, name):
    assert series(write(f"Time,{name}\n" + lines("{},{}".format))) == {name: SERIES}


@pytest.mark.parametrize(("words", "encoding"), [("昼 夕 夜", "cp932"), ("甲 乙 丙", "gbk"), ("день ночь", "cp1251")])
def test_a_few_words_among_numbers_show_their_code_page(write, words, encoding):
    states = (words.split() * 3)[:6]
    content = "Time,T,Shift\n" + lines(lambda at, value: f"{at},{value},{states[at.day - 14]}")
    found = lablag.read(write(content.encode(encoding)))
    assert found["Shift"].tolist() == states and "--encoding" in found.attrs["notes"][0]


@pytest.mark.parametrize(
    "units",
    [
        ("CFU/100 mL", "CFU/100 mL", "mg/L"),
        ("mgKOH/g", "Hazen10", "°C"),
        ("KBE/ml", "10^3/ml", "%"),
        ("Pt-Co", "Pt-Co", "NTU"),
    ],
)
@pytest.mark.parametrize("corner", ["", datetime(2025, 3, 14)])
def test_a_unit_is_never_a_name(workbook, units, corner):
    names = ["Keime roh", "Zellen roh", "Harnstoff roh"]
    head = [["", names[0], "", names[1], "", names[2]], [corner, units[0], "", units[1], "", units[2]]]
    path = workbook(Labor=head + [[at, value] * 3 for at, value in SERIES.items()])
    assert series(path) == dict.fromkeys(names, SERIES)


def test_formulas_above_a_table_are_no_readings(workbook):
    head = [[datetime(2025, 3, 1), "Feed ash", "", "Cake ash", "Yield"], ["*", r"\\S\a|In", "", r"\\S\a|Out", 0.4]]
    path = workbook(Data=head + [[at, value, at, value, value] for at, value in SERIES.items()])
    assert series(path) == dict.fromkeys(["Feed ash", "Cake ash", "Yield"], SERIES)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Sample ID,Collected,A,,Sample ID,Collected,B", "a{at.day},{at},1,,b{at.day},{late},{value}"),
        ("Probe Nr,Entnahme,A,Probe Nr,Entnahme,B,C", "a{at.day},{at},1,b{at.day},{late},{value},2"),
        ("Feed sampled,A,C,,Product sampled,B", "{at},1,2,,{late},{value}"),
        ("Sampled,Received,A,Sampled,Received,B", "{at},{report},1,{late},{report},{value}"),
        ("Sampled,Reported,A,Sampled,Reported,B", "{at},{late},1,{late},{report},{value}"),
        ("Date,A,,Drawn on,B,C", "{at},1,,{late},{value},2"),
        ("A,Sampled,B,Sampled", "1,{at},{value},{late}"),
    ],
)
def test_a_second_table_keeps_its_own_times(write, header, row):
    rows = lines(lambda at, value: row.format(at=at - 5 * HOUR, late=at, report=at + 3 * HOUR, value=value))
    found = series(path := write(f"{header}\n{rows}"))
    assert found["B"] == SERIES and list(found["A"]) == list(DAYS - 5 * HOUR) and set(found) <= {"A", "B", "C"}
    results = read_lab(path, {"B": ()}, 3 * HOUR.value).results["B"]
    assert (results.sampled.tolist(), results.reported[0]) == ([at.value for at in DAYS], (DAYS[0] + 3 * HOUR).value)


@pytest.mark.parametrize("names", ["Sampled,Reported", "Probenahme,Freigabe", "Pulled,Date authorised", "Nahme,Report"])
@pytest.mark.parametrize("spelled", [serial, str])
def test_report_times_never_replace_sample_times(write, names, spelled):
    rows = lines(lambda at, value: f"{45000 + at.day},{serial(at)},{spelled(at + 2 * HOUR)},{value}")
    results = read_lab(write(f"Sample no,{names},Ash\n{rows}"), {"Ash": ()}, None).results["Ash"]
    assert results.sampled.tolist() == [at.value for at in DAYS]
    assert set(results.reported - results.sampled) == {2 * HOUR.value}


@pytest.mark.parametrize("other", ["Steam\u00a0flow", "Steam  flow", "Steam flow\u200b", "Steam\u3000flow"])
def test_names_that_look_the_same_are_one_tag(write, other):
    rows = lines(lambda at, value: f"{other if at.day % 2 else 'Steam flow'},{at},{value}")
    assert series(path := write(f"Tag,Time,Value\n{rows}")) == {"Steam flow": SERIES}
    fitted = Reader(ReadingOptions(), resume=Resume(0, None, None, (Tag(other),)))
    assert fitted.read(path).readings().values[:, 0].tolist() == VALUES


@pytest.mark.parametrize(("empty", "count"), [(";", 5000), ("", 5000), (";" * 20, 60_000)])
def test_any_number_of_empty_rows_may_come_first(write, empty, count):
    content = "Time;T\n" + f"{empty}\n" * count + lines("{};{}".format)
    assert series(write(content)) == {"T": SERIES}
    with pytest.raises(InputError, match=f"line {count + 8}:"):
        lablag.read(write(content + "2025-13-45 08:00;1.5\n"))


def test_empty_rows_in_a_sheet(workbook):
    assert series(workbook(S=[["Time", "T"], *[[]] * 900, *SERIES.items()])) == {"T": SERIES}


@pytest.mark.parametrize("remark", ["Pumpe 2 gewechselt,,", ",second trial,", "Note: new pump, restarted", "2nd run"])
@pytest.mark.parametrize("place", [1, 4])
def test_a_remark_among_the_rows_is_passed_over(write, remark, place):
    rows = lines("{0},{1},{1}".format).splitlines()
    found = lablag.read(write("\n".join(["Time,A,B", *rows[:place], remark, *rows[place:]])))
    assert found.to_dict() == {"A": SERIES, "B": SERIES}
    assert f"line {place + 2} is a remark" in found.attrs["notes"][0]


@pytest.mark.parametrize("between", ["Outlet\n", "Outlet\nTime,A\n", "\n[Part 2]\nZeit,B,C\n", "[Part 2]\nstarted,B\n"])
def test_a_table_below_another_is_refused_as_that(write, between):
    later = lines(lambda at, value: f"{at + HOUR},{value}")
    with pytest.raises(InputError, match=r"another table below the first.*file or sheet of its own"):
        lablag.read(write("Inlet\nTime,A\n" + lines("{},{}".format) + between + later))


@pytest.mark.parametrize("last", ["$RT_COUNT$;30001;;", "$RT_OFF$;20.03.2025 08:00;0;2", "Rows;6;;"])
def test_a_loggers_own_rows_are_no_readings(write, last):
    rows = lines("L1;{:%d.%m.%Y %H:%M};{};1".format)
    assert series(write(f"VarName;TimeString;VarValue;Validity\n{rows}{last}\n")) == {"L1": SERIES}


@pytest.mark.parametrize(
    ("header", "stamp"),
    [
        ("Year,Month,Day,Hour", "%Y,%m,%d,%H"),
        ("Tag,Monat,Jahr,Uhrzeit", "%d,%m,%Y,%H:%M"),
        ("年,月,日,时,分,秒", "%Y,%m,%d,%H,%M,%S"),
        ("Time,Month,Day,Year", "%H:%M,%b,%d,%y"),
        ("Date", "D-%d/%m/%y %H:%M"),
        ("Date,Time", "d_%Y-%m-%d,%H:%M"),
    ],
)
def test_dates_in_parts_or_with_a_prefix(write, header, stamp):
    assert series(write(f"{header},pH\n" + lines(lambda at, value: f"{at:{stamp}},{value}"))) == {"pH": SERIES}


def test_calendar_columns_beside_stamps_stay_tags(write):
    found = series(write("time,year,month,day\n" + lines("{0},{0.year},{0.month},{0.day}".format)))
    assert list(found) == ["year", "month", "day"]


def test_an_instruments_own_first_line_is_passed_over(write):
    rows = lines("7\t{0}\tNH3\tmM\t{1}\n7\t{0}\tK\tmM\t{1}".format)
    assert series(write(f"0\t2025-03-21 09:00\tARCHIVE\t1.0\t2025-03-14\n{rows}")) == {"NH3": SERIES, "K": SERIES}


def test_an_extra_cell_in_every_line_is_named_and_the_remedy_works(write):
    rows = lines("{0};{1};;{1}".format)
    with pytest.raises(InputError, match="every line has 4 cells, but the header has only 3"):
        lablag.read(write(f"Date;A;B\n{rows}"))
    assert series(write(f"Date;A;;B\n{rows}")) == {"A": SERIES, "B": SERIES}


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\x09\0\4\0\2\0\x10\0", "Excel 4 or older"), (b"<html><table><tr><td>1", "a web page")]
)
def test_other_formats_named_xls_are_refused_as_what_they_are(write, content, cause):
    with pytest.raises(InputError, match=f"{cause}.*save it as .xlsx"):
        lablag.read(write(content, "old.xls"))


def test_a_workbook_whose_zip_headers_disagree(workbook):
    path = workbook(S=[["Time", "T"], *SERIES.items()])
    content = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        for part in archive.infolist():
            struct.pack_into("<HH", content, part.header_offset + 10, 0, 33)
    path.write_bytes(content)
    assert series(path) == {"T": SERIES}


def test_a_sheet_of_events_is_passed_over_or_refused_with_the_option(workbook):
    trend = [["Time", "T"], *SERIES.items()]
    events = [[at, f"V{turn}", word] for at in DAYS for turn, word in enumerate(("auf", "zu"))]
    assert series(workbook(Trend=trend, Meldungen=[["Zeit", "Quelle", "Text"], *events])) == {"T": SERIES}
    log = [[at, f"text {at.day}{turn}", at.day + turn, turn] for at in DAYS for turn in (0, 1)]
    path = workbook(Trend=trend, Sheet2=[["Time", "What", "Priority", "Area"], *log])
    with pytest.raises(InputError, match="--sheet") as refusal:
        lablag.read(path)
    assert "--repeats" not in str(refusal.value) and series(path, sheet="Trend") == {"T": SERIES}


def test_a_switch_between_zero_and_full_scale_keeps_both(write):
    found = lablag.read(write("Time,S\n" + lines(lambda at, _: f"{at},{9999 * (at.day == 16)}")))
    assert found["S"].tolist() == [0, 0, 9999, 0, 0, 0]
