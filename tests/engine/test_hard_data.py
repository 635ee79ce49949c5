"""The default sensor on the simulated column, against its true quality."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from helpers import rmse
from lablag import SoftSensor
from lablag.plants import simulate_column

CUT, START, END = (pd.Timestamp("2026-01-01") + pd.Timedelta(days=days) for days in (35, 39, 46))


@dataclass
class Plant:
    sensor: SoftSensor
    process: pd.DataFrame
    lab: pd.DataFrame
    truth: pd.Series
    healthy: pd.DataFrame

    def error(self, estimates):
        return rmse(estimates.estimate[START:END], self.truth)


def fitted(lab_change=None, days=50, **simulation):
    run = simulate_column(days, seed=3, faults=False, **simulation)
    lab = lab_change(run.lab.copy()) if lab_change else run.lab
    sensor, later = SoftSensor("C4", "2h", folds=1).fit(run.process[:CUT], lab), run.process[CUT:].iloc[1:]
    return Plant(sensor, later, lab, run.truth["C4"], sensor.predict(later, lab))


@pytest.fixture(scope="module")
def plant():
    return fitted()


def width(estimates):
    return estimates.upper - estimates.lower


def test_it_tracks_the_truth_to_about_twice_the_labs_noise(plant):
    assert rmse(plant.healthy.estimate, plant.truth) < 0.05 * plant.truth.mean()
    assert plant.truth[plant.healthy.index].between(plant.healthy.lower, plant.healthy.upper).mean() > 0.88


@pytest.mark.slow
def test_drift_is_followed():
    plant = fitted(days=70, drift=4)
    unaided = plant.sensor.predict(plant.process).estimate
    late = plant.healthy.estimate["2026-02-25":]
    assert abs((late - plant.truth).mean()) < 0.015 * plant.truth.mean()
    assert rmse(late, plant.truth) < 0.7 * rmse(unaided["2026-02-25":], plant.truth)


@pytest.mark.parametrize("step", [0.25, -0.6, 3.0])
def test_a_step_in_bias_is_followed_within_a_day(plant, step):
    lab = plant.lab.copy()
    lab[START:] += step
    estimates = plant.sensor.predict(plant.process, lab).estimate[START + pd.Timedelta("1D") : END]
    assert rmse(estimates, plant.truth + step) < 1.5 * plant.error(plant.healthy) + 0.03 * abs(step)


@pytest.mark.parametrize(
    ("tag", "fault"), [("tray_temp", "frozen"), ("steam_flow", "missing"), ("feed_flow", "out of range")]
)
def test_a_failed_tag_degrades_the_estimate_gently_and_widens_the_interval(plant, tag, fault):
    process = plant.process.copy()
    process.loc[START:END, tag] = {"frozen": process[tag][START], "missing": np.nan, "out of range": 0.0}[fault]
    estimates, hours = plant.sensor.predict(process, plant.lab), slice(START + pd.Timedelta("90min"), END)
    assert estimates.reason[hours].str.contains(f"{fault}: {tag}").all()
    assert plant.error(estimates) < 2.5 * plant.error(plant.healthy)
    assert width(estimates)[hours].mean() > width(plant.healthy)[hours].mean()
    assert plant.truth[hours].between(estimates.lower[hours], estimates.upper[hours]).mean() > 0.85


@pytest.mark.parametrize("factor", [10, 0.1])
def test_a_mistyped_result_is_ignored_and_named(plant, factor):
    lab = plant.lab.copy()
    sample = lab[START:].index[0]
    lab.loc[sample] *= factor
    estimates, without = plant.sensor.predict(plant.process, lab), plant.sensor.predict(plant.process, lab.drop(sample))
    assert (estimates.estimate - without.estimate).abs().max() < 0.01
    assert "distrusted" in estimates.reason[sample + pd.Timedelta("2h")]


def test_a_week_without_results_widens_the_interval(plant):
    estimates = plant.sensor.predict(plant.process, plant.lab.drop(plant.lab[START:END].index))
    last_days = slice(END - pd.Timedelta("2D"), END)
    assert width(estimates)[last_days].mean() > 1.1 * width(plant.healthy)[last_days].mean()
    assert estimates.reason[last_days].str.contains("overdue").all()
    assert plant.error(estimates) < 2.5 * plant.error(plant.healthy)
    assert plant.truth[START:END].between(estimates.lower[START:END], estimates.upper[START:END]).mean() > 0.85


def test_the_interval_widens_between_results(plant):
    widths = width(plant.healthy).groupby(plant.healthy.index.hour % 4).mean()  # results arrive at hour 0 of each 4
    assert widths.is_monotonic_increasing


@pytest.mark.slow
def test_wild_results_and_an_upset_in_training_do_not_spoil_the_fit(plant):
    def spoil(lab):
        lab.iloc[[12, 40, 41, 77, 130, 188]] *= 10
        lab.iloc[95:103] += np.array([[2, 5, 9, 7, 8, 4, 3, 1]]).T
        return lab

    assert plant.error(fitted(spoil).healthy) < 1.25 * plant.error(plant.healthy)


def test_an_unseen_region_is_uncertain(plant):
    process = plant.process.copy()
    process.loc[START:END, "feed_flow"] *= 1.4
    estimates, healthy = plant.sensor.predict(process, plant.lab)[START:END], plant.healthy[START:END]
    assert (estimates.status[:144] == "uncertain").all()  # until three results have been sampled there
    is_misled = (estimates.status == "good") & ~estimates.estimate.between(healthy.lower, healthy.upper)
    assert is_misled.mean() < 0.05
    assert (plant.healthy.status == "good").mean() > 0.9


@pytest.mark.parametrize("code", [-9999, 1e20])
def test_a_run_of_missing_codes_from_the_lab_is_no_shift(plant, code):
    lab = plant.lab.copy()
    lab.loc[lab[START:].index[:4]] = code
    assert plant.error(plant.sensor.predict(plant.process, lab)) < 1.25 * plant.error(plant.healthy)
