"""What the pages say. How they look in a browser is in test_pages_in_a_browser.py."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lablag
from lablag.report import render_report, write_comparison
from lablag.report.figures import numbers, trend
from page_gallery import GRADES, QUALITY, SHUTDOWN, long_name, plant, sensor


def words_of(page):
    """A page without its scripts and styles."""
    return re.sub(r"<(script|style).*?</\1>", "", page.decode(), flags=re.DOTALL)


def plots_of(page):
    return list(map(json.loads, re.findall(r'class="plot"><script[^>]*>(.*?)</script>', page.decode())))


def shaded(fitted, name):
    shapes = trend(fitted, 0, "y")["layout"]["shapes"]
    return [(shape["x0"], shape["x1"]) for shape in shapes if shape.get("name") == name]


def test_infinity_is_a_gap_in_a_plot():
    assert numbers(np.array([1.5, np.inf, -np.inf, np.nan])) == [1.5, None, None, None]


def test_a_plot_is_strict_json_whatever_its_figure_holds(tmp_path):
    scores = {"rmse": 1.0, "mae": 1.0, "r2": 0.5, "baseline": True, "coverage": None, "seconds": None}
    methods = [
        scores | {"method": "best", "against": {}},
        scores
        | {"method": "other", "against": {"best": {"outcome": "worse", "ratio": np.inf, "range": [1.0, np.inf]}}},
    ]
    target = {"methods": methods, "graded": False, "results_scored": 30, "folds": 1, "left_out": 0}
    write_comparison({"targets": {"y": target}, "dropped": {}, "notes": []}, tmp_path / "page.html")
    (plot,) = re.findall(r'class="plot"><script[^>]*>(.*?)</script>', (tmp_path / "page.html").read_text("utf-8"))
    assert json.loads(plot, parse_constant=pytest.fail)["data"][0]["x"] == [1, None]


def test_a_saved_sensors_trend_marks_its_shutdown(tmp_path):
    sensor().save(tmp_path / "sensor.lablag")
    times = plant()[0].index[SHUTDOWN]
    fitted = lablag.load(tmp_path / "sensor.lablag").fitted
    assert shaded(fitted, "Shutdown") == [(times[0].isoformat(), times[-1].isoformat())] and not shaded(fitted, "Gap")


def test_a_shutdown_before_the_backtest_does_not_stretch_the_trend():
    fitted = sensor().fitted
    assert not shaded(replace(fitted, shutdowns=[(fitted.trained_from, fitted.trained_from + 10**12)]), "Shutdown")


def test_a_period_that_was_left_out_is_marked_as_a_gap():
    fitted = sensor(skip="2025-01-07 22:00..2025-01-08 13:00").fitted
    assert shaded(fitted, "Gap") == [("2025-01-07T21:50:00", "2025-01-08T13:10:00")] and not fitted.shutdowns


@pytest.mark.parametrize("is_known_as_a_shutdown", [True, False])
def test_an_unscored_stretch_does_not_set_the_trends_scale(is_known_as_a_shutdown):
    fitted = sensor().fitted
    (backtest,), ((start, end),) = fitted.backtests, fitted.shutdowns
    end -= 0 if is_known_as_a_shutdown else pd.Timedelta("1h").value  # the next result checks its last hour
    off = 1000 * ((start <= backtest.times) & (backtest.times <= end))
    wild = replace(backtest, estimate=backtest.estimate + off, lower=backtest.lower - off, upper=backtest.upper + off)
    fitted = replace(fitted, backtests=[wild], shutdowns=fitted.shutdowns * is_known_as_a_shutdown)
    low, high = trend(fitted, 0, "y")["layout"]["yaxis"]["range"]
    results = backtest.results.values[backtest.results.sampled >= backtest.times[0]]
    assert low < results.min() and results.max() < high and high - low < 2 * np.ptp(results)


def test_each_tag_is_an_item_of_a_list():
    assert re.findall(r"<li>(.*?)</li>", words_of(render_report(sensor())))[:12] == list(map(long_name, range(12)))


def test_a_graded_report_speaks_only_of_grades():
    page = render_report(sensor(targets=("Кокс",)))
    assert "Accuracy" in words_of(page) and not re.search("MAPE|RMSE|R²", words_of(page))
    trend_plot, _, _, *partial_dependence = plots_of(page)
    assert partial_dependence
    assert all(one["layout"]["yaxis"]["ticktext"] == GRADES for one in (trend_plot, *partial_dependence))


@pytest.mark.parametrize(("weight", "has_section"), [(0.3, True), (0.001, False)])
def test_only_a_member_with_weight_has_a_section(weight, has_section):
    blend = lablag.load(Path(__file__).parent / "sensor/saved/format-3/auto.lablag")
    times = blend.fitted.backtests[0].times[:2].tolist()
    modes = {"shares": [0.5, 0.5], "modes": [1, 2], "times": times, "estimates": [1.0, 2.0], "tags": []}
    blend.fitted.backtests[0].diagnostics["arx"] |= {"weight": weight, "modes": modes}
    words = words_of(render_report(blend))
    assert "<th>arx</th>" in words and ("Operating modes" in words) == has_section


def test_explain_writes_a_page_whose_bars_lead_to_the_estimate(run):
    sensor().save("sensor.lablag")
    asked = "explain", "sensor.lablag", "--at", "2025-01-09 12:00", "--since", "2025-01-09 06:00", "-o"
    found = json.loads(run(*asked, "why.html", "--json").out)
    page = Path("why.html").read_bytes()
    ((bars,),) = (one["data"] for one in plots_of(page))
    assert bars["base"] == pytest.approx(found["base"] + np.cumsum([0, *bars["x"][:-1]]))
    assert found["base"] + sum(bars["x"]) == pytest.approx(found["estimate"])
    assert all(name in words_of(page) for name in (QUALITY, *found["tags"], "(lab feedback)", "since 2025-01-09T06"))
    assert "Wrote why.html" in run(*asked, "why.html").out
    assert "would replace" in " ".join(run(*asked, "sensor.lablag").err.split())


def test_an_explanations_page_has_any_share_and_keeps_names_as_text(tmp_path):
    (found,) = sensor(targets=("Кокс",)).explanations()
    found = replace(found, estimate=2.2, others={"(<i>new</i>)": 0.5}, status="uncertain", reason="<i>a</i> is frozen")
    lablag.write_explanation(found, tmp_path / "why.html", grades={"Кокс": GRADES})
    page = (tmp_path / "why.html").read_bytes()
    assert (
        "<i>" not in words_of(page) and "(&lt;i&gt;new&lt;/i&gt;)" in plots_of(page)[0]["layout"]["yaxis"]["ticktext"]
    )
    assert f"nearest grade is <b>{GRADES[1]}</b>" in words_of(page) and "status is uncertain" in words_of(page)


@pytest.mark.parametrize("found", [[], {"estimate": 1.0}, "why"])
def test_only_explanations_make_a_page(found, tmp_path):
    with pytest.raises(lablag.InputError, match="no explanation to write"):
        lablag.write_explanation(found, tmp_path / "why.html")
