import numpy as np
import pytest

from helpers import autoregressive
from lablag import InputError
from lablag.information import independence_test


def rounded(values):
    return (2 * values).round() / 2


UNRELATED = {
    "plain": lambda x, y, z: (x, y, None),
    "rounded": lambda x, y, z: (rounded(x), rounded(y), None),
    "common cause": lambda x, y, z: (x + z, y + z, z),
    "close common cause": lambda x, y, z: (x / 10 + z, y / 10 + z, z),
    "rounded common cause": lambda x, y, z: (rounded(x + z), rounded(y + z), z),
    "clipped common cause": lambda x, y, z: ((x / 3 + z).clip(-1), (y / 3 + z).clip(-1), z),
    "curved common cause": lambda x, y, z: (x / 3 + z**2, y / 3 + np.sin(2 * z), z),
}


def test_copies_of_rows_are_no_dependence():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 200))[:, random.integers(200, size=600)]
    assert not independence_test(x, y).dependent and independence_test(x, x + y).dependent


def rejections(form, coefficient, rows, trials):
    draws = (autoregressive(np.random.default_rng(seed), rows, 3, coefficient).T for seed in range(trials))
    return np.mean([independence_test(*form(*series), seed=seed).dependent for seed, series in enumerate(draws)])


@pytest.mark.parametrize("form", ["rounded", "close common cause"])
def test_unrelated_slow_series_are_seldom_called_dependent(form):
    """At a true rate of 5%, more than 4 of 20 has a chance of 0.3%. Shuffling gives nearly all."""
    assert rejections(UNRELATED[form], 0.95, 300, 20) <= 0.2


@pytest.mark.slow
@pytest.mark.parametrize("coefficient", [0, 0.9, 0.98])
@pytest.mark.parametrize("form", UNRELATED)
def test_false_positives(form, coefficient):
    assert rejections(UNRELATED[form], coefficient, 500, 100) <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("coefficient", [0, 0.9])
def test_power(coefficient):
    assert rejections(lambda x, noise, _: (x, x**2 + noise, None), coefficient, 1000, 40) >= 0.95


def test_it_finds_what_correlation_misses_and_stops_when_sure():
    x, noise, z = autoregressive(np.random.default_rng(0), 600, 3, 0.5).T
    even, together, unrelated = (
        independence_test(x, x**2 + noise),
        independence_test(x, x * z + noise / 3, z),
        independence_test(x, z),
    )
    assert even.p_value == together.p_value == 1 / 200 and even.information > 0.2
    assert not unrelated.dependent and unrelated.surrogates < 100
    assert independence_test(x > 0, (x > 0) ^ (z > 0), np.where(z > 0, "high", "low")).dependent
    assert independence_test(x, z) == unrelated


def test_sorted_rows_can_be_declared():
    x = np.linspace(0, 1, 300)
    assert independence_test(x, x + np.random.default_rng(0).normal(0, 0.3, 300), ordered=False).dependent


def test_nothing_is_known_of_a_constant_or_of_a_few_rows():
    assert (
        independence_test(np.ones(50), np.arange(50.0)).p_value
        == independence_test([1.0, 2, 3], [1.0, 2, 3]).p_value
        == 1
    )
    with pytest.raises(InputError, match="alpha"):
        independence_test([1.0], [1.0], alpha=1e-6)
