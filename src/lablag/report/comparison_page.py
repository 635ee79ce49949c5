"""The page that `lablag compare` writes."""

import os
from collections.abc import Mapping
from typing import Any

from lablag.report.figures import BLUE, GREY, Figure, figure, upright
from lablag.report.page import ratio_cells, render, save, score_cells

_LEVEL = {"ratio": 1.0, "range": [1.0, 1.0]}


def write_comparison(found: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write what `lablag.compare` found as one HTML file that works offline."""
    targets = [
        one | {"name": name, "rows": comparison_rows(one), "plot": _ranges(one)}
        for name, one in found["targets"].items()
    ]
    page = render("comparison.html", targets=targets, dropped=found["dropped"], notes=found["notes"])
    save(page, path)


def comparison_rows(target: Mapping[str, Any]) -> list[list[str]]:
    """A header, and then a row for each method."""
    best, graded = target["methods"][0]["method"], target["graded"]
    rows = [
        [
            "Method",
            *["Accuracy"] * graded,
            "RMSE",
            "MAE",
            "R2",
            "Interval held",
            "Fit, s",
            "Beside the best",
            "90% range",
        ]
    ]
    for one in target["methods"]:
        against = one["against"].get(best)
        rows.append(
            [
                one["method"],
                *score_cells(one, graded=graded),
                *(["", ""] if one["baseline"] else [f"{one['coverage']:.0%}", f"{one['seconds']:.1f}"]),
                *(ratio_cells(against) if against else ["best", ""]),
            ]
        )
    return rows


def _ranges(target: dict[str, Any]) -> Figure:
    methods = target["methods"]
    against = [one["against"].get(methods[0]["method"], _LEVEL) for one in methods]
    ratios = [one["ratio"] for one in against]
    below, above = (
        [max(way * (one["range"][end] - one["ratio"]), 0) for one in against] for end, way in ((0, -1), (1, 1))
    )
    points = {
        "x": ratios,
        "y": [one["method"] for one in methods],
        "mode": "markers",
        "marker": {"size": 10, "color": [GREY if one["baseline"] else BLUE for one in methods]},
        "error_x": {"array": above, "arrayminus": below, "color": GREY},
        "name": "",
    }
    title = f"{'Wrong grades' if target['graded'] else 'RMSE'} over that of the best"
    axes: dict[str, Any] = {"yaxis": {"autorange": "reversed"}, "xaxis": {"zeroline": False}}
    return figure([points], title, "", 110 + 32 * len(methods), showlegend=False, shapes=[upright(1, GREY)], **axes)
