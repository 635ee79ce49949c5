"""The benchmark suite through the installed command, and random plants through the engine."""

import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import SHARED, assert_same_estimates, linear_plant, needs_shared
from lablag import SoftSensor

pytestmark = pytest.mark.slow


def score(tmp_path, *words):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, SHARED / "suite/score.py", "--out", tmp_path / "scores.csv", *words]
    subprocess.run(command, check=True, env=os.environ | {"PATH": path})
    return pd.read_csv(tmp_path / "scores.csv")


@needs_shared
def test_the_default_sensor_on_the_suite(tmp_path):
    table = score(tmp_path)
    best, pls, width = np.exp(np.log(table[["vs_best", "vs_pls", "width"]]).mean())
    assert not table.leaks.any() and table.answered.min() >= 0.98
    assert table.coverage.between(0.8, 0.98).all() and width <= 4
    assert best <= 0.80 and pls <= 0.61 and table.vs_best.max() <= 1.05


@needs_shared
def test_faults_after_the_fit(tmp_path):
    subprocess.run([sys.executable, SHARED / "suite/faults.py", "--seed", "3", "--out", tmp_path / "f.csv"], check=True)
    table = pd.read_csv(tmp_path / "f.csv")
    faulty = table.dropna(subset="harm").groupby("fault")
    assert (faulty.harm.agg(lambda ratios: np.exp(np.log(ratios).mean())) <= 1.05).all()
    assert faulty.misled.mean().max() <= 0.03 and table.alarms.mean() <= 0.06 and table.alarms.max() <= 0.2


@needs_shared
def test_ssci_xgboost_on_the_debutanizer(tmp_path):
    assert score(tmp_path, "--case", "debutanizer", "--", "--method", "ssci-xgboost").rmse.item() <= 0.025


@pytest.mark.parametrize("seed", range(20))
def test_any_blocks_give_the_same_estimates_on_an_unruly_plant(seed, monkeypatch):
    """Ragged stamps, holes, wild results, and results that come late, out of order and corrected."""
    monkeypatch.setattr("lablag.engine.core.HORIZON_STEPS", 200)
    random = np.random.default_rng(seed)
    process, lab, truth = linear_plant(steps=3000, every=int(random.integers(1, 8)), seed=seed)
    process = process.mask(random.random(process.shape) < 0.03)[random.random(len(process)) < 0.9]
    process = process.drop(process.index[1500 : 1500 + random.integers(80)])
    lab = lab + 30 * (random.random((len(lab), 1)) < 0.02) + 5 * (lab.index > process.index[2000])[:, None]
    lab["reported"] = lab.index + pd.to_timedelta(random.integers(0, 400, len(lab)), "min")
    mended = lab.sample(15, random_state=seed)
    mended = mended.assign(
        y=mended.y + 1, reported=mended.reported + pd.to_timedelta(random.integers(1, 3000, 15), "min")
    )
    lab = pd.concat([lab, mended])
    options = [{"method": "gp", "model": {"memory": 60}}, {"method": "lasso", "lab_inputs": True}, {}][seed % 3]
    options |= [{}, {"period": "25min"}, {"sample_window": "1h"}, {"signs": {"b": "-"}}][seed % 4]

    sensor = SoftSensor("y", folds=1, **options).fit(process.iloc[:700], lab)
    at_once, parts = sensor.predict(process.iloc[700:], lab), []
    edges = np.unique([700, *random.integers(700, len(process), 150), len(process)])
    for start, stop in pairwise(edges):
        arrived = lab.reported.between(process.index[start - 1], process.index[stop - 1], "right")
        parts.append(sensor.update(process.iloc[start:stop], lab[arrived]))
    assert_same_estimates(at_once, pd.concat(parts), 1e-6 * truth.std())


@needs_shared
@pytest.mark.parametrize("method", ["vmstmr", "vsl-stgcn"])
def test_a_papers_method_on_the_suite(method, tmp_path):
    table = score(tmp_path, "--", "--method", method)
    assert not table.leaks.any() and np.log(table.vs_pls).mean() <= 0


def test_plant_knowledge_on_simulated_plants(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "accuracy", "knowledge", "--out", tmp_path / "k.csv"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    mean = pd.read_csv(tmp_path / "k.csv", index_col=["subject", "figure"])["mean"]
    assert mean["analyzer", "sound, of the error without it"] <= 0.55
    for fault in ("jump", "drift", "freeze"):
        assert (
            mean["analyzer", f"{fault}, of the error without it"] <= 1 and mean["analyzer", f"{fault}, misled"] <= 0.005
        )
    assert mean["dead_time", "310 steps, RMSE"] <= 0.15 and (mean["spectrum"] < 1).all()
    assert 0.8 <= mean["lab_error", "365 days, stated over true"] <= 1.2 and mean["sample_times", "won back"] >= 0.5
    assert mean["sisters"].iloc[0] < 0.9 and mean["sisters"].iloc[-1] < 1.01
