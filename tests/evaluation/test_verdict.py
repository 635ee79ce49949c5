"""One rule for "better", against baselines as strong as a user's own."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression

import lablag
from helpers import SHARED, autoregressive, linear_plant, needs_shared
from lablag import SoftSensor
from lablag.evaluation.baselines import Baselines
from lablag.timeline.results import LabResults


def noise_summary(seed, method):
    process, lab, _ = linear_plant(seed=seed)
    lab["y"] = np.random.default_rng(100 + seed).normal(5, 1, len(lab))
    return SoftSensor("y", "1h", method).fit(process, lab).summary()["targets"]["y"]


def assert_verdict_agrees_with_its_table(found, own="sensor"):
    for name, one in found["against"].items():
        assert one["ratio"] == pytest.approx(found["scores"][own]["rmse"] / found["scores"][name]["rmse"], rel=1e-6)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
def test_noise_is_never_called_better_and_the_tags_are_said_to_tell_nothing(seed):
    found = noise_summary(seed, "gp")
    assert found["against"]["last_result"]["outcome"] == "better" and found["outcome"] != "better"
    assert "The tags tell nothing" in found["verdict"]


@pytest.mark.slow
def test_at_most_2_of_40_noise_targets_are_called_better():
    assert sum(noise_summary(seed, "auto")["outcome"] == "better" for seed in range(40)) <= 2


def test_the_best_running_mean_of_noise_is_its_plain_mean_and_waits_for_each_report():
    values = np.random.default_rng(0).normal(size=400)
    results = LabResults(10 * np.arange(400), 10 * np.arange(400) + 15, values)
    found = Baselines(results, np.zeros(400, bool), np.arange(400) >= 100).from_lab()
    # The best half-life may be the second longest, which is all but the plain mean.
    np.testing.assert_allclose(found["running_mean"][100:], pd.Series(values).expanding().mean()[98:-2], atol=0.03)
    np.testing.assert_array_equal(found["last_result"][100:], values[98:-2])


def test_a_typo_changes_no_verdict_and_fit_compare_and_export_use_the_same_figures():
    process, lab, _ = linear_plant(noise=0.2)
    typed = lab.copy()
    typed.iloc[150] *= 10
    clean, sensor = (SoftSensor("y", "1h", "gp").fit(process, one) for one in (lab, typed))
    before, found = (one.summary()["targets"]["y"] for one in (clean, sensor))
    assert found["outcome"] == before["outcome"] and found["distrusted"] == 1
    assert found["against"]["pls"]["ratio"] == pytest.approx(before["against"]["pls"]["ratio"], abs=0.05)
    assert found["rmse_with_distrusted"] > 10 * found["scores"]["sensor"]["rmse"]
    assert_verdict_agrees_with_its_table(found)

    compared = lablag.compare(process, typed, target="y", lab_delay="1h", method="gp")["targets"]["y"]
    [row] = (one for one in compared["methods"] if one["method"] == "gp")
    assert row["against"]["PLS with bias update"] == found["against"]["pls"]
    assert row["against"]["Lab's best running mean"] == found["against"]["running_mean"]
    exported = lablag.export(sensor)[1]
    assert exported["distrusted"] == 1 and list(exported["against"]) == ["sensor", *found["against"]]
    assert_verdict_agrees_with_its_table(exported, "compact")


@needs_shared
def test_the_shared_verdict_agrees_with_its_table():
    files = (SHARED / "exports/failing" / f"verdict-vs-table.{part}.csv" for part in ("process", "lab"))
    assert_verdict_agrees_with_its_table(SoftSensor("Q", "3h").fit(*files).summary()["targets"]["Q"])


@pytest.mark.slow
def test_on_a_spectrum_the_baseline_is_as_good_as_ordinary_pls():
    random, times = np.random.default_rng(0), pd.date_range("2025", periods=900, freq="10min")
    amounts, wavelengths = autoregressive(random, 900, 4, 0.5), np.linspace(0, 1, 400)
    bands = np.exp(-(((wavelengths - np.array([[0.2], [0.4], [0.55], [0.8]])) / 0.15) ** 2))
    spectra = pd.DataFrame(amounts @ bands + random.normal(size=(900, 400)), times).add_prefix("nm")
    lab = pd.DataFrame({"y": amounts[:, 1] + 0.05 * random.normal(size=900)}, times)[::3]
    found = SoftSensor("y", "20min", "pls", folds=1, select=False).fit(spectra, lab).summary()["targets"]["y"]
    x, y = spectra[::3].to_numpy(), lab.y.to_numpy()
    ordinary = min(np.std(PLSRegression(rank).fit(x[:120], y[:120]).predict(x[120:]) - y[120:]) for rank in range(1, 8))
    assert found["scores"]["pls"]["rmse"] < 1.1 * ordinary


def test_a_result_that_is_too_good_is_doubted():
    process, lab, _ = linear_plant(noise=0)
    verdict = SoftSensor("y", "1h", "pls", include="copy").fit(process.assign(copy=lab.y), lab).summary()
    assert any("copy is kept as asked" in note for note in verdict["notes"])
    assert "No lab is as exact" in SoftSensor("y", "1h", "gp").fit(process, lab).summary()["targets"]["y"]["verdict"]


def test_a_lone_gaussian_process_is_backtested_as_it_is_saved():
    process, lab, _ = linear_plant()
    usual, spelt_out = (
        SoftSensor("y", "1h", "gp", folds=1, model=model).fit(process, lab).summary()["targets"]["y"]["scores"]
        for model in ({}, {"steps": 80, "block": 400})
    )
    assert usual == spelt_out
