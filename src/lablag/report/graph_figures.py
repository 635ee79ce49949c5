"""Figures of a learned graph: its adjacency, and its strongest links as arrows."""

from typing import Any

import numpy as np

from lablag.report.figures import BLUE, GREY, INK, Figure, figure, numbers
from lablag.report.networks import label

_STABLE = 0.8  # of the seeds
_HEIGHTS, _WAYS = ("bottom", "middle", "top"), ("left", "center", "right")


def adjacency(graph: dict[str, Any], names: list[str]) -> Figure:
    ticks = {"tickvals": list(range(len(graph["nodes"]))), "ticktext": [label(names[node]) for node in graph["nodes"]]}
    cells = {
        "type": "heatmap",
        "z": graph["adjacency"],
        "colorscale": [[0, "#fff"], [1, BLUE]],
        "zmin": 0,
        "hoverinfo": "z",
    }
    plain = {"showgrid": False, "zeroline": False}
    return figure(
        [cells],
        "From",
        "To",
        460,
        xaxis=ticks | plain | {"tickangle": -45},
        yaxis=ticks | plain | {"autorange": "reversed"},
    )


def structure(graph: dict[str, Any], names: list[str]) -> Figure:
    angles = 2 * np.pi * np.arange(len(graph["nodes"])) / len(graph["nodes"])
    x, y, weights = np.sin(angles), np.cos(angles), np.array(graph["adjacency"])
    arrows = []
    for receiver, source in graph["edges"]:
        stable = graph["seeds"] > 1 and graph["stability"][receiver][source] >= _STABLE
        ends = {"x": x[receiver], "y": y[receiver], "ax": x[source], "ay": y[source], "axref": "x", "ayref": "y"}
        look = {
            "arrowcolor": BLUE if stable else GREY,
            "arrowwidth": 0.8 + 1.4 * weights[receiver, source] / weights.max(),
        }
        arrows.append(ends | look | {"text": "", "arrowhead": 2, "standoff": 9, "startstandoff": 9})
    heights, ways = np.digitize(y, [-0.5, 0.5]), np.digitize(x, [-0.1, 0.1])
    sides = [f"{_HEIGHTS[height]} {_WAYS[way]}" for height, way in zip(heights, ways, strict=True)]
    nodes = {
        "x": numbers(x),
        "y": numbers(y),
        "text": [label(names[node]) for node in graph["nodes"]],
        "textposition": sides,
    }
    look = {"mode": "markers+text", "marker": {"size": 11, "color": INK}, "hoverinfo": "text", "cliponaxis": False}
    axes: dict[str, Any] = {
        "xaxis": {"visible": False, "range": [-1.7, 1.7]},
        "yaxis": {"visible": False, "range": [-1.2, 1.2]},
    }
    return figure([nodes | look], "", "", 460, showlegend=False, annotations=arrows, **axes)
