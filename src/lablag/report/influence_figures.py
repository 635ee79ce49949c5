"""Figures of what a sensor leans on: importance, a beeswarm, and partial dependence."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Floats
from lablag.inspection.influence import Influence
from lablag.report.figures import BLUE, GREY, PALE_BLUE, RED, SMALL_MARGIN, Figure, figure, numbers
from lablag.report.networks import label

_ROW_HEIGHT = 28  # pixels


def _rows(influences: list[Influence]) -> dict[str, Any]:
    names = [label(one.tag) for one in influences]
    axis = {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "range": [len(names) - 0.4, -0.6],
        "zeroline": False,
    }
    return {"height": 110 + _ROW_HEIGHT * len(names), "showlegend": False, "yaxis": axis}


def importance(influences: list[Influence]) -> Figure:
    sizes = numbers(np.array([np.abs(one.contributions).mean() for one in influences]))
    bars = {"type": "bar", "orientation": "h", "x": sizes, "marker": {"color": BLUE}, "hoverinfo": "x"}
    return figure([bars], "Mean size of its contribution", "", **_rows(influences))


def beeswarm(influences: list[Influence]) -> Figure:
    span, traces = max(float(np.ptp(one.contributions)) for one in influences) or 1.0, []
    for row, one in enumerate(influences):
        ranks = np.argsort(np.argsort(one.readings)) / len(one.readings)
        colours = {"color": numbers(ranks.round(2)), "colorscale": [[0, BLUE], [1, RED]]}
        marker = {"size": 5, "opacity": 0.8} | ({"color": GREY} if np.isnan(one.readings).all() else colours)
        points = {"x": numbers(one.contributions), "y": numbers(row + _swarm(one.contributions / span))}
        traces.append(points | {"mode": "markers", "marker": marker, "hoverinfo": "x"})
    return figure(traces, "Contribution to the estimate", "", **_rows(influences))


def _swarm(values: Floats) -> Floats:
    """Offsets that fan out the points of one narrow bin."""
    bins = np.round(50 * values)
    turn = np.tril(bins[:, None] == bins, -1).sum(axis=1)
    return (turn + 1) // 2 * (-1.0) ** turn * min(0.12, 0.75 / max(turn.max(), 1))


def partial_dependence(one: Influence) -> Figure:
    x = numbers(one.levels)
    lines = [(curve, PALE_BLUE, 1) for curve in one.curves] + [(one.curves.mean(axis=0), BLUE, 3)]
    traces = [
        {"x": x, "y": numbers(y), "mode": "lines", "line": {"color": colour, "width": width}, "name": ""}
        for y, colour, width in lines
    ]
    axis = {"zeroline": False}
    return figure(traces, one.tag, "Estimate", 230, showlegend=False, margin=SMALL_MARGIN, xaxis=axis, yaxis=axis)
