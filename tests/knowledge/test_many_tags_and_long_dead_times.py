"""Causes that lie far back, signals that are spread over many tags, and declared spectra."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression

import lablag
from helpers import assert_same_estimates, autoregressive, delayed, fit_until, rmse
from lablag import InputError
from lablag.preprocessing.spectrum import preprocessed
from lablag.report import render_report

TIMES = pd.date_range("2025-01-01", periods=4000, freq="10min", name="time")


def pipeline(dead_time, tags=4):
    random = np.random.default_rng(0)
    values = autoregressive(random, len(TIMES), tags, 0.95)
    truth = pd.Series(delayed(values[:, 2], dead_time) + 0.4 * values[:, 0], TIMES, name="y")
    values[random.integers(3000, size=6), 2] += 40
    lab = (truth + 0.03 * random.normal(size=len(TIMES))).iloc[::15].to_frame()
    return pd.DataFrame(values, TIMES).add_prefix("t"), lab, truth


@pytest.mark.parametrize("dead_time", [60, 310])
def test_a_long_dead_time_is_found_through_spikes(dead_time):
    process, lab, truth = pipeline(dead_time)
    sensor = fit_until(3000, process, lab)
    found = sensor.summary()["targets"]["y"]
    [far] = found["long_dead_times"]
    assert far["tag"] == found["responses"][0]["tag"] == "t2" and abs(far["dead_time_s"] / 600 - dead_time) <= 3
    assert abs(found["responses"][0]["dead_time_s"] / 600 - dead_time) <= 2
    assert rmse(sensor.predict(process.iloc[3000:], lab).estimate.iloc[400:], truth) < 0.1
    assert not fit_until(3000, process, lab, max_dead_time="5h").summary()["targets"]["y"]["long_dead_times"]


def test_a_fault_counts_when_it_reaches_the_estimate():
    process, lab, _ = pipeline(310)
    sensor = fit_until(3000, process, lab)
    process.iloc[3400:3450, 2] = np.nan
    estimates = sensor.predict(process.iloc[3000:], lab)
    assert not estimates.reason.iloc[400:700].str.contains("one dead time ago").any()
    after_gap = sensor.predict(process.iloc[3050:], lab).reason
    assert after_gap.iloc[265:305].str.contains("one dead time ago").all()
    assert estimates.reason.iloc[715:755].str.contains("one dead time ago").all()
    parts = [
        sensor.update(part, lab) for part in (process.iloc[3000:3420], process.iloc[3420:3730], process.iloc[3730:])
    ]
    assert_same_estimates(estimates, pd.concat(parts), 1e-6)


def test_select_and_a_shortlist_find_it_too(monkeypatch):
    process, lab, _ = pipeline(310, tags=60)
    selected = lablag.select(process.iloc[:, :5], lab, target="y")["y"].summary()["selected"]
    assert {one["tag"]: one["dead_time_s"] / 600 for one in selected} == {"t2": 310, "t0": 0}
    monkeypatch.setattr("lablag.training.shortlist.MOST_CELLS", 1000)
    assert [one["tag"] for one in fit_until(3000, process, lab).summary()["targets"]["y"]["long_dead_times"]] == ["t2"]


def test_none_is_found_where_there_is_none():
    process, lab, _ = pipeline(0, tags=20)
    assert not fit_until(4000, process, lab).summary()["targets"]["y"]["long_dead_times"]


def spectrometer(columns=160, scatter=0.0, noise=1.0):
    random = np.random.default_rng(0)
    shapes = np.exp(-(((np.linspace(0, 1, columns) - np.array([[0.35], [0.5], [0.7]])) / 0.25) ** 2))
    amounts = 5 + autoregressive(random, 900, 3, 0.7)
    offset = scatter * random.normal(size=(900, 1))
    spectra = amounts @ shapes + 10 * offset + noise * random.normal(size=(900, columns))
    truth = pd.Series(amounts[:, 0], TIMES[:900], name="y")
    process = pd.DataFrame(spectra, TIMES[:900]).add_prefix("nm")
    return process, (truth + 0.05 * random.normal(size=900)).iloc[::4].to_frame(), truth


@pytest.mark.parametrize("is_large", [pytest.param(False, marks=pytest.mark.slow), True])
def test_many_weak_tags_are_compressed_and_still_explained_by_name(is_large, monkeypatch):
    monkeypatch.setattr("lablag.training.shortlist.MOST_CELLS", 1000 if is_large else 10**9)
    process, lab, truth = spectrometer()
    sensor, known = fit_until(700, process, lab, method="pls"), lab.iloc[:170]
    fits = (PLSRegression(rank).fit(process.loc[known.index], known.y) for rank in range(1, 8))
    best = min(rmse(pd.Series(one.predict(process.iloc[700:]), TIMES[700:900]), truth) for one in fits)
    assert sensor.summary()["targets"]["y"]["compressed"] == {"pls": 3}
    assert rmse(sensor.predict(process.iloc[700:], lab).estimate, truth) < 1.05 * best
    [why] = sensor.explanations(process.iloc[700:], lab)
    assert set(why.tags) <= set(process) and np.count_nonzero(list(why.tags.values())) > 150
    assert why.base + sum(why.tags.values()) + sum(why.others.values()) == pytest.approx(why.estimate)


def test_preprocessing_is_that_of_the_textbook():
    spectra, columns = np.random.default_rng(0).normal(size=(5, 12)), np.arange(1, 11)
    own = spectra[:, columns]
    snv = (own - own.mean(axis=1, keepdims=True)) / own.std(axis=1, keepdims=True)
    found = preprocessed(spectra, columns, ["snv", "derivative"])
    np.testing.assert_allclose(found[:, columns], savgol_filter(snv, 5, 2, deriv=1, mode="nearest"), atol=1e-12)
    assert (found[:, [0, 11]] == spectra[:, [0, 11]]).all()
    spectra[0], spectra[1], spectra[2, 4] = np.nan, 7.0, np.nan
    assert np.isnan(preprocessed(spectra, columns, ["snv"])[:, columns]).sum(axis=1).tolist() == [10, 10, 1, 0, 0]


def test_a_declared_spectrum_is_preprocessed_watched_and_reported():
    process, lab, truth = spectrometer(60, scatter=0.3, noise=0.02)
    sensor = fit_until(700, process, lab, method="pls", spectrum="nm0..nm59", spectrum_preprocessing="derivative")
    new = process.iloc[700:].copy()
    new.iloc[50:60] += 100  # a baseline, which the derivative takes off
    new.iloc[101:103] += 0.4 * np.sin(np.arange(60))  # fringes
    new.iloc[149:151] += 6 * np.exp(-(((np.linspace(0, 1, 60) - 0.5) / 0.25) ** 2))
    estimates = sensor.predict(new, lab)
    assert rmse(estimates.estimate.iloc[:100], truth) < 0.08 and (estimates.status.iloc[:100] == "good").mean() > 0.95
    assert estimates.reason.iloc[101:103].str.contains("high Q").all()
    assert estimates.reason.iloc[149:151].str.contains("high T2").all()
    assert b"Component 1" in render_report(sensor)
    with pytest.raises(InputError, match="cannot preprocess a spectrum"):
        lablag.export(sensor)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spectrum": "nm0..nm99"}, "no column matches 'nm99'"),
        ({"spectrum": "nm0..nm3"}, "at least 8"),
        ({"spectrum_preprocessing": "snv"}, "no spectrum"),
    ],
)
def test_a_wrong_spectrum_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_until(700, *spectrometer(20)[:2], **options)


def test_a_fault_at_the_end_of_training_is_remembered_and_a_cleared_jump_forgotten():
    process, lab, _ = pipeline(310)
    process.iloc[2900:2950, 2] = np.nan
    reasons = fit_until(3000, process, lab).predict(process.iloc[3000:].drop(TIMES[3100:3105]), lab).reason
    is_doubted = reasons.str.contains("one dead time ago")
    assert is_doubted.iloc[215:250].all() and is_doubted.iloc[500:].mean() < 0.1


def test_a_dead_or_excluded_wavelength_is_left_out_of_the_spectrum():
    process, lab, _ = spectrometer(30, noise=0.05)
    process = process.assign(nm0=np.nan, nm9=process.nm9.where(np.arange(900) > 400))
    options = {"spectrum": "nm0..nm29", "spectrum_preprocessing": ["snv", "derivative"], "exclude": "nm7"}
    sensor, new = fit_until(700, process, lab, method="pls", **options), process.iloc[700:]
    assert list(sensor.summary()["dropped"]) == ["nm0"]
    assert_same_estimates(sensor.predict(new.assign(nm7=50.0), lab), sensor.predict(new, lab))
