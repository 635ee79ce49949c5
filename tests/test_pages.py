import json
import re

import numpy as np
import pytest

from lablag.report import write_comparison
from lablag.report.figures import numbers


def test_infinity_is_a_gap_in_a_plot():
    assert numbers(np.array([1.5, np.inf, -np.inf, np.nan])) == [1.5, None, None, None]


def test_a_plot_is_strict_json_whatever_its_figure_holds(tmp_path):
    scores = {"rmse": 1.0, "mae": 1.0, "r2": 0.5, "baseline": True}
    methods = [
        scores | {"method": "best", "against": {}},
        scores
        | {"method": "other", "against": {"best": {"outcome": "worse", "ratio": np.inf, "range": [1.0, np.inf]}}},
    ]
    target = {"methods": methods, "graded": False, "results_scored": 30, "folds": 1, "left_out": 0}
    write_comparison({"targets": {"y": target}, "dropped": {}, "notes": []}, tmp_path / "page.html")
    (plot,) = re.findall(r'class="plot"><script[^>]*>(.*?)</script>', (tmp_path / "page.html").read_text("utf-8"))
    assert json.loads(plot, parse_constant=pytest.fail)["data"][0]["x"] == [1, None]
