"""The plot of how well a batch's end is forecast as the batch goes on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lablag.report.figures import BLUE, GREY, Figure, figure, line


def error_by_progress(scores: Mapping[str, Any] | None, title: str) -> Figure | None:
    """Plot the forecast's error beside that of the usual final value, if any batch was scored."""
    if not (scores and (rows := scores["by_progress"])):
        return None
    progress = [round(100 * row["progress"]) for row in rows]
    traces = [
        line(progress, np.array([row[key] for row in rows]), colour, name=name) | {"mode": "lines+markers"}
        for key, colour, name in (("rmse", BLUE, "This forecast"), ("usual_rmse", GREY, "Usual final value"))
    ]
    axes: dict[str, Any] = {"xaxis": {"range": [0, 104], "ticksuffix": "%"}, "yaxis": {"rangemode": "tozero"}}
    return figure(traces, "Progress of the batch", f"RMSE of {title}", showlegend=True, **axes)
