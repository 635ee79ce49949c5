"""An estimate is good only in states of the process that lab results have confirmed."""

import numpy as np
import pandas as pd

import lablag
from helpers import HOUR, fit_until, linear_plant

CUT = 900
PROCESS, LAB, TRUTH = linear_plant(steps=1800)


def moved(tag, gain):
    """The plant after one tag has ramped to far outside its range, and the target with it."""
    ramp = pd.Series(np.interp(range(1800), [950, 1000], [0, 7]), PROCESS.index)
    return PROCESS.assign(**{tag: PROCESS[tag] + ramp}).iloc[CUT:], LAB.add(gain * ramp[LAB.index], axis=0)


def test_a_minor_tag_outside_its_range_is_listed_and_the_estimate_stays_good():
    process, lab = moved("c", 0)
    estimates = fit_until(CUT, PROCESS, LAB, select=False).predict(process, lab[: PROCESS.index[960]])[90:115]
    assert estimates.reason.str.contains("outside the training region: c").any()
    assert (estimates.status[~estimates.reason.str.contains("overdue")] == "good").all()


def test_a_key_tag_outside_its_range_is_uncertain_until_results_confirm_the_sensor_there():
    process, lab = moved("b", -1)
    sensor = fit_until(CUT, PROCESS, LAB, select=False)
    unchecked = sensor.predict(process, lab[: PROCESS.index[950]])[100:]
    assert unchecked.reason.str.contains("outside the training region: b").mean() > 0.9
    assert (sensor.predict(process, lab)[400:].status == "good").mean() > 0.9


def test_mid_batch_is_not_good_after_a_fit_on_end_of_batch_results():
    random, times = np.random.default_rng(0), pd.date_range("2025-01-01", periods=60 * 50, freq="1h")
    age, vigour = np.tile(np.arange(50) / 49, 60), random.normal(1, 0.05, 60).repeat(50)
    process = pd.DataFrame({"gas": 40 * age * vigour, "base": 9 * age**2 * vigour, "heat": 30 + 5 * age}, times)
    process += 0.05 * random.normal(size=process.shape)
    lab = pd.Series(20 * age**2 * vigour, times, name="titre")[age == 1]
    sensor = lablag.SoftSensor("titre", HOUR, "lasso", folds=1).fit(process[:2500], lab[:49])
    is_good, later = (sensor.predict(process[2500:], lab).status == "good").to_numpy(), age[2500:]
    assert not is_good[(later > 0.1) & (later < 0.7)].any() and is_good[later == 1].mean() > 0.7


def test_a_negative_estimate_of_a_target_that_never_was_is_not_good():
    lab = LAB - LAB.y[: PROCESS.index[CUT]].min() + 0.1
    process = PROCESS.assign(a=PROCESS.a - 3 * (np.arange(1800) > CUT)).iloc[CUT:]
    estimates = fit_until(CUT, PROCESS, lab).predict(process, lab[: PROCESS.index[CUT]])
    negative = estimates[estimates.estimate < 0]
    assert len(negative) and negative.reason.str.contains("estimate far from any lab result").all()
