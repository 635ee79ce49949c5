"""What can be asked of fitted sensors: their backtests, how they compare, and what they leave unused."""

import numpy as np
import pandas as pd
import pytest

import lablag
from helpers import fit_until, linear_plant

PROCESS, LAB, _ = linear_plant()
QUICK = {"method": "pls", "select": False, "lab_inputs": False}


def noise_tags(count, index, seed=1):
    """Unrelated tags, from white noise to nearly a random walk."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            f"noise{at}": pd.Series(random.normal(size=len(index)), index).ewm(alpha=alpha).mean()
            for at, alpha in enumerate(np.geomspace(0.003, 1, count))
        }
    )


@pytest.fixture(scope="module")
def whole():
    return fit_until(1200, PROCESS, LAB, **QUICK)


@pytest.fixture(scope="module")
def blind():
    return fit_until(1200, PROCESS, LAB, tags=["b", "c"], **QUICK, folds=2)


def rows_of(found):
    return {one["method"]: one for one in found["targets"]["y"]["methods"]}


def test_the_backtest_is_what_the_summary_scores_and_predict_shows(whole):
    steps, results = whole.backtest()
    pd.testing.assert_frame_equal(steps, whole.predict(PROCESS).loc[steps.index, list(steps)], check_index_type=False)
    np.testing.assert_array_equal(results.result, LAB.y[results.index])
    scored = results[~results.distrusted].dropna()
    error = np.sqrt(((scored.result - scored.estimate) ** 2).mean())
    assert error == pytest.approx(whole.summary()["targets"]["y"]["scores"]["sensor"]["rmse"])
    steps.iloc[:] = 0
    assert whole.backtest()[0].estimate.all()


@pytest.mark.slow
def test_a_grade_is_given_as_its_place():
    lab = pd.cut(LAB.y, [-99, 9, 11, 99], labels=["low", "middle", "high"])
    steps, results = fit_until(700, PROCESS, lab.astype(str).to_frame(), grades="low,middle,high", **QUICK).backtest()
    assert set(steps.estimate) == {1.0, 2.0, 3.0}
    assert results.result.tolist() == (lab.cat.codes[results.index] + 1).tolist()


def test_one_sensor_is_compared_as_its_summary_has_it(whole, tmp_path):
    found, scores = lablag.compare_sensors({"only": whole}), whole.summary()["targets"]["y"]["scores"]
    assert sorted(one["rmse"] for one in rows_of(found).values()) == sorted(one["rmse"] for one in scores.values())
    assert found["notes"] == []
    lablag.write_comparison(found, tmp_path / "page.html")
    assert ">only<" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_sensors_are_scored_on_the_results_that_they_share(whole, blind):
    short = fit_until(1200, PROCESS, LAB, train_until="2025-01-08", skip=f"y={LAB.index[170]}", **QUICK)
    sensors = {"whole": whole, "blind": blind, "short": short}
    found = lablag.compare_sensors(sensors)
    tables = {name: one.backtest()[1].query("not distrusted").dropna() for name, one in sensors.items()}
    errors = pd.DataFrame({name: one.result - one.estimate for name, one in tables.items()}).dropna()
    assert LAB.index[170] not in errors.index and found["targets"]["y"]["results_scored"] == len(errors)
    rows = rows_of(found)
    assert {name: rows[name]["rmse"] for name in sensors} == pytest.approx(dict(np.sqrt((errors**2).mean())))
    assert rows["whole"]["against"]["blind"]["outcome"] == "better"
    assert rows_of(lablag.compare_sensors(dict(reversed(sensors.items())))) == rows


@pytest.mark.slow
def test_an_unfair_comparison_is_noted_or_refused(whole):
    sooner = fit_until(1200, PROCESS, LAB, lab_delay="10min", **QUICK)
    assert "not a fair comparison" in lablag.compare_sensors({"a": whole, "b": sooner})["notes"][-1]
    with pytest.raises(lablag.InputError, match="different results"):
        lablag.compare_sensors({"a": whole, "b": fit_until(1200, PROCESS, LAB + 1, **QUICK)})
    with pytest.raises(lablag.InputError, match="Only 0 trusted"):
        lablag.compare_sensors({"a": whole, "b": fit_until(300, PROCESS, LAB, **QUICK)})


@pytest.mark.parametrize("lab", [LAB, pytest.param(None, marks=pytest.mark.slow)])
def test_a_cause_that_was_left_out_ranks_first_and_noise_is_not_likely(blind, lab):
    leak, shift = LAB.y.reindex(PROCESS.index).ffill(), np.resize(["day"] * 72 + ["night"] * 72, len(PROCESS))
    process = PROCESS.drop(columns="twin").assign(leak=leak, b_in_other_units=1.8 * PROCESS.b + 32, shift=shift)
    first, *others = lablag.rank_unused(blind, process.join(noise := noise_tags(40, PROCESS.index)), lab)
    assert (first["tag"], first["dead_time_s"], first["likely"]) == ("a", 1200, True)
    assert first["worth"] > 0.3 and first["p_value"] < 1e-6
    assert {one["tag"] for one in others} == {*noise, "shift"}
    assert not any(one["likely"] for one in others)


@pytest.mark.slow
def test_ranking_sees_nothing_that_the_fit_left_out():
    skip = ["a=2025-01-06..2025-01-06 12:00", "2025-01-07..2025-01-07 03:00"]
    sensor = fit_until(1200, PROCESS, LAB, tags=["b", "c"], skip=skip, train_until="2025-01-08", **QUICK, folds=2)
    spoilt = PROCESS.copy()
    for rows in (
        slice("2025-01-06", "2025-01-06 12:00"),
        slice("2025-01-07", "2025-01-07 03:00"),
        slice("2025-01-09", None),
    ):
        spoilt.loc[rows, "a"] = 45.0
    assert lablag.rank_unused(sensor, spoilt, LAB) == lablag.rank_unused(sensor, PROCESS, LAB) != []


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, marks=pytest.mark.slow),
        pytest.param({"period": "20min", "derived": {"slow": "filter(a, '1h') * b"}}, marks=pytest.mark.slow),
        {"keep_when": "c > -1.5", "skip": ["a=2025-01-06..2025-01-06 08:00", "2025-01-05 20:00..2025-01-05 22:00"]},
    ],
)
def test_a_forgotten_step_is_explained_from_the_readings_as_if_it_had_been_kept(options, monkeypatch):
    rests = pd.Series(np.arange(len(PROCESS)) // 300 % 2 * 5.0, PROCESS.index)
    process = PROCESS.assign(set_point=rests.where(rests.diff() != 0))
    keeps_all = fit_until(1200, process, LAB, **QUICK, **options, folds=3)
    monkeypatch.setattr("lablag.engine.core.HORIZON_STEPS", 60)
    monkeypatch.setattr("lablag.sensor.explaining.past_steps._WARM_UP_STEPS", 60)
    sensor = fit_until(1200, process, LAB, **QUICK, **options, folds=3)
    times = sensor.backtest()[0][:"2025-01-06 12:00"].index[::29]
    with pytest.raises(lablag.InputError, match="give the process readings around it"):
        sensor.explanations(at=times[0])
    with pytest.raises(lablag.InputError, match="needs the readings from"):
        sensor.explanations(process[times[0] :], at=times[0])
    for rebuilt, kept in zip(sensor.explanations(process, at=times), keeps_all.explanations(at=times), strict=True):
        assert (rebuilt.time, rebuilt.estimate) == (kept.time, kept.estimate)
        assert rebuilt.tags == pytest.approx(kept.tags, abs=1e-3)
