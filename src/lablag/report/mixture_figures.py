"""Figures of a mixture's modes and of its sampler."""

from typing import Any

import numpy as np

from lablag.report import figures
from lablag.report.figures import BLUE, GREY, PALE_BLUE, PALETTE, Figure, figure, line, wall_clock


def mode_history(modes: dict[str, Any], zone: str | None) -> Figure:
    """Plot the likeliest operating mode over time."""
    count, own = len(modes["shares"]), modes["modes"]
    marker = {"color": [PALETTE[(mode - 1) % len(PALETTE)] for mode in own], "symbol": "line-ns-open", "size": 18}
    trace = {"x": wall_clock(np.array(modes["times"]), zone), "y": own, "mode": "markers", "marker": marker, "name": ""}
    axis = {"tickvals": list(range(1, count + 1)), "range": [count + 0.6, 0.4], "zeroline": False}
    return figure([trace], "", "Mode", 90 + 34 * count, yaxis=axis)


def acceptance(chain: dict[str, Any]) -> Figure:
    """Plot the sampler's acceptance rate during and after adaptation, over the band that it aims for."""
    rates = np.array(chain["acceptance_history"])
    trace = line(list(range(1, len(rates) + 1)), rates, BLUE) | {"mode": "lines+markers", "marker": {"size": 4}}
    band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": 0.65, "y1": 0.75, "fillcolor": PALE_BLUE}
    shapes = [band | {"line": {"width": 0}, "layer": "below"}, figures.vertical_line(chain["adapting_for"] + 0.5, GREY)]
    axis = {"range": [0, 1]}
    return figure([trace], "Round, then block of transitions", "Acceptance", 280, shapes=shapes, yaxis=axis)
