"""An analyzer and a lab for one quality."""

import copy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, autoregressive, fit_until, linear_plant, rmse
from lablag import InputError, SoftSensor

CUT, FAULT = 2000, 2300
PROCESS, LAB, TRUTH = linear_plant(steps=3000, every=18)
RANDOM = np.random.default_rng(1)
HIDDEN = pd.Series(0.3 * autoregressive(RANDOM, 3000, 1, 0.99)[:, 0], TRUTH.index)  # no tag shows it
TRUTH, LAB = TRUTH + HIDDEN, LAB.add(HIDDEN[LAB.index], axis=0)
READING = TRUTH.shift(3) + 0.5 + 0.02 * RANDOM.normal(size=3000)
SINCE = (np.arange(3000) - FAULT).clip(0)


def with_analyzer(reading):
    """Hold each reading for two steps."""
    return PROCESS.assign(AI=reading.where(np.arange(3000) % 2 == 0).ffill())


def run(sensor, reading=READING):
    return sensor.predict(with_analyzer(reading).iloc[CUT:], LAB)


@pytest.fixture(scope="module")
def sensor():
    return fit_until(CUT, with_analyzer(READING), LAB, analyzer="AI")


@pytest.fixture(scope="module")
def without():
    return fit_until(CUT, PROCESS, LAB).predict(PROCESS.iloc[CUT:], LAB)


def test_its_delay_bias_and_noise_are_learned_and_it_cuts_the_error(sensor, without):
    found, estimates = sensor.summary()["targets"]["y"]["analyzer"], run(sensor)
    assert (found["tag"], found["delay_s"], found["cycle_s"], found["span"]) == ("AI", 1800, 1200, 1)
    assert found["bias"] == pytest.approx(0.5, abs=0.06) and 0.005 < found["noise"] < 0.07
    assert rmse(estimates.estimate, TRUTH) < 0.65 * rmse(without.estimate, TRUTH)
    assert (estimates.status == "good").mean() > 0.9
    assert (estimates.upper - estimates.lower).mean() < 0.8 * (without.upper - without.lower).mean()


@pytest.mark.parametrize(
    ("reading", "reason"),
    [
        (READING + 1.5 * (SINCE > 0), "jumped: AI"),
        (READING + SINCE / 400, "needs calibrating: AI"),
        (READING.where(SINCE == 0, READING.iloc[FAULT]), "frozen: AI"),
        (READING.where(SINCE == 0, READING.iloc[FAULT] + 0.02 * RANDOM.normal(size=3000)), "stuck: AI"),
    ],
    ids=["jump", "drift", "freeze", "sticking"],
)
def test_a_fault_is_named_and_does_no_harm(sensor, without, reading, reason):
    sound, faulty = run(sensor), run(sensor, reading)
    assert faulty.reason.str.contains(reason).any()
    assert rmse(faulty.estimate, TRUTH) < 1.08 * rmse(without.estimate, TRUTH)
    assert ((faulty.status == "good") & ~faulty.estimate.between(sound.lower, sound.upper)).mean() < 0.01


def test_one_that_is_out_of_service_leaves_the_models_estimate(sensor, without):
    other = copy.deepcopy(sensor)
    other.take_out_of_service("AI")
    estimates = run(other)
    assert (estimates.status == "uncertain").all() and estimates.reason.str.contains("out of service: AI").all()
    assert rmse(estimates.estimate, without.estimate) < 0.03


def test_any_blocks_with_restarts_and_a_correction_give_the_same_estimates(sensor, tmp_path):
    process, lab = with_analyzer(READING + 1.5 * (SINCE > 0)), LAB.assign(reported=LAB.index + pd.Timedelta("1h"))
    mended = lab.iloc[[120]].assign(y=lab.y.iloc[120] + 0.2, reported=lab.reported.iloc[123])
    lab, parts = pd.concat([lab, mended]), []
    at_once = sensor.predict(process.iloc[CUT:2500], lab)
    sensor.save(tmp_path / "s.lablag")
    for start, stop in pairwise([CUT, 2001, 2002, 2170, 2171, *range(FAULT - 2, FAULT + 12), 2500]):
        moving = lablag.load(tmp_path / "s.lablag")
        parts.append(moving.update(process.iloc[start:stop], lab))
        moving.save(tmp_path / "s.lablag")
    assert_same_estimates(at_once, pd.concat(parts), 1e-6)


def test_an_explanation_gives_it_a_term_of_its_own(sensor):
    process = with_analyzer(READING).iloc[CUT:2100]
    [why] = sensor.explanations(process, LAB)
    assert why.estimate == pytest.approx(sensor.predict(process, LAB).estimate.iloc[-1])
    assert why.base + sum(why.tags.values()) + sum(why.others.values()) == pytest.approx(why.estimate)
    assert why.others["(analyzer)"] != 0 and why.tags["AI"] == 0


@pytest.mark.slow
def test_one_in_other_units_is_converted():
    found = fit_until(CUT, with_analyzer(1000 * READING), LAB, analyzer="AI", analyzer_delay="30min")
    assert found.summary()["targets"]["y"]["analyzer"]["span"] == pytest.approx(1000, rel=0.03)
    assert rmse(run(found, 1000 * READING).estimate, TRUTH) < 0.13


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"analyzer": "A1"}, "names 'A1', but there is no such numeric column"),
        ({"analyzer": "c"}, "do not follow the results of 'y'"),
        ({"analyzer_delay": "5min"}, "needs an analyzer"),
        ({"analyzer": "AI", "exclude": "AI"}, "cannot also be"),
        ({"analyzer": {"z": "AI"}}, "no target"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        SoftSensor("y", "1h", "pls", folds=1, **options).fit(with_analyzer(READING), LAB)


@pytest.mark.slow
def test_it_works_with_a_sign_a_late_start_and_composite_samples(without):
    late = with_analyzer(READING.where(np.arange(3000) > 900))
    lab = (TRUTH.rolling(12).mean() + LAB.y - TRUTH)[LAB.index[1:]].to_frame("y")
    sensor = fit_until(CUT, late, lab, analyzer="AI", signs={"a": "+"}, sample_window="2h")
    estimates = sensor.predict(late.iloc[CUT:], lab)
    assert not estimates.reason.str.contains("stuck").any()
    assert rmse(estimates.estimate, TRUTH) < 0.85 * rmse(without.estimate, TRUTH)


@pytest.mark.parametrize(
    "reading", [-READING, READING * np.nan, pd.Series(autoregressive(RANDOM, 3000, 1, 0.9)[:, 0], TRUTH.index)]
)
def test_one_that_is_inverted_empty_or_unrelated_is_refused_even_with_few_results(reading):
    with pytest.raises(InputError, match="analyzer 'AI'"):
        fit_until(CUT, with_analyzer(reading), LAB.iloc[::4], analyzer="AI")
