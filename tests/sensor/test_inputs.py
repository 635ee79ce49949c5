"""The forms in which a target and its tags may come."""

import pickle

import numpy as np
import pandas as pd
import pytest

from helpers import assert_same_estimates, fit_until, linear_plant, rmse
from lablag import InputError, SoftSensor

CUT = 900
PROCESS, LAB, TRUTH = linear_plant()
NEW = PROCESS.iloc[CUT:]
OPTIONS = {"lab_delay": "1h", "method": "lasso", "folds": 1}


@pytest.fixture(scope="module")
def expected():
    return fit_until(CUT, PROCESS, LAB).predict(NEW, LAB)


@pytest.mark.parametrize("held", [False, True])
def test_a_column_of_the_process_table_is_as_good_as_a_lab_table(expected, held):
    table = PROCESS.join(LAB).ffill() if held else PROCESS.join(LAB)
    sensor = SoftSensor("y", **OPTIONS).fit(table.iloc[:CUT])
    assert_same_estimates(sensor.predict(table.iloc[CUT:]), expected)
    assert_same_estimates(sensor.predict(table).iloc[CUT:], expected)


def test_an_analyzer_may_be_stamped_when_it_reports(expected):
    table = PROCESS.join(LAB.shift(freq="1h")).ffill()
    sensor = SoftSensor("y", stamped_at="report", **OPTIONS).fit(table.iloc[:CUT])
    assert_same_estimates(sensor.predict(table.iloc[CUT:]), expected)


def test_several_targets_each_get_what_they_would_alone(expected):
    lab = LAB.assign(z=PROCESS["c"] * 3)
    estimates = SoftSensor(["y", "z"], **OPTIONS).fit(PROCESS.iloc[:CUT], lab).predict(NEW, lab)
    assert estimates.target[:4].tolist() == ["y", "z", "y", "z"]
    assert_same_estimates(estimates[estimates.target == "y"].drop(columns="target"), expected)
    assert rmse(estimates.estimate[estimates.target == "z"], PROCESS["c"] * 3) < 0.05


def test_zones_are_kept_and_may_differ(expected):
    process, lab = PROCESS.tz_localize("Asia/Kolkata"), LAB.tz_localize("Asia/Kolkata").tz_convert("UTC")
    estimates = fit_until(CUT, process, lab).predict(process.iloc[CUT:], lab)
    assert_same_estimates(estimates, expected.tz_localize("Asia/Kolkata"))


def test_useless_tags_and_other_lab_columns_are_dropped_with_the_reason(expected):
    extras = {"flat": 1.0, "void": np.nan, "comment": [f"note {row}" for row in range(len(PROCESS))]}
    table = PROCESS.assign(**extras, y=TRUTH, density=(2 * LAB.y).reindex(PROCESS.index).ffill())
    sensor = fit_until(CUT, table, LAB)
    dropped = sensor.summary()["dropped"]
    for tag, why in {"flat": "constant", "void": "empty", "comment": "text", "y": "target", "density": "lab"}.items():
        assert why in dropped[tag]
    assert_same_estimates(sensor.predict(NEW[NEW.columns[::-1]], LAB), expected)


def test_a_category_is_learned():
    heavy = np.arange(len(PROCESS)) // 71 % 2 == 0
    process, truth = PROCESS.assign(grade=np.where(heavy, "heavy", "light")), TRUTH + 3 * heavy
    lab = truth.loc[LAB.index].to_frame()
    assert rmse(fit_until(CUT, process, lab).predict(process.iloc[CUT + 10 :]).estimate[5:], truth) < 0.15


def test_tags_with_stamps_of_their_own_are_gathered():
    parts = [PROCESS[name].shift(freq=f"-{seconds}s") for seconds, name in enumerate(PROCESS, 1)]
    sensor = SoftSensor("y", **OPTIONS).fit([part.iloc[:CUT] for part in parts], LAB)
    estimates = sensor.predict(parts, LAB).iloc[CUT:]
    assert estimates.index.equals(NEW.index[:-1].as_unit("ns")) and rmse(estimates.estimate, TRUTH) < 0.06


def test_a_period_gives_the_same_steps_however_the_rows_are_cut():
    sensor = fit_until(CUT + 1, PROCESS, LAB, period="30min")
    rest = PROCESS.iloc[CUT + 1 :]
    at_once = sensor.predict(rest, LAB)
    assert (at_once.index.to_series().diff()[1:] == pd.Timedelta("30min")).all()
    assert_same_estimates(
        at_once, pd.concat([sensor.update(rest.iloc[at : at + 7], LAB) for at in range(0, len(rest), 7)])
    )


@pytest.mark.slow
def test_among_many_tags_the_causes_are_kept():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(PROCESS), 150)), PROCESS.index).add_prefix("n")
    process = noise.join(PROCESS)
    assert rmse(fit_until(CUT, process, LAB).predict(process.iloc[CUT:], LAB).estimate, TRUTH) < 0.15


def test_refused_input_leaves_the_sensor_as_it_was(expected):
    sensor = fit_until(CUT, PROCESS, LAB)
    with pytest.raises(InputError, match="needs 'b'"):
        sensor.update(NEW.drop(columns="b"), LAB + 1)
    assert_same_estimates(sensor.update(NEW, LAB), expected)
    assert set(sensor.update(NEW, LAB).reason) == {"already estimated"}


def test_readings_far_faster_than_the_lab_reach_back_to_the_sample_before():
    process, _, _ = linear_plant(steps=30_000)
    truth = process["a"].shift(128).rolling(128).mean().rename("y")
    lab = truth.iloc[300::300].to_frame()
    estimates = fit_until(25_000, process, lab).predict(process.iloc[25_000:])
    assert rmse(estimates.estimate, truth) < 0.1 * truth.std()


def test_a_sensor_can_be_handed_to_another_process_in_mid_stream(expected):
    sensor = fit_until(CUT, PROCESS, LAB)
    first = sensor.update(NEW.iloc[:50], LAB)
    assert_same_estimates(pd.concat([first, pickle.loads(pickle.dumps(sensor)).update(NEW.iloc[50:])]), expected)


def test_a_result_withdrawn_on_its_way_stays_withdrawn():
    sensor, sample = fit_until(CUT, PROCESS, LAB), LAB.index[160]
    without = sensor.predict(NEW, LAB.drop(sample))
    sensor.update(lab=LAB)
    sensor.withdraw(sample)
    assert_same_estimates(sensor.update(NEW, LAB), without)


def test_a_sparse_result_may_be_filled_in_after_its_row_has_passed(expected):
    table = PROCESS.join(LAB)
    sensor = SoftSensor("y", **OPTIONS).fit(PROCESS.join(LAB[: PROCESS.index[CUT - 7]]).iloc[:CUT])
    assert_same_estimates(sensor.predict(table).iloc[CUT:], expected)


def test_a_copy_of_the_result_on_the_nearest_row_is_dropped():
    table = PROCESS.join(LAB.add_prefix("copy_")).ffill()
    assert "lab" in fit_until(CUT, table, LAB.shift(freq="3min")).summary()["dropped"]["copy_y"]
