"""The lab as it is: its error, its sample times, the target's scale, and its other results."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, assert_same_estimates, autoregressive, fit_until, linear_plant, rmse
from lablag import InputError, SoftSensor
from lablag.report import render_report


def test_the_sensors_own_error_is_parted_from_the_labs_and_the_true_value_gets_an_interval():
    process, lab, truth = linear_plant(steps=6000, every=2, noise=0.2)
    hidden = 0.15 * np.random.default_rng(1).normal(size=6000)
    truth, lab = truth + hidden, lab.add(pd.Series(hidden, truth.index)[lab.index], axis=0)
    sensor = fit_until(5000, process, lab, lab_error=0.2)
    found, estimates = sensor.summary()["targets"]["y"]["lab"], sensor.predict(process.iloc[5000:], lab)
    own = rmse(estimates.estimate, truth)
    assert found["own_error"] == pytest.approx(own, rel=0.15)
    assert found["room"] == pytest.approx(1 - 0.2 / np.hypot(0.2, own), abs=0.05)
    assert 0.85 < truth[estimates.index].between(estimates.true_lower, estimates.true_upper).mean() < 0.97
    assert (estimates.true_upper < estimates.upper).all() and b"own error is 0.200" in render_report(sensor)


def test_replicates_give_the_labs_error():
    process, lab, _ = linear_plant(noise=0)
    twice = pd.concat([lab, lab]) + 0.1 * np.random.default_rng(0).normal(size=(2 * len(lab), 1))
    found = fit_until(1200, process, twice).summary()["targets"]["y"]["lab"]
    assert found["error"] == pytest.approx(0.1 / 2**0.5, rel=0.12)  # that of a mean of two
    assert fit_until(1200, process, lab).summary()["targets"]["y"]["lab"]["error"] is None


@pytest.mark.slow
def test_uncertain_sample_times_are_detected_and_allowed_for():
    random, times = np.random.default_rng(0), pd.date_range("2025-01-01", periods=9000, freq="10min")
    moves = random.normal(size=9000)[(random.random(9000) < 0.02).cumsum()]
    truth = pd.Series(moves, times, name="y").ewm(alpha=0.1).mean()
    process = pd.DataFrame({"a": truth + 0.01 * random.normal(size=9000), "b": random.normal(size=9000)})
    rows = np.arange(20, 9000, 20)
    exact = (truth.iloc[rows] + 0.02 * random.normal(size=len(rows))).to_frame()
    early = exact.add(truth.to_numpy()[rows - random.integers(10, size=len(rows))] - truth.iloc[rows], axis=0)
    sensors = [
        fit_until(7000, process, lab, **more)
        for lab, more in [(exact, {}), (early, {}), (early, {"sample_time_error": "90min"})]
    ]
    best, late, allowed = (
        rmse(one.predict(process.iloc[7000:], lab).estimate, truth)
        for one, lab in zip(sensors, (exact, early, early), strict=True)
    )
    assert allowed < (best + late) / 2
    labs = [one.summary()["targets"]["y"]["lab"] for one in sensors]
    assert (
        labs[0]["suspected_sample_time_error_s"] is None and 2700 <= labs[1]["suspected_sample_time_error_s"] <= 10_800
    )
    assert labs[2]["sample_time_error_s"] == 5400 and labs[2]["timing_share"] > 0.4


@pytest.mark.parametrize(
    ("transform", "inverse"),
    [("log", lambda z: np.exp(z / 2)), (None, lambda z: np.exp(z / 2)), ("1 / y", lambda z: 1 / (z + 2))],
)
def test_a_transform_makes_a_curved_target_straight(transform, inverse):
    process, lab, truth = linear_plant(noise=0.02)
    lab, truth = inverse(lab), inverse(truth)
    options = {"target_transform": transform} if transform else {}
    sensor, plain = (fit_until(900, process, lab, **one) for one in (options, {"target_transform": "none"}))
    estimates = sensor.predict(process.iloc[900:], lab)
    assert sensor.summary()["targets"]["y"]["transform"] == (transform or "log")
    error, without = (
        (one.estimate - truth).abs().mean() for one in (estimates, plain.predict(process.iloc[900:], lab))
    )
    assert error < 0.4 * without and (estimates.lower < estimates.upper).all()
    [why] = sensor.explanations(process.iloc[900:], lab)
    assert why.base + sum(why.tags.values()) + sum(why.others.values()) == pytest.approx(estimates.estimate.iloc[-1])


def test_a_zero_under_a_logarithm_is_distrusted_and_a_wrong_formula_refused():
    process, lab, truth = linear_plant()
    lab.iloc[[100, 170]] = 0
    estimates = fit_until(900, process, np.exp(lab / 4) * (lab != 0), target_transform="log").predict(
        process.iloc[900:], np.exp(lab / 4) * (lab != 0)
    )
    assert estimates.reason.str.contains("distrusted").any() and rmse(4 * np.log(estimates.estimate), truth) < 0.1
    for text, message in {
        "log(y - 10)": "undefined",
        "(y - 10) ** 2": "steadily",
        "a * b": "target alone",
        "lg": "steadily|alone",
    }.items():
        with pytest.raises(InputError, match=message):
            fit_until(900, process, lab, target_transform=text)


def sisters(correlation):
    """A rare, late `y`, and a frequent, quick `density`."""
    process, lab, truth = linear_plant(steps=5000, every=24)
    random = np.random.default_rng(1)
    own, other = 0.5 * autoregressive(random, 5000, 2, 0.97).T
    density = process["c"] + correlation * own + (1 - correlation**2) ** 0.5 * other + 0.03 * random.normal(size=5000)
    lab = lab.add(pd.Series(own, truth.index)[lab.index], axis=0)
    lab = pd.concat([lab.assign(reported=lab.index + 3 * HOUR), density.iloc[::4].to_frame("density")])
    lab["reported"] = lab["reported"].where(lab["reported"].notna(), lab.index + HOUR / 3)
    return process, lab, truth + own


def of_y(table):
    return table[table.target == "y"].drop(columns="target")


@pytest.mark.parametrize(("correlation", "most"), [(0.95, 0.8), (0, 1.01)])
def test_a_sister_result_helps_only_if_the_errors_are_correlated(correlation, most):
    process, lab, truth = sisters(correlation)
    both, alone = (
        SoftSensor(names, method="lasso", folds=1).fit(process.iloc[:3500], lab) for names in (["y", "density"], "y")
    )
    errors = [
        rmse(one.estimate, truth)
        for one in (of_y(both.predict(process.iloc[3500:], lab)), alone.predict(process.iloc[3500:], lab))
    ]
    assert errors[0] < most * errors[1]
    assert (both.summary()["targets"]["y"]["sisters"] or {}).get("target") == ("density" if correlation else None)


def test_a_sisters_result_counts_from_its_report_and_its_correction_leaves_no_trace():
    process, lab, _ = sisters(0.95)
    sensor, new = (
        SoftSensor(["y", "density"], method="lasso", folds=1).fit(process.iloc[:3500], lab),
        process.iloc[3500:3800],
    )
    right = sensor.predict(new, lab)
    is_wrong = (lab.index == process.index[3600]) & lab.density.notna()
    mended = lab[is_wrong].assign(reported=process.index[3700])
    told = pd.concat([lab.assign(density=lab.density + 0.5 * is_wrong), mended])
    late = sensor.predict(new, told)
    differs = (of_y(late).estimate - of_y(right).estimate).abs() > 1e-9
    assert differs[differs].index[[0, -1]].tolist() == process.index[[3602, 3699]].tolist()
    parts = [sensor.update(new.iloc[start:stop], told) for start, stop in pairwise([0, 1, 101, 103, 199, 200, 300])]
    assert_same_estimates(late, pd.concat(parts), 1e-7)
    [why] = sensor.explanations(target="y")
    assert why.estimate == pytest.approx(of_y(late).estimate.iloc[-1]) and why.others["(sister results)"]
    since = process.index[3602]
    [move] = sensor.explanations(target="y", since=since)
    assert move.base == pytest.approx(of_y(late).estimate[since])
    assert move.others["(corrections)"] == pytest.approx(of_y(right).estimate[since] - move.base, abs=1e-7)


def test_the_options_work_on_the_command_line_and_in_a_settings_file(tmp_path, run):
    process, lab, truth = linear_plant()
    process.assign(AI=truth.shift(2) + 0.05 * np.random.default_rng(0).normal(size=1200)).iloc[2:].to_csv("p.csv")
    lab.to_csv("lab.csv")
    (tmp_path / "s.toml").write_text('analyzer = "AI"\nanalyzer_delay = "20min"\nlab_error = 0.05\nrelearn = false\n')
    words = "fit p.csv --lab lab.csv --target y --lab-delay 1h --method pls --folds 1 --settings s.toml --json"
    done = run(*words.split(), "--target-transform", "y=y ** 1.25", "--sample-time-error", "5min")
    found = json.loads(done.out)["targets"]["y"]
    assert (found["analyzer"]["delay_s"], found["lab"]["error"], found["transform"]) == (1200, 0.05, "y ** 1.25")
    assert run("predict", "sensor.lablag", "p.csv", "-o", "e.csv").code == 0
    assert list(pd.read_csv("e.csv"))[-2:] == ["true_lower", "true_upper"]
    assert lablag.load("sensor.lablag").settings.analyzer == {"y": "AI"}


@pytest.mark.parametrize("formula", ["y ** 2", "exp(y)", "1 / y"])
def test_an_unsuitable_transform_gives_no_absurd_figures(formula):
    process, lab, _ = linear_plant()
    lab = lab - lab.min() + 0.2
    estimates = fit_until(800, process, lab, target_transform=formula).predict(process.iloc[800:], lab)
    assert estimates[["estimate", "lower", "upper"]].abs().max().max() < 10 * lab.y.max()
