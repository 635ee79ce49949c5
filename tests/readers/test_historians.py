"""The habits of particular historians and lab systems."""

import gzip
import io
import tarfile
import time
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import lablag
from helpers import linear_plant
from lablag import InputError
from lablag.options.settings import ReadingOptions, Settings
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Reader, read_lab, read_process, reading
from lablag.readers.series import joining
from lablag.readers.sources import delimited
from lablag.timeline.readings import Tag
from lablag.timeline.steps import Resampler

HOUR = 3600 * 10**9
A, B = "2024-03-13 10:00", "2024-03-13 11:00"
TWO_TAGS = {"TI1": {A: 1.5, B: 2.5}, "FI2": {A: 7.0}}


def readings(table):
    return {name: {f"{at:%Y-%m-%d %H:%M}": one for at, one in cells.dropna().items()} for name, cells in table.items()}


def long(header, good, bad):
    return f"{header}\nTI1,{A},1.5,{good}\nTI1,{B},2.5,{good}\nFI2,{A},7,{good}\nFI2,{B},0,{bad}\n"


@pytest.mark.parametrize(
    "content",
    [
        long("NAME,IP_TREND_TIME,IP_TREND_VALUE,IP_TREND_QSTATUS", "Good", "Bad"),
        long("Tag Name,Timestamp,Value,Confidence", 100, -1),
        long("VarName,TimeString,VarValue,Validity", 1, 0),
        long("tag,time,value,status", 0, -248),
        long("TagName,DateTime,Value,Quality", 0, 16),
        long("TagName,DateTime,Value,Quality,OPCQuality", "0,192", "1,24"),
        long("Tag,Time,Value,Questionable", False, True),
        long("Messstelle,Zeitstempel,Wert,Qualität", "Gut", "Schlecht"),
        long("", "Good", "Bad"),
        f"what,when,how much\nTI1,{A},1.5\nFI2,{A},7\nTI1,{B},2.5\nFI2,{B},\n",
        "tagpath,intvalue,floatvalue,dataintegrity,t_stamp\nTI1,,1.5,192,1710324000000\nFI2,7,,192,1710324000000\n"
        "TI1,,2.5,192,1710327600000\n",
        ";Date,Time,Millitm,Tagname,Value\n03/13/2024,10:00:00,0,TI1,1.5\n03/13/2024,10:00:00,0,FI2,7\n"
        "03/13/2024,11:00:00,0,TI1,2.5\n",
        f"time,TI1,TI1 Quality,FI2,FI2 Quality\n{A},1.5,192,7,192\n{B},2.5,192,0,0\n",
        f"time,TI1,Status,FI2,Status\n{A},1.5,Good,7,Good\n{B},2.5,Good,0,Bad\n",
        f"TI1,,FI2,\nTimestamp,Value,Timestamp,Value\n{A},1.5,{A},7\n{B},2.5,,\n",
        f"TI1,,FI2,\n{A},1.5,{A},7\n{B},2.5,,\n",
        f"TI1 Time;TI1;FI2 Time;FI2\n{A};1,5;{A};7\n{B};2,5\n",
        f"time,TI1,FI2\n{A},1.5,7\ntime,TI1,FI2\n{B},2.5,\nAverage,2,7\n",
        f"Tag,TI1,FI2\nDescription,Top temperature,Feed\nUnit,degC,t/h\nMin,0,0\n{A},1.5,7\n{B},2.5,\n",
        f"time              TI1  FI2\n{A}  1.5  7\n{B}  2.5  Bad\n",
        f",time,TI1,FI2\n0,{A},1.5,7\n1,{B},2.5,\n2,2024-03-13 12:00,,\n",
        f"Start time,End time,TI1,FI2\n2024-03-13 09:00,{A},1.5,7\n{A},{B},2.5,\n",
        "Date;Heure;TI1;FI2\n13 mars 2024;10h00;1,5;7\n;11h00;2,5;\n",
        "*,TI1,FI2\n"
        + "".join(f"{45364 + at / 24},{cells}\n" for at, cells in enumerate([*[","] * 10, "1.5,7", "2.5,"])),
        f"time,TI1,FI2\n{A},1.5,7\n{B},2.5,Shutdown\n",
        "Date,Hour,TI1,FI2\n20240313,10,1.5,7\n20240313,11,2.5,\n",
        "Date,Time,TI1,FI2\n45364,0.41667,1.5,7\n45364,0.45833,2.5,\n",
        'time,TI1,FI2\n"Wed, Mar 13, 2024 10:00 a.m.",1.5,7\n"Wed, Mar 13, 2024 11:00 a.m.",2.5,\n',
        "时间,TI1,FI2\n2024年3月13日 上午10:00,1.5,7\n2024年3月13日 上午11:00,2.5,\n",
        "time,TI1,FI2\n13MAR2024:10:00:00,1.5 bar,7\n13MAR2024:11:00:00,2.5 bar,-9999\n",
    ],
)
def test_exports_read_with_no_options(write, content):
    assert readings(lablag.read(write(content))) == TWO_TAGS


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (long("tag,time,value,quality", 1, 0), "--good-quality", {"good_quality": 1}),
        (long("tag,time,a,b", 1, 1).replace(",0,1", ",,1"), "--value-column", {"value_column": "a"}),
        ("time;TI1;FI2\n2024-03-13 10:00;1.500;7\n2024-03-13 11:00;2.500;\n", "--decimal", {"decimal": "point"}),
        (f"time,TI1,FI2\n{A},1.5,7\n{B},9,\n{B},2.5,\n", "--repeats", {"repeats": "last"}),
    ],
)
def test_what_reads_two_ways_names_the_option_that_settles_it(write, content, message, options):
    with pytest.raises(InputError, match=message):
        lablag.read(write(content))
    assert readings(lablag.read(write(content), **options)) == TWO_TAGS


@pytest.mark.parametrize("encoding", ["cp1251", "gb18030", "cp1252"])
def test_names_in_old_code_pages(write, encoding):
    name = {"cp1251": "Температура верха колонны", "gb18030": "反应器顶部温度", "cp1252": "Rücklauf °C"}[encoding]
    assert list(lablag.read(write(f"time;{name}\n{A};1,5\n{B};2,5\n".encode(encoding)))) == [name]


def test_folders_archives_and_sheets_hold_a_tag_each(write, tmp_path):
    files = {"TI1.csv": f"Time,Value\n{A},1.5\n{B},2.5\n", "b.csv": f"Tag name: FI2\nTime,Value\n{A},7\n"}
    files["readme.txt"] = "Exported for the project.\nAsk the control room.\n"
    book = openpyxl.Workbook()
    book.active.append(["Start", datetime(2024, 3, 13)])
    for name, values in TWO_TAGS.items():
        sheet = book.create_sheet(name)
        for row in [("Time", "Value"), *((datetime.fromisoformat(at), one) for at, one in values.items())]:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive, tarfile.open(tmp_path / "all.tgz", "w:gz") as tar:
        for name, content in files.items():
            archive.writestr(name, content)
            tar.add(write(content, f"folder/{name}"), name)
    for name in ("folder", "all.zip", "all.tgz", "book.xlsx"):
        assert readings(lablag.read(tmp_path / name)) == TWO_TAGS
    assert list(lablag.read(tmp_path / "book.xlsx", sheet="FI2")) == ["FI2"]


def test_dates_that_a_spreadsheet_has_half_converted_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Date", "x"), (date(2024, 11, 3), 1), (date(2024, 12, 3), 2), ("13/03/2024", 3)]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"row 4.*swapped"):
        lablag.read(tmp_path / "book.xlsx")


def test_daily_rows_may_as_well_be_monthly_but_daily_files_run_on(write):
    with pytest.raises(InputError, match="--date-order"):
        lablag.read(write("time,x\n" + "".join(f"0{day}/02/2024,{day}\n" for day in range(1, 9))))
    days = [
        write("time,x\n" + "".join(f"0{day}/02/2024 {at}:00,1\n" for at in range(24)), f"{day}.csv") for day in (3, 4)
    ]
    assert set(lablag.read(days).index.month) == {2}


@pytest.mark.parametrize("turn", [1, -1])
def test_summer_time(write, turn):
    instants = pd.date_range("2024-10-26 22:00", periods=40, freq="7min", tz="UTC").tz_convert("Europe/Berlin")
    path = write("tag,time,value\n" + "".join(f"{tag},{at:%F %R},1\n" for tag in "ab" for at in instants[::turn]))
    with pytest.raises(InputError, match="--timezone"):
        lablag.read(path)
    assert lablag.read(path, timezone="Europe/Berlin").index.tolist() == instants.tolist()
    with pytest.raises(InputError, match=r"line 2.*skip"):
        lablag.read(write("time,x\n2024-03-31 02:30,1\n"), timezone="Europe/Berlin")


def test_averages_move_to_the_end_of_their_interval(write):
    table = lablag.read(write(f"time,x\n2024-03-13 09:00,1\n{A},2\n"), averages_stamped="start")
    assert readings(table) == {"x": {A: 1, B: 2}}


@pytest.mark.parametrize(("code", "is_code"), [(-200, True), (9999, True), (-99.9, True), (-20, False), (0, False)])
def test_missing_codes_are_pointed_out(code, is_code):
    values = np.random.default_rng(0).normal(80, 5, 100)
    values[[3, 50]] = code
    frame = pd.DataFrame({"x": values}, pd.date_range(A, periods=100, freq="h"))
    table = lablag.read(frame)
    assert table["x"].isna().sum() == 2 * is_code and bool(table.attrs["notes"]) == is_code
    assert (
        lablag.read(frame, missing="none")["x"].count() == 100 and lablag.read(frame, missing=code)["x"].count() == 98
    )


@pytest.mark.parametrize(("every", "decimals"), [(8, 6), (96, 3), (96, 2), (480, 2), (16, 1)])
def test_interpolated_results_are_refused_but_held_and_noisy_ones_are_not(every, decimals):
    rng = np.random.default_rng(0)
    index = pd.date_range(A, periods=60 * every, freq=pd.Timedelta("8h") / every)
    results = pd.DataFrame({"y": rng.normal(10, 0.8, 60)}, index[::every]).reindex(index)
    with pytest.raises(InputError, match="interpolated"):
        read_lab(results.interpolate().round(decimals), {"y": ()}, 0)
    for honest in (results, results.ffill(), results.interpolate() + rng.normal(0, 0.2, (len(index), 1))):
        read_lab(honest.round(decimals), {"y": ()}, 0)


def test_interpolated_tags_are_told_from_smooth_ones():
    steps = np.arange(3000.0)
    drawn = np.interp(steps, steps[::12], np.random.default_rng(0).normal(size=250))
    tags = {"drawn": drawn, "smooth": np.sin(steps / 90), "counter": steps, "saw": steps % 50 * 10}
    assert read_process(pd.DataFrame(tags, pd.date_range(A, periods=3000, freq="min")).round(3)).interpolated == (
        "drawn",
    )


LIMS = """Sample ID;Sample Point;Sampled Date;Analysis;Result;Units;Status;Date Authorised
1;Top;13.03.2024 06:00;C4;1,20;%;Authorised;13.03.2024 08:00
1;Top;13.03.2024 06:00;C4;1,22;%;Authorised;13.03.2024 08:00
1;Top;13.03.2024 06:00;Colour;clear;;Authorised;13.03.2024 08:00
2;Top;13.03.2024 14:00;C4;<0,5;%;Authorised;13.03.2024 16:00
3;Top;13.03.2024 22:00;C4;99,0;%;Rejected;13.03.2024 23:00
4;Top;14.03.2024 06:00;C4;14,0;%;Authorised;14.03.2024 08:00
4;Top;14.03.2024 06:00;C4;1,40;%;Authorised;14.03.2024 11:00
5;Bottom;14.03.2024 06:00;C4;7,0;%;Authorised;14.03.2024 08:00
5;Bottom;14.03.2024 06:00;C5;88,0;%;Authorised;14.03.2024 08:00
"""


def test_a_long_lab_sheet(write):
    path = write(LIMS)
    with pytest.raises(InputError, match=r"Top/C4.*--sample-point"):
        read_lab(path, {"C4": ()}, None)
    for target, options in (("Top/C4", {}), ("C4", {"sample_point": "top"})):
        results = read_lab(path, {target: ()}, None, **options).results[target]
        np.testing.assert_allclose(results.values, [1.21, 0.25, 14, 1.4])
        assert ((results.reported - results.sampled) // HOUR).tolist() == [2, 2, 2, 5]
    assert read_lab(path, {"C5": ()}, None).results["C5"].values.tolist() == [88]
    assert lablag.read(path)["Top/C4"].dropna().iloc[-1] == 1.4


def test_a_large_file_is_read_in_blocks_and_single_precision_unless_that_blurs_it(write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(reading, "SINGLE_PRECISION_ABOVE", 1000)
    index = pd.date_range(A, periods=600, freq="min", name="time")
    frame = pd.DataFrame(np.random.default_rng(0).normal(80, 5, (600, 40)).round(2), index).add_prefix("t")
    content = frame.to_csv().replace(f"{index[555]},{frame.iloc[555, 0]},", f"{index[555]},Bad,")
    found = read_process(write(content + "End of report\n"))
    np.testing.assert_array_equal(
        found.values, frame.mask((frame.index == index[555])[:, None] & (frame.columns == "t0")).astype("f4")
    )
    assert found.values.dtype == np.float32 and found.values[:, 7].flags.contiguous
    with pytest.raises(InputError, match="line 557"):
        read_process(write(content.replace(str(index[555]), "soon")))
    counter = 1e9 + np.arange(600.0)
    assert (read_process(write(frame.assign(counter=counter).to_csv())).values[:, -1] == counter).all()


def test_a_large_counter_keeps_its_digits_only_if_something_reads_it(write, monkeypatch):
    monkeypatch.setattr(reading, "SINGLE_PRECISION_ABOVE", 100)
    process, lab, _ = linear_plant(300)
    counter = 1e9 + np.arange(300.0)
    path = write(process.assign(counter=counter).to_csv())

    def prepared(path, **options):
        settings = Settings.checked({"target": "y", "lab_delay": "1h", **options})
        return prepare(read_sources(path, lab, settings), settings)

    plain = prepared(path)
    assert plain.steps.values.dtype == np.float32 and "--include" in plain.dropped["counter"]
    for options in ({"include": ["counter"]}, {"derived": {"use": "counter * a"}}):
        assert prepared(path, **options).steps.only(["counter"]).values[:, 0].tolist() == counter.tolist()
    settings = Settings.checked({"target": "y", "lab_delay": "1h"})
    for tag, kind in (("a", np.float32), ("counter", np.float64)):
        resume = reading.Resume(0, None, None, (Tag(tag),))
        assert read_sources(path, lab, settings, resume=resume).readings.values.dtype == kind
    fine = 1e9 + np.random.default_rng(0).normal(size=300).round(2)  # it does not count, so its digits are its news
    assert prepared(write(process.assign(fine=fine).to_csv())).steps.values[:, -1].tolist() == fine.tolist()


@pytest.mark.parametrize(("header", "tags"), [("time,what,value", ("TI1", "FQ2")), ("time,tagid,value", (1, 2))])
@pytest.mark.parametrize(("start", "kind"), [(1e8, np.float64), (1e3, np.float32)])
def test_a_large_long_table_judges_precision_tag_by_tag(write, monkeypatch, header, tags, start, kind):
    monkeypatch.setattr(reading, "SINGLE_PRECISION_ABOVE", 100)
    stamps = enumerate(pd.date_range(A, periods=200, freq="min"))
    rows = "".join(f"{at},{tags[0]},{80 + row % 7 / 10}\n{at},{tags[1]},{start + row}\n" for row, at in stamps)
    found = read_process(write(f"{header}\n{rows}"), tag_column=header.split(",")[1])
    assert found.values.dtype == kind
    assert found.only([str(tags[1])]).values[:, 0].tolist() == (start + np.arange(200)).tolist()


def test_condensed_readings_give_the_same_steps(monkeypatch):
    rng = np.random.default_rng(0)
    parts = [
        pd.Series(
            rng.normal(size=500), pd.Timestamp(A) + pd.to_timedelta(rng.choice(40_000, 500, False), "s"), name=f"t{at}"
        ).sort_index()
        for at in range(8)
    ]
    parts[0] = (parts[0] > 0).map({True: "on", False: "off"})

    def steps(options):
        found = Reader(options).read(parts).readings()
        resampler = Resampler.start(HOUR // 6, found)
        return len(found), *resampler.push(found.times, found.values, int(found.times[-1]) + HOUR)

    options = ReadingOptions(period="10min")
    rows, *whole = steps(options)
    monkeypatch.setattr(joining, "CONDENSED_ABOVE", 100)
    fewer, *condensed = steps(options)
    assert fewer < rows / 10
    np.testing.assert_equal(condensed, whole)


def far_cell():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("wide.csv", lambda: "time" + ",x" * 30_000 + f"\n{A}" + ",1" * 30_000, "limit of 20,000"),
        ("bomb.csv.gz", lambda: gzip.compress(b"time,x\n" + f"{A},1.5\n".encode() * 4_000_000), "unpacks to more"),
        ("far.xlsx", far_cell, "past the limit"),
        ("old.csv", lambda: f"time,x\n1900-01-01 00:00,1\n{A},1\n{B},2\n", "line 2.*124 years from the others"),
        ("open.csv", lambda: f'time,x,y\n{A},1,"on\n{B},2,off\n{B},3,off\n', "quote is left open"),
        ("stacked.csv", lambda: f"time,a\n{A},1\n\ntime,b\n{A},3\n{B},4\n", "line 4: 'time'"),
        ("cut.csv", lambda: f"time,x,y\n{A},1.25,2\n{B},1.2", "line 3: 2 cell"),
    ],
)
def test_limits_and_damage_are_refused_quickly(write, name, content, message):
    path, start = write(content(), name), time.process_time()
    with pytest.raises(InputError, match=message):
        lablag.read(path)
    assert time.process_time() - start < 10
