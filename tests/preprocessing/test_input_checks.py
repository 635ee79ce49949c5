import numpy as np
import pandas as pd
import pytest

from helpers import fit_until, linear_plant, rmse

CUT = 900
FAULT = slice(60, 200)


@pytest.fixture(scope="module")
def plant():
    process, lab, truth = linear_plant()
    rows = np.arange(len(process))
    process["setpoint"] = np.minimum(rows // 130, 5) % 3 * 2.0 + 40
    process["valve"] = np.where(rows < CUT, (process["c"] - 0.5).clip(0), 0)
    process["hourly"] = process["c"].shift(7).where(rows % 6 == 0)
    process["grade"] = np.where(rows // 90 % 2, "light", "heavy")
    return fit_until(CUT, process, lab), process.iloc[CUT:], lab, truth


def spoiled(plant, tag, value, rows=FAULT):
    sensor, new, lab, _ = plant
    new = new.copy()
    new.loc[new.index[rows], tag] = value
    return sensor.predict(new, lab)


def test_resting_and_slow_tags_are_no_fault(plant):
    sensor, new, lab, _ = plant
    estimates = sensor.predict(new, lab)
    assert not estimates.reason.str.contains("frozen|stale|missing|spiking").any()
    assert (estimates.status == "good").mean() > 0.9


@pytest.mark.parametrize(
    ("value", "fault", "within"), [(np.nan, "missing", 0), (50.1, "frozen", 13), (-4321, "out of range", 0)]
)
def test_a_failed_tag_is_named_and_its_twin_stands_in(plant, value, fault, within):
    sensor, new, lab, truth = plant
    estimates, healthy = spoiled(plant, "a", value), sensor.predict(new, lab)
    during = estimates[FAULT][within:]
    assert during.reason.str.contains(f"{fault}: a").all() and (during.status == "uncertain").all()
    assert not estimates.reason[FAULT.stop :].str.contains(fault).any()
    # The twin's noise is 0.2 and the gain 2, against 1.8 for the part of y that `a` causes.
    assert rmse(during.estimate[10:], truth) < 0.6
    assert (during.upper - during.lower).mean() > 1.5 * (healthy.upper - healthy.lower).mean()


def test_a_spike_is_ignored_but_a_step_is_believed(plant):
    sensor, new, lab, _ = plant
    healthy, level = sensor.predict(new, lab), new["b"].iloc[60] + 5.5
    spike, step = (
        spoiled(plant, "b", level, slice(60, 61)),
        spoiled(plant, "b", level + np.arange(3) / 10, slice(60, 63)),
    )
    assert spike.reason.iloc[60] == "spiking: b" and spike.reason.iloc[61] == ""
    assert (spike.estimate - healthy.estimate).abs().max() < 1
    assert (step.estimate - healthy.estimate).iloc[61] < -3


def test_a_held_reading_goes_stale(plant):
    reasons = spoiled(plant, "hourly", np.nan).reason
    assert not reasons[:70].str.contains("stale").any() and reasons[80:200].str.contains("stale: hourly").all()


def test_an_unknown_category_and_an_unseen_region_are_listed(plant):
    assert spoiled(plant, "grade", "special").reason[FAULT].str.contains("new level: grade").all()
    reasons = spoiled(plant, "c", plant[1]["c"].to_numpy()[FAULT] + np.arange(140).clip(max=12)).reason
    is_listed = reasons[FAULT].str.contains("outside the training region: c")
    assert is_listed[:20].any() and not is_listed[-20:].any()  # results have confirmed the sensor there


def test_losing_most_tags_is_bad(plant):
    estimates = spoiled(plant, ["a", "twin", "b", "c", "valve"], np.nan)[FAULT]
    assert (estimates.status == "bad").all() and estimates.estimate.notna().all()


def test_steps_after_a_shutdown_are_warming_up(plant):
    sensor, new, lab, _ = plant
    reasons = sensor.predict(new.drop(new.index[FAULT]), lab).reason
    assert "warming up" in reasons.iloc[60] and "warming up" not in reasons.iloc[59] + reasons.iloc[70]


def test_limits_can_be_set():
    process, lab, _ = linear_plant(steps=700)
    sensor = fit_until(600, process, lab, stale_after={"a": "1h"}, frozen_after={"b": "30min"})
    new = process.iloc[600:].assign(a=np.nan, b=process["b"].iloc[599])
    assert sensor.predict(new, lab).reason[:7].tolist() == ["", ""] + ["frozen: b"] * 4 + ["stale: a; frozen: b"]


@pytest.mark.parametrize(("code", "fault"), [(-9999, "missing"), (-4321, "out of range")])
def test_a_missing_code_in_training_is_not_fitted(code, fault):
    process, lab, truth = linear_plant()
    process.loc[np.random.default_rng(0).random(len(process)) < 0.04, "b"] = code
    sensor = fit_until(CUT, process, lab)
    assert sensor.summary()["faults"]["b"][fault] == (process["b"][:CUT] == code).sum()
    assert rmse(sensor.predict(process.iloc[CUT:], lab).estimate, truth) < 0.25


def test_a_tick_closes_periods_and_the_status_turns_bad():
    process, lab, _ = linear_plant(steps=700)
    sensor = fit_until(700, process, lab, period="20min")
    silent = sensor.update(until=process.index[-1] + pd.Timedelta("3h"))
    assert len(silent) == 9 and silent.status.tolist()[1:] == ["bad"] * 8


@pytest.mark.parametrize(("tags", "status"), [(["a"], "uncertain"), (["a", "b"], "bad")])
def test_a_dropout_or_shutdown_in_training_is_neither_fitted_nor_taken_for_normal(tags, status):
    process, lab, truth = linear_plant()
    process = process[["a", "b", "c"]].copy()
    process.loc[process.index[np.r_[300:330, 1000:1030]], tags] = np.random.default_rng(0).random((60, len(tags)))
    estimates = fit_until(CUT, process, lab).predict(process.iloc[CUT:], lab)
    assert rmse(estimates.estimate[:100], truth) < 0.3
    assert (estimates.status[100:130] == status).all()


def test_a_gap_is_a_gap_with_a_period_too():
    process, lab, _ = linear_plant()
    process = process.drop(process.index[np.r_[300:400, 1000:1050]])
    plain, gathered = (fit_until(800, process, lab, period=period) for period in (None, "10min"))
    assert len(gathered.fitted.backtests[0].results.sampled) == len(plain.fitted.backtests[0].results.sampled)
    assert "warming up" in gathered.predict(process.iloc[800:], lab).reason[process.index[900]]
