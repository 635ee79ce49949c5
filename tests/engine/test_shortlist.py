"""Large tables, with the size that counts as large lowered to suit a test."""

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, autoregressive, delayed, fit_until, rmse
from lablag.training import shortlist

RANDOM, CUT = np.random.default_rng(0), 7000
X = autoregressive(RANDOM, 8000, 110, 0.5)
PROCESS = pd.DataFrame(X, pd.date_range("2025-01-01", periods=len(X), freq="min")).add_prefix("T")
TRUTH = pd.Series(delayed(X[:, 7], 41) - 0.6 * delayed(X[:, 70], 57) + 0.3 * delayed(X[:, 99], 9) ** 2, PROCESS.index)
LAB = (TRUTH + 0.1 * RANDOM.normal(size=len(X)))[::20].to_frame("y")
PROCESS.loc[PROCESS.index[100:140], "T7"] = np.nan


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_CELLS", 100_000)


@pytest.mark.slow
def test_fast_causes_are_found_at_their_dead_times_and_no_other_tag_is_needed():
    sensor = fit_until(CUT, PROCESS, LAB, method="gp", include="T3", max_dead_time="1h")
    tags = sensor.summary()["tags"]
    assert {"T3", "T7", "T70", "T99"} < set(tags) and len(tags) <= 41
    assert rmse(sensor.predict(PROCESS[CUT:][tags], LAB).estimate, TRUTH) < 0.25 * TRUTH.std()


@pytest.mark.slow
def test_each_fold_makes_its_own_shortlist_from_its_own_past():
    later, now = PROCESS.copy(), PROCESS.index[5000]
    later.loc[later.index > now, "T50"] = 5 * TRUTH
    first, second = (fit_until(CUT, one, LAB, max_dead_time="1h").predict(one[:now]) for one in (PROCESS, later))
    assert first.estimate.notna().sum() > 1000
    assert_same_estimates(first, second)


@pytest.mark.slow
def test_select_finds_them_too():
    found = lablag.select(PROCESS, LAB, target="y", max_dead_time="1h")["y"].summary()
    assert {one["tag"]: one["dead_time_s"] / 60 for one in found["selected"]} == {"T7": 41, "T70": 57, "T99": 9}
