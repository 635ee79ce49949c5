"""Graded targets with every method, and plants with several modes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import HOUR, assert_same_estimates, autoregressive, fit_until, linear_plant, rmse, slow_if
from lablag.models.registry import LAB_METHODS, METHODS
from lablag.plants import simulate_furnace

WORDS = ["low", "middle", "high"]
PROCESS, NUMBERS, TRUE_NUMBERS = linear_plant(steps=1100, every=4)
LAB, TRUTH = (pd.cut(one, [-np.inf, 9, 11, np.inf], labels=WORDS).astype(str) for one in (NUMBERS.y, TRUE_NUMBERS))
NEW = PROCESS.iloc[700:]


@pytest.mark.parametrize(
    "method", [slow_if(name in ("ssci-xgboost", "vsl-stgcn"), name) for name in LAB_METHODS if name != "compact"]
)
def test_every_method_estimates_grades(method, tmp_path):
    sensor = fit_until(700, PROCESS, LAB, method=method, model=METHODS[method].tiny, grades=WORDS)
    estimates = sensor.predict(NEW, LAB)
    probabilities = estimates[[f"p_{word}" for word in WORDS]]
    right = (estimates.estimate == TRUTH[700:]).mean()
    assert right > 0.8 and probabilities.max(axis=1).mean() == pytest.approx(right, abs=0.12)
    assert (
        np.allclose(probabilities.sum(axis=1), 1) and (probabilities.idxmax(axis=1) == "p_" + estimates.estimate).all()
    )
    places = {name: estimates[name].map(WORDS.index) for name in ("lower", "estimate", "upper")}
    assert TRUTH[700:].map(WORDS.index).between(places["lower"], places["upper"]).mean() > 0.88
    assert places["estimate"].between(places["lower"], places["upper"]).all()
    scores = sensor.summary()["targets"]["y"]
    matrix, accuracy = np.array(scores["grades"]["confusion"]["sensor"]), scores["grades"]["accuracy"]
    assert (
        matrix.sum() == scores["results_scored"]
        and matrix.trace() / matrix.sum() == accuracy["sensor"] > accuracy["last_result"]
    )
    first = sensor.update(NEW.iloc[:33], LAB)
    sensor.save(tmp_path / "y")
    assert_same_estimates(pd.concat([first, lablag.load(tmp_path / "y").update(NEW.iloc[33:])]), estimates)


def test_numbers_in_any_order_and_the_papers_rounding():
    codes = {"low": 30, "middle": 10, "high": 20}
    estimates = fit_until(700, PROCESS, LAB.map(codes) * 1.0, grades=[30, 10, 20], grade_rule="round").predict(
        PROCESS, LAB.map(codes)
    )
    assert estimates.estimate.isna().iloc[0] and estimates.value.notna().iloc[690]
    later = estimates[700:]
    assert (
        later.estimate.tolist()
        == np.array([30, 10, 20])[np.floor(later.value.clip(1, 3) + 0.5).astype(int) - 1].tolist()
    )


def test_a_corrected_grade_leaves_no_trace():
    sensor, right = fit_until(700, PROCESS, LAB, grades=WORDS), LAB.to_frame().assign(reported=LAB.index + HOUR)
    wrong, mended_at = right.copy(), LAB.index[190] + 5 * HOUR
    wrong.iloc[190, 0] = "high" if right.y.iloc[190] == "low" else "low"
    mended = sensor.predict(NEW, pd.concat([wrong, right.iloc[[190]].assign(reported=mended_at)]))
    assert_same_estimates(mended[mended_at:], sensor.predict(NEW, right)[mended_at:])
    assert not np.allclose(mended.value, sensor.predict(NEW, right).value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--grades"),
        ({"grades": "low,midle,high"}, r"row \d+: 'middle' is not a grade of 'y'. Did you mean 'midle'"),
        ({"grades": "low,LOW"}, "different grades"),
        ({"grades": {"z": WORDS}}, "no target"),
        ({"grades": WORDS, "limits": {"y": "1:2"}}, "no limits"),
    ],
)
def test_bad_grades_are_named(options, message):
    with pytest.raises(lablag.InputError, match=message):
        fit_until(700, PROCESS, LAB, **options)


def test_a_grade_beside_a_number_on_the_command_line(run):
    PROCESS.assign(kind=TRUTH.str.upper().replace("HIGH", "=A1")).to_csv("process.csv")
    NUMBERS.to_csv("lab.csv")
    options = [
        "--target",
        "y",
        "--target",
        "kind",
        "--grades",
        "kind=low,middle,=A1",
        "--lab-delay",
        "1h",
        "--method",
        "pls",
    ]
    assert "Accuracy" in run("fit", "process.csv", "--lab", "lab.csv", *options, "--folds", 1).out
    for name in ("out.csv", "out.parquet"):
        assert run("predict", "sensor.lablag", "process.csv", "-o", name).code == 0
    table = pd.read_csv("out.csv", dtype=str).dropna(subset="estimate")
    assert (
        set(table.estimate[table.target == "kind"]) == {"low", "middle", "'=A1"}
        and table.p_low[table.target == "y"].isna().all()
    )


def test_the_furnace_cokes_until_it_is_decoked():
    run = simulate_furnace(60, faults=False)
    decoked = run.truth.index.to_series().diff() > HOUR
    assert decoked.sum() >= 3 and ((run.truth.coke_mm.diff() < 0) == decoked).all()
    assert run.process.shape[1] == 5 and set(run.lab.coking) == set(run.grades)
    assert run.process.pressure_ratio.corr(run.truth.coke_mm) > 0.5
    assert 0.005 < (simulate_furnace(60).process != run.process).any(axis=1).mean() < 0.02


@pytest.mark.slow
def test_the_furnace_from_simulate_to_report(run, xla_optimiser):
    words = run("simulate", "furnace", "-o", ".").out.split("lablag ")[1].split()
    summary = json.loads(run(*words, "--method", "vmstmr", "--folds", 1, "--model", "draws=20", "--json").out)
    page = Path("sensor.html").read_text(encoding="utf-8")
    assert summary["targets"]["coking"]["grades"]["accuracy"]["sensor"] > 0.7
    assert not summary["targets"]["coking"]["chains"]["vmstmr"]["converged"] and "is poor" in summary["notes"][-1]
    assert "did not converge" in page and "Reported \\ estimated" in page and "Acceptance" in page


@pytest.mark.parametrize(
    ("method", "member"), [("vmstmr", "vmstmr"), pytest.param("auto", "modes", marks=pytest.mark.slow)]
)
def test_a_plant_whose_gain_changes_sign_with_its_mode(method, member):
    random, times = np.random.default_rng(0), pd.date_range("2025", periods=2400, freq="10min")
    mode, moves = np.arange(2400) // 70 % 2, autoregressive(random, 2400, 4, 0.8)
    process = pd.DataFrame(moves + np.outer(mode, [0, 10, -6, 0]), times, ["a", "load", "level", "d"])
    truth = pd.Series(np.where(mode, 2, -1) * moves[:, 0] + 3 * mode, times, name="y")
    lab = (truth + 0.05 * random.normal(size=2400)).iloc[::6]
    sensor = fit_until(1800, process, lab, method=method, model=METHODS[method].tiny)
    assert rmse(sensor.predict(process[1800:], lab).estimate, truth) < 0.25 * truth.std()
    modes = sensor.fitted.backtests[0].diagnostics[member]["modes"]
    assert len(modes["shares"]) == 2 and modes["tags"][0]["tag"] == "load"
    assert sorted(modes["tags"][0]["means"]) == pytest.approx([0, 10], abs=0.3)
