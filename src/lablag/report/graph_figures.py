"""Figures of a learned graph: its adjacency, and its strongest links as arrows."""

from typing import Any

import numpy as np

from lablag.report.figures import BLUE, GREY, INK, Figure, figure, numbers, ticks
from lablag.report.networks import hidden_axis, label, node_markers

_STABLE = 0.8  # of the seeds
_HEIGHTS, _WAYS = ("bottom", "middle", "top"), ("left", "center", "right")


def adjacency(graph: dict[str, Any], names: list[str]) -> Figure:
    """Plot a learned graph's adjacency matrix as a heat map."""
    colours = {"colorscale": [[0, "#fff"], [1, BLUE]], "zmin": 0}
    cells = {"type": "heatmap", "z": graph["adjacency"], "hoverinfo": "z"} | colours
    axis = ticks([label(names[node]) for node in graph["nodes"]]) | {"showgrid": False, "zeroline": False}
    return figure([cells], "From", "To", 460, xaxis=axis | {"tickangle": -45}, yaxis=axis | {"autorange": "reversed"})


def structure(graph: dict[str, Any], names: list[str]) -> Figure:
    """Draw a learned graph's nodes in a circle, with its strongest links as arrows that are blue if stable."""
    angles = 2 * np.pi * np.arange(len(graph["nodes"])) / len(graph["nodes"])
    x, y, weights = np.sin(angles), np.cos(angles), np.array(graph["adjacency"])
    arrows = []
    for receiver, source in graph["edges"]:
        stable = graph["seeds"] > 1 and graph["stability"][receiver][source] >= _STABLE
        ends = {"x": x[receiver], "y": y[receiver], "ax": x[source], "ay": y[source], "axref": "x", "ayref": "y"}
        width = 0.8 + 1.4 * weights[receiver, source] / weights.max()
        look = {"arrowcolor": BLUE if stable else GREY, "arrowwidth": width}
        arrows.append(ends | look | {"text": "", "arrowhead": 2, "standoff": 9, "startstandoff": 9})
    heights, ways = np.digitize(y, [-0.5, 0.5]), np.digitize(x, [-0.1, 0.1])
    sides = [f"{_HEIGHTS[height]} {_WAYS[way]}" for height, way in zip(heights, ways, strict=True)]
    labels, marker = [names[node] for node in graph["nodes"]], {"size": 11, "color": INK}
    nodes = node_markers(labels, x=numbers(x), y=numbers(y), textposition=sides, marker=marker)
    return figure([nodes], "", "", 460, annotations=arrows, xaxis=hidden_axis(-1.7, 1.7), yaxis=hidden_axis(-1.2, 1.2))
