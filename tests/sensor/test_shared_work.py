"""What folds and methods take over from each other, which must change no answer and leak nothing."""

import os
import threading
from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

import lablag
from helpers import linear_plant
from lablag._utils.arrays import quantiles
from lablag._utils.filters import filtered
from lablag._utils.second_process import ready_for_calls
from lablag._utils.threads import worked_ahead
from lablag.models import GaussianProcess
from lablag.models.gp import estimator
from lablag.preprocessing.inputs import InputPipeline
from lablag.selection.tag_scores import tag_score
from lablag.training import lab_strategy
from lablag.training.lab.head_start import HeadStart

PROCESS, LAB, _ = linear_plant(500)
OPTIONS = {"target": "y", "lab_delay": "1h", "folds": 2}
QUICK_PROCESS = {"method": "gp", "model": {"steps": 9}, "relearn": False}


def test_each_fold_starts_from_the_one_before_which_knew_less(monkeypatch):
    calls, learn = [], estimator.learn_process

    def watched(windows, times, y, start, **settings):
        calls.append((len(y), start, learned := learn(windows, times, y, start, **settings)))
        return learned

    monkeypatch.setattr(estimator, "learn_process", watched)
    lablag.fit(PROCESS, LAB, **OPTIONS, **QUICK_PROCESS)
    assert len(calls) == 4 and calls[0][1] is None
    for (fewer, _, earlier), (more, start, _) in pairwise(calls):
        assert fewer < more
        np.testing.assert_equal(start, earlier.hyperparameters)


def test_working_ahead_changes_no_estimate(monkeypatch):
    ahead = lablag.fit(PROCESS, LAB, **OPTIONS, **QUICK_PROCESS).fitted.backtests[0]
    monkeypatch.setattr(lab_strategy, "_FOLDS_AHEAD", 0)
    in_turn = lablag.fit(PROCESS, LAB, **OPTIONS, **QUICK_PROCESS).fitted.backtests[0]
    np.testing.assert_array_equal([ahead.estimate, ahead.upper], [in_turn.estimate, in_turn.upper])


def test_a_second_process_lays_the_later_groundwork_and_changes_no_estimate(monkeypatch):
    options = OPTIONS | QUICK_PROCESS | {"skip": f"b={PROCESS.index[420]}..{PROCESS.index[450]}"}
    alone, learn, calls = lablag.fit(PROCESS, LAB, **options).fitted.backtests[0], InputPipeline.learn, []
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(InputPipeline, "learn", lambda *given: calls.append(1) or learn(*given))
    with ready_for_calls("lablag.compiling.ahead:prepare_to_help_fit"):
        helped = lablag.fit(PROCESS, LAB, **options).fitted.backtests[0]
    assert len(calls) == 1
    np.testing.assert_array_equal([helped.estimate, helped.upper], [alone.estimate, alone.upper])


def test_a_resumed_process_finds_what_one_from_nothing_does():
    random = np.random.default_rng(0)
    windows = random.normal(size=(260, 4, 5))
    y = 2 * windows[:, -1, 0] - windows[:, 0, 3] + 0.2 * random.normal(size=260)
    start = GaussianProcess(steps=30).fit(windows[:60], y[:60]).hyperparameters_
    cold, resumed = (GaussianProcess(steps=30).fit(windows[:120], y[:120], start=one) for one in (None, start))
    errors = [np.std(one.predict(windows[120:]) - y[120:]) for one in (cold, resumed)]
    assert errors[1] < min(1.05 * errors[0], 0.25)


def test_relevances_follow_their_tags_and_a_new_set_of_tags_starts_afresh():
    head_start = HeadStart()
    head_start.keep_hyperparameters("gp", "bands", list("abcde"), {"tag": np.arange(1.0, 6)})
    assert head_start.hyperparameters("gp", "bands", list("edxba"))["tag"].tolist() == [5, 4, 0, 2, 1]
    assert head_start.hyperparameters("gp", "bands", list("abxyz")) is None
    assert head_start.hyperparameters("gp", "other bands", list("abcde")) is None


@pytest.mark.parametrize(("error_ratio", "missed"), [(1.0, [True, False]), (0.7, [False, False])])
def test_only_a_challenger_that_lost_by_far_misses_a_fold(error_ratio, missed):
    head_start = HeadStart()
    head_start.keep_trial("modes", error_ratio)
    assert [head_start.sits_out("modes") for _ in missed] == missed


def test_compare_learns_the_checks_once_and_scores_each_method_as_its_own_fit_does(monkeypatch):
    calls, learn = [], InputPipeline.learn
    monkeypatch.setattr(InputPipeline, "learn", lambda *given: calls.append(1) or learn(*given))
    rows = lablag.compare(PROCESS, LAB, method="pls,lasso", **OPTIONS)["targets"]["y"]["methods"]
    assert len(calls) == 4
    alone = lablag.compare_sensors({"lasso": lablag.fit(PROCESS, LAB, method="lasso", **OPTIONS)})
    shared, own = (
        next(row for row in table if row["method"] == "lasso") for table in (rows, alone["targets"]["y"]["methods"])
    )
    assert (shared["rmse"], shared["coverage"]) == (own["rmse"], own["coverage"])


def test_the_next_item_is_worked_out_unasked_and_its_error_waits_its_turn():
    begun = threading.Event()

    def items():
        yield 1
        begun.set()
        raise KeyError("second")

    ahead = worked_ahead(items(), 2)
    assert next(ahead) == 1 and begun.wait(30)
    with pytest.raises(KeyError, match="second"):
        next(ahead)


@pytest.mark.parametrize("shape", [(1,), (2, 3), (50,), (50, 2, 3)])
def test_the_recursive_filter_equals_scipys(shape):
    values, terms = np.random.default_rng(0).normal(size=shape), ([0.5, 0, -0.2, 0.1], [1, -1.65, 0.665])
    np.testing.assert_allclose(filtered(*terms, values), lfilter(*terms, values, axis=0), rtol=1e-10)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 2, 11, 1000])
def test_quantiles_equal_numpys_to_the_last_bit(kind, count):
    values, shares = np.random.default_rng(count).normal(size=count).astype(kind), [0, 0.002, 0.1, 0.5, 0.9, 1]
    assert quantiles(values, *shares) == np.quantile(values, shares).tolist()
    assert np.isnan(quantiles(np.append(values, np.nan), *shares)).all()


def test_a_tags_score_is_its_squared_correlation_once_both_are_whitened():
    random = np.random.default_rng(0)
    column = lfilter([1], [1, -0.8], random.uniform(-1, 1, 400))
    residuals = column + random.normal(size=400)
    residuals -= residuals.mean()
    whitening = [1, -(residuals[1:] @ residuals[:-1]) / (residuals @ residuals)]
    expected = np.corrcoef([lfilter(whitening, [1], one)[1:] for one in (column, residuals)])[0, 1] ** 2
    assert tag_score(column, np.arange(400)[:, None], residuals) == pytest.approx(expected, rel=0.005)
