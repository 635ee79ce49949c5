"""An ambiguous file raises a question, and each of its answers gives the reading that its label promises."""

import pickle

import numpy as np
import pandas as pd
import pytest

import lablag
from lablag import InputError
from lablag.options.settings import Settings
from lablag.preprocessing.sources import read_sources
from lablag.timeline.clock import HOUR

ONE, TWO, THREE = (f"2024-03-01 0{hour}:00" for hour in (1, 2, 3))


def asked(read, **options):
    """Gives the error, as another process would get it, and what is read with each answer, by its label."""
    with pytest.raises(InputError) as raised:
        read(**options)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), str(error), vars(error)) == (raised.type, str(raised.value), vars(raised.value))
    assert "?" in error.question and "--" not in error.question
    found = {}
    for answer in error.answers:
        lists = (name for name, one in answer["options"].items() if isinstance(one, list) and name != "target")
        added = {name: options.get(name, []) + answer["options"][name] for name in lists}
        found[answer["label"]] = read(**options | answer["options"] | added)
    return error, found


def column(path, name="a"):
    return lambda **options: lablag.read(path, **options)[name].dropna().tolist()


def times(path):
    return lambda **options: list(map(str, lablag.read(path, **options).index))


def results(path, part=lambda results: results.values.tolist()):
    def read(**options):
        settings = Settings.checked({"target": "y", "lab_delay": "1h"} | options)
        return part(read_sources(None, path, settings).results[settings.target[0]])

    return read


def test_date_order(write):
    path = write("time,a\n01/01/24 08:00,1\n01/02/24 08:00,2\n")
    error, found = asked(times(path))
    assert error.question == f"In {path}, is 01/02/24 the date 1 February 2024 or 2 January 2024?"
    assert {label: stamps[1][:10] for label, stamps in found.items()} == {
        "1 February 2024 (day first)": "2024-02-01",
        "2 January 2024 (month first)": "2024-01-02",
    }
    found = asked(times(write("time,a\n13/02/2024 08:00,1\n")), date_order="mdy")[1]
    assert found == {"Day first": ["2024-02-13 08:00:00"]}


def test_decimal_mark(write):
    found = asked(column(write(f"time\ta\n{ONE}\t1,234\n{TWO}\t2,345\n")))[1]
    assert found == {"A decimal comma": [1.234, 2.345], "A thousands separator: it is 1234": [1234, 2345]}


def test_repeats(write):
    path = write(f"time,y\n{ONE},1\n{ONE},9\n{TWO},4\n")
    assert asked(column(path, "y"))[1] == {"The later row": [9, 4], "Their mean": [5, 4]}
    assert list(asked(results(path))[1].values()) == [[9, 4], [5, 4]]
    assert list(asked(results(path), grades=[1, 4, 9])[1].values()) == [[3, 2]]


def test_sheets(workbook):
    path = workbook(Top=[["time", "y"], [ONE, 1], [TWO, 2]], Base=[["time", "y"], [ONE, 7], [TWO, 8]])
    expected = {"Top": [1, 2], "Base": [7, 8]}
    assert asked(results(path))[1] == asked(results(path), lab_sheet=["Side"])[1] == expected
    assert asked(column(path, "y"), sheet=["Side"])[1] == expected
    path = workbook(Top=[["a", "b"], [1, 5], [2, 6]], Base=[["a", "b"], [7, 5], [8, 6]])
    assert asked(column(path), period="1h")[1] == expected


def test_value_column(write):
    path = write(f"time,tag,low,high\n{ONE},a,1,5\n{ONE},b,2,6\n{TWO},a,3,7\n{TWO},b,4,8\n")
    assert asked(column(path))[1] == {"low": [1, 3], "high": [5, 7]}


def test_time_column(write):
    path = write(f"Time,a,Taken,b\n2024-02-01 08:00,1,{ONE},5\n2024-02-02 08:00,2,{TWO},6\n")
    found = asked(times(path))[1]
    assert {label: stamps[0][:10] for label, stamps in found.items()} == {"Time": "2024-02-01", "Taken": ONE[:10]}


def test_sample_point(write):
    wide = write(f"time,Sample point,y\n{ONE},Base,7\n{TWO},Top,1\n{THREE},Base,8\n", "wide.csv")
    long = write(f"time,Sample point,Analysis,Value\n{ONE},Base,y,7\n{TWO},Top,y,1\n{THREE},Base,y,8\n", "long.csv")
    assert asked(results(wide))[1] == asked(results(long))[1] == {"Base": [7, 8], "Top": [1]}


def test_good_quality(write):
    text = "time,tag,value,quality\n{},a,1,{}\n{},a,2,{}\n{},a,3,{}\n"
    found = asked(column(write(text.format(ONE, 0, TWO, 1, THREE, 0))))[1]
    assert found == {"'0'": [1, 3], "'1'": [2], "'0', '1'": [1, 2, 3]}
    found = asked(column(write(text.format(ONE, "Good", TWO, "Odd", THREE, "Bad"))))[1]
    assert found == {"'Good'": [1], "'Good', 'Odd'": [1, 2]}


def test_missing_codes_and_grades(write):
    found = asked(results(write(f"time,y\n{ONE},1.5\n{TWO},Spilt\n{THREE},2.5\n")))[1]
    assert found == {"'Spilt' means no result": [1.5, 2.5]}
    error, found = asked(results(write(f"time,y\n{ONE},pale\n{TWO},dark\n{THREE},pale\n")))
    assert found == {"pale < dark": [1, 2, 1], "dark < pale": [2, 1, 2]} and error.option == "grades"
    found = asked(results(write(f"time,y\n{ONE},pale\n{TWO},Spilt\n")), grades=["dark", "pale"])[1]
    assert found == {"'Spilt' means no result": [2]}


def test_header(write):
    path = write(f"time,a\n{ONE},1\n{TWO},2\n")
    found = asked(lambda **options: list(lablag.read(path, **options)), header=9)[1]
    assert found["Line 1: 'time', 'a'"] == ["a"] != found["It has no names"]
    with pytest.raises(InputError) as raised:
        results(path)(lab_header=9)
    assert raised.value.answers[0]["options"] == {"lab_header": 1}


def test_not_interpolated():
    line = np.interp(np.arange(600), np.arange(0, 601, 20), np.random.default_rng(0).normal(size=31))
    lab = pd.DataFrame({"y": line}, pd.date_range(ONE, periods=600, freq="1h"))
    assert asked(results(lab))[1] == {"Yes, each value was measured": line.tolist()}


def test_unknown_target():
    index = pd.date_range(ONE, periods=30, freq="1h")
    process, lab = (
        pd.DataFrame({"a": np.sin(np.arange(30))}, index),
        pd.DataFrame({"RVP": 1.0, "C5": 2.0, "C4 %": 3.0}, index),
    )
    with pytest.raises(InputError, match="no column 'C4'") as raised:
        lablag.SoftSensor(["C4", "C5"], "1h").fit(process, lab)
    assert [one["options"] for one in raised.value.answers] == [{"target": ["C4 %", "C5"]}, {"target": ["RVP", "C5"]}]


def test_lab_delay_and_period(write):
    delay = results(write(f"time,y\n{ONE},1\n"), lambda results: (results.reported - results.sampled)[0] / HOUR)
    error, found = asked(delay, lab_delay=None)
    assert error.option == "lab_delay" and list(found.values()) == [1, 2, 4, 8, 24]
    error, found = asked(times(write("a,b\n1,2\n3,4\n")))
    assert error.option == "period" and found["5 minutes"][1].endswith("00:05:00")


def test_time_zone(write):
    stamps = ["01:00", "01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    error, found = asked(times(write("time,a\n" + "".join(f"2024-10-27 {one},1\n" for one in stamps))))
    assert error.option == "timezone" and not found
    found = asked(times(write("time,a\n2024-03-31 02:30,1\n")), timezone="Europe/Berlin")[1]
    assert found == {"Winter time all year (+01:00)": ["2024-03-31 02:30:00+01:00"]}
    found = asked(times([write(f"time,a\n{ONE}+02:00,1\n", "a.csv"), write(f"time,b\n{ONE},1\n", "b.csv")]))[1]
    assert {label: len(stamps) for label, stamps in found.items()} == {"+02:00": 1, "UTC": 2}


def test_encoding(write):
    path = write(f"time,Kälte\n{ONE},1\n".encode("cp1252"))
    with pytest.raises(InputError) as raised:
        lablag.read(path, encoding="utf-8")
    assert raised.value.option == "encoding"
    assert list(lablag.read(path, **raised.value.answers[0]["options"])) == ["Kälte"]


def test_a_fault_that_no_option_settles_asks_nothing(write):
    with pytest.raises(InputError) as raised:
        lablag.read(write("time,a\n13/02/2024,1\n02/13/2024,2\n"))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.question, error.answers, error.option) == (None, [], None)
