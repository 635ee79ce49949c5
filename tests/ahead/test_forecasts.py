"""Forecasts: what they gain, and that they keep the engine's rules of time."""

import copy
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, assert_same_estimates, assert_same_state, autoregressive, fit_until, linear_plant, rmse
from lablag import InputError, SoftSensor
from lablag.engine import core
from lablag.plants import simulate_column, simulate_dryer

CUT, AHEAD = 900, pd.Timedelta("30min")
FORECASTS = ["forecast", "forecast_lower", "forecast_upper"]


def plant():
    """With y = 10 + 2 a(t - 3 steps), and after the cut a dead meter, a mistyped result and a gap."""
    process, _, _ = linear_plant(steps=1300)
    truth = (10 + 2 * (process.a - 50).shift(3).bfill()).rename("y")
    lab = (truth + 0.05 * np.random.default_rng(1).normal(size=len(truth))).iloc[3::6].to_frame()
    process.loc[process.index[1150:1170], "b"] = np.nan
    lab.iloc[200] *= 10
    return process.drop(process.index[[960, 961, *range(1240, 1260)]]), lab, truth


PROCESS, LAB, TRUTH = plant()
NEW = PROCESS[CUT:]
ANALYZER = (TRUTH.shift(2) + 0.5 + 0.02 * np.random.default_rng(2).normal(size=len(TRUTH))).iloc[::2]
VARIANTS = {
    "lasso": {},
    "blend": {"method": "auto"},
    "composite": {"sample_window": "40min", "period": "10min"},
    "analyzer": {"analyzer": "AI"},
}


def tables(variant):
    return PROCESS.assign(AI=ANALYZER.reindex(PROCESS.index, method="ffill")) if variant == "analyzer" else PROCESS


@cache
def fitted(variant="lasso", ahead=AHEAD):
    return fit_until(CUT, tables(variant), LAB, ahead=ahead, **VARIANTS[variant])


@pytest.fixture
def sensor():
    return copy.deepcopy(fitted())


def test_within_the_dead_time_the_future_is_known(sensor):
    table = sensor.predict(NEW[:240], LAB).shift(freq=AHEAD)
    assert list(table.columns[-3:]) == FORECASTS
    assert rmse(table.forecast, TRUTH) < 0.2 * rmse(table.estimate, TRUTH)
    found = sensor.summary()["targets"]["y"]["forecast"]
    assert found["ahead_s"] == 1800 and found["outcome"] == "better" and 0.8 < found["coverage"] <= 1
    assert list(found["scores"]) == ["forecast", "present_estimate", "last_result", "running_mean"]


def test_beyond_it_the_forecast_is_nearly_the_best_possible_and_its_interval_holds():
    """The best forecast of an autoregression is the share of itself that it keeps."""
    random, kept = np.random.default_rng(0), 0.8**6
    times = pd.date_range("2025", periods=6000, freq="10min")
    process = pd.DataFrame(autoregressive(random, 6000, 2, 0.8), times, ["a", "b"])
    lab = (process.a + 0.05 * random.normal(size=6000)).iloc[::6].to_frame("y")
    table = fit_until(3000, process, lab, ahead="1h").predict(process[3000:], lab).shift(freq=HOUR)[: times[-1]]
    best = rmse(kept * process.a.shift(6)[table.index], process.a)
    assert best < rmse(table.forecast, process.a) < 1.05 * best < 0.9 * rmse(table.estimate, process.a)
    assert process.a[table.index].between(table.forecast_lower, table.forecast_upper).mean() == pytest.approx(
        0.9, abs=0.04
    )


def test_a_random_walk_cannot_be_forecast_and_the_verdict_says_so():
    random, times = np.random.default_rng(0), pd.date_range("2025", periods=2400, freq="10min")
    process = pd.DataFrame(random.normal(size=(2400, 2)).cumsum(axis=0), times, ["a", "b"])
    lab = (process.a + 0.05 * random.normal(size=2400)).iloc[::6].to_frame("y")
    found = fit_until(2400, process, lab, ahead="1h").summary()["targets"]["y"]["forecast"]
    assert found["against"]["present_estimate"]["ratio"] == pytest.approx(1, abs=0.04)
    assert "beat holding the present estimate" in found["verdict"] and found["outcome"] != "better"


def test_the_backtest_scores_what_was_given_a_horizon_before_each_sample(sensor):
    earlier, found = sensor.predict(PROCESS[:CUT]).shift(freq=AHEAD), sensor.summary()["targets"]["y"]["forecast"]
    results = LAB.y[LAB.index + HOUR <= PROCESS.index[CUT - 1]]
    given = earlier.reindex(results.index).dropna(subset="forecast")
    held = results.shift(2)  # the newest result that is 90 minutes old
    for row, run in {"forecast": given.forecast, "present_estimate": given.estimate, "last_result": held}.items():
        assert found["scores"][row]["rmse"] == pytest.approx(rmse(run[given.index], results))


@pytest.mark.parametrize("variant", ["blend", pytest.param("analyzer", marks=pytest.mark.slow)])
def test_looking_ahead_changes_no_estimate(variant):
    plain = fitted(variant, None).predict(tables(variant), LAB)
    assert_same_estimates(fitted(variant).predict(tables(variant), LAB).drop(columns=FORECASTS), plain)
    assert fitted(variant, None).summary()["targets"]["y"]["forecast"] is None


@pytest.mark.parametrize("variant", VARIANTS)
def test_changing_the_future_changes_no_forecast(variant):
    process, lab, now = tables(variant).copy(), LAB.copy(), NEW.index[59]  # just before two rows are missing
    before = fitted(variant).predict(process, lab)
    process[process.index > now] += 3
    lab[lab.index + HOUR > now] -= 5
    assert_same_estimates(before[:now], fitted(variant).predict(process, lab)[:now])


def test_changing_the_end_of_training_changes_no_earlier_forecast(sensor):
    process, now = PROCESS.copy(), PROCESS.index[CUT - 60]
    process.loc[process.index > now, ["a", "b"]] *= 1.5
    before = sensor.predict(PROCESS[:now])
    assert before.forecast.notna().sum() > 100
    assert_same_estimates(before, fit_until(CUT, process, LAB, ahead=AHEAD).predict(PROCESS[:now]))


@pytest.mark.parametrize("variant", VARIANTS)
def test_row_by_row_with_a_restart_equals_all_at_once(variant, tmp_path):
    sensor, new = copy.deepcopy(fitted(variant)), tables(variant)[CUT:]
    at_once, parts = sensor.predict(new, LAB), [sensor.update(new[:50], LAB)]
    parts += [sensor.update(new[row : row + 1]) for row in range(50, 90)]
    sensor.save(tmp_path / "y.lablag")
    parts.append(lablag.load(tmp_path / "y.lablag").update(new[90:]))
    assert_same_estimates(at_once, pd.concat(parts), 1e-6)


@pytest.mark.parametrize("variant", ["lasso", "blend"])
@pytest.mark.parametrize("factor", [1.05, 10])
def test_a_correction_leaves_the_forecaster_as_the_right_result_would_have(variant, factor):
    right, mended_at = LAB.assign(reported=LAB.index + HOUR), LAB.index[170] + 9 * HOUR
    wrong, mended, sound = right.copy(), copy.deepcopy(fitted(variant)), copy.deepcopy(fitted(variant))
    wrong.iloc[170, 0] *= factor
    with_error = mended.update(NEW, pd.concat([wrong, right.iloc[[170]].assign(reported=mended_at)]))
    without = sound.update(NEW, right)
    assert not np.allclose(with_error.forecast, without.forecast, rtol=0, atol=1e-7)
    assert_same_estimates(with_error[mended_at:], without[mended_at:])
    assert_same_state(mended.fitted.engine.forecasters, sound.fitted.engine.forecasters)


def test_a_withdrawn_result_might_never_have_come(sensor):
    sample, withdrawn = LAB.index[170], copy.deepcopy(sensor)
    withdrawn.update(NEW[:160], LAB)
    withdrawn.withdraw(sample)
    sensor.update(NEW[:160], LAB.drop(sample))
    assert_same_estimates(withdrawn.update(NEW[160:]), sensor.update(NEW[160:]))


def test_a_result_of_the_fit_can_be_withdrawn_and_a_reset_forgets_all_since(sensor):
    untold = copy.deepcopy(sensor)
    sensor.withdraw(LAB.index[140])
    sensor.update(NEW[:100], LAB)
    assert len(sensor.fitted.engine.forecasters[0].record) == len(sensor.fitted.engine.estimators[0].feedback)
    untold.update(NEW[:100])
    for one in (sensor, untold):
        one.fitted.reset_feedback()
    later = LAB[NEW.index[100] :]
    assert_same_estimates(sensor.update(NEW[100:], later), untold.update(NEW[100:], later))


def test_the_interval_covers_a_shift_until_it_is_confirmed_and_then_the_forecast_follows(sensor):
    shifted = LAB + 30 * (LAB.index > NEW.index[20])[:, None]
    waiting = sensor.update(NEW[:38], shifted).iloc[-1]
    assert "unconfirmed shift" in waiting.reason and waiting.forecast_upper > waiting.forecast + 29
    sensor.confirm_shift()
    assert rmse(sensor.update(NEW[38:42]).forecast.shift(freq=AHEAD), TRUTH + 30) < 0.5


def test_a_dead_meter_widens_the_interval(sensor):
    sound, dead = (sensor.predict(table, LAB) for table in (NEW[:100], NEW[:100].assign(a=np.nan, twin=np.nan)))
    assert (dead.forecast_upper - dead.forecast_lower).iloc[5] > 2 * (sound.forecast_upper - sound.forecast_lower).max()


def test_forgetting_the_distant_past_changes_no_forecast(monkeypatch):
    process, lab, _ = linear_plant(steps=3600)
    whole = fit_until(600, process, lab, ahead="3h").predict(process[600:], lab)
    monkeypatch.setattr(core, "HORIZON_STEPS", 10)
    sensor = fit_until(600, process, lab, ahead="3h")
    blocks = (process[start : start + 70] for start in range(600, 3600, 70))
    parts = [sensor.update(block, lab[: block.index[-1]][-30:]) for block in blocks]
    engine = sensor.fitted.engine
    assert len(engine.history) < 400 and len(engine.forecasters[0].record) < 350
    assert_same_estimates(pd.concat(parts), whole, 1e-6)


def test_each_of_several_targets_is_forecast_within_its_limits():
    lab = LAB.assign(z=PROCESS.b.shift(4))
    sensor = SoftSensor(["y", "z"], "1h", "lasso", folds=1, ahead=AHEAD, limits={"y": (9, None)}, keep_when="c < 2")
    table = sensor.fit(PROCESS[:CUT], lab[:140]).predict(NEW, lab)
    assert table.forecast.isna().equals(table.reason.str.startswith("condition not met"))
    assert table[table.target == "y"].forecast_lower.min() == 9
    assert all(one["forecast"]["outcome"] == "better" for one in sensor.summary()["targets"].values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ahead": "0s"}, "ahead"),
        ({"ahead": "-1h"}, "between zero and ten years"),
        ({"ahead": "1"}, "has no unit"),
        ({"ahead": "5min"}, "less than one step, which is 10 min"),
        ({"ahead": "2d"}, "too far to test on 6.24 d of readings"),
        ({"ahead": "1h", "grades": ["low", "high"]}, "a graded target cannot be forecast"),
    ],
)
def test_a_forecast_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_until(CUT, PROCESS, LAB, **options)


def test_a_flowsheet_is_refused(tmp_path):
    (tmp_path / "dryer.toml").write_text(simulate_dryer(days=2).flowsheet, encoding="utf-8")
    with pytest.raises(InputError, match="Leave out --ahead"):
        SoftSensor(flowsheet=tmp_path / "dryer.toml", ahead="1h")


def test_the_commands_and_the_report_show_it(run):
    PROCESS[:CUT].to_csv("old.csv"), NEW.to_csv("new.csv"), LAB.to_csv("lab.csv")
    Path("y.toml").write_text('target = "y"\nlab_delay = "1h"\nmethod = "lasso"\nfolds = 1\nahead = "30min"')
    fit = "fit", "old.csv", "--lab", "lab.csv", "--settings", "y.toml", "-o", "y.lablag"
    printed = run(*fit).out
    assert "The forecast 30 min ahead beats every baseline." in printed and "Present estimate, held" in printed
    assert "Forecasts, 30 min ahead" in Path("y.html").read_text(encoding="utf-8")
    assert json.loads(run(*fit, "--ahead", "1h", "--json").out)["targets"]["y"]["forecast"]["ahead_s"] == 3600
    assert run("predict", "y.lablag", "new.csv", "--lab", "lab.csv").out.splitlines()[0].endswith(",".join(FORECASTS))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [21, 22])
def test_on_the_column_an_hours_forecast_beats_holding(seed):
    column = simulate_column(60, seed)
    found = SoftSensor("C4", "2h", ahead="1h").fit(column.process, column.lab).summary()["targets"]["C4"]["forecast"]
    assert found["outcome"] == "better" and 0.84 < found["coverage"] < 0.96
