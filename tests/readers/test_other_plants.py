"""Forms that would be misread without a word, and clean data that the guesses must leave alone."""

import numpy as np
import pandas as pd
import pytest

import lablag
from lablag import InputError
from lablag.readers import read_lab

TIMES = pd.date_range("2024-03-13 11:00", periods=4, freq="h")


def table(header, stamp="%Y-%m-%d %H:%M", cells=("1.5", "2.5", "3.5", "4.5")):
    return header + "\n" + "".join(f"{at:{stamp}};{cell}\n" for at, cell in zip(TIMES, cells, strict=True))


@pytest.mark.parametrize(
    ("header", "stamp"),
    [
        ("Date;Time;AM/PM;TI1", "%m/%d/%Y;%I:%M;%p"),
        ("Time;;TI1", "%m/%d/%Y %I:%M;%p"),
        ("Time;TI1", "%Y年%m月%d日 %H时%M分%S秒"),
        ("Time;TI1", "%a %b %d %H:%M:%S %Y"),
        ("Time;TI1", "%H:%M:%S %d/%m/%Y"),
        ("Time;TI1", "%Y-%m-%d_%H-%M-%S"),
        ("Time;TI1", "%Y-%m-%d-%H:%M:%S.000"),
    ],
)
def test_rarer_stamps(write, header, stamp):
    assert lablag.read(write(table(header, stamp))).to_dict() == {
        "TI1": dict(zip(TIMES, (1.5, 2.5, 3.5, 4.5), strict=True))
    }


def test_twelve_hours_without_am_or_pm_are_refused(write):
    with pytest.raises(InputError, match="AM or PM"):
        lablag.read(write(table("Time;TI1", "%m/%d/%Y %I:%M")))


def test_times_of_day_that_lost_their_zeros(write):
    found = lablag.read(write("Date,Time,TI1\n20240313,0,1\n20240313,1000,2\n20240313,100000,3\n"))
    assert list(found.index.strftime("%H:%M")) == ["00:00", "00:10", "10:00"]


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("时间;温度", "gbk"),
        ("Time;塔顶温度 进料流量", "gbk"),
        ("日時;温度", "cp932"),
        ("Time;Давление", "cp1251"),
        ("Data;Pressão Vazão", "cp1252"),
        ("Time;T °C", "cp1252"),
        ("Time;Größe m³", "cp1252"),
    ],
)
def test_a_few_names_show_the_code_page(write, header, encoding):
    rows = "".join(f"{at};1,5\n" for at in pd.date_range(TIMES[0], periods=200, freq="h"))
    assert list(lablag.read(write(f"{header}\n{rows}".encode(encoding)))) == header.split(";")[1:]


def test_a_minus_at_the_end_and_numbers_kept_as_text(write):
    found = lablag.read(write(table("Time;TI1", cells=("1,5-", '="2,5"', "1.003,5-", "4,5"))))
    assert found["TI1"].tolist() == [-1.5, 2.5, -1003.5, 4.5]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("State", "Good", "Bad"),
        ("dataintegrity", 192, 500),
        ("质量码", 192, 0),
        ("Достоверность", "Достоверно", "Плохое"),
    ],
)
def test_quality_under_other_names_and_codes(write, name, good, bad):
    cells = [f"TI1;1.5;{quality}" for quality in (good, bad, good, good)]
    assert lablag.read(write(table(f"Time;Tag;Value;{name}", cells=cells)))["TI1"].count() == 3


def test_a_quality_for_whole_rows_is_noted(write):
    found = lablag.read(write(table("Time;A;B;quality", cells=("1;2;good", "2;3;bad", "3;4;good", "4;5;good"))))
    assert "whole rows" in found.attrs["notes"][0]


@pytest.mark.parametrize(("header", "name"), [("Time;Analysis;Qualifier;Result", "S;"), ("Time;Sign;S", "")])
def test_the_sign_of_a_limit_in_its_own_column(write, header, name):
    cells = [name + cell for cell in ("<;0,5", "=;0,7", ";0,9", ">;5")]
    assert read_lab(write(table(header, cells=cells)), {"S": ()}, 0).results["S"].values.tolist() == [0.25, 0.7, 0.9, 5]


def test_a_grade_beside_a_value_names_no_tags():
    frame = pd.DataFrame({"Time": pd.date_range(TIMES[0], periods=60, freq="h").astype(str)})
    frame = frame.assign(Grade=np.repeat(["A", "B"], 30), Value=np.arange(60.0))
    assert list(lablag.read(frame)) == ["Grade", "Value"]


def test_a_count_of_values_is_no_name(write):
    rows = "".join(f"{at};1.5;{at};2.5\n" for at in TIMES)
    assert list(lablag.read(write(f"TI1;;FI2;\nNumber of Values:;4;Number of Values:;4\n{rows}"))) == ["TI1", "FI2"]


@pytest.mark.parametrize("hole", ["", "I/O Timeout"])
def test_holes_in_columns_of_fixed_width(write, hole):
    rows = [("Time", "TI1", "FI2"), *zip(TIMES.astype(str), (1.5, hole, 3.5, 4.5), (5, 6, hole, 8), strict=True)]
    found = lablag.read(write("".join(f"{at:19}{one:>12}{other:>12}\n" for at, one, other in rows)))
    assert found.fillna(0).to_dict("list") == {"TI1": [1.5, 0, 3.5, 4.5], "FI2": [5, 6, 0, 8]}


def test_rounded_curves_are_not_taken_for_lines():
    steps = np.arange(2000)
    index = pd.date_range(TIMES[0], periods=len(steps), freq="30min")
    wave = pd.Series(50 + np.sin(steps / 40) + 0.5 * np.sin(steps / 97), index)
    for curve in (wave.round(2), (10 * wave).round(1)):
        read_lab(curve.to_frame("y"), {"y": ()}, 0)
    with pytest.raises(InputError, match="interpolated"):
        read_lab(wave[::16].reindex(index).interpolate().round(3).to_frame("y"), {"y": ()}, 0)


def test_a_score_named_quality_is_a_tag(write):
    found = lablag.read(write(table("Time;A;Quality", cells=("1;85", "2;88", "3;90", "4;81"))))
    assert found["Quality"].tolist() == [85, 88, 90, 81]


@pytest.mark.parametrize("name", ["dT", "TS", "TS (%)", "TID101", "Tide", "data1"])
@pytest.mark.parametrize("level", [2.5, 45_000])
@pytest.mark.parametrize(("clock", "stamp"), [("time", "%Y-%m-%d %H:%M"), ("Date", "%Y-%m-%d"), ("Tid", "%Y%m%d%H%M")])
def test_a_tag_with_a_name_like_a_clock(write, name, level, clock, stamp):
    days, cells = pd.date_range("2024-03-13", periods=4), [level + step for step in (0, 900, 300, 600)]
    rows = "".join(f"{at:{stamp}},1,{cell},7\n" for at, cell in zip(days, cells, strict=True))
    path = write(f"{clock},A,{name},T1\n{rows}")
    found = lablag.read(path)
    assert (list(found), list(found.index), found[name].tolist()) == (["A", name, "T1"], list(days), cells)
    path = write(f"{clock},{name},T1\n{rows.replace(',1,', ',')}")
    assert read_lab(path, {name: ()}, 0).results[name].values.tolist() == cells


def test_such_a_tag_may_hold_words_or_nothing(write):
    assert list(lablag.read(write(table("Time;Tide;dT;A", cells=("High;;1", "Low;;2") * 2)))) == ["Tide", "dT", "A"]


@pytest.mark.parametrize(
    "content",
    [
        "Date,ts,TI1\n2024-03-13,1710327600,1.5\n",
        "ts,TI1\n45364.458333,1.5\n",
        "Datum,Tid,TI1\n2024-03-13,1100,1.5\n",
        "Tid,FI2,Tid,TI1\n2024-03-13 10:00,7,45364.458333,1.5\n",
    ],
)
def test_a_clock_with_a_name_like_a_tag(write, content):
    assert lablag.read(write(content))["TI1"].dropna().to_dict() == {TIMES[0]: 1.5}


@pytest.mark.parametrize("cells", [("(1.5)", "2.5", "(1,003.5)", "4"), ("(1,5)", "2,5", "(1003,5)", "4")])
def test_brackets_are_a_minus_but_not_in_a_result(write, cells):
    found = lablag.read(path := write(table("Time;TI1", cells=cells)))
    assert found["TI1"].tolist() == [-1.5, 2.5, -1003.5, 4]
    assert "negative" in found.attrs["notes"][0]
    with pytest.raises(InputError, match="is not a number"):
        read_lab(path, {"TI1": ()}, 0)
