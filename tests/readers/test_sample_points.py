"""Results from different sample points are never pooled, and columns that only look like points are left alone."""

import numpy as np
import pandas as pd
import pytest

import lablag
from lablag import InputError
from lablag.options.settings import ReadingOptions, Settings
from lablag.preprocessing.sources import read_sources
from lablag.readers import Reader, read_lab
from lablag.readers.reading import Resume

TIMES = pd.date_range("2025-03-14 08:00", periods=24, freq="4h", name="Time")
NOISE = np.random.default_rng(0).normal(size=(2, 24)).round(2)
TOP = 8 + NOISE[0]


def two_points(column, points=("Top", "Bottom"), level=50, later="40min"):
    top = pd.DataFrame({column: points[0], "Q": TOP}, TIMES)
    return pd.concat([top, pd.DataFrame({column: points[1], "Q": level + NOISE[1]}, TIMES + pd.Timedelta(later))])


def values(source, **options):
    return read_lab(source, {"Q": ()}, 0, **options).results["Q"].values.tolist()


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(
    ("table", "point"),
    [
        (two_points("Location Description", level=8), "Top"),
        (two_points("Lieu de prélèvement", level=8).sort_index(), "Top"),
        (two_points("Location code", (11, 42), level=8), "11"),
        (two_points("Näytepaikka"), "Top"),
        (two_points("Where", ("A", "B")).sort_index(ascending=False), "A"),
        (two_points("Tank", level=8, later="0s"), "Top"),
    ],
)
def test_a_target_from_two_points_needs_one_chosen(table, point, long):
    table = table.rename(columns={"Q": "Result"}).assign(Analysis="Q") if long else table
    with pytest.raises(InputError, match="--sample-point"):
        values(table)
    assert values(table, sample_point=point) == TOP.tolist()


def test_a_target_in_the_process_table_is_not_pooled_either():
    table, settings = two_points("Stream").assign(T1=np.arange(48.0)), {"target": ["Q"], "lab_delay": "1h"}
    with pytest.raises(InputError, match="--sample-point"):
        read_sources(table, None, Settings(**settings))
    found = read_sources(table, None, Settings(**settings, sample_point="Top")).readings
    assert found.only(["Q"]).values[:, 0].tolist() == TOP.tolist()


def test_files_of_one_point_each_are_not_pooled():
    table = two_points("Location", level=8)
    with pytest.raises(InputError, match="--sample-point"):
        values([table[:24], table[24:]])


@pytest.mark.parametrize(("rows", "options"), [(24, {}), (48, {"sample_point": "Top"})])
def test_a_sensor_keeps_to_the_point_of_its_fit(rows, options):
    table, options = two_points("Location" if rows == 24 else "Where"), ReadingOptions(**options)
    fit = Reader(options, {"Q": ()}).read(None, table[:rows])
    for part, kept in ((table[23:25], [TOP[23]]), (table[24:25], [])):
        later = Reader(options, {"Q": ()}, fit.conventions, Resume(0, None, None)).read(None, part)
        assert later.lab_table(0).results["Q"].values.tolist() == kept


@pytest.mark.parametrize(
    ("column", "words", "level"),
    [
        ("Signed by", ["Ann", "Bob"] * 12, 0),
        ("Product", ["PP1"] * 12 + ["PP2"] * 12, np.repeat([0, 30], 12)),
        ("Verdict", ["Pass", "Fail"] * 12, np.tile([0, 30], 12)),
    ],
)
def test_analysts_campaigns_and_verdicts_are_no_sample_points(column, words, level):
    assert values(pd.DataFrame({column: words, "Q": TOP + level}, TIMES)) == (TOP + level).tolist()


@pytest.mark.parametrize("later", ["0s", "40min"])
def test_without_a_target_each_point_has_its_own_tags(later):
    found = lablag.read(two_points("Sampling location name", later=later).assign(pH=7.0))
    assert set(found) == {"Top/Q", "Top/pH", "Bottom/Q", "Bottom/pH"}
    assert found["Top/Q"].dropna().tolist() == TOP.tolist()


def test_points_may_be_codes_or_typed_in_another_case():
    assert list(lablag.read(two_points("Location code", (11, 42), later="0s"))) == ["11/Q", "42/Q"]
    table = two_points("Location").assign(pH=7.0)
    table.iloc[5, 0] = "top"
    assert lablag.read(table)["Top/Q"].dropna().tolist() == TOP.tolist()


def test_where_an_instrument_is_does_not_rename_it():
    table = two_points("Tag location").rename(columns={"Q": "Value"}).assign(Tag=["TI1"] * 24 + ["TI2"] * 24)
    assert list(lablag.read(table)) == ["TI1", "TI2"]


def test_long_tables_side_by_side_are_not_pooled(workbook):
    head = [["Inlet", "", "", "", "Outlet"], ["Time", "Analysis", "Result", "", "Time", "Analysis", "Result"]]
    with pytest.raises(InputError, match="'Inlet', 'Outlet' each have 'Q'"):
        values(workbook(Lab=head + [[at, "Q", 1.5, "", at + pd.Timedelta("1h"), "Q", 9.5] for at in TIMES]))


def test_a_stream_that_is_lined_up_for_a_while_stays_a_tag():
    table = pd.DataFrame({"Stream": ["North"] * 12 + ["South"] * 12, "T1": TOP, "T2": TOP}, TIMES)
    assert list(lablag.read(table)) == ["Stream", "T1", "T2"]


@pytest.mark.parametrize("later", ["0s", "40min"])
def test_sheets_with_one_name_for_one_period_are_kept_apart(workbook, later):
    rows = [["Time", "Q"], *two_points("x", later=later)["Q"].items()]
    path = workbook(Feed=rows[:25], Product=rows[:1] + rows[25:])
    found = lablag.read(path)
    assert list(found) == ["Feed/Q", "Product/Q"] and found["Feed/Q"].dropna().tolist() == TOP.tolist()
    with pytest.raises(InputError, match=r"'Feed', 'Product'.*--lab-sheet"):
        values(path)
    assert values(path, lab_sheet="Feed") == TOP.tolist()


def test_sheets_that_follow_or_copy_one_another_are_joined(workbook):
    rows = [["Time", "Q"], *zip(TIMES, TOP, strict=True)]
    assert values(workbook(March=rows[:13], April=rows[:1] + rows[13:], Copy=rows[:9])) == TOP.tolist()


def test_one_slipped_decimal_point_does_not_hide_two_points():
    table = two_points("Where")
    table.iloc[-1, 1] *= 10
    with pytest.raises(InputError, match="Choose one"):
        values(table)


@pytest.mark.parametrize(
    "text",
    [
        "Time,A,Taken,B\n2025-03-14 08:00,1,2025-03-14 10:00,3\n2025-03-14 16:00,2,2025-03-14 18:00,4\n",
        "Date,Time,A,,Time,B\n2025-03-14,08:00,1,,09:00,3\n2025-03-14,16:00,2,,17:00,4\n",
    ],
)
def test_values_never_take_the_times_of_the_table_beside_them(text, tmp_path):
    (path := tmp_path / "both.csv").write_text(text)
    with pytest.raises(InputError, match="both begin times"):
        lablag.read(path)
