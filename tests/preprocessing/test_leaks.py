"""Tags made from the lab's results are dropped however they were made, and honest tags that resemble them stay."""

import numpy as np
import pandas as pd
import pytest

from helpers import SHARED, autoregressive, linear_plant, needs_shared
from lablag import InputError, SoftSensor
from lablag.preprocessing.preparation import prepare
from lablag.preprocessing.sources import read_sources

NO_TIME, DELAY = pd.Timedelta(0), pd.Timedelta("3h")


class Plant:
    """Ten-minute readings, and a sample about every four hours, of a quality that the tags explain only in part."""

    def __init__(self, seed, *, regular, results=120, noise=0.15, smooth=False):
        self.random = random = np.random.default_rng(seed)
        self.times = times = pd.date_range("2025-01-01", periods=24 * results, freq="10min", name="time")
        a, b, hidden, flow = autoregressive(random, len(times), 4, 0.98).T
        self.truth = pd.Series(10 + a - 0.5 * b + 0.6 * hidden, times)
        if smooth:
            self.truth = self.truth.ewm(alpha=0.1).mean()
        self.process = pd.DataFrame({"a": a, "b": b, "flow": 100 + 8 * flow + random.normal(size=len(times))}, times)
        sampled = times[12::24][:-1]
        if not regular:
            sampled += pd.to_timedelta(random.integers(-50, 50, len(sampled)), "min")
        self.lab = (self.truth.reindex(sampled, method="ffill") + noise * random.normal(size=len(sampled))).round(2)

    def held(self, series=None, shift=NO_TIME, method="ffill"):
        return (self.lab if series is None else series).shift(freq=shift).reindex(self.times, method=method)

    def joined(self, series=None, shift=NO_TIME, times=None):
        series, times = (
            (self.lab if series is None else series).shift(freq=shift),
            self.times if times is None else times,
        )
        return pd.Series(np.interp(*(one.as_unit("s").asi8 for one in (times, series.index)), series), times)

    def noise(self, size):
        return size * self.random.normal(size=len(self.times))

    def inferential(self, shift, gain):
        model = 10 + self.process.a
        residuals = self.lab - model.reindex(self.lab.index, method="ffill")
        return model + self.held(residuals.ewm(alpha=gain, adjust=False).mean(), shift)

    def with_more_samples(self):
        extra = self.truth.iloc[::48] + self.noise(0.15)[::48]
        return pd.concat([self.lab, extra.round(2)]).sort_index()

    def sister(self):
        return pd.Series(self.random.normal(5, 1, len(self.lab)), self.lab.index).round(2)

    def dropped(self, tag, **options):
        return prepared(self.process.assign(suspect=tag), self.lab.to_frame("y"), **options).dropped


def prepared(process, lab, **options):
    settings = SoftSensor("y", **{"lab_delay": DELAY} | options).settings
    return prepare(read_sources(process, lab, settings), settings)


LEAKS = {
    "held": lambda p: p.held(),
    "filled backward": lambda p: p.held(method="bfill"),
    "held from two hours early": lambda p: p.held(shift=-pd.Timedelta("2h")),
    "held from an hour after the sample": lambda p: p.held(shift=pd.Timedelta("1h")),
    "with samples that the lab file lacks": lambda p: p.held(p.with_more_samples()),
    "smoothed": lambda p: p.held().ewm(alpha=0.2).mean(),
    "smoothed about its middle": lambda p: p.held().rolling(13, center=True, min_periods=1).mean(),
    "with noise": lambda p: p.held() + p.noise(0.1),
    "rounded": lambda p: p.held().round(0),
    "in other units": lambda p: (p.held() * 1.8 + 32).round(1),
    "as a logarithm": lambda p: np.log(p.held()),
    "times a flow": lambda p: p.held() * p.process.flow,
    "times a flow that is not logged": lambda p: (
        p.held() * (50 + 2 * autoregressive(p.random, len(p.times), 1, 0.9)[:, 0])
    ),
    "interpolated": lambda p: p.joined().round(3),
    "interpolated and smoothed": lambda p: p.joined().ewm(alpha=0.3).mean(),
    "interpolated, with samples that the lab file lacks": lambda p: p.joined(p.with_more_samples()),
    "interpolated between reports": lambda p: p.joined(shift=DELAY).round(3),
    "interpolated onto a coarse grid": lambda p: p.joined(times=p.times[::9]).reindex(p.times),
    "interpolated onto a coarse grid and held": lambda p: p.held(p.joined(times=p.times[::9])),
    "interpolated onto a coarse grid and again": lambda p: p.joined(p.joined(times=p.times[::9])),
    "an inferential with a backdated bias": lambda p: p.inferential(NO_TIME, 1.0),
    "an inferential with a backdated, filtered bias": lambda p: p.inferential(NO_TIME, 0.5),
    "another analysis": lambda p: p.held(p.sister()),
    "another analysis, interpolated": lambda p: p.joined(p.sister()).round(3),
}
HONEST = {
    "an analyzer": lambda p: p.truth + p.noise(0.03),
    "a perfect analyzer": lambda p: p.truth,
    "a late analyzer": lambda p: p.truth.shift(3) + p.noise(0.03),
    "an analyzer with a cycle": lambda p: p.held((p.truth + p.noise(0.03)).iloc[::4]).round(2),
    "an analyzer with a slow cycle": lambda p: p.held((p.truth + p.noise(0.03)).iloc[::12]),
    "a compressed analyzer": lambda p: p.joined((p.truth + p.noise(0.03)).iloc[::5]),
    "held from the report": lambda p: p.held(shift=DELAY),
    "held from the report, and smoothed": lambda p: p.held(shift=DELAY).ewm(alpha=0.2).mean(),
    "held from the report, times a flow": lambda p: p.held(shift=DELAY) * p.process.flow,
    "held from long after the report": lambda p: p.held(shift=2 * DELAY),
    "an inferential with an honest bias": lambda p: p.inferential(DELAY, 0.5),
    "another analysis, held from the report": lambda p: p.held(p.sister(), DELAY),
    "a daily cycle": lambda p: pd.Series(np.sin(np.arange(len(p.times)) * np.pi / 72), p.times) + p.noise(0.01),
    "a set point that follows the reports": lambda p: p.held((10 - p.lab).cumsum().round(1), DELAY),
}


@pytest.mark.parametrize("regular", [True, False], ids=["regular", "irregular"])
@pytest.mark.parametrize("kind", LEAKS)
def test_a_tag_made_from_the_results_is_dropped_with_the_evidence(kind, regular):
    plant = Plant(0, regular=regular)
    dropped = plant.dropped(LEAKS[kind](plant))
    assert list(dropped) == ["suspect"]
    assert " of y " in dropped["suspect"] or " of y," in dropped["suspect"]
    assert "--include" in dropped["suspect"]


@pytest.mark.parametrize("regular", [True, False], ids=["regular", "irregular"])
@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_tag_stays(kind, regular):
    plant = Plant(0, regular=regular)
    assert plant.dropped(HONEST[kind](plant)) == {}


@pytest.mark.parametrize("delay", ["0", "1h"])
def test_a_dense_targets_duplicate_is_dropped_but_not_its_cause(delay):
    process, lab, _ = linear_plant(every=1)
    table = process.assign(y=lab.y.round(3), copy=(lab.y * 10 + 3).round(1), late=lab.y.round(3).shift(7))
    assert list(prepared(table, None, lab_delay=delay).dropped) == ["copy"]


def test_a_leak_that_the_user_includes_is_kept_with_a_note_and_one_in_a_formula_is_refused():
    plant = Plant(1, regular=True)
    tables = plant.process.assign(copy=plant.held(method="bfill")), plant.lab.to_frame("y")
    data = prepared(*tables, include="copy")
    assert "copy" in data.steps.names and any("may flatter" in note for note in data.notes)
    with pytest.raises(InputError, match=r"condition or other option reads 'copy'.*--include"):
        prepared(*tables, derived={"load": "copy * flow"})


def partly_filled_in(share):
    """A dense target and another analysis, with the same stretches held or interpolated; and which rows those are."""
    process, lab, _ = linear_plant(every=1, noise=0.2)
    table = process.assign(y=lab.y, sister=np.random.default_rng(2).normal(60, 1, len(process))).dropna()
    cycle = np.arange(len(table)) % 100
    interpolated, repeated = (cycle >= 10) & (cycle < 10 + 100 * share), (cycle >= 90) & (cycle < 95)
    table.loc[interpolated | repeated, ["y", "sister"]] = np.nan
    table.loc[repeated] = table.ffill().loc[repeated]
    return table.interpolate().round(4), interpolated


@pytest.mark.parametrize("share", [0.1, 0.6])
def test_interpolated_stretches_of_a_target_are_left_out_and_a_tag_that_shares_them_is_dropped(share):
    table, interpolated = partly_filled_in(share)
    data = prepared(table, None)
    assert list(data.dropped) == ["sister"]
    assert data.results["y"].sampled.tolist() == table.index[~interpolated].as_unit("ns").asi8.tolist()


@pytest.mark.slow
def test_interpolated_values_do_not_come_back_when_the_training_files_are_replayed():
    table = partly_filled_in(0.1)[0]
    sensor = SoftSensor("y", "10min", "pls", folds=1).fit(table.iloc[:900])
    pd.testing.assert_frame_equal(sensor.predict(table).iloc[900:], sensor.predict(table.iloc[900:]))


def test_an_outage_that_fills_in_every_tag_drops_none():
    table = partly_filled_in(0.1)[0].drop(columns="sister")
    cycle = np.arange(len(table)) % 100
    table[(cycle >= 10) & (cycle < 20)] = np.nan
    assert prepared(table.interpolate().round(4), None).dropped == {}


@needs_shared
@pytest.mark.parametrize("name", ["leak-unnoticed", "leak-rounded-copy"])
def test_the_shared_leaks_are_dropped(name):
    files = (SHARED / "exports/failing" / f"{name}.{part}.csv" for part in ("process", "lab"))
    settings = SoftSensor("Q", DELAY).settings
    assert list(prepare(read_sources(*files, settings), settings).dropped) == ["Q_hist"]


@pytest.mark.parametrize("gain", [0.3, 0.5])
def test_a_backdated_bias_is_found_under_the_noise_of_the_inferentials_inputs(gain):
    plant = Plant(3, regular=True, results=60)
    plant.process["a"] += plant.noise(0.5)
    assert list(plant.dropped(plant.inferential(NO_TIME, gain))) == ["suspect"]
    assert plant.dropped(plant.inferential(DELAY, gain)) == {}


def test_a_copy_held_from_its_report_stays_when_reports_come_just_as_samples_are_taken():
    plant, delay = Plant(0, regular=True), pd.Timedelta("8h")
    assert plant.dropped(plant.held(shift=delay), lab_delay=delay) == {}
    assert list(plant.dropped(plant.held(plant.sister()), lab_delay=delay)) == ["suspect"]


def test_a_dense_targets_smoothed_or_noisy_duplicate_is_dropped_but_not_an_analyzer():
    plant = Plant(0, regular=True, smooth=True)
    y = (plant.truth + plant.noise(0.1)).round(3)
    copies = {"smoothed": y.ewm(alpha=0.3).mean(), "noisy": y + plant.noise(0.01), "rounded": y.round(1)}
    table = plant.process.assign(y=y, analyzer=plant.truth + plant.noise(0.01), **copies)
    assert list(prepared(table, None).dropped) == list(copies)


@pytest.mark.parametrize("shift", ["-1h", "20min"])
def test_a_grade_made_from_the_results_is_dropped(shift):
    plant = Plant(0, regular=True)
    grade = pd.qcut(plant.held(shift=pd.Timedelta(shift)), 4, labels=list("abcd")).astype(object)
    assert "grades each result of y" in plant.dropped(grade)["suspect"]


def test_a_grade_held_from_the_report_stays():
    plant = Plant(0, regular=True)
    assert plant.dropped(pd.qcut(plant.held(shift=DELAY), 4, labels=list("abcd")).astype(object)) == {}


@pytest.mark.parametrize("effect", [1, 6, 20])
def test_a_recipe_that_is_chosen_an_hour_before_each_sample_stays(effect):
    plant = Plant(0, regular=True)
    recipe = pd.Series(plant.random.integers(2, size=len(plant.lab)), plant.lab.index)
    plant.lab += effect * recipe
    assert plant.dropped(plant.held(recipe.map({0: "light", 1: "heavy"}), -pd.Timedelta("1h"))) == {}


def test_tags_that_change_with_the_crew_stay_though_samples_are_taken_then():
    plant = Plant(0, regular=True)
    shifts = plant.lab.index[::2]
    crew = pd.Series(np.resize(list("ABC"), len(shifts)), shifts)
    set_point = pd.Series(plant.random.normal(size=len(shifts)), shifts)
    assert plant.dropped(plant.held(crew)) == plant.dropped(plant.held(set_point)) == {}


def test_long_interpolated_stretches_are_left_out_though_rounding_hides_their_corners():
    plant = Plant(0, regular=True, smooth=True)
    target = plant.truth / 10 + plant.noise(0.03)
    filled = plant.times[len(target) // 2 :]
    target[filled] = plant.joined(target[::48])[filled]
    sampled = prepared(plant.process.assign(y=target.round(3)), None).results["y"].sampled
    assert np.isin(sampled, filled.as_unit("ns").asi8).sum() < 0.1 * len(filled)
