"""Small plants with known answers, and ways to compare sensors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from lablag import SoftSensor
from lablag.storage.encoding import Encoder

HOUR = pd.Timedelta("1h")
NUMBERS = ["estimate", "lower", "upper"]
SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data in ../shared is not here")


def slow_if(is_slow, *values):
    """A case of a parametrised test, which is left to `pytest -m slow` if `is_slow`."""
    return pytest.param(*values, marks=[pytest.mark.slow] if is_slow else [])


def linear_plant(steps=1200, every=6, noise=0.05, seed=0):
    """Ten-minute readings, lab results and the truth, y = 10 + 2 a(t - 2 steps) - b(t). `twin` follows `a`."""
    random = np.random.default_rng(seed)
    times = pd.date_range("2025-01-01", periods=steps, freq="10min", name="time")
    a, b, c = (pd.DataFrame(random.normal(size=(steps + 50, 3))).ewm(alpha=0.1).mean()[50:] * 4).to_numpy().T
    process = pd.DataFrame({"a": 50 + a, "twin": 7 + a + 0.2 * random.normal(size=steps), "b": 20 + b, "c": c}, times)
    truth = pd.Series(10 + 2 * np.r_[a[0], a[0], a[:-2]] - b, times, name="y")
    lab = (truth + noise * random.normal(size=steps)).iloc[3::every].to_frame()
    return process, lab, truth


def fit_until(cut, process, lab, **options):
    """A sensor for `y` that knows only what was known at row `cut`."""
    options = {"lab_delay": "1h", "method": "lasso", "folds": 1} | options
    end = process.index[cut - 1]
    return SoftSensor("y", **options).fit(process[:end], lab[lab.index + HOUR <= end])


def rmse(estimate, truth):
    return float(np.sqrt(((estimate - truth.reindex(estimate.index)) ** 2).mean()))


def assert_same_estimates(left, right, tolerance=1e-9):
    assert len(left) > 0
    pd.testing.assert_frame_equal(left, right, check_exact=False, rtol=0, atol=tolerance, check_freq=False)


def assert_same_state(left, right, tolerance=1e-9):
    encoders = Encoder(), Encoder()
    assert encoders[0].content(left) == encoders[1].content(right)
    left_arrays, right_arrays = (one.arrays for one in encoders)
    for name, array in left_arrays.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(array, right_arrays[name], rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(array, right_arrays[name], err_msg=name)


def autoregressive(random, rows, columns, coefficient):
    """(rows, columns) of independent AR(1) series with variance 1."""
    shocks = random.normal(size=(rows + 500, columns)) * np.sqrt(1 - coefficient**2)
    return lfilter([1.0], [1.0, -coefficient], shocks, axis=0)[500:]


def delayed(series, steps):
    return series[np.maximum(np.arange(len(series)) - steps, 0)]
