"""Which of a lab's rows stand, and from when."""

from datetime import date

import pandas as pd
import pytest

import lablag
from lablag import InputError
from lablag.options.settings import ReadingOptions, Settings
from lablag.plants import simulate_column
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources
from lablag.readers import Reader
from lablag.readers.reading import Resume

A, B, C = "2026-01-05 06:00", "2026-01-05 10:00", "2026-01-05 14:00"
END_OF_DAY = pd.Timestamp("2026-01-06 23:59:59").value
HOUR = 3600 * 10**9
FITTED = Resume(0, None, None)


def read(source, conventions=None, **options):
    fitted = {"conventions": conventions, "resume": FITTED} if conventions else {}
    reading = Reader(ReadingOptions.checked(options), {"C4": ()}, **fitted).read(None, source)
    return reading.lab_table(HOUR).results["C4"], reading


def values(source, conventions=None, **options):
    return read(source, conventions, **options)[0].values.tolist()


def report(*stamps, zone=None):
    index = pd.date_range("2026-01-05 22:00", periods=len(stamps), freq="min", tz=zone)
    return pd.DataFrame({"reported": pd.to_datetime(list(stamps)).tz_localize(zone), "C4": 1.0}, index)


@pytest.mark.parametrize("sampled", ["2026-01-05 22:00", "2026-01-05"])
@pytest.mark.parametrize("stamp", ["2026-01-06", "2026-01-06 00:00:00", "20260106", "46028"])
def test_a_report_date_counts_from_its_end_however_it_is_written(write, sampled, stamp):
    results, reading = read(write(f"time,reported,C4\n{sampled},{stamp},1\n"))
    assert results.reported.tolist() == [END_OF_DAY]
    assert "end of that day" in reading.notes[0]


def test_a_report_date_in_a_frame_or_as_the_only_clock(write):
    assert read(report("2026-01-06"))[0].reported.tolist() == [END_OF_DAY]
    assert read(report("2026-01-06").assign(reported=date(2026, 1, 6)))[0].reported.tolist() == [END_OF_DAY]
    assert read(report("2026-01-06", zone="Europe/Berlin"))[0].reported.tolist() == [END_OF_DAY - HOUR]
    assert read(write("reported,C4\n2026-01-06,1\n"))[0].reported.tolist() == [END_OF_DAY]


def test_one_report_at_midnight_is_on_time_if_the_lab_gives_times():
    results, timed = read(report("2026-01-06 00:00", "2026-01-06 04:00"))
    assert results.reported[0] == pd.Timestamp("2026-01-06").value
    assert read(report("2026-01-06"), timed.conventions)[0].reported[0] == results.reported[0]
    assert read(report("2026-01-06", "2026-01-07"), timed.conventions)[0].reported[0] == END_OF_DAY
    assert read(report("2026-01-06"), read(report("2026-01-06"))[1].conventions)[0].reported[0] == END_OF_DAY


@pytest.mark.parametrize(("later", "earlier"), [(2, 1), (10, 9), (1, ""), ("B", "A"), ("Rev 10", "Rev 9")])
def test_the_highest_revision_stands(write, later, earlier):
    new, old = f"{A},{later},1.24\n", f"{A},{earlier},12.4\n"
    assert values(write(f"time,Revision,C4\n{new}{old}")) == [1.24]
    assert values([write(f"time,Revision,C4\n{row}", f"{at}.csv") for at, row in enumerate((new, old))]) == [1.24]


def test_a_revision_stands_in_a_table_read_alone(write):
    path = write(f"time,reported,Analysis,Revision,Result\n{A},{B},C4,2,1.24\n{A},{B},C4,1,12.4\n")
    assert lablag.read(path)["C4"].tolist() == values(path) == [1.24]


def test_a_correction_replaces_only_its_own_replicate(write):
    rows = [f"{A},C4,1,1,", f"{A},C4,2,3,", f"{A},Corrected density,1,800,"]
    rows += [f"{B},C4,1,4,", f"{B},C4,2,6,Corrected", f"{B},C4,2,60,", f"{C},C4,1,70,", f"{C},C4,,7,amended"]
    assert values(write("\n".join(["time,Analysis,Replicate,Result,Remark", *rows]))) == [2, 5, 7]


def test_the_name_of_an_analysis_settles_no_repeats(write):
    with pytest.raises(InputError, match="--repeats"):
        read(write(f"time,Analysis,Result\n{A},C4,1\n{A},C4,3\n{A},Corrected density,800\n"))


def test_every_status_of_a_long_sheet_counts(write):
    rows = f"{A},C4,1,Authorised,Cancelled\n{B},C4,2,Authorised,Complete\n{C},C4,3,Rejected,Complete\n"
    results, reading = read(write(f"time,Analysis,Result,Result Status,Sample Status\n{rows}"))
    assert results.values.tolist() == [2]
    assert all(word in " ".join(reading.notes) for word in ("'Cancelled'", "'Rejected'"))


@pytest.mark.parametrize(("header", "name"), [("time,C4", ""), ("time,Analysis,Result", "C4,")])
@pytest.mark.parametrize(
    ("column", "first", "second", "good", "kept"),
    [
        ("Status", "Authorised", "Cancelled", ["1"], [1]),
        ("Status", "Authorised", "Entered", ["Good"], [1, 2]),
        ("Status", "Authorised", "Entered", ["1", "Authorised"], [1]),
        ("Status", "1", "0", ["1"], [1]),
        ("Quality", "OK", "NOK", [], [1, 2]),
        ("Qualität", "OK", "Fail", [], [1, 2]),
        ("Quality", "OK", "NOK", ["OK"], [1, 2]),
        ("Quality", "Good", "Uncertain", [], [1]),
        ("Quality", "192", "0", [], [1]),
    ],
)
def test_which_statuses_leave_a_result_out(write, header, name, column, first, second, good, kept):
    results, reading = read(write(f"{header},{column}\n{A},{name}1,{first}\n{B},{name}2,{second}\n"), good_quality=good)
    assert results.values.tolist() == kept
    assert any("left out" in note for note in reading.notes) == (kept == [1])


def test_a_sensor_remembers_which_status_the_good_codes_are_for(write):
    fit = read(write(f"time,C4,Status\n{A},1,A\n{B},2,P\n"), good_quality=["A"])[1]
    assert values(write(f"time,C4,Status\n{C},3,P\n"), fit.conventions, good_quality=["A"]) == []


def test_words_for_no_result_get_a_note(write):
    results, reading = read(write(f"time,C4\n{A},1\n{B},Over range\n{C},Pending\n"))
    assert results.values.tolist() == [1]
    assert "2 cell(s) such as 'Over range'" in reading.notes[0]


@pytest.mark.parametrize("delay", [None, "1h"])
def test_report_times_in_the_process_file_are_used(write, delay):
    settings = Settings(target=["C4"], lab_delay=delay)
    sources = read_sources(write(f"time,reported,T1,C4\n{A},{C},80,1.5\n{B},,81,\n"), None, settings)
    assert sources.results["C4"].reported.tolist() == [pd.Timestamp(C).value]
    assert "T1" in sources.readings.names and "T1" not in sources.lab_columns
    later = write(f"time,T1,C4\n{C},80,2.5\n")
    if delay:
        assert read_sources(later, None, settings, sources.conventions, FITTED).results["C4"].values.tolist() == [2.5]
    else:
        with pytest.raises(InputError, match="--lab-delay"):
            read_sources(later, None, settings, sources.conventions, FITTED)


def test_a_sensor_takes_report_times_from_the_process_table_as_from_a_lab():
    plant = simulate_column(days=8)
    lab = plant.lab[["C4"]].groupby(plant.lab.index.floor("h")).last()
    lab["reported"] = lab.index + pd.Timedelta("3h")
    cut, both = lab.index[-8], plant.process.join(lab)
    joined = lablag.SoftSensor("C4", method="pls").fit(both[:cut])
    apart = lablag.SoftSensor("C4", method="pls").fit(plant.process[:cut], lab[:cut])
    pd.testing.assert_frame_equal(joined.predict(both[cut:]), apart.predict(plant.process[cut:], lab[cut:]))


def test_report_times_beside_a_held_target_are_refused():
    index = pd.date_range(A, periods=40, freq="h")
    frame = pd.DataFrame({"reported": index.floor("4h"), "T1": range(40), "C4": [at // 4 for at in range(40)]}, index)
    with pytest.raises(InputError, match=r"'C4' is held.*--lab"):
        read_sources(frame, None, Settings(target=["C4"], lab_delay="1h"))


@pytest.mark.parametrize(("header", "name"), [("C4", ""), ("Analysis,Result", "C4,")])
@pytest.mark.parametrize("word", ["Rejected", "CANCELLED", "void", "storniert"])
@pytest.mark.parametrize(("reported", "value"), [(C, "12"), (B, "12.0"), ("", "12"), (C, "")])
def test_a_row_later_marked_rejected_is_a_withdrawal(write, header, name, word, reported, value):
    head = f"time,reported,{header},Status\n"
    first, second = (
        f"{A},{B},{name}12,Authorised\n{B},{C},{name}1.5,Authorised\n",
        f"{A},{reported},{name}{value},{word}\n",
    )
    for source in (write(head + first + second), [write(head + second, "b.csv"), write(head + first, "a.csv")]):
        results, fit = read(source)
        assert results.values.tolist() == [1.5]
        later = read(source, fit.conventions)[0]
        assert later.standing_at(END_OF_DAY).values.tolist() == [1.5]
        assert later.standing_at(pd.Timestamp(B).value).values.tolist() == [12] * (reported == C)


@pytest.mark.parametrize("rows", [((B, 12, "Rejected"), (B, 1.2, "OK")), ((B, 1.2, "OK"), (C, 12, "Rejected"))])
def test_a_rejected_test_leaves_another_of_its_sample_standing(write, rows):
    path = write("time,reported,C4,Status\n" + "".join(f"{A},{at},{value},{word}\n" for at, value, word in rows))
    assert values(path) == values(path, read(path)[1].conventions) == [1.2]


def test_a_rejection_reaches_predict_update_and_refit():
    plant = simulate_column(days=8)
    lab = plant.lab[["C4"]].assign(Status="Authorised")
    cut, wrong = lab.index[-8], lab.index[-6]
    sensor = lablag.SoftSensor("C4", "1h", "pls").fit(plant.process[:cut], lab[:cut])
    later, rejected = plant.process[cut:], lab.loc[[wrong]].assign(Status="Rejected")
    without, with_it = (sensor.predict(later, one)["estimate"] for one in (lab.drop(wrong), lab))
    assert without.iloc[-1] != with_it.iloc[-1]
    pd.testing.assert_series_equal(sensor.predict(later, [lab, rejected])["estimate"], without)
    sources = sensor.read(plant.process, [lab, rejected])
    assert len(prepare(sources, sensor.settings).results["C4"]) == len(lab[: plant.process.index[-1]]) - 1
    sensor.update(later[:-3], lab)
    assert sensor.update(later[-3:-2], rejected)["estimate"].item() == pytest.approx(without.iloc[-3])
    retested = sensor.update(later[-2:], lab.loc[[wrong]].assign(C4=lab.C4[wrong] + 0.1))
    assert retested["estimate"].iloc[-1] > with_it.iloc[-1]
