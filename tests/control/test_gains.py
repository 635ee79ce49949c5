"""Gains that are identified from a record, and gains that the engineer sets."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lablag
from helpers import autoregressive, delayed, fit_until, linear_plant, slow_if
from lablag import InputError
from lablag.report import render_report
from lablag.timeline.formulas import Formula

TIMES = pd.date_range("2025-01-01", periods=3000, freq="10min", name="time")
QUICK = {"max_dead_time": "2h"}


def plant(feedback=0.0, together=False, fading=False):
    """y is 2 u after 5 steps and a lag of 4, less d at once. `tray` follows y, and `u` may answer the disturbance."""
    random = np.random.default_rng(0)
    u, d, hidden = autoregressive(random, 3000, 3, 0.95).T
    u = u + feedback * delayed(hidden, 3)
    d = u + 0.05 * d if together else d
    kept = np.exp(-1 / 4)
    y = np.linspace(2, 2 - 1.8 * fading, 3000) * lfilter([1 - kept], [1, -kept], delayed(u, 5)) - d + 0.3 * hidden
    process = pd.DataFrame({"u": 50 + u, "d": 20 + 10 * d, "tray": y + 0.01 * random.normal(size=3000)}, TIMES)
    return process, pd.DataFrame({"y": y + 0.05 * random.normal(size=3000)}, TIMES).iloc[::15]


def identified(**how):
    return lablag.gains(*plant(**how), target="y", manipulated="u", disturbance="d", **QUICK)["gains"]


def test_the_true_responses_lie_in_their_ranges():
    u, d = identified()
    assert (u["role"], d["role"]) == ("manipulated", "disturbance")
    assert u["gain_range"][0] < 2 < u["gain_range"][1] < 2.15 and d["gain"] == pytest.approx(-0.1, abs=0.006)
    assert abs(u["dead_time_s"] - 3000) <= 600 and u["time_constant_s"] == pytest.approx(2400, rel=0.3)
    assert u["identified"] and u["held_across_folds"] and d["dead_time_s"] == 0
    steps = pd.DataFrame(u["step_response"]).set_index("time_s")
    assert (steps.response.loc[:2400] == 0).all() and steps.response.iloc[-1] == pytest.approx(u["gain"], rel=0.02)


def test_it_says_when_the_record_cannot_identify_a_gain():
    assert identified(together=True)[0]["doubts"] == ["it moved together with d"]
    u, d = identified(feedback=1.0)
    assert "under feedback" in u["doubts"][0] and d["identified"]
    u, d = identified(fading=True)
    assert not u["held_across_folds"] and u["fold_gains"] == pytest.approx([1.7, 1.1, 0.5], abs=0.2)


def test_the_command_writes_a_page_and_sheets_in_which_names_stay_text(run, tmp_path):
    process, lab = plant()
    process.rename(columns={"u": "=<b>u"}).assign(flat=1.0).to_csv("p.csv")
    lab.to_csv("lab.csv")
    words = "gains", "p.csv", "--lab", "lab.csv", "--target", "y", "--max-dead-time", "2h", "--manipulated"
    found = json.loads(run(*words, "=<b>u", "--disturbance", "d", "--disturbance", "flat", "--json").out)
    sheet = pd.read_csv("gains.csv")
    assert sheet.tag.tolist() == ["'=<b>u", "d"] and list(found["dropped"]) == ["flat"]
    assert sheet.gain.tolist() == pytest.approx([one["gain"] for one in found["gains"]])
    assert "=&lt;b&gt;u" in (tmp_path / "gains.html").read_text(encoding="utf-8")
    assert set(pd.read_csv("gains.steps.csv").tag) == set(sheet.tag)
    for more, message in [(["dd"], "no such column"), (["y"], "is a target"), (["d", "--disturbance", "d"], "both")]:
        assert message in run(*words, *more).err


@pytest.mark.parametrize(
    ("bounds", "gain", "method"),
    [
        slow_if(method == "auto" and bounds != "-0.7:0.3", bounds, gain, method)
        for bounds, gain in [(-0.5, -0.5), ("-0.7:0.3", -0.7), ((-3, -1.5), -1.5), (":0", -1), (0, 0)]
        for method in ("pls", "auto")
    ],
)
def test_a_sensors_gain_is_fixed_or_bounded(bounds, gain, method):
    process, lab, _ = linear_plant(steps=700)
    sensor = fit_until(600, process, lab, method=method, gains={"b": bounds})
    responses = {one["tag"]: one["gain"] for one in sensor.summary()["targets"]["y"]["responses"]}
    assert responses["b"] == pytest.approx(gain, abs=0.03 if bounds == ":0" else 1e-4)


def test_a_wrong_gain_is_refused_and_the_report_says_how_the_sensor_was_made():
    process, lab, _ = linear_plant(steps=700)
    for options, message in [({"gains": {"b": "1:0"}}, "lower end"), ({"gains": {"bb": 1}}, "no such numeric tag")]:
        with pytest.raises(InputError, match=message):
            fit_until(600, process, lab, **options)
    page = render_report(fit_until(600, process, lab, gains={"b": -1}, signs={"a": "+"}, exclude="twin")).decode()
    made = page[page.index("How it was made") :]
    assert all(text in made for text in ("b=-1.0:-1.0", "a=+", "--exclude", "twin", "1 h", "the process table"))


def test_a_pressure_compensated_temperature():
    columns = {"T": np.array([100.0, 100.0]), "P": np.array([10.0, 10 * np.e])}
    assert Formula("pct", "pct(T, P, 10, 40)").evaluate(columns).tolist() == pytest.approx([100, 60])
