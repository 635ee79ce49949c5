import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History, LagSpec

PERIOD = 10


def history_of(times, values, block=None):
    history = History.of(Sampling(PERIOD, 3 * PERIOD), times[:0], values[:0])
    for start in range(0, len(times), block or len(times)):
        rows = slice(start, start + (block or len(times)))
        history.append(times[rows], values[rows])
    return history


def test_bands_on_a_regular_clock_are_shifted_rolling_means():
    values = np.random.default_rng(0).normal(size=(200, 3))
    windows = history_of(PERIOD * np.arange(200), values).windows(np.arange(20, 200), LagSpec((0, 1, 2, 5, 12), (0, 2)))
    table = pd.DataFrame(values[:, [0, 2]])
    expected = [table.shift(near).rolling(far - near).mean()[20:] for near, far in [(5, 12), (2, 5), (1, 2), (0, 1)]]
    np.testing.assert_allclose(windows, np.stack(expected, axis=1), atol=1e-6)  # windows are single precision


@given(st.lists(st.integers(1, 45), min_size=2, max_size=40), st.integers(1, 7))
def test_lags_are_durations_on_any_clock_and_in_any_blocks(pauses, block):
    times = np.cumsum(pauses)
    values = np.random.default_rng(0).normal(size=(len(times), 1))
    lag_spec, steps = LagSpec((0, 1, 3, 8), (0,)), np.arange(len(times))
    windows = history_of(times, values).windows(steps, lag_spec)
    np.testing.assert_array_equal(windows, history_of(times, values, block).windows(steps, lag_spec))
    for band, (near, far) in enumerate([(3, 8), (1, 3)]):
        ticks = times[:, None] - np.arange(near * PERIOD, far * PERIOD)
        np.testing.assert_allclose(windows[:, band], values[np.searchsorted(times, ticks)].mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(windows[:, -1], values, atol=1e-6)


def test_a_shutdown_is_not_bridged():
    times = np.r_[PERIOD * np.arange(20), 10_000]
    values = np.r_[np.full(20, 5.0), 1.0][:, None]
    assert history_of(times, values).windows(np.array([20]), LagSpec((0, 1, 2, 8), (0,))).ravel().tolist() == [1, 1, 1]


def test_forgetting_changes_no_later_window():
    times, values = PERIOD * np.arange(100), np.random.default_rng(0).normal(size=(100, 2))
    lag_spec, whole, trimmed = LagSpec((0, 1, 4, 9), (0, 1)), history_of(times, values), history_of(times, values)
    trimmed.forget_before(times[70] - 9 * PERIOD)
    assert len(trimmed) == 39
    np.testing.assert_array_equal(
        trimmed.windows(trimmed.step_at(times[70:]), lag_spec), whole.windows(np.arange(70, 100), lag_spec)
    )


def test_a_composite_sample_sees_the_mean_of_its_span():
    history = history_of(PERIOD * np.arange(10), np.arange(10.0)[:, None])
    assert history.sample_windows(np.array([85]), 4 * PERIOD, LagSpec((0, 1), (0,))).item() == np.mean([5, 6, 7, 8])
