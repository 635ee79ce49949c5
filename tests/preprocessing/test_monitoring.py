"""Instruments that fail while their readings still look possible, on a plant whose truth is known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import assert_same_estimates, assert_same_state, autoregressive, fit_until, linear_plant, rmse

CUT, START, END = 1500, 1600, 1900  # training ends, and a fault begins and ends
RANDOM = np.random.default_rng(1)
PROCESS, LAB, TRUTH = linear_plant(steps=2100)
PROCESS = PROCESS.assign(
    twin=PROCESS.a - 43 + 0.1 * RANDOM.normal(size=2100),
    third=2 * PROCESS.a + 0.2 * RANDOM.normal(size=2100),
    d=20 + autoregressive(RANDOM, 2100, 1, 0.9)[:, 0],
)
DURING = PROCESS.index[START:END]
FAULTS = {
    "stuck": lambda sound: sound[0] + 0.003 * np.random.default_rng(2).normal(size=len(sound)),
    "noisy": lambda sound: sound + 3 * np.random.default_rng(2).normal(size=len(sound)),
    "offset": lambda sound: sound + 3,
    "drifting": lambda sound: sound + np.linspace(0, 6, len(sound)),
}


@cache
def fitted(**options):
    return fit_until(CUT, PROCESS, LAB, select=False, **options)


def with_fault(kind, tag="a", rows=DURING):
    process = PROCESS.copy()
    process.loc[rows, tag] = FAULTS[kind](process.loc[rows, tag].to_numpy())
    return process


def replayed(process, sensor=None):
    return (sensor or fitted()).predict(process.iloc[CUT:], LAB)


def named(estimates):
    """Each fault and tag that a reason blames."""
    parts = estimates.reason.str.split("; ").explode()
    return set(parts[parts.str.match("stuck|noisy|offset|drifting|inconsistent|swapped")])


def test_a_sound_plant_has_no_tag_named():
    estimates = replayed(PROCESS)
    assert not named(estimates) and (estimates.status == "good").mean() > 0.95


@pytest.mark.parametrize("kind", FAULTS)
def test_the_faulty_tag_is_named_stood_in_for_and_taken_back(kind):
    estimates, late = replayed(with_fault(kind)), DURING[150:]
    assert (estimates.reason[late].str.contains(f"{kind}: a")).all()
    assert all(one.endswith(": a") for one in named(estimates))
    assert rmse(estimates.estimate[late], TRUTH) < 0.15 * TRUTH.std()
    assert not named(estimates.iloc[-100:])


def test_an_offset_is_measured_so_that_the_tag_is_still_of_use():
    offset, dead = with_fault("offset"), PROCESS.copy()
    dead.loc[DURING, "a"] = np.nan
    kept, replaced = (rmse(replayed(one).estimate[DURING[100:]], TRUTH) for one in (offset, dead))
    assert kept < 0.8 * replaced


def test_a_true_step_of_the_plant_blames_no_instrument():
    process = PROCESS.copy()
    process.loc[DURING, ["a", "twin", "third"]] += [3, 3, 6]
    assert not named(replayed(process))


def test_swapped_tags_that_no_others_imply_are_not_good():
    process = PROCESS.assign(d=PROCESS.d + 6)
    sensor = fit_until(CUT, process, LAB, select=False)
    process.loc[DURING, ["b", "d"]] = process.loc[DURING, ["d", "b"]].to_numpy()
    estimates = replayed(process, sensor)
    assert estimates.reason[DURING[5]].startswith("swapped: b, d") and (estimates.status[DURING[1:]] != "good").all()
    assert not named(estimates.iloc[-100:])


def test_a_fault_matters_only_if_the_estimate_leans_on_the_tag():
    key, minor = (replayed(with_fault("stuck", tag)).loc[DURING[20:]] for tag in "bc")
    assert (key.status == "uncertain").all()
    assert minor.reason.str.startswith("stuck: c").all() and (minor.status == "good").mean() > 0.95


def test_results_sampled_before_a_fault_was_found_are_learned_from_again(tmp_path):
    fitted().save(tmp_path / "y.lablag")
    sensor = lablag.load(tmp_path / "y.lablag")
    sensor.update(with_fault("drifting").iloc[CUT:END], LAB)
    engine = sensor.fitted.engine
    feedback, channels = engine.estimators[0].feedback, engine.inputs.channels
    rows = feedback.sampled >= DURING[0].value
    seen = feedback.windows[0][rows, -1, 0] * channels.scale[0] + channels.centre[0]
    sound = PROCESS.a[pd.to_datetime(feedback.sampled[rows])].to_numpy()
    assert np.abs(seen - sound).max() < 0.7  # the drift was found only once it had passed 1


@pytest.mark.parametrize("kind", ["noisy", "drifting"])
def test_a_fault_is_handled_the_same_row_by_row_and_over_a_restart(kind, tmp_path):
    process, path = with_fault(kind).iloc[CUT + 90 : CUT + 230], tmp_path / "y.lablag"
    fitted().save(path)
    whole, stepped = lablag.load(path), lablag.load(path)
    expected, rows = whole.update(process, LAB), []
    for row in range(len(process)):
        rows.append(stepped.update(process.iloc[[row]], LAB))
        if row % 40 == 12:
            stepped.save(path)
            stepped = lablag.load(path)
    assert named(expected)
    assert_same_estimates(pd.concat(rows), expected)
    assert_same_state(stepped.fitted.engine.inputs, whole.fitted.engine.inputs)


def test_fit_does_not_learn_from_a_stuck_tag():
    sensor = fit_until(CUT, with_fault("stuck", rows=PROCESS.index[600:900]), LAB, select=False)
    assert sensor.summary()["faults"]["a"]["stuck"] == pytest.approx(300, abs=15)
    assert rmse(replayed(PROCESS, sensor).estimate, TRUTH) < 2 * rmse(replayed(PROCESS).estimate, TRUTH)


def test_a_valid_range_replaces_the_learned_one():
    process = PROCESS.copy()
    process.loc[DURING, "c"] += 30
    narrow, wide = (fit_until(CUT, PROCESS, LAB, select=False, valid_range={"c": one}) for one in ("-1:1", "-50:50"))
    beyond = PROCESS.c.iloc[CUT:].abs() > 1
    assert (replayed(PROCESS, narrow).reason.str.contains("out of range: c") == beyond).all()
    assert not replayed(process, wide).reason.str.contains("out of range").any()
    with pytest.raises(lablag.InputError, match="valid range"):
        fit_until(CUT, PROCESS, LAB, valid_range={"c": "100:200"})


def with_true_steps(*periods):
    """The plant in which `a` truly steps on its own, and the target with it, while its witnesses stay."""
    step = sum(3.0 * PROCESS.index.isin(PROCESS.index[start:stop]) for start, stop in periods)
    effect = pd.Series(2 * step, PROCESS.index).shift(2, fill_value=0)
    return PROCESS.assign(a=PROCESS.a + step), LAB.add(effect[LAB.index], axis=0), TRUTH + effect


def test_the_lab_overrules_a_correction_of_a_true_move(tmp_path):
    process, lab, truth = with_true_steps((START, END))
    estimates = fitted().predict(process[CUT:], lab)
    assert (estimates.status[DURING[:6]] == "uncertain").all() and not named(estimates.loc[DURING[24:]])
    assert rmse(estimates.estimate[DURING[24:]], truth) < 0.15 * TRUTH.std()
    fitted().save(path := tmp_path / "y.lablag")
    rows = []
    for start in range(CUT, START + 40, 5):
        rows.append((sensor := lablag.load(path)).update(process[start : start + 5], lab))
        sensor.save(path)
    assert_same_estimates(pd.concat(rows), estimates[: START + 40 - CUT])


def test_fit_learns_from_step_tests_and_then_believes_such_moves():
    process, lab, truth = with_true_steps((400, 450), (900, 950), (START, END))
    estimates = fit_until(CUT, process, lab, select=False).predict(process[CUT:], lab)
    assert not named(estimates) and rmse(estimates.estimate[DURING[4:]], truth) < 0.15 * TRUTH.std()


def test_a_held_offset_tag_is_corrected_once():
    process = with_fault("offset")
    process.loc[np.arange(len(process)) % 3 > 0, "a"] = np.nan
    whole, stepped = (fit_until(CUT, process, LAB, select=False) for _ in range(2))
    later = process[CUT : START + 60]
    rows = [stepped.update(later[:100], LAB), *(stepped.update(later.iloc[[row]], LAB) for row in range(100, 160))]
    assert_same_estimates(pd.concat(rows), whole.predict(later, LAB))
