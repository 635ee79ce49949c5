import copy

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from helpers import HOUR, assert_same_estimates, fit_until, linear_plant, rmse
from lablag.engine.bias import BiasFilter, Residuals
from lablag.engine.blend import least_variance_weights
from lablag.storage.encoding import Encoder

CUT = 900
PROCESS, LAB, TRUTH = linear_plant(steps=2400)
NEW = PROCESS.iloc[CUT:]


@pytest.fixture(scope="module", params=[False, True], ids=["tags only", "with lab inputs"])
def sensor(request):
    return fit_until(CUT, PROCESS, LAB, lab_inputs=request.param)


def test_the_bias_filter_is_the_gaussian_posterior():
    times, misses = np.array([0, 10, 15, 40, 42]), np.array([0.3, -0.2, 0.5, 0.9, 0.4])
    bias = BiasFilter(interval=10, drift=0.2, disturbance=2.0, life=3.0, noise=1.0)
    nowhere = np.zeros(5, bool)
    states = np.array(bias.run(bias.start(), 0, Residuals(times, misses, nowhere), nowhere))
    mean, variance = bias.forecast(states[-1:].T, np.array([8]))
    at = np.r_[times, 50] / 10
    kernel = 1 + 0.2 * np.minimum.outer(at, at) + 2 * np.exp(-np.abs(np.subtract.outer(at, at)) / 3) + np.eye(6)
    gains = np.linalg.solve(kernel[:5, :5], kernel[5, :5])
    np.testing.assert_allclose([mean[0], variance[0]], [gains @ misses, kernel[5, 5] - gains @ kernel[5, :5]])


@pytest.mark.parametrize("seed", range(5))
def test_blend_weights_match_a_general_solver(seed):
    random = np.random.default_rng(seed)
    covariance = np.cov(random.normal(size=(4, 9)) + 2 * random.normal(size=9) * random.random((4, 1)))
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(lambda w: w @ covariance @ w, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=total, tol=1e-14)
    np.testing.assert_allclose(least_variance_weights(covariance, 0), best.x, atol=1e-5)  # the solver's own accuracy


def test_a_result_meets_the_process_of_its_sample_time():
    # With the report time in its place, the fit could not come near the lab's noise of 0.05.
    estimates = fit_until(CUT, PROCESS, LAB, lab_delay="8h").predict(NEW, LAB)
    assert rmse(estimates.estimate, TRUTH) < 0.06


def test_a_composite_sample_meets_the_mean_of_its_window():
    lab = TRUTH.rolling(6).mean().iloc[5::6].to_frame()
    spot, composite = (
        rmse(fit_until(CUT, PROCESS, lab, sample_window=window).predict(NEW, lab).estimate, TRUTH)
        for window in (None, "1h")
    )
    assert composite < 0.1 and spot > 5 * composite


@pytest.mark.parametrize("error", [1.0, 90.0, -9999.0])
def test_one_wild_result_does_not_drag_the_estimate(sensor, error):
    lab = LAB.copy()
    lab.iloc[200] += error
    moved = sensor.predict(NEW, lab).estimate - sensor.predict(NEW, LAB).estimate
    assert moved.abs().max() < 0.06  # about the lab's noise


def test_a_wild_result_in_training_does_not_spoil_the_fit():
    lab = LAB.copy()
    lab.iloc[[20, 100]] *= 10
    sensor = fit_until(CUT, PROCESS, lab)
    assert np.flatnonzero(sensor.fitted.backtests[0].outlier).tolist() == [20, 100]
    assert rmse(sensor.predict(NEW, lab).estimate, TRUTH) < 0.06


@pytest.mark.parametrize("shift", [0.5, 20.0])
def test_a_confirmed_shift_is_followed(sensor, shift):
    lab = LAB.copy()
    lab.iloc[200:] += shift
    estimates = sensor.predict(NEW, lab)[LAB.index[203] + HOUR :][:100]
    assert rmse(estimates.estimate, TRUTH + shift) < 0.1 + 0.02 * shift


@pytest.mark.parametrize("coverage", [0.7, 0.9])
def test_the_interval_covers_as_stated(coverage):
    process, lab, _ = linear_plant(steps=6000, noise=0.3)
    estimates = fit_until(CUT, process, lab, coverage=coverage).predict(process.iloc[CUT:], lab).join(lab, how="inner")
    # Three standard errors of a share of 850 results.
    assert estimates.y.between(estimates.lower, estimates.upper).mean() == pytest.approx(coverage, abs=0.045)


def test_errors_in_sample_do_not_narrow_the_interval():
    process, lab, _ = linear_plant(noise=1.0)
    memorising = {"n_estimators": 60, "max_depth": 8, "learning_rate": 0.5, "min_child_weight": 0}
    first = fit_until(CUT, process, lab, method="xgboost", model=memorising).predict(process.iloc[CUT : CUT + 3])
    assert (first.upper - first.lower).min() > 2.8  # 3.3 for a perfect model


def test_a_late_result_counts_from_its_arrival_and_an_overdue_one_is_named(sensor):
    estimates = sensor.predict(NEW, LAB[: NEW.index[100]])
    assert "overdue" not in "".join(estimates.reason[:120]) and estimates.reason[150:].str.contains("overdue").all()


def test_state_is_bounded_and_the_horizon_does_not_depend_on_blocks(monkeypatch):
    monkeypatch.setattr("lablag.engine.core.HORIZON_STEPS", 300)
    process, lab, _ = linear_plant(steps=9000)
    sensor = fit_until(CUT, process, lab)
    lab = lab.assign(reported=lab.index + HOUR)
    in_time, too_old = (
        lab.iloc[[row]].assign(y=lab.y.iloc[row] + 0.1, reported=lab.index[row] + steps * pd.Timedelta("10min"))
        for row, steps in ((900, 299), (1000, 302))
    )
    events = pd.concat([lab, in_time, too_old])
    at_once = sensor.predict(process.iloc[CUT:], events)
    assert_same_estimates(at_once, sensor.predict(process.iloc[CUT:], pd.concat([lab, in_time])))
    assert not at_once.equals(sensor.predict(process.iloc[CUT:], lab))

    parts, sizes = [], []
    for start in range(CUT, len(process), 540):
        block = process.iloc[start : start + 540]
        parts.append(sensor.update(block, events[events.reported <= block.index[-1]]))
        (encoder := Encoder()).content(sensor.fitted.engine)
        sizes.append(sum(array.nbytes for array in encoder.arrays.values()))
    assert_same_estimates(at_once, pd.concat(parts))
    assert len(set(sizes[-8:])) == 1


def test_a_flat_start_does_not_blow_up_the_interval():
    lab = LAB.copy()
    lab.iloc[:70] = 10.0
    estimates = fit_until(CUT, PROCESS, lab).predict(NEW.iloc[:10])
    assert (estimates.upper - estimates.lower).max() < 15 * TRUTH.std()  # wide, since the folds knew nothing


def test_an_older_file_does_not_undo_a_correction(sensor):
    sensor, sample = copy.deepcopy(sensor), LAB.index[160]
    sensor.update(NEW.iloc[:100], LAB)
    sensor.update(lab=(LAB.loc[[sample]] + 0.2).assign(reported=sample + 2 * HOUR))
    assert_same_estimates(sensor.predict(NEW.iloc[100:200], LAB), sensor.predict(NEW.iloc[100:200]))
