"""Grades and campaigns, and settings that are learned again in service."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, fit_until, linear_plant, rmse
from lablag.report import render_report

EFFECTS = {"A": 0.0, "B": 1.0, "new": 4.0, "newer": -3.0}


def campaigns():
    process, lab, truth = linear_plant(steps=2400)
    order = [*"ABABABABABAB", "new", "A", "newer", "B", "new", "A", "newer", "B", "new", "newer", "A", "B"]
    process["grade"] = np.repeat(order, 100)
    effect = process["grade"].map(EFFECTS).astype(float)
    return process, lab.add(effect[lab.index], axis=0), truth + effect


@pytest.fixture(scope="module", params=["lasso", pytest.param("auto", marks=pytest.mark.slow)])
def graded(request):
    process, lab, _ = campaigns()
    return fit_until(1200, process, lab, method=request.param)


def test_a_category_is_among_the_gains_with_each_levels_effect_and_errors(graded):
    found = graded.summary()["targets"]["y"]
    levels, gains = found["levels"]["grade"], {one["tag"]: one["gain"] for one in found["responses"]}
    assert gains["grade"] == pytest.approx(1, abs=0.1) == levels["B"]["effect"] - levels["A"]["effect"]
    assert sum(one["results"] for one in levels.values()) == found["results_scored"]
    squares = sum(one["results"] * one["rmse"] ** 2 for one in levels.values()) / found["results_scored"]
    assert squares**0.5 == pytest.approx(found["scores"]["sensor"]["rmse"])
    assert b"at each level of grade" in render_report(graded)


def test_a_new_level_is_uncertain_at_first_and_known_in_its_next_campaign(graded):
    process, lab, truth = campaigns()
    estimates = graded.predict(process.iloc[1200:], lab)
    assert (estimates.status.iloc[1:9] == "uncertain").all() and "new level: grade" in estimates.reason.iloc[1]
    assert not estimates.reason.str.contains("distrusted").any()
    settled = estimates.iloc[400:][np.arange(800) % 100 > 2]
    assert rmse(settled.estimate, truth) < 0.15 and (settled.status == "good").mean() > 0.9


def test_new_levels_outlast_restarts_and_a_wrong_first_result_that_is_corrected(graded, tmp_path):
    process, lab, _ = campaigns()
    lab["reported"] = lab.index + pd.Timedelta("1h")
    told = pd.concat(
        [lab.assign(y=lab.y + 2 * (np.arange(len(lab)) == 200)), lab.iloc[[200]].assign(reported=process.index[1230])]
    )
    at_once, parts = graded.predict(process.iloc[1200:1700], told), []
    graded.save(tmp_path / "s.lablag")
    for start, stop in pairwise([1200, 1201, 1215, 1299, 1301, 1450, 1700]):
        sensor = lablag.load(tmp_path / "s.lablag")
        parts.append(sensor.update(process.iloc[start:stop], told))
        sensor.save(tmp_path / "s.lablag")
    assert_same_estimates(at_once, pd.concat(parts), 1e-6)
    assert_same_estimates(at_once.iloc[30:], graded.predict(process.iloc[1200:1700], lab).iloc[30:], 1e-6)


def test_relearning_helps_a_sensor_that_was_fitted_on_few_results():
    process, lab, truth = linear_plant(steps=1500, noise=0.02)
    noisy = lab + 0.5 * np.random.default_rng(0).normal(size=(len(lab), 1)) * (np.arange(len(lab)) < 25)[:, None]
    process = process.join(
        pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 10)), process.index).add_prefix("n")
    )
    relearned, fixed = (
        rmse(
            fit_until(160, process, noisy, method="gp", relearn=flag).predict(process.iloc[160:], noisy).estimate[500:],
            truth,
        )
        for flag in (True, False)
    )
    assert relearned < 0.85 * fixed


def test_relearning_takes_effect_at_fixed_counts_however_the_sensor_is_run(tmp_path):
    process, lab, _ = linear_plant(steps=500)
    sensor, fixed = (fit_until(190, process, lab, method="gp", relearn=flag) for flag in (True, False))
    at_once = sensor.predict(process.iloc[190:], lab)
    differs = (at_once.estimate - fixed.predict(process.iloc[190:], lab).estimate).abs() > 1e-9
    known = int((lab.index + pd.Timedelta("1h") <= process.index[189]).sum())
    assert differs.idxmax() == lab.index[known + 16 + 4 - 1] + pd.Timedelta("1h")
    parts = []
    for start in range(190, 500, 5):  # so that the work is done in the background, or lost in a restart
        parts.append(sensor.update(process.iloc[start : start + 5], lab))
        if start % 100 == 0:
            sensor.save(tmp_path / "s.lablag")
            sensor = lablag.load(tmp_path / "s.lablag")
    assert_same_estimates(at_once, pd.concat(parts), 1e-7)
    sensor.fitted.reset_feedback()
    assert not sensor.fitted.engine.estimators[0].relearners[0].generations
