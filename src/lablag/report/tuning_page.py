"""The page that `lablag tune` writes."""

import itertools
import json
import os
from collections import Counter
from typing import Any

import numpy as np

from lablag.evaluation.metrics import format_score
from lablag.evaluation.verdict import ROW_TITLES
from lablag.report.figures import BLUE, GREY, INK, ORANGE, RED, SMALL_MARGIN, Figure, figure
from lablag.report.page import ratio_cells, render, save, score_cells

_TITLES = ROW_TITLES | {"tuned": "Tuned settings", "defaults": "Default settings"}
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


def write_tuning(found: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write what `lablag.tune` found as one HTML file that works offline."""
    trials, best = found["trials"], found["best_trial"]
    page = render(
        "tuning.html",
        found=found,
        targets=[one | {"name": name, "rows": held_out_rows(one)} for name, one in found["targets"].items()],
        search=search_in_words(found),
        history=_history(trials, best),
        settings=[
            {"name": name, "range": _range(kind), "plot": _against(name, kind, trials, best)}
            for name, kind in found["space"].items()
        ],
        shown=shown,
    )
    save(page, path)


def held_out_rows(target: dict[str, Any]) -> list[list[str]]:
    """A header, and then a row for the tuned settings, the defaults and each baseline."""
    graded, title = target["graded"], f"On {target['results_scored']:,} held-out results"
    rows = [[title, *["Accuracy"] * graded, "RMSE", "MAE", "R2", "Tuned beside it", "90% range"]]
    for name, one in target["scores"].items():
        against = target["against"].get(name)
        rows.append([_TITLES[name], *score_cells(one, graded=graded), *(ratio_cells(against) if against else ["", ""])])
    return rows


def search_in_words(found: dict[str, Any]) -> str:
    trials, best = found["trials"], found["best_trial"]
    states = Counter(one["state"] for one in trials)
    counts = ", ".join(f"{states[state]} {state}" for state in _MARKERS if states[state])
    winner = f"number {best}" if found["best"] else "the first: the defaults"
    return f"{len(trials)} trial(s) ran ({counts}) until {_STOPS[found['stopped']]}. The best was {winner}."


def shown(value: float) -> str:
    """As `--model` takes it."""
    return f"{value:.3g}" if isinstance(value, float) else json.dumps(value)


def _range(kind: dict[str, Any]) -> str:
    if "choices" in kind:
        return ", ".join(map(shown, kind["choices"]))
    return f"{shown(kind['low'])} to {shown(kind['high'])}"


def _history(trials: list[dict[str, Any]], best: int) -> Figure:
    numbers = [one["number"] for one in trials]
    scores = (one["score"] if one["state"] == "complete" else np.inf for one in trials)
    line = {"color": INK, "width": 1.5, "shape": "hv"}
    so_far = {"name": "Best so far", "x": numbers, "y": list(itertools.accumulate(scores, min)), "mode": "lines"}
    traces = [so_far | {"line": line, "hoverinfo": "skip"}, *_points(trials, numbers, best)]
    axis = {"zeroline": False} | ({"dtick": 1} if len(trials) < 12 else {})
    return figure(traces, "Trial", _SCORE, 360, xaxis=axis, **_score_axis())


def _against(name: str, kind: dict[str, Any], trials: list[dict[str, Any]], best: int) -> Figure:
    values = [one["settings"].get(name) for one in trials]
    axis: dict[str, Any] = {"type": "log", "dtick": "D2", "tickformat": "~g"} if kind.get("log") else {}
    if kind.get("log") and kind["high"] > 100 * kind["low"]:
        axis["dtick"] = 1
    if choices := kind.get("choices"):
        # Spread sideways in order of trial, so that equal scores do not hide each other.
        spread = np.linspace(-0.2, 0.2, len(trials)).tolist()
        values = [None if one is None else choices.index(one) + by for one, by in zip(values, spread, strict=True)]
        places = range(len(choices))
        axis = {"tickvals": list(places), "ticktext": list(map(shown, choices)), "range": [-0.5, len(places) - 0.5]}
    layout: dict[str, Any] = {"xaxis": axis | {"zeroline": False}, "margin": SMALL_MARGIN, "showlegend": False}
    return figure(_points(trials, values, best), name, _SCORE, 250, **layout, **_score_axis())


def _points(trials: list[dict[str, Any]], x: list[Any], best: int) -> list[dict[str, Any]]:
    """Failures and the worst scores are drawn at the top, so that they do not flatten the plot."""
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


def _score_axis() -> dict[str, Any]:
    line = {"color": GREY, "width": 1.2, "dash": "dot"}
    defaults = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": line}
    return {"yaxis": {"zeroline": False}, "shapes": [defaults]}
