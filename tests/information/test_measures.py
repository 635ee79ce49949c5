"""Estimates against closed forms and other libraries.

An estimate from n rows has a standard error of about 0.7 / sqrt(n) nats, and up to twice that when it is large.
With n = 8,000 that is 0.008, so a tolerance of 0.04 is three or more standard errors and leaves room for bias.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given as any_of
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.special import digamma
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score

from lablag import InputError
from lablag.information import conditional_entropy, entropy, mutual_information, mutual_information_scores
from lablag.information.axis import SortedAxis
from lablag.information.counting import count_within
from lablag.information.nearest import CellIndex

N, NOISE = 8000, 0.04
A, B, C, D = np.random.default_rng(0).normal(size=(4, N))
U, V = np.random.default_rng(1).random((2, N))
BIT, OTHER_BIT = np.random.default_rng(2).integers(2, size=(2, N))
NORMAL_ENTROPY = np.log(2 * np.pi * np.e) / 2


def gaussian(correlation):
    return -np.log(1 - correlation**2) / 2


@pytest.mark.parametrize(
    ("estimate", "truth"),
    [
        (lambda: entropy(3 * A), NORMAL_ENTROPY + np.log(3)),
        (lambda: entropy(5 * U), np.log(5)),
        (lambda: entropy(np.c_[A, 100 * A + 50 * B]), 2 * NORMAL_ENTROPY + np.log(50)),
        (lambda: entropy(BIT + 2 * OTHER_BIT), np.log(4)),
        (lambda: entropy(pd.DataFrame({"x": A + 3 * BIT, "class": BIT})), NORMAL_ENTROPY + np.log(2)),
        (lambda: entropy(A.round(1)), NORMAL_ENTROPY),
        (lambda: conditional_entropy(A + B / 2, A), NORMAL_ENTROPY - np.log(2)),
        (lambda: conditional_entropy(BIT + 2 * OTHER_BIT, BIT), np.log(2)),
        (lambda: mutual_information(A, B), 0),
        (lambda: mutual_information(A, 0.6 * A + 0.8 * B), gaussian(0.6)),
        (lambda: mutual_information(A, A + B / 10), np.log(101) / 2),
        (lambda: mutual_information(U, U + V), 0.5),
        (lambda: mutual_information(np.c_[A, B], A + B + C), np.log(3) / 2),
        (lambda: mutual_information(BIT + 2 * OTHER_BIT, U + 5 * (BIT + 2 * OTHER_BIT)), np.log(4)),
        (lambda: mutual_information(BIT, U + BIT / 2), np.log(2) / 2),
        (lambda: mutual_information(pd.DataFrame({"x": A, "class": BIT}), A + B + 50 * BIT), 1.5 * np.log(2)),
        (lambda: mutual_information(A + C, B + C, C), 0),
        (lambda: mutual_information(A + C, A + B + C, C), np.log(2) / 2),
        (lambda: mutual_information(A + C, A + B + D, np.c_[C, D]), np.log(2) / 2),
        (lambda: mutual_information(BIT, BIT ^ OTHER_BIT), 0),
        (lambda: mutual_information(BIT, BIT ^ OTHER_BIT, OTHER_BIT), np.log(2)),
        (lambda: mutual_information(BIT, BIT ^ (A > 0), A), np.log(2)),
        (lambda: mutual_information(A, (2 * BIT - 1) * A + B, BIT), np.log(2) / 2),
        (lambda: mutual_information(BIT, A + U + 5 * BIT, A), np.log(2)),
    ],
)
def test_closed_forms(estimate, truth):
    assert estimate() == pytest.approx(truth, abs=NOISE)


def test_the_same_estimators_in_scikit_learn():
    """Both add noise of 1e-9 or less to break ties, which may move one count by one: at most 1 / (k n)."""
    table = np.c_[A, A + B, np.exp(A / 2 + C / 2), U]
    for k in (1, 3, 7):
        expected = mutual_info_regression(table, A + D, n_neighbors=k, random_state=0)
        np.testing.assert_allclose(mutual_information_scores(table, A + D, k=k), expected, atol=1e-4)
    classes = np.digitize(A + D, [-1, 0, 2])
    expected = mutual_info_classif(table, classes, random_state=0)
    np.testing.assert_allclose(mutual_information_scores(table, classes), expected, atol=1e-4)
    assert mutual_information(A > 0, classes) == pytest.approx(mutual_info_score(A > 0, classes), abs=1e-12)


def test_the_conditional_estimator_by_brute_force():
    x, y, z = (one[:400] / one[:400].std() for one in (A + C, A + B + C, C))
    apart = [np.abs(one[:, None] - one) for one in (x, y, z)]
    radii = np.sort(np.max(apart, axis=0))[:, 3:4]
    xz, yz, within_z = ((np.maximum(one, apart[2]) < radii).sum(axis=1) for one in apart)
    expected = (digamma(3) - digamma(xz) - digamma(yz) + digamma(within_z)).mean()
    assert mutual_information(x, y, z) == pytest.approx(expected, abs=1e-9)


@any_of(st.integers(2, 2500), st.integers(1, 5), st.integers(1, 9), st.booleans())
def test_the_kernels_find_what_a_tree_finds(rows, dimensions, k, clustered):
    random, k = np.random.default_rng(rows), min(k, rows - 1)
    points = random.standard_t(2, (rows, dimensions))
    points = points.round() + 1e-6 * random.random(points.shape) if clustered else points
    axes, tree = [SortedAxis.of(column) for column in points.T], KDTree(points)
    radii = CellIndex.of(axes[1:], rows, k).radii(axes[0], k)
    np.testing.assert_array_equal(radii, tree.query(points, k + 1, p=np.inf)[0][:, -1])
    expected = tree.query_ball_point(points, np.nextafter(3 * radii, 0), p=np.inf, return_length=True)
    np.testing.assert_array_equal(count_within(axes, [axis.span(3 * radii) for axis in axes]), expected)


def frozen(values):
    return np.where((np.arange(N) > 2000) & (np.arange(N) < 5000), values[2000], values)


@pytest.mark.parametrize(
    "historian",
    [
        np.round,
        lambda values: values.round(2),
        lambda values: values.clip(0.5, None),
        lambda values: values[::2].repeat(2),
        lambda values: values[::8].repeat(8),
        lambda values: values[::8].repeat(8).round(1),
        lambda values: (100 * values).astype(int),
        frozen,
    ],
)
def test_ties_invent_no_information_and_hide_none(historian):
    """Holding leaves as few as 1,000 real readings, for which the standard error is 0.022."""
    assert mutual_information(historian(A), historian(B)) < 0.07
    assert mutual_information(historian(A), historian(B), historian(C)) < 0.07
    assert mutual_information(historian(A), historian(A + B / 2)) > 0.25


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_nor_do_they_on_a_long_record(share):
    """The standard error is about 0.001 at this length."""
    random = np.random.default_rng(0)
    set_point, flag = random.choice([50.0, 55.0], 500_000), random.random(500_000) < share
    assert mutual_information(set_point, flag) < 0.003


@pytest.mark.parametrize(
    "skewed",
    [
        lambda values: np.exp(3 * values),
        lambda values: -np.exp(2 * values),
        lambda values: np.sinh(3 * values),
        lambda values: values + 300 * (values > -0.8),
    ],
)
def test_a_long_tail_or_a_distant_mode_changes_nothing(skewed):
    assert mutual_information(C + A / 2, C + B / 2, skewed(C)) < 0.02
    assert mutual_information(skewed(C + A / 2), skewed(C + B / 2), skewed(C)) < 0.02
    assert mutual_information(A + C, A + B + C, skewed(C)) == pytest.approx(np.log(2) / 2, abs=NOISE)
    assert mutual_information(skewed(A), A + B / 3) == pytest.approx(np.log(10) / 2, abs=NOISE)


OVERLAP, RESAMPLED = np.r_[:N, N // 4 : N], np.random.default_rng(3).integers(N, size=2 * N)


@pytest.mark.parametrize(("rows", "digits"), [(OVERLAP, 12), (OVERLAP, 2), (OVERLAP, 1), (RESAMPLED, 12)])
def test_copies_of_rows_count_once(rows, digits):
    a, b, c, both = (values.round(digits)[rows] for values in (A, B, C, A + B))
    assert max(mutual_information(a, b), mutual_information(a, b, c), mutual_information(a, BIT[rows])) < 0.025
    assert mutual_information(a, both) == pytest.approx(np.log(2) / 2, abs=NOISE)
    assert entropy(a) == pytest.approx(NORMAL_ENTROPY, abs=NOISE)


def test_values_that_recur_by_nature_are_no_copies():
    flag = A.round(2) > 1.5
    for values in (A.round(2), A.clip(0.5, None)):
        assert mutual_information(values, flag) == pytest.approx(entropy(flag), abs=0.02)
    cycle = np.arange(N) % 4 * 1.0
    assert mutual_information(cycle, cycle + U / 2) == pytest.approx(np.log(4), abs=NOISE)


def test_a_constant_or_empty_column_scores_nothing():
    table = pd.DataFrame(
        {"constant": 0.1, "empty": np.nan, "none": None, "word": "on", "two": [1.0, 2.0] + [None] * (N - 2)}
    )
    assert mutual_information_scores(table, A).to_dict() == dict.fromkeys(table, 0)
    assert mutual_information_scores(table, A, B).eq(0).all() and mutual_information(A, table["constant"]) == 0
    assert [entropy(table[name]) for name in table.columns[:4]] == [0] * 4
    assert mutual_information([], []) == 0 and mutual_information(A, A + B, table["constant"]) == mutual_information(
        A, A + B
    )


def test_missing_rows_are_dropped_pair_by_pair():
    table, y = np.c_[np.where(U < 0.3, np.nan, A), np.where(U > 0.9, np.inf, B), A], np.where(V < 0.1, np.nan, A + B)
    expected = [mutual_information(x[rows], y[rows]) for x in table.T for rows in [np.isfinite(x + y)]]
    assert mutual_information_scores(table, y).tolist() == expected


@pytest.mark.parametrize(("scale", "shift"), [(1.8, 32), (1e-200, 0), (1e200, 0), (1e-3, 273.15)])
@pytest.mark.parametrize("digits", [1, 12])
def test_units_change_nothing(scale, shift, digits):
    """Only the order among equal distances may change."""
    x, y = A.round(digits), (A + B + C).round(digits)
    assert mutual_information(scale * x + shift, y, scale * C) == pytest.approx(mutual_information(x, y, C), abs=1e-3)


def test_a_few_wild_values_hide_little():
    with_outliers = np.where(U < 0.002, -9999, np.where(U > 0.999, 1e30, A))
    assert mutual_information(with_outliers, A + B / 2) == pytest.approx(np.log(5) / 2, abs=NOISE)


def test_types_come_from_the_dtype_and_can_be_overridden():
    classes = np.digitize(A, [-1, 1])
    expected = mutual_info_classif((A + B)[:, None], classes, random_state=0)[0]
    forms = [
        classes,
        np.array(list("xyz"))[classes],
        pd.Categorical(classes / 2),
        pd.array(classes, "Int8"),
        list(classes),
    ]
    assert [mutual_information(form, A + B) for form in forms] == pytest.approx([expected] * 5, abs=1e-4)
    assert mutual_information(classes / 2, A + B, discrete_x=True) == pytest.approx(expected, abs=1e-4)
    assert entropy(np.c_[1.0 * BIT, A], discrete=[True, None]) == pytest.approx(NORMAL_ENTROPY + np.log(2), abs=NOISE)
    assert entropy(2 * BIT, discrete=False) == pytest.approx(np.log(4), abs=NOISE)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((A, B[:-1]), {}, "7,999 rows"),
        ((A, B), {"k": 0}, "neighbours"),
        ((A.reshape(20, 20, 20), B), {}, "must be a column"),
        ((A, None), {}, "must be a column"),
        ((["a", "b"], [1, 2]), {"discrete_x": False}, "not a number"),
        ((A, B), {"discrete_x": [True, False]}, "one for each"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(InputError, match=message):
        mutual_information(*arguments, **options)


def test_status_words_are_missing_and_sorting_is_no_hold():
    assert mutual_information(pd.Series(A, dtype=object).mask(U < 0.02, "Bad"), A + B) == pytest.approx(
        np.log(2) / 2, abs=NOISE
    )
    assert entropy(np.sort(A.round())) == pytest.approx(entropy(A.round()), abs=NOISE)
