"""Shapley values against exact ones, and explanations against the estimates that they explain."""

import copy
import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, fit_until, linear_plant
from lablag._utils.shapley import Game
from lablag.sensor.explaining.explanation import BACKTEST, CORRECTIONS, FEEDBACK, LIMITS

PROCESS, LAB, TRUTH = linear_plant(steps=700)
NEW, LATER = PROCESS.iloc[500:], LAB + 1.5 * (LAB.index > PROCESS.index[520])[:, None]


def game(model, players, lags=2):
    return Game(
        lambda inputs: model(inputs[0].sum(axis=1)), [np.full((lags, players), 0.1)], [np.arange(players)], players
    )


def test_exact_values_by_definition_and_by_the_shap_library():
    import shap

    def model(x):
        return x[:, 0] * x[:, 1] * x[:, 2] + np.exp(x[:, 1] - x[:, 3])

    windows = np.random.default_rng(0).normal(size=(3, 2, 5))
    (shares, base), rows = game(model, 5).shapley([windows], 32), windows.sum(axis=1)
    expected = np.zeros((3, 5))
    for order in permutations(range(5)):
        values = [model(np.where(np.isin(range(5), order[:size]), rows, 0.2)) for size in range(6)]
        expected[:, order] += np.diff(values, axis=0).T / 120
    np.testing.assert_allclose(shares, expected, atol=1e-12)
    theirs = shap.KernelExplainer(model, np.full((1, 5), 0.2)).shap_values(rows, l1_reg=False, silent=True)
    np.testing.assert_allclose(shares, theirs, atol=1e-8)
    assert (shares[:, 4] == 0).all() and np.allclose(base + shares.sum(axis=1), model(rows))


def test_drawn_orders_are_exact_for_pairs_and_always_add_up():
    windows = np.random.default_rng(0).normal(size=(4, 2, 12))
    pairs, triples = game(lambda x: x[:, 0] * x[:, 5] + x[:, 7] ** 2, 12), game(lambda x: x[:, :3].prod(axis=1), 12)
    np.testing.assert_allclose(pairs.shapley([windows], 30)[0], pairs.shapley([windows], 4096)[0], atol=1e-12)
    shares, base = triples.shapley([windows], 100)
    np.testing.assert_allclose(base + shares.sum(axis=1), triples.model([windows]))


def test_contributions_are_the_plants_own():
    """y = 2 a(t - 2 steps) - b(t), and c does nothing."""
    sensor = fit_until(500, PROCESS.drop(columns="twin"), LAB)
    moved = sensor.explanations(NEW, LATER, at=[NEW.index[150]], since=NEW.index[10])[0]
    change = {tag: PROCESS[tag].iloc[650 - lag] - PROCESS[tag].iloc[510 - lag] for tag, lag in (("a", 2), ("b", 0))}
    assert moved.tags == pytest.approx({"a": 2 * change["a"], "b": -change["b"], "c": 0}, abs=0.1)
    assert moved.others.keys() == {FEEDBACK} and 0.5 < moved.others[FEEDBACK] < 1.6  # the lab rose by 1.5


def test_a_limit_that_bites_is_a_term():
    sensor = fit_until(500, PROCESS, LAB, limits={"y": ":9"}, signs={"b": "-"}, derived={"both": "a+b"}, exclude=["a"])
    estimates = sensor.predict(NEW, LAB).estimate
    low, high = sensor.explanations(NEW, LAB, at=[estimates.idxmin(), TRUTH[500:].idxmax()])
    assert low.others[LIMITS] == 0 and high.others[LIMITS] < -1 and high.estimate == 9 and high.tags["a"] == 0
    assert high.base + sum(high.tags.values()) + sum(high.others.values()) == pytest.approx(9)


def test_grades_and_gathered_steps():
    grades = (LAB.y > 10).map({False: "off", True: "on"})
    sensor = fit_until(500, PROCESS, grades, grades="off,on", period="20min")
    found, estimates = sensor.explanations(NEW, grades, at=[NEW.index[51]])[0], sensor.predict(NEW, grades)
    assert found.estimate == pytest.approx(estimates.value[NEW.index[50]]) and pd.Timestamp(found.time) == NEW.index[50]


def test_the_estimate_is_the_one_given_at_the_time_or_none():
    sensor, lab = fit_until(500, PROCESS, LAB), LAB.assign(reported=LAB.index + HOUR)
    lab = pd.concat([lab, lab.iloc[[90]].assign(y=0.0, reported=NEW.index[100] + HOUR / 12)])
    estimates = sensor.predict(PROCESS, lab).estimate
    training, before = sensor.explanations(PROCESS, lab, at=[PROCESS.index[450], NEW.index[100] + HOUR / 10])
    assert [training.estimate, before.estimate] == pytest.approx(
        estimates.iloc[[450, 600]].tolist()
    ) and BACKTEST in training.others
    sensor.update(NEW, lab)
    assert sensor.explanations()[0].estimate == pytest.approx(estimates.iloc[-1])
    [earlier] = sensor.explanations(at=[NEW.index[100]])
    assert earlier.estimate == pytest.approx(before.estimate) and earlier.others == pytest.approx(before.others)
    sensor.fitted.engine.estimators[0].given = None  # as in a file of an earlier release
    for at, message in [
        (NEW.index[100], "corrected since"),
        (PROCESS.index[3], "no estimate"),
        ("2030-01-01", "no step"),
    ]:
        with pytest.raises(lablag.InputError, match=message):
            sensor.explanations(at=[at])


def with_a_mistyped_result():
    """Gives results as they should have been, and with one that is 0.25 too high until just after step 103."""
    right = LAB.assign(reported=LAB.index + HOUR)
    correction = right.loc[[NEW.index[91]]].assign(reported=NEW.index[103] + HOUR / 12)
    wrong = right.assign(y=right.y + 0.25 * (right.index == NEW.index[91]))
    return right, pd.concat([wrong, correction])


@pytest.mark.parametrize("has_moved_on", [False, True])
def test_a_correction_is_one_more_share_of_the_move(has_moved_on):
    sensor, (right, corrected) = fit_until(500, PROCESS, LAB), with_a_mistyped_result()
    since, before, after = NEW.index[[100, 102, 106]]
    given, unspoilt = sensor.predict(NEW, corrected).estimate, sensor.predict(NEW, right).estimate
    [without] = sensor.explanations(NEW, right, at=[after], since=since)
    if has_moved_on:
        sensor.update(NEW, corrected)
    early, move = sensor.explanations(*(() if has_moved_on else (NEW, corrected)), at=[before, after], since=since)
    assert abs(move.others[CORRECTIONS]) > 0.005 and CORRECTIONS not in early.others
    assert move.others == pytest.approx(without.others | {CORRECTIONS: unspoilt[since] - given[since]})
    assert move.tags == pytest.approx(without.tags)
    for found, at in ((early, before), (move, after)):
        assert [found.base, found.estimate] == pytest.approx([given[since], given[at]])
        assert sum((found.tags | found.others).values()) == pytest.approx(given[at] - given[since])


def test_a_reset_counts_among_the_corrections():
    sensor = fit_until(500, PROCESS, LAB)
    before = sensor.update(NEW[:100], LATER).estimate.iloc[-1]
    feedback = sensor.explanations()[0].others[FEEDBACK]
    sensor.fitted.reset_feedback()
    after = sensor.update(NEW[100:101]).estimate.iloc[-1]
    [move] = sensor.explanations(since=NEW.index[99])
    assert feedback > 0.5 and move.others == pytest.approx({FEEDBACK: 0, CORRECTIONS: -feedback}, abs=1e-6)
    assert [move.base, move.estimate] == pytest.approx([before, after])


def test_a_move_is_traced_from_a_step_whose_readings_were_mended():
    sensor, biased = fit_until(500, PROCESS, LAB), NEW.assign(a=NEW.a + 1.5 * (NEW.index > NEW.index[50]))
    fresh, given = copy.deepcopy(sensor), sensor.update(biased, LAB).estimate
    since = pd.Timestamp(sensor.fitted.engine.estimators[0].mended[-1, 1]) - HOUR / 6
    [move], [replayed] = sensor.explanations(since=since), fresh.explanations(biased, LAB, since=since)
    assert [move.base, move.estimate] == pytest.approx([given[since], given.iloc[-1]])
    assert sum((move.tags | move.others).values()) == pytest.approx(move.estimate - move.base)
    assert abs(move.others[CORRECTIONS]) > 0.01 and move.others == pytest.approx(replayed.others)
    with pytest.raises(lablag.InputError, match="were mended"):
        sensor.explanations(at=[since])


def test_the_command_line_shows_a_correction(run):
    fit_until(500, PROCESS, LAB).save("y.lablag"), NEW.to_csv("new.csv"), with_a_mistyped_result()[1].to_csv("lab.csv")
    times = ["--at", NEW.index[106], "--since", NEW.index[100]]
    assert CORRECTIONS in run("explain", "y.lablag", "new.csv", "--lab", "lab.csv", *times).out


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::UserWarning")
def test_shaps_own_plots_take_the_result():
    import matplotlib
    import shap

    matplotlib.use("agg")
    process = PROCESS.assign(grade=np.where(PROCESS.c > 0, "x", "y"))
    sensor = fit_until(500, process, LAB)
    one, many = sensor.explain(process, LAB), sensor.explain(process, LAB, at=NEW.index[::20])
    assert one.base_values + one.values.sum() == pytest.approx(sensor.predict(process, LAB).estimate.iloc[-1])
    assert many.shape == (10, 6)
    for plot, explanation in ((shap.plots.waterfall, one), (shap.plots.bar, many), (shap.plots.beeswarm, many)):
        matplotlib.pyplot.figure()
        axes = plot(explanation, show=False)
        assert any("b" in label.get_text() for part in axes.figure.axes for label in part.get_yticklabels())
    matplotlib.pyplot.close("all")


def test_explain_and_compare_on_the_command_line(run):
    PROCESS[:500].to_csv("process.csv"), NEW.to_csv("new.csv"), LATER.to_csv("lab.csv")
    data = ["process.csv", "--lab", "lab.csv", "--target", "y", "--lab-delay", "1h", "--folds", 1]
    fitted = json.loads(run("fit", *data, "--method", "lasso", "--json").out)["targets"]["y"]
    assert "Partial dependence" in Path("sensor.html").read_text(encoding="utf-8")
    explain = ["explain", "sensor.lablag", "new.csv", "--lab", "lab.csv", "--at", NEW.index[150]]
    assert FEEDBACK in run(*explain).out and "Estimate at 2025" in run(*explain, "--since", NEW.index[9]).out
    found = json.loads(run(*explain, "--json").out)
    assert found["estimate"] == pytest.approx(lablag.load("sensor.lablag").predict(NEW, LATER).estimate.iloc[150])
    assert run(*explain, "--since", NEW.index[160]).code == run(*explain, "--target", "z").code == 2

    methods = json.loads(run("compare", *data, "--method", "pls,lasso", "--json").out)["targets"]["y"]["methods"]
    best, rows = methods[0], {one["method"]: one for one in methods}
    assert best["method"] == "lasso" and best["rmse"] == pytest.approx(fitted["scores"]["sensor"]["rmse"])
    against = best["against"]["Last lab result"]
    assert against["range"][0] < against["ratio"] == pytest.approx(best["rmse"] / rows["Last lab result"]["rmse"])
    assert "lasso</b> has the lowest error" in Path("comparison.html").read_text(encoding="utf-8")
    assert (
        "best" in run("compare", *data, "--method", "pls").out and run("compare", *data, "--method", "lazo").code == 2
    )


def test_failed_tags_are_not_hidden():
    sensor, dead = fit_until(500, PROCESS, LAB), NEW.mask(np.outer(NEW.index > NEW.index[100], [True] * 4))
    good, bad = sensor.explanations(dead, LAB, at=NEW.index[[50, 150]])
    assert (good.status, good.reason, bad.status) == ("good", "", "bad") and "missing: a" in bad.reason


def test_steps_whose_windows_are_forgotten_are_refused(monkeypatch):
    monkeypatch.setattr("lablag.engine.core.HORIZON_STEPS", 60)
    sensor = fit_until(400, PROCESS, LAB)
    estimates, oldest = sensor.update(PROCESS[400:], LAB).estimate, sensor.fitted.engine.history.times[0]
    with pytest.raises(lablag.InputError, match="cannot explain"):
        sensor.explanations(at=pd.Timestamp(oldest) + HOUR)
    assert sensor.explanations(at=str(PROCESS.index[645]))[0].estimate == pytest.approx(estimates[PROCESS.index[645]])
