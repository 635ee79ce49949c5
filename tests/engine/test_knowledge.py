"""What the engineer tells the sensor holds exactly, whatever the method."""

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, fit_until, linear_plant, rmse
from lablag import InputError
from lablag.timeline.formulas import Formula

CUT = 700
PROCESS, LAB, TRUTH = linear_plant(steps=900)
NEW = PROCESS.iloc[CUT:]


def step_response(sensor, tag, at=40):
    stepped = NEW.copy()
    stepped.loc[NEW.index[at] :, tag] += 0.3
    return (sensor.predict(stepped).estimate - sensor.predict(NEW).estimate).to_numpy()[at:] / 0.3


@pytest.mark.parametrize("method", ["auto", "xgboost"])
def test_a_sign_holds_even_against_the_data(method):
    sensor = fit_until(CUT, PROCESS, LAB, method=method, signs={"a": "+", "b": "+"}, exclude=["twin"])
    assert step_response(sensor, "b").min() >= 0
    assert step_response(sensor, "a").min() >= 0 and step_response(sensor, "a")[10] > 1.5


def test_right_signs_cost_nothing_and_survive_saving_and_corrections(tmp_path):
    fit_until(CUT, PROCESS, LAB, method="auto", signs={"a": "+", "twin": "+", "b": "-"}).save(tmp_path / "y")
    sensor, lab = lablag.load(tmp_path / "y"), LAB.assign(reported=LAB.index + pd.Timedelta("1h"))
    estimates = sensor.predict(NEW, lab)
    assert rmse(estimates.estimate, TRUTH) < 0.05
    mended = pd.concat(
        [lab.assign(y=lab.y + 0.2 * (lab.index == lab.index[120])), lab.iloc[[120]].assign(reported=NEW.index[60])]
    )
    assert_same_estimates(sensor.predict(NEW, mended)[60:], estimates[60:], 1e-7)


def test_a_tag_acts_only_within_its_dead_time_bounds():
    sensor = fit_until(
        CUT, PROCESS, LAB, method="gp", dead_times={"a": "20min:20min", "b": ("30min", "1h")}, exclude="twin"
    )
    early, late = step_response(sensor, "a"), step_response(sensor, "b")
    assert not early[:2].any() and early[2] == pytest.approx(2, abs=0.4)
    assert not late[:3].any() and late[3] != 0


def test_limits_bound_the_estimate_and_its_interval_and_nothing_else():
    free, limited = (fit_until(CUT, PROCESS, LAB, limits=limits).predict(NEW, LAB) for limits in ({}, {"y": "9:"}))
    assert free.estimate.min() < 8
    assert_same_estimates(limited, free.assign(**free[["estimate", "lower", "upper"]].clip(9)))


def test_a_derived_ratio_is_learned_and_fails_with_its_inputs():
    process = pd.DataFrame({"FIC-1": np.exp(PROCESS["c"] / 2), "feed": np.exp((PROCESS["b"] - 20) / 4)})
    truth = np.log(process["FIC-1"] / process["feed"]).rename("y")
    sensor = fit_until(CUT, process, truth.iloc[::6].to_frame(), derived={"ratio": 'log("FIC-1" / feed)'}, tags="ratio")
    new = process.iloc[CUT:].copy()
    assert rmse(sensor.predict(new).estimate, truth) < 0.01
    new.iloc[50:, 1] = new.iloc[50, 1]
    assert sensor.predict(new).reason.iloc[-1].startswith("missing: ratio; frozen: feed")


def test_formulas_do_arithmetic_and_are_undefined_at_a_division_by_zero():
    values = Formula("x", r"-max(a, 2) ** 2 / '\\pi\b'").evaluate(
        {"a": np.array([1.0, 3, 3]), r"\\pi\b": np.array([4.0, 2, 0])}
    )
    np.testing.assert_array_equal(values, [-1, -4.5, np.nan])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derived": {"x": "__import__('os').getcwd()"}}, "cannot hold"),
        ({"derived": {"x": "a.real"}}, "cannot hold"),
        ({"derived": {"x": "a +"}}, "cannot be read"),
        ({"derived": {"x": "a+" * 500 + "a"}}, "cannot be read"),
        ({"derived": {"x": "9**9**9**9 * a"}}, "undefined"),
        ({"derived": {"x": "a / y"}}, "'y', which is not a numeric tag"),
        ({"derived": {"a": "b * c"}}, "name of a column"),
        ({"signs": {"twinn": "+"}}, "Did you mean 'twin'"),
        ({"signs": {"a": "up"}}, "signs.a"),
        ({"limits": {"y": "5:1"}}, "lower end must come first"),
        ({"limits": {"a": "0:1"}}, "no such target"),
        ({"dead_times": {"a": "1h"}}, "LOW:HIGH"),
        ({"dead_times": {"a": "0:300d"}}, "longer than the data"),
    ],
)
def test_doubtful_knowledge_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_until(CUT, PROCESS, LAB, **options)


def test_the_reported_gains_and_response_times_are_the_plants():
    summary = fit_until(CUT, PROCESS, LAB, method="auto", exclude="twin").summary()["targets"]["y"]
    a, b, c = summary["responses"]
    assert [(one["tag"], one["response_time_s"]) for one in (a, b, c)] == [("a", 1200), ("b", 0), ("c", None)]
    assert [one["gain"] for one in (a, b, c)] == pytest.approx([2, -1, 0], abs=0.06)
    assert sum(member["weight"] for member in summary["members"].values()) == pytest.approx(1)
