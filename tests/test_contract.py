"""What every method in the table promises. A new line inherits these tests, alone or in its blend."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, NUMBERS, assert_same_estimates, assert_same_state, fit_until, linear_plant, rmse, slow_if
from lablag.models.registry import LAB_METHODS, METHODS
from lablag.sensor.explaining.explanation import FEEDBACK

CUT = 420


def eventful_plant():
    """With a category, irregular stamps, a gap, failing tags and a mistyped result after the cut."""
    process, lab, truth = linear_plant(steps=640)
    process["grade"] = np.where(np.arange(len(process)) // 37 % 2, "light", "heavy")
    process.loc[process.index[450:470], "twin"] = np.nan
    process.loc[process.index[480:510], "c"] = process["c"].iloc[480]
    process.loc[process.index[520], "b"] += 12
    lab.iloc[88] *= 10
    return process.drop(process.index[[100, 101, 433, 434, 460, *range(560, 580)]]), lab, truth


PROCESS, LAB, TRUTH = eventful_plant()
NEW = PROCESS.iloc[CUT:]
SPREAD = TRUTH.std()
CASES = [(name, None) for name in LAB_METHODS] + [
    (name, True) for name, method in METHODS.items() if method.lab_inputs is None and not method.members
]
# CI has every method, and earlier lab results as inputs to one linear model, one of trees and one mixture.
SLOW_CASES = [(name, True) for name in ("lasso", "forest", "ssci-xgboost", "vsl-stgcn", "vmstmr")]


def fit(case, process=PROCESS, **options):
    method, lab_inputs = case
    return fit_until(CUT, process, LAB, method=method, model=METHODS[method].tiny, lab_inputs=lab_inputs, **options)


@cache
def fitted(case):
    return fit(case)


@pytest.fixture(
    params=[slow_if(case in SLOW_CASES, case) for case in CASES], ids=lambda case: case[0] + "+lab" * bool(case[1])
)
def case(request):
    return request.param


@pytest.fixture
def sensor(case):
    return copy.deepcopy(fitted(case))


def test_it_learns_the_plant(sensor):
    estimates = sensor.predict(NEW, LAB)
    assert np.isfinite(estimates[NUMBERS]).all(axis=None)
    assert (estimates.lower < estimates.estimate).all() and (estimates.estimate < estimates.upper).all()
    assert rmse(estimates.estimate, TRUTH) < 0.6 * SPREAD


@pytest.mark.parametrize("row", [17, 112])
def test_changing_the_future_changes_no_past_estimate(sensor, row):
    now = NEW.index[row]
    process, lab = NEW.copy(), LAB.copy()
    process.loc[process.index > now, ["a", "b", "c"]] += 3
    lab[lab.index + HOUR > now] -= 5
    before, after = sensor.predict(NEW, LAB), sensor.predict(process, lab)
    assert_same_estimates(before[:now], after[:now])
    assert not np.allclose(before.estimate, after.estimate)


def test_changing_the_end_of_training_changes_no_earlier_backtest_estimate(case, sensor):
    now = PROCESS.index[CUT - 60]
    process = PROCESS.copy()
    process.loc[process.index > now, ["a", "b"]] *= 1.5
    before, after = sensor.predict(PROCESS[:now]), fit(case, process).predict(PROCESS[:now])
    assert before.estimate.notna().sum() > 100
    assert_same_estimates(before, after)


def test_row_by_row_equals_all_at_once(sensor):
    at_once = sensor.predict(NEW, LAB)
    reported, parts = LAB.index + HOUR, []
    for earlier, now in zip(PROCESS.index[CUT - 1 :], NEW.index, strict=False):
        arrived = LAB[(reported > earlier) & (reported <= now)]
        parts.append(sensor.update(NEW[now:now], arrived if len(arrived) else None))
    assert_same_estimates(at_once, pd.concat(parts), 1e-6 * SPREAD)


def test_saving_and_loading_in_mid_stream_changes_nothing(sensor, tmp_path):
    whole = sensor.predict(NEW, LAB)
    first = sensor.update(NEW.iloc[:75], LAB)  # in the middle of a frozen tag, with results still in the lab
    sensor.save(tmp_path / "y.lablag")
    assert_same_estimates(whole, pd.concat([first, lablag.load(tmp_path / "y.lablag").update(NEW.iloc[75:])]))


def test_files_may_repeat_the_training_period(sensor):
    unreported = LAB[LAB.index + HOUR > PROCESS.index[CUT - 1]]
    assert_same_estimates(sensor.predict(PROCESS, LAB).iloc[CUT:], sensor.predict(NEW, unreported))


@pytest.mark.parametrize("factor", [1.05, 10])
def test_a_corrected_result_leaves_the_state_that_the_right_one_would_have(sensor, factor):
    right = LAB.assign(reported=LAB.index + HOUR)
    wrong, mended_at = right.copy(), LAB.index[76] + 5 * HOUR
    wrong.iloc[76, 0] *= factor
    mended = copy.deepcopy(sensor)
    with_error = mended.update(NEW, pd.concat([wrong, right.iloc[[76]].assign(reported=mended_at)]))
    never_mended, without = sensor.predict(NEW, wrong), sensor.update(NEW, right)
    earlier = with_error.index < mended_at
    assert_same_estimates(with_error[earlier], never_mended[earlier])
    assert_same_estimates(with_error[~earlier], without[~earlier])
    assert not np.allclose(with_error.estimate, without.estimate, rtol=0, atol=1e-7)
    mended.fitted.engine.estimators[0].inbox.heard = sensor.fitted.engine.estimators[0].inbox.heard  # what it was told
    mended.fitted.engine.estimators[0].revised_at = sensor.fitted.engine.estimators[0].revised_at  # and when
    mended.fitted.engine.estimators[0].given = sensor.fitted.engine.estimators[0].given  # and what it had said
    assert_same_state(mended.fitted.engine, sensor.fitted.engine)


def test_a_withdrawn_result_might_never_have_come(sensor):
    sample, withdrawn = LAB.index[76], copy.deepcopy(sensor)
    withdrawn.update(NEW.iloc[:70], LAB)
    withdrawn.withdraw(sample)
    sensor.update(NEW.iloc[:70], LAB.drop(sample))
    assert_same_estimates(withdrawn.update(NEW.iloc[70:], LAB), sensor.update(NEW.iloc[70:]))
    assert_same_state(withdrawn.fitted.engine.estimators[0].feedback, sensor.fitted.engine.estimators[0].feedback)


def test_the_same_seed_gives_the_same_sensor(case, sensor, tmp_path):
    sensor.save(tmp_path / "first")
    fit(case).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_scaling_a_tag_by_a_power_of_two_changes_nothing(case, sensor):
    scaled = PROCESS.assign(a=PROCESS["a"] * 2.0**20, c=PROCESS["c"] / 2.0**30)
    assert_same_estimates(sensor.predict(PROCESS, LAB), fit(case, scaled).predict(scaled, LAB), 0)


def test_an_explanation_adds_up_to_the_estimate_that_was_given(sensor):
    estimates = sensor.predict(NEW, LAB).estimate
    first, last = sensor.explanations(NEW, LAB, at=NEW.index[[40, 170]].tolist())
    moved = sensor.explanations(NEW, LAB, at=[NEW.index[170]], since=NEW.index[40])[0]
    for found, row in ((first, 40), (last, 170), (moved, 170)):
        total = found.base + sum(found.tags.values()) + sum(found.others.values())
        assert total == pytest.approx(estimates.iloc[row], abs=1e-6 * SPREAD)
    without_results = sensor.predict(NEW).estimate.iloc[170]
    assert last.others[FEEDBACK] == pytest.approx(estimates.iloc[170] - without_results, abs=1e-6 * SPREAD)
    assert moved.base == first.estimate
