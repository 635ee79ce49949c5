import datetime
import tomllib

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, fit_until, linear_plant
from lablag.control.compacting import fit_stand_in
from lablag.plants import simulate_dryer
from lablag.timeline.conditions import skipped_periods

PROCESS, LAB, _ = linear_plant()
START, END = PROCESS.index[[500, 620]]
CUT = PROCESS.index[899]
QUICK = {"target": "y", "lab_delay": "30min", "method": "pls", "select": False, "folds": 1}


def spoilt(table, column, rows):
    table = table.copy()
    table.loc[rows, column] = 3 * np.sin(np.arange(len(table.loc[rows])))
    return table


def assert_same_sensor(one, other, process=PROCESS, lab=LAB):
    np.testing.assert_array_equal(one.fitted.backtests[0].estimate, other.fitted.backtests[0].estimate)
    assert_same_estimates(one.predict(process[900:], lab), other.predict(process[900:], lab))


def test_an_entry_is_split_at_its_last_equals_sign():
    skip = ["2025-01-01..2025-01-02", "T = top=2025-01-03 06:00", "y = 2025-01-04..2025-01-05"]
    assert skipped_periods(skip, None) == ["2025-01-01..2025-01-02"]
    assert skipped_periods(skip, "T = top") == ["2025-01-03 06:00"]
    assert skipped_periods(skip, "y") == ["2025-01-04..2025-01-05"]


@pytest.mark.parametrize(
    "options", [{"derived": {"product": "a * b"}}, pytest.param({"period": "15min"}, marks=pytest.mark.slow)]
)
def test_a_tags_skipped_readings_change_nothing_and_are_no_fault(options):
    bad = spoilt(PROCESS, "a", slice(START, END))
    clean, skipped = (fit_until(900, one, LAB, skip=f"a={START}..{END}", **options) for one in (PROCESS, bad))
    assert_same_sensor(clean, skipped)
    summary = skipped.summary()
    assert f"--skip a={START}..{END} leaves out 121 reading(s)." in summary["notes"]
    assert not {"missing", "stale", "out of service"} & {kind for one in summary["faults"].values() for kind in one}
    assert all(pd.Timestamp(one["end"]) < START for one in summary["fault_periods"].get("a", []))


def test_no_reading_is_held_over_a_skipped_period():
    sensor = fit_until(900, PROCESS, LAB, skip=f"a={START}..{END}", stale_after={"a": "30d"})
    [before, within] = sensor.explanations(at=[PROCESS.index[499], END])
    assert before.readings["a"] == pytest.approx(PROCESS.a.iloc[499], abs=1e-4)
    assert within.readings["a"] != pytest.approx(before.readings["a"], abs=0.01)


def test_a_rejected_result_is_not_learned_scored_or_taken_in_later():
    rejected = [LAB[:CUT].index[-9], LAB[:CUT].index[-1], LAB[CUT:].index[5]]  # known, on its way, and still to come
    bad, gone = spoilt(LAB, "y", rejected), LAB.drop(rejected)
    skipped, absent = fit_until(900, PROCESS, bad, skip=[f"y={one}" for one in rejected]), fit_until(900, PROCESS, gone)
    assert skipped.summary()["targets"]["y"]["scores"] == absent.summary()["targets"]["y"]["scores"]
    assert_same_estimates(skipped.predict(PROCESS[900:], bad), absent.predict(PROCESS[900:], gone))
    assert f"--skip y={rejected[0]} leaves out 1 result(s)." in skipped.summary()["notes"]
    audits = (lablag.audit(one, PROCESS[900:], lab=lab) for one, lab in ((skipped, bad), (absent, gone)))
    assert next(audits)["targets"]["y"]["scores"] == next(audits)["targets"]["y"]["scores"]


def test_entries_that_match_nothing_are_noted():
    notes = fit_until(900, PROCESS, LAB, skip=["2020-01-01", "a=2020-01-01", "y=2020-01-01"]).summary()["notes"]
    assert sum("2020-01-01 matches no" in note for note in notes) == 3


@pytest.mark.slow
def test_a_stand_in_keeps_the_entries_of_the_tags_at_hand():
    process = PROCESS.assign(spare=PROCESS.a**2)
    sensor = fit_until(900, process, LAB, exclude="spare", skip=[f"spare={START}", f"a={START}..{END}"])
    assert fit_stand_in(sensor, "y", None, None, 2).settings.skip == [f"a={START}..{END}"]


def test_training_until_a_time_equals_a_fit_on_files_cut_there():
    process = PROCESS.assign(
        feed=np.where(PROCESS.index > CUT, "heavy", np.resize(["light"] * 70 + ["sour"] * 50, len(PROCESS)))
    )
    until = lablag.SoftSensor(**QUICK, train_until=CUT.to_pydatetime()).fit(process, LAB)
    cut = lablag.SoftSensor(**QUICK).fit(process[:CUT], LAB[: CUT - pd.Timedelta("30min")])
    assert_same_sensor(until, cut, process)
    assert until.summary()["targets"] == cut.summary()["targets"]
    assert fit_stand_in(until, "y", process, LAB, 2).summary()["trained_until"] == CUT.isoformat()


@pytest.mark.slow
def test_a_date_means_its_end_and_a_refit_goes_past_it():
    sensor = lablag.SoftSensor(**QUICK, train_until=datetime.date(2025, 1, 3)).fit(PROCESS, LAB)
    assert sensor.summary()["trained_until"] == PROCESS.loc["2025-01-03"].index[-1].isoformat()
    challenger, _ = lablag.refit(sensor, PROCESS, LAB)
    assert challenger.settings.train_until is None
    assert challenger.summary()["trained_until"] > "2025-01-04"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"skip": "yy=2025-01-02"}, "Did you mean 'y'"),
        ({"skip": "=2025-01-02"}, "names nothing"),
        ({"skip": "a=noon"}, "not a period"),
        ({"skip": "sum=2025-01-02", "derived": {"sum": "a + b"}}, "derived tag"),
        ({"train_until": "2025-01-01..2025-01-02"}, "not a time"),
        ({"train_until": "2024-01-01"}, "later --train-until"),
        ({"train_until": "2025-01-03T00:00Z"}, "has a time zone"),
    ],
)
def test_a_bad_entry_is_refused(options, words):
    with pytest.raises(lablag.InputError, match=words):
        fit_until(900, PROCESS, LAB, **options)


@pytest.mark.slow
def test_every_study_stops_at_train_until():
    options, cut = {"target": "y", "lab_delay": "30min"}, (PROCESS[:CUT], LAB[: CUT - pd.Timedelta("30min")])
    quick = {"method": "pls", "select": False, "folds": 1}
    for study in (
        lambda *data, **more: lablag.select(*data, **more)["y"].summary(),
        lambda *data, **more: lablag.gains(*data, manipulated="a", **more)["gains"],
        lambda *data, **more: lablag.tune(*data, trials=2, **quick, **more)["targets"],
        lambda *data, **more: [
            one["rmse"] for one in lablag.compare(*data, **quick, **more)["targets"]["y"]["methods"]
        ],
    ):
        assert study(PROCESS, LAB, train_until=str(CUT), **options) == study(*cut, **options)


@pytest.mark.slow
def test_a_flowsheet_skips_a_duty_or_a_tag_and_gives_its_backtest():
    plant = simulate_dryer(days=14, faults=False)
    options = {"flowsheet": tomllib.loads(plant.flowsheet), "model": {"epochs": 2, "hidden": 4}, "folds": 1}
    sheet, day = lablag.SoftSensor(**options).settings.flowsheet, str(plant.process.index[-40].date())
    duty, tag = next(iter(sheet.duties)), sheet.inputs[0]
    sensor = lablag.SoftSensor(**options, skip=[f"{duty}={day}", f"{tag}={day}"]).fit(plant.process)
    steps, results = sensor.backtest(duty)
    assert steps.loc[day].notna().all(axis=None) and day not in results.index.strftime("%Y-%m-%d")
    np.testing.assert_allclose(results.result, plant.process[duty][results.index])
    assert not {"missing", "out of service"} & set(sensor.summary()["faults"].get(tag, ()))
    assert len(lablag.compare_sensors({"only": sensor})["targets"]) == len(sheet.duties)
