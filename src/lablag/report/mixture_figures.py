"""Figures of a mixture's modes and of its sampler."""

from typing import Any

import numpy as np

from lablag.report.figures import BLUE, GREY, PALE_BLUE, PALETTE, SMALL_MARGIN, Figure, clock, figure, numbers, upright


def mode_history(modes: dict[str, Any], zone: str | None) -> Figure:
    count, own = len(modes["shares"]), modes["modes"]
    marker = {"color": [PALETTE[(mode - 1) % len(PALETTE)] for mode in own], "symbol": "line-ns-open", "size": 18}
    trace = {"x": clock(np.array(modes["times"]), zone), "y": own, "mode": "markers", "marker": marker, "name": ""}
    axis = {"tickvals": list(range(1, count + 1)), "range": [count + 0.6, 0.4], "zeroline": False}
    return figure([trace], "", "Mode", 90 + 34 * count, showlegend=False, yaxis=axis, margin=SMALL_MARGIN)


def acceptance(chain: dict[str, Any]) -> Figure:
    rates = numbers(np.array(chain["acceptance_history"]))
    trace = {
        "x0": 1,
        "dx": 1,
        "y": rates,
        "mode": "lines+markers",
        "line": {"color": BLUE},
        "marker": {"size": 4},
        "name": "",
    }
    band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": 0.65, "y1": 0.75, "fillcolor": PALE_BLUE}
    shapes = [band | {"line": {"width": 0}, "layer": "below"}, upright(chain["adapting_for"] + 0.5, GREY)]
    return figure(
        [trace],
        "Round, then block of transitions",
        "Acceptance",
        280,
        showlegend=False,
        shapes=shapes,
        yaxis={"range": [0, 1]},
    )
