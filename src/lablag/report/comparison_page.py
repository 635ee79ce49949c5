"""The page that `lablag compare` writes."""

import os
from collections.abc import Mapping
from typing import Any

from lablag.report.figures import BLUE, GREY, Figure, figure, named_rows, vertical_line
from lablag.report.page import ratio_cells, score_cells, score_titles, write_page

_BEST_AGAINST_ITSELF = {"ratio": 1.0, "range": [1.0, 1.0]}


def write_comparison(found: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a page that ranks the methods of a comparison beside the baselines.

    The page is one HTML file that works offline.

    Parameters
    ----------
    found : dict
        The result of `lablag.compare`.
    path : str or path-like
        The file to write. One that exists is replaced only once the new one is whole.

    Raises
    ------
    InputError
        If the file cannot be written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10)
    >>> found = lablag.compare(plant.process, plant.lab, target="C4", lab_delay="2h", method=["pls", "lasso"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "comparison.html")
    ...     lablag.write_comparison(found, page)
    ...     print("Methods compared for C4" in page.read_text(encoding="utf-8"))
    True
    """
    targets = [
        one | {"name": name, "rows": comparison_rows(one), "plot": _ratio_plot(one)}
        for name, one in found["targets"].items()
    ]
    write_page(path, "comparison.html", targets=targets, dropped=found["dropped"], notes=found["notes"])


def comparison_rows(target: Mapping[str, Any]) -> list[list[str]]:
    """Tabulate a comparison for one target: a header, and then a row for each method."""
    best, graded = target["methods"][0]["method"], target["graded"]
    rows = [["Method", *score_titles(graded=graded), "Interval held", "Fit, s", "Beside the best", "90% range"]]
    for one in target["methods"]:
        fit = [
            "" if one[key] is None else format(one[key], form)
            for key, form in (("coverage", ".0%"), ("seconds", ".1f"))
        ]
        ratio = ratio_cells(against) if (against := one["against"].get(best)) else ["best", ""]
        rows.append([one["method"], *score_cells(one, graded=graded), *fit, *ratio])
    return rows


def _ratio_plot(target: dict[str, Any]) -> Figure:
    """Plot each method's error as a ratio to that of the best, with its confidence range."""
    methods = target["methods"]
    against = [one["against"].get(methods[0]["method"], _BEST_AGAINST_ITSELF) for one in methods]
    ratios = [one["ratio"] for one in against]
    below, above = (
        [max(way * (one["range"][end] - one["ratio"]), 0) for one in against] for end, way in ((0, -1), (1, 1))
    )
    points = {
        "x": ratios,
        "y": list(range(len(methods))),
        "mode": "markers",
        "marker": {"size": 10, "color": [GREY if one["baseline"] else BLUE for one in methods]},
        "error_x": {"array": above, "arrayminus": below, "color": GREY},
        "name": "",
    }
    title = f"{'Wrong grades' if target['graded'] else 'RMSE'} over that of the best"
    layout: dict[str, Any] = named_rows([one["method"] for one in methods]) | {"xaxis": {"zeroline": False}}
    return figure([points], title, "", shapes=[vertical_line(1, GREY)], **layout)
