"""Results far beyond all that the plant has done are not good until they are confirmed."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, assert_same_estimates, fit_until, linear_plant

CUT, FIRST = 900, 160  # the row at which training ends, and the first result that is changed
PROCESS, LAB, TRUTH = linear_plant(steps=1400)
LATER = PROCESS.iloc[CUT:]


@cache
def fitted(method):
    return fit_until(CUT, PROCESS, LAB, method=method)


def changed(count, factor=1.0, offset=0.0):
    lab = LAB.copy()
    lab.iloc[FIRST : FIRST + count] = lab.iloc[FIRST : FIRST + count] * factor + offset
    return lab


def reported(place):
    return LAB.index[FIRST + place] + HOUR


@pytest.mark.parametrize("method", ["auto", "lasso"])
@pytest.mark.parametrize(("count", "factor", "offset"), [(2, 10, 0), (3, 10, 0), (2, 1, -40), (3, 1, 30)])
def test_wrong_results_in_a_row_never_give_a_good_estimate_far_from_the_truth(method, count, factor, offset):
    estimates = fitted(method).predict(LATER, changed(count, factor, offset))
    good = estimates[estimates.status == "good"]
    assert (good.estimate - TRUTH[good.index]).abs().max() < 2 * TRUTH.std()
    assert not (estimates.status[reported(0) : reported(count - 1)] == "good").any()


def test_a_lasting_shift_is_good_from_its_fourth_result():
    estimates = fitted("auto").predict(LATER, changed(1000, offset=30))
    assert estimates.reason[reported(2)] == "unconfirmed shift in the lab results"
    after = estimates[reported(3) :]
    assert (after.status == "good").all() and (after.estimate - TRUTH[after.index] - 30).abs().max() < 1


def test_correcting_the_results_ends_the_doubt():
    typed = changed(2, 10).assign(reported=LAB.index + HOUR)
    mended = LAB.iloc[FIRST : FIRST + 2].assign(reported=reported(1) + HOUR / 2)
    estimates = fitted("auto").predict(LATER, pd.concat([typed, mended]))
    assert (estimates.status[reported(1) + HOUR / 2 :] == "good").all()


def test_an_operator_confirms_a_shift_and_a_saved_sensor_remembers_it(tmp_path):
    lab, path = changed(1000, offset=30), tmp_path / "y.lablag"
    fitted("auto").save(path)
    sensor = lablag.load(path)
    with pytest.raises(lablag.InputError, match="No shift"):
        sensor.confirm_shift()
    assert sensor.update(LATER[: reported(1)], lab).status.iloc[-1] == "uncertain"
    sensor.confirm_shift()
    sensor.save(path)
    assert (lablag.load(path).predict(LATER[reported(1) :].iloc[1:], lab).status == "good").all()


def test_the_doubt_is_the_same_row_by_row():
    lab, sensor = changed(2, 10), fit_until(CUT, PROCESS, LAB)
    whole = sensor.predict(LATER.iloc[:120], lab)
    assert_same_estimates(pd.concat([sensor.update(LATER.iloc[[row]], lab) for row in range(120)]), whole)


def test_two_typos_at_the_end_of_training_are_doubted_too():
    lab = LAB.copy()
    lab.iloc[147:149] *= 10
    estimates = fit_until(CUT, PROCESS, lab, method="auto").predict(LATER, lab)
    good = estimates[estimates.status == "good"]
    assert (good.estimate - TRUTH[good.index]).abs().to_numpy().max(initial=0) < 2 * TRUTH.std()


def test_an_estimate_that_is_no_number_is_bad():
    sensor = fit_until(CUT, PROCESS, LAB)
    sensor.fitted.engine.estimators[0].members[0].predictor.coefficients[0] = np.nan
    estimates = sensor.predict(LATER.iloc[:3])
    assert estimates.estimate.isna().all() and (estimates.status == "bad").all()


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_wrong_results_move_no_estimate_and_the_interval_covers_them_meanwhile(method):
    lab = changed(3, offset=30)
    wrong, spared = (fitted(method).predict(LATER, one) for one in (lab, lab.drop(lab.index[FIRST : FIRST + 3])))
    assert (wrong.estimate - spared.estimate).abs().max() < 0.02 * TRUTH.std()
    held = wrong[reported(0) : reported(2)]
    assert ((held.lower < held.estimate) & (held.upper > TRUTH[held.index] + 29.5)).all()


@pytest.mark.parametrize("options", [{"method": "pls"}, {"method": "lasso", "lab_inputs": True}])
def test_a_fixed_model_follows_the_whole_of_a_shift_and_its_end(options):
    estimates = fit_until(CUT, PROCESS, LAB, **options).predict(LATER, changed(20, offset=30))
    errors = estimates.estimate - TRUTH[estimates.index]
    assert (errors[reported(3) : reported(20)] - 30).abs().max() < 1 and errors[reported(21) :].abs().max() < 1


def test_a_mistyped_result_does_not_set_the_size_of_a_shift():
    lab = changed(1000, offset=30)
    lab.iloc[FIRST + 3] *= 10
    estimates = fitted("lasso").predict(LATER, lab)
    errors = (estimates.estimate - TRUTH[estimates.index] - 30)[reported(0) :]
    assert errors[estimates.status == "good"].abs().max() < 1 and errors[reported(5) :].abs().max() < 1


def test_an_earlier_upset_does_not_make_two_wrong_results_believable():
    lab = changed(10, offset=30)
    lab.iloc[FIRST + 40 : FIRST + 42] += 28
    estimates = fitted("lasso").predict(LATER, lab)[reported(12) :]
    assert (estimates.estimate - TRUTH[estimates.index]).abs().max() < 1
