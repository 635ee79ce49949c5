import numpy as np
import pandas as pd
import pytest

from lablag import InputError
from lablag.readers import read_lab, read_process

CLEAN = "time,température,pump\n2024-01-01 00:00,1.5,on\n2024-01-01 01:00,,off\n2024-01-01 02:00,2.5,on\n"
HOUR = 3600 * 10**9


def assert_clean(readings):
    assert [(tag.name, tag.levels) for tag in readings.tags] == [("température", ()), ("pump", ("on", "off"))]
    assert (readings.times - pd.Timestamp("2024-01-01").value).tolist() == [0, HOUR, 2 * HOUR]
    np.testing.assert_array_equal(readings.values, [[1.5, 0], [np.nan, 1], [2.5, 0]])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",,", ",Bad,"),
        CLEAN.replace(",,", ",inf,"),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("time,", ",").replace("-", "/"),
        CLEAN + "2024-01-01 00:00,1.5,\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(write, content):
    assert_clean(read_process(write(content)))


def test_parquet_frames_and_several_files_read_the_same(write, tmp_path):
    frame = pd.read_csv(write(CLEAN), index_col="time", parse_dates=True)
    frame.to_parquet(tmp_path / "plant.parquet")
    for source in (
        frame,
        frame.reset_index(),
        tmp_path / "plant.parquet",
        [frame[:2], frame[1:]],
        [frame.iloc[:, 0], frame["pump"]],
    ):
        assert_clean(read_process(source))


def test_offsets_that_change_with_summer_time_are_instants(write):
    readings = read_process(write("time,x\n2024-10-27T02:30+02:00,1\n2024-10-27T02:30+01:00,2\n"))
    assert np.diff(readings.times).tolist() == [HOUR]


def test_a_time_zone_settles_the_repeated_hour(write):
    path = write("time,x\n" + "".join(f"2024-10-27 0{hour}:00,{row}\n" for row, hour in enumerate((1, 2, 2, 3))))
    assert np.diff(read_process(path, timezone="Europe/Berlin").times).tolist() == [HOUR] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "plant.csv: the file is empty"),
        ("time,x\n", "header but no rows"),
        (bytes(range(256)), "plant.csv"),
        ("time,x\n2024-01-01,1\n2024-01-02,1,2\n", "line 3: 3 cell"),
        ("time,x\n2024-01-01,1\n\n01/02/2024,2\n", "line 4: '01/02/2024'.*--date-order"),
        ("time,x\n2001,1\n2002,2\n", "--time-column.*--period"),
        ("time,x\n2024-01-01,1\n,2\n", "line 3: 'time' is empty"),
        ("time,x\n2024-01-01,1\n1024-01-02,2\n", "line 3.*between 1900 and 2150"),
        ("time;x\n2024-01-01;1.5\n2024-01-02;1,5\n", "line 3: '1,5'.*decimal point"),
        ("time,x\n2024-01-01 00:00Z,1\n2024-01-01 01:00Z,1\n2024-01-01 02:00,2\n", "line 4.*mixed time zones"),
        ("time,x\n2024-01-01,1\n2024-01-02,1\n2024-01-01,2\n", "line 4.*repeated from .*line 2.*'x' disagrees"),
    ],
)
def test_what_cannot_be_read_names_the_place(write, content, message):
    with pytest.raises(InputError, match=message):
        read_process(write(content))


def test_report_times_come_from_a_column_and_then_from_the_delay(write):
    path = write(
        "Report time,Sample time,y\n2024-01-01 05:00,2024-01-01 00:00,1\n,2024-01-01 01:00,2\n,2024-01-01 02:00,\n"
    )
    results = read_lab(path, {"y": ()}, 2 * HOUR).results["y"]
    assert results.values.tolist() == [2, 1]
    assert (results.reported - results.sampled).tolist() == [2 * HOUR, 5 * HOUR]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,y\n2024-01-01,1\n", "--lab-delay"),
        ("time,reported,y\n2024-01-02,2024-01-01,1\n", "line 2: the report time .* is before the sample time"),
        ("time,reported,y\n2024-01-01,2024-01-02,trace\n", "line 2: the result 'trace'"),
        ("time,reported,y\n2024-01-01,2024-01-02 00:00Z,1\n", "Mixed time zones"),
        ("time,reported,y\n2024-01-01,2024-01-02,1\n2024-01-01,2024-01-02,2\n", "line 3.*repeated from .*line 2"),
    ],
)
def test_doubtful_lab_files_name_the_place(write, content, message):
    with pytest.raises(InputError, match=message):
        read_lab(write(content), {"y": ()}, None)


def test_a_column_of_dates_never_hides_the_times_of_day(write):
    assert read_process(write("Taken,Date,x\n2024-01-01 14:00,2024-01-01,1\n")).times[0] % (24 * HOUR) == 14 * HOUR
    assert read_process(write("Date,Hour,x\n2024-01-01,14:00,1\n")).times[0] % (24 * HOUR) == 14 * HOUR


def test_flags_and_set_points_stay_numbers_beside_a_blank_or_a_stray_word(write):
    rows = [f"2024-01-{day:02},{day % 2 == 0},{60 + day // 10}\n" for day in range(1, 30)]
    readings = read_process(write("time,pump,setpoint\n" + "".join(rows) + "2024-01-30,,Shutdown\n"))
    np.testing.assert_array_equal(readings.values[-3:], [[1, 62], [0, 62], [np.nan, np.nan]])


def test_a_lone_report_time_still_needs_the_delay(write):
    path = write("reported,y\n2024-01-01 05:00,1\n")
    assert read_lab(path, {"y": ()}, 2 * HOUR).results["y"].sampled[0] == pd.Timestamp("2024-01-01 03:00").value
    with pytest.raises(InputError, match="--lab-delay"):
        read_lab(path, {"y": ()}, None)
