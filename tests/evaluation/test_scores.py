import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from helpers import HOUR, fit_until, linear_plant
from lablag import SoftSensor
from lablag.evaluation.metrics import scores
from lablag.plants import simulate_column


def test_scores_match_scikit_learn():
    measured, estimate = np.random.default_rng(0).normal(5, 1, (2, 50))
    assert scores(measured, estimate) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(measured, estimate),
            "mae": metrics.mean_absolute_error(measured, estimate),
            "r2": metrics.r2_score(measured, estimate),
            "mape": 100 * metrics.mean_absolute_percentage_error(measured, estimate),
        }
    )


def test_the_summary_scores_what_predict_shows_for_the_training_period():
    process, lab, _ = linear_plant()
    sensor = SoftSensor("y", "1h", "lasso").fit(process, lab)
    shown = sensor.predict(process, lab).join(lab, how="inner").assign(held=lab.y.shift()).dropna()
    assert len(shown) > 100
    summary = sensor.summary()["targets"]["y"]
    assert set(shown.reason) == {"training period"} and summary["results_scored"] == len(shown)
    assert summary["scores"]["sensor"] == pytest.approx(scores(shown.y.values, shown.estimate.values))
    assert summary["scores"]["last_result"] == pytest.approx(scores(shown.y.values, shown.held.values))
    assert summary["verdict"].startswith("This sensor beats every baseline")


@pytest.mark.parametrize("delay", ["0", "1h"])
def test_a_target_of_pure_noise_is_not_flattered(delay):
    process, lab, _ = linear_plant()
    lab["y"] = np.random.default_rng(1).normal(size=len(lab))
    summary = SoftSensor("y", delay, "xgboost").fit(process, lab).summary()["targets"]["y"]
    assert summary["scores"]["sensor"]["r2"] < 0.05 and summary["verdict"].startswith("This sensor does not")


def test_a_sensor_that_loses_to_the_last_result_says_so_first():
    process, lab, _ = linear_plant()
    lab["y"] = np.arange(len(lab)) // 25 * 3.0
    verdict = SoftSensor("y", "1h", "pls").fit(process, lab).summary()["targets"]["y"]["verdict"]
    assert verdict.startswith("This sensor does not beat holding the last lab result")


def test_results_reported_after_the_last_reading_are_not_trained_on():
    process, lab, _ = linear_plant()
    known = fit_until(900, process, lab)
    future = lab.copy()
    future[future.index + HOUR > process.index[899]] += 50
    offered = SoftSensor("y", "1h", "lasso", folds=1).fit(process.iloc[:900], future)
    pd.testing.assert_frame_equal(known.predict(process.iloc[900:], lab), offered.predict(process.iloc[900:], lab))


def test_typos_that_were_corrected_do_not_flatter_the_verdict():
    process, lab, _ = linear_plant()
    lab = lab.assign(y=np.arange(len(lab)) // 25 * 3.0 + 10, reported=lab.index + HOUR)
    typed = lab.assign(y=lab.y * np.where(np.arange(len(lab)) % 30 == 29, 10, 1))
    corrections = lab[typed.y != lab.y].assign(reported=lambda rows: rows.reported + HOUR / 2)
    summary = SoftSensor("y", method="pls").fit(process, pd.concat([typed, corrections])).summary()["targets"]["y"]
    assert summary["verdict"].startswith("This sensor does not beat holding")


@pytest.mark.parametrize("first", [-30, -2], ids=["in the middle", "at the end"])
def test_two_mistyped_results_in_a_row_hardly_change_the_score(first):
    plant = simulate_column(days=14, seed=2, faults=False)
    clean = plant.lab.dropna()[:-1]
    mistyped = clean.copy()
    mistyped.iloc[[first, first + 1], 0] *= 10
    expected, found = (
        SoftSensor("C4", "2h", method="pls", folds=1, select=False).fit(plant.process, lab).summary()["targets"]["C4"]
        for lab in (clean, mistyped)
    )
    assert found["distrusted"] == 2
    assert found["scores"]["sensor"]["rmse"] == pytest.approx(expected["scores"]["sensor"]["rmse"], rel=0.2)
