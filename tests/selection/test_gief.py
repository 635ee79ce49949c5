"""Selection on plants whose causes are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from helpers import autoregressive, delayed
from lablag import InputError
from lablag.information import mutual_information
from lablag.selection import GIEFSelector
from lablag.selection.cmim import CMIM


def found(selector):
    return {int(tag): int(selector.dead_times_[tag]) for tag in selector.get_support(indices=True)}


def planted(seed, coefficient=0.95, rows=1500):
    """Tags 0, 1 and 2 are a linear, an even and a saturating cause. 10 and 11 are copies, and 12 is a sum of two."""
    random = np.random.default_rng(seed)
    tags, noise = autoregressive(random, rows, 64, coefficient), random.normal(size=(4, rows))
    tags[:, 10:13] = np.c_[tags[:, 0], delayed(tags[:, 1], 3), tags[:, 0] + tags[:, 2]] + 0.2 * noise[1:].T
    y = delayed(tags[:, 0], 7) + 0.7 * delayed(tags[:, 1], 23) ** 2 + 1.5 * np.tanh(2 * delayed(tags[:, 2], 45))
    return tags, y + 0.4 * noise[0]


def network(seed, coefficient=0.0, rows=2000):
    """0 -> 1 -> y <- 2, and y -> 4 <- 3, and 4 -> 5. The other six are unconnected."""
    tags = autoregressive(np.random.default_rng(seed), rows, 13, coefficient)
    tags[:, 1] += tags[:, 0]
    y = tags[:, 1] + tags[:, 2] + tags[:, 12]
    tags[:, 4] += y + 1.5 * tags[:, 3]
    tags[:, 5] += tags[:, 4]
    return tags[:, :12], y


NETWORK = ["redundant", "strong", "strong", "interactive", "strong", "redundant", *["irrelevant"] * 6]


def test_planted_causes_and_their_dead_times():
    selector = GIEFSelector().fit(*planted(0))
    assert found(selector) == {0: 7, 1: 23, 2: 45}
    assert selector.stand_ins_[[0, 10, 11]].tolist() == [-1, 0, 1] and (selector.scores_ > 0).sum() == 3


def test_few_results_gaps_and_slipped_decimal_points():
    tags, y = planted(1, rows=5000)
    tags = np.where(np.random.default_rng(0).random(tags.shape) < 0.05, np.nan, tags.round(1))
    y[np.arange(len(y)) % 16 > 0] = np.nan
    y[[1600, 3200]] *= 100
    assert found(GIEFSelector().fit(tags, y)) == pytest.approx({0: 7, 1: 23, 2: 45}, abs=1)


def test_the_dead_time_of_a_slow_response_is_its_start():
    random = np.random.default_rng(0)
    tags = autoregressive(random, 1500, 8, 0.9)
    y = lfilter([0.12], [1, -0.88], delayed(tags[:, 3], 9)) + 0.1 * random.normal(size=1500)
    assert found(GIEFSelector().fit(tags, y)) == pytest.approx({3: 9}, abs=1)


@pytest.mark.parametrize("coefficient", [0, 0.9])
def test_the_four_classes_on_a_bayesian_network(coefficient):
    selector = GIEFSelector().fit(*network(0, coefficient))
    assert selector.classes_.tolist() == NETWORK
    assert found(selector) == dict.fromkeys([1, 2, 3, 4], 0) and selector.stand_ins_[[0, 5]].tolist() == [1, 4]


def test_two_tags_that_tell_nothing_alone():
    random = np.random.default_rng(0)
    tags = autoregressive(random, 1200, 20, 0.8)
    selector = GIEFSelector().fit(tags, (delayed(tags[:, 4], 5) > 0) ^ (delayed(tags[:, 9], 12) > 0))
    assert found(selector) == {4: 5, 9: 12} and set(selector.classes_[[4, 9]]) == {"interactive"}


def test_min_tags_makes_up_the_number_and_keeps_the_causes():
    tags = np.random.default_rng(0).normal(size=(400, 8))
    assert GIEFSelector(min_tags=2).fit(tags[:, 1:], tags[:, 0]).support_.sum() == 2
    kept = GIEFSelector(min_tags=3, exclude=[0]).fit(tags, delayed(tags[:, 5], 4) + tags[:, 0] / 3)
    assert kept.support_.sum() == 3 and found(kept)[5] == 4 and not kept.support_[0]
    assert GIEFSelector(min_tags=5).fit(tags[:6, :2], tags[:6, 3]).support_.all()


@pytest.mark.parametrize("coefficient", [0, 0.98])
def test_noise_selects_nothing(coefficient):
    tags = autoregressive(np.random.default_rng(0), 800, 41, coefficient)
    selector = GIEFSelector().fit(tags[:, 1:], tags[:, 0])
    assert found(selector) == {} and set(selector.classes_) == {"irrelevant"}


@pytest.mark.slow
@pytest.mark.parametrize("coefficient", [0, 0.9, 0.98])
def test_error_rates(coefficient):
    for seed in range(10):
        chosen = found(GIEFSelector().fit(*planted(seed, coefficient, 3000)))
        assert [chosen.get(tag) for tag in range(3)] == pytest.approx([7, 23, 45], abs=1) and len(chosen) <= 4
    assert sum(GIEFSelector().fit(*network(seed, coefficient)).classes_.tolist() == NETWORK for seed in range(20)) >= 18
    noises = (autoregressive(np.random.default_rng(seed), 600, 31, coefficient) for seed in range(60))
    assert sum(GIEFSelector().fit(tags[:, 1:], tags[:, 0]).support_.any() for tags in noises) <= 3


def few_results(seed, weights, correlation=0.0):
    """A hundred results of unit variance, of which tags 0, 1 and 2 are the causes, 10 steps late."""
    random = np.random.default_rng(seed)
    tags = autoregressive(random, 2460, 15, 0.95)
    tags[:, 1] = correlation * tags[:, 0] + np.sqrt(1 - correlation**2) * tags[:, 1]
    signal = delayed(tags[:, :3] @ weights, 10)
    y = signal + np.sqrt(1 - signal.var()) * random.normal(size=2460)
    return tags, np.where((np.arange(2460) % 24 == 11) & (np.arange(2460) > 60), y, np.nan)


def test_worth_is_the_share_of_variance_of_independent_causes():
    tags = np.random.default_rng(0).normal(size=(5000, 8))
    curved = (tags[:, 1] ** 2 - 1) / np.sqrt(2)
    parts = np.c_[delayed(tags[:, 0], 3), curved, tags[:, 2] * tags[:, 3], tags[:, 7]]
    selector = GIEFSelector(5).fit(tags[:, :7], parts @ np.sqrt([0.4, 0.25, 0.2, 0.15]))
    # A product's share is split evenly. Sampling moves a share by about 0.01.
    assert selector.worths_ == pytest.approx([0.4, 0.25, 0.1, 0.1, 0, 0, 0], abs=0.03)
    assert (selector.p_values_[:4] < 1e-10).all() and (selector.p_values_[4:] == 1).all()


def test_causes_that_pull_against_each_other_outrank_a_weak_tag():
    one, apart, weak, noise = np.random.default_rng(0).normal(size=(4, 5000))
    other = 0.95 * one + np.sqrt(1 - 0.95**2) * apart
    selector = GIEFSelector(0).fit(
        np.c_[one, other, weak], np.sqrt(7) * (one - other) + np.sqrt(0.1) * weak + np.sqrt(0.2) * noise
    )
    # The two explain 0.7 together and 0.0175 each alone, so that CMIM takes the weak tag first.
    assert selector.worths_ == pytest.approx([0.35, 0.35, 0.1], abs=0.02)
    assert selector.scores_[:2].min() < selector.scores_[2]


def test_worth_is_the_shapley_value_of_correlated_and_redundant_tags():
    one, apart, third, noise = np.random.default_rng(0).normal(size=(4, 5000))
    tags = np.c_[one, 0.6 * one + 0.8 * apart, third, third]
    y = one + 0.5 * tags[:, 1] + third + noise
    variance, both, alone = 3.85, 1.85, np.array([1.3, 1.1]) ** 2
    pair = (alone + both - alone[::-1]) / 2 / variance
    assert GIEFSelector(0).fit(tags, y).worths_.round(9) == pytest.approx([*pair, 1 / variance, 0], abs=0.02)
    forced = GIEFSelector(0, include=[2, 3]).fit(tags, y)
    assert forced.worths_ == pytest.approx([*pair, 0.5 / variance, 0.5 / variance], abs=0.02)
    assert (forced.p_values_[2:] > 0.5).all()


def test_a_tag_that_acts_by_its_change_is_significant():
    random = np.random.default_rng(0)
    tags = autoregressive(random, 400, 3, 0.98)
    selector = GIEFSelector(10).fit(tags, tags[:, 0] - delayed(tags[:, 0], 6) + 0.2 * random.normal(size=400))
    assert selector.support_.tolist() == [True, False, False] and selector.p_values_[0] < 1e-6


def test_uncertain_causes_are_candidates():
    fits = [GIEFSelector().fit(*few_results(seed, [0.45, -0.4, 0])) for seed in range(8)]
    selected, candidates = (np.array([getattr(one, name) for one in fits]) for name in ("support_", "candidates_"))
    assert selected[:, :2].sum() <= 8 and (selected | candidates)[:, :2].sum() >= 12
    assert not (selected & candidates).any() and not selected[:, 2:].any() and candidates[:, 2:].sum() <= 5
    for one in fits:
        assert (one.worths_[one.candidates_] > 0).all() and (one.p_values_[one.candidates_] < 0.2).all()
        assert np.abs(one.dead_times_[:2][one.candidates_[:2]] - 10).max(initial=0) <= 12
    unsure = next(seed for seed, one in enumerate(fits) if one.candidates_.any() and not one.support_.any())
    padded = GIEFSelector(min_tags=1).fit(*few_results(unsure, [0.45, -0.4, 0]))
    assert padded.get_support(indices=True).tolist() == [fits[unsure].worths_.argmax()]


@pytest.mark.slow
def test_looking_ahead_selects_no_noise_from_few_results():
    fits = [GIEFSelector().fit(*few_results(seed, [0, 0, 0])) for seed in range(100)]
    assert sum(one.support_.any() for one in fits) <= 1 and sum(one.candidates_.sum() for one in fits) <= 50


def test_the_user_has_the_last_word():
    tags, y = planted(0)
    table = pd.DataFrame(tags[:, :16]).add_prefix("t")
    selector = GIEFSelector(include=["t15"], exclude=["t0"], dead_times={"t2": (40, 43), "t1": (23, 23)}).fit(table, y)
    chosen = found(selector)
    assert 0 not in chosen and chosen[10] == 7 and chosen[1] == 23 and 40 <= chosen[2] <= 43
    assert selector.support_[15] and selector.classes_[[0, 15]].tolist() == ["", "irrelevant"]
    assert GIEFSelector(max_tags=2).fit(table, y).support_.sum() == 2
    with pytest.raises(InputError, match="Did you mean 't15'"):
        GIEFSelector(include=["T15"]).fit(table, y)


def test_lazy_cmim_picks_what_equation_19_does():
    random = np.random.default_rng(0)
    table = random.normal(size=(500, 30))
    y = table[:, :5] @ [3, 2.5, 2, 1.5, 1] + random.normal(size=500)
    cmim, chosen = CMIM(lambda tag: table[:, tag], y), []
    for tag, score in cmim.ranking(range(30), 4).items():
        others = [one for one in range(30) if one not in chosen]
        conditions = [table[:, one] for one in chosen] or [None]
        scores = [min(mutual_information(table[:, one], y, given) for given in conditions) for one in others]
        assert (tag, score) == (others[np.argmax(scores)], pytest.approx(max(scores)))
        chosen.append(tag)
    assert len(cmim._known) < 30 + 29 + 28 + 27 - 30


@pytest.mark.filterwarnings("ignore:No features were selected")
def test_it_is_a_scikit_learn_selector():
    results = check_estimator(GIEFSelector(max_lag=2), on_skip=None, on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    tags, y = network(0)
    assert make_pipeline(GIEFSelector(max_lag=0), LinearRegression()).fit(tags, y)[-1].n_features_in_ == 4
    windows = np.lib.stride_tricks.sliding_window_view(tags[:, 6:], 5, axis=0).transpose(0, 2, 1)
    selector = GIEFSelector().fit(windows, windows[:, -3, 2] + y[4:] / 10)
    assert found(selector) == {2: 2} and selector.transform(windows).shape == (len(windows), 5, 1)


@pytest.mark.slow
def test_a_rare_flag_as_the_target():
    draws = [autoregressive(np.random.default_rng(seed), 1000, 11, 0.9) for seed in range(12)]
    assert sum(GIEFSelector(20).fit(tags[:, 1:], tags[:, 0] > 1.5).support_.any() for tags in draws) <= 1
    assert sum(GIEFSelector(20).fit(tags, tags[:, 0] > 1.5).support_[0] for tags in draws) >= 11


def test_sorted_rows_can_be_declared_independent():
    tags, y = network(0)
    order = y.argsort()
    assert GIEFSelector(ordered=False).fit(tags[order], y[order]).classes_.tolist() == NETWORK


def test_no_false_stand_in_when_room_runs_out_or_a_tag_is_forced():
    tags, y = planted(0)
    capped = GIEFSelector(max_tags=1, include=15).fit(tags[:, :16], y)
    assert capped.classes_[[0, 1, 15]].tolist() == ["strong", "strong", "irrelevant"] and (capped.stand_ins_ < 0).all()
    forced = GIEFSelector(include=[10, 15]).fit(tags[:, :16], y)
    assert (forced.classes_[10], forced.stand_ins_[10], forced.dead_times_[10]) == ("redundant", 0, 7)
