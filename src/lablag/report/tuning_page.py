"""The page that `lablag tune` writes."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from lablag.evaluation.metrics import format_score
from lablag.evaluation.verdict import row_titles
from lablag.report.figures import BLUE, DOTTED, GREY, INK, ORANGE, RED, SMALL_MARGIN, Figure, figure, ticks
from lablag.report.page import ratio_cells, score_cells, score_titles, write_page

_TITLES = {"tuned": "Tuned settings", "defaults": "Default settings"}
_STOPS = {
    "budget": "the budget was spent",
    "trials": "the limit on trials was reached",
    "exhausted": "every combination had been tried",
}
_MARKERS = {
    "complete": {"color": BLUE, "size": 8, "opacity": 0.8},
    "pruned": {"color": GREY, "size": 8, "symbol": "circle-open"},
    "failed": {"color": RED, "size": 9, "symbol": "x"},
    "best": {"color": ORANGE, "size": 14, "symbol": "star"},
}
_SCORE = "Error over the defaults'"
_DEFAULTS_LINE = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": DOTTED}
_SCORE_LAYOUT: dict[str, Any] = {"yaxis": {"zeroline": False}, "shapes": [_DEFAULTS_LINE]}


def write_tuning(found: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a page that shows a tuning's trials, and its best settings on held-out results.

    The page is one HTML file that works offline.

    Parameters
    ----------
    found : dict
        The result of `lablag.tune`.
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
    >>> plant = simulate_column(days=20)
    >>> found = lablag.tune(plant.process, plant.lab, target="C4", lab_delay="2h", method="pls", trials=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "tuning.html")
    ...     lablag.write_tuning(found, page)
    ...     print("Tuning pls for C4" in page.read_text(encoding="utf-8"))
    True
    """
    trials, best = found["trials"], found["best_trial"]
    write_page(
        path,
        "tuning.html",
        found=found,
        targets=[one | {"name": name, "rows": held_out_rows(one)} for name, one in found["targets"].items()],
        search=search_in_words(found),
        history=_trial_history(trials, best),
        settings=[
            {"name": name, "range": _range_in_words(kind), "plot": _score_by_setting(name, kind, trials, best)}
            for name, kind in found["space"].items()
        ],
        format_setting=format_setting,
    )


def held_out_rows(target: Mapping[str, Any]) -> list[list[str]]:
    """Tabulate the held-out scores: a header, and a row for the tuned settings, the defaults and each baseline."""
    graded, title = target["graded"], f"On {target['results_scored']:,} held-out results"
    rows = [[title, *score_titles(graded=graded), "Tuned beside it", "90% range"]]
    titles = row_titles(target["scores"]) | _TITLES
    for name, one in target["scores"].items():
        against = target["against"].get(name)
        rows.append([titles[name], *score_cells(one, graded=graded), *(ratio_cells(against) if against else ["", ""])])
    return rows


def search_in_words(found: Mapping[str, Any]) -> str:
    """Say how many trials ran, why the search stopped, and which trial was best."""
    trials, best = found["trials"], found["best_trial"]
    states = Counter(one["state"] for one in trials)
    counts = ", ".join(f"{states[state]} {state}" for state in _MARKERS if states[state])
    winner = f"number {best}" if found["best"] else "the first: the defaults"
    return f"{len(trials)} trial(s) ran ({counts}) until {_STOPS[found['stopped']]}. The best was {winner}."


def format_setting(value: float) -> str:
    """Write a setting's value as `--model` takes it."""
    return f"{value:.3g}" if isinstance(value, float) else json.dumps(value)


def _range_in_words(kind: dict[str, Any]) -> str:
    """Describe the choices or the range over which a setting was searched."""
    if "choices" in kind:
        return ", ".join(map(format_setting, kind["choices"]))
    return f"{format_setting(kind['low'])} to {format_setting(kind['high'])}"


def _trial_history(trials: list[dict[str, Any]], best: int) -> Figure:
    """Plot each trial's score in order, with the best so far."""
    numbers = [one["number"] for one in trials]
    scores = (one["score"] if one["state"] == "complete" else np.inf for one in trials)
    line = {"color": INK, "width": 1.5, "shape": "hv"}
    so_far = {"name": "Best so far", "x": numbers, "y": list(itertools.accumulate(scores, min)), "mode": "lines"}
    traces = [so_far | {"line": line, "hoverinfo": "skip"}, *_trial_markers(trials, numbers, best)]
    axis = {"zeroline": False} | ({"dtick": 1} if len(trials) < 12 else {})
    return figure(traces, "Trial", _SCORE, 360, showlegend=True, xaxis=axis, **_SCORE_LAYOUT)


def _score_by_setting(name: str, kind: dict[str, Any], trials: list[dict[str, Any]], best: int) -> Figure:
    """Plot each trial's score against its value of one setting."""
    values = [one["settings"].get(name) for one in trials]
    axis: dict[str, Any] = {"type": "log", "dtick": "D2", "tickformat": "~g"} if kind.get("log") else {}
    if kind.get("log") and kind["high"] > 100 * kind["low"]:
        axis["dtick"] = 1
    if choices := kind.get("choices"):
        # Spread sideways in order of trial, so that equal scores do not hide each other.
        jitter = np.linspace(-0.2, 0.2, len(trials)).tolist()
        values = [None if one is None else choices.index(one) + by for one, by in zip(values, jitter, strict=True)]
        axis = ticks(list(map(format_setting, choices))) | {"range": [-0.5, len(choices) - 0.5]}
    layout: dict[str, Any] = {"xaxis": axis | {"zeroline": False}, "margin": SMALL_MARGIN}
    return figure(_trial_markers(trials, values, best), name, _SCORE, 250, **layout, **_SCORE_LAYOUT)


def _trial_markers(trials: list[dict[str, Any]], x: list[Any], best: int) -> list[dict[str, Any]]:
    """Make a trace for each state of trial. Failures and the worst scores are clipped to the top of the plot."""
    scores = [one["score"] for one in trials if one["score"] is not None]
    top = min(max(scores), max(1.05, min(scores) + 5 * (float(np.median(scores)) - min(scores))))
    traces = []
    for state, marker in _MARKERS.items():
        own = [
            (one, at)
            for one, at in zip(trials, x, strict=True)
            if at is not None and state == ("best" if one["number"] == best else one["state"])
        ]
        points = {
            "x": [at for _, at in own],
            "y": [top if one["score"] is None else min(one["score"], top) for one, _ in own],
            "text": [f"Trial {one['number']}: {format_score(one['score'])}" for one, _ in own],
        }
        traces.append(points | {"name": state.capitalize(), "mode": "markers", "marker": marker, "hoverinfo": "text"})
    return traces
