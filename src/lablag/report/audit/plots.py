"""The plots of an audit's page."""

from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, evenly
from lablag.report.figures import BLUE, DOTTED, GREY, INK, ORANGE, RED, Figure, figure, grade_axis, line, numbers
from lablag.results.audit import TargetAudit

_MOST_MARKERS = 3000


def _markers(
    name: str, target: TargetAudit, values: Floats, rows: Flags, colour: str, symbol: str = "circle"
) -> dict[str, Any]:
    """Make the trace of some values at their sample times, on the plant's wall clock."""
    sampled, places = target["samples"]["sampled"], np.flatnonzero(rows)
    places = places[evenly(len(places), _MOST_MARKERS)]
    size = 8 if symbol != "circle" else 6 if len(sampled) < 400 else 3.5
    marker = {"color": colour, "size": size, "symbol": symbol, "opacity": 0.75}
    x = [sampled[place][:19] for place in places]
    return {"name": name, "x": x, "y": numbers(values[places]), "mode": "markers", "marker": marker}


def _level(y: float, colour: str) -> dict[str, Any]:
    """Make a dotted line across a plot."""
    return {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": DOTTED | {"color": colour}}


def results_plot(target: TargetAudit) -> Figure | None:
    """Plot each lab result, with what was published as its sample was taken."""
    samples = target["samples"]
    result, estimate = np.array(samples["result"]), np.array(samples["estimate"], float)
    if not (trusted := ~np.array(samples["distrusted"], bool)).any():
        return None
    ends = [end for end in target["worth"]["specification"] if end is not None] if target["worth"] else []
    shown = np.concatenate([result[trusted], estimate, [target["worth"]["limit"]] if target["worth"] else []])
    low, high = float(np.nanmin(shown)), float(np.nanmax(shown))
    spare = 0.06 * (high - low or 1)
    traces = [
        _markers("Lab", target, result, trusted, GREY),
        _markers("Sensor", target, estimate, ~np.isnan(estimate), BLUE),
    ]
    if not trusted.all():  # drawn at the edge, so that one slipped decimal point does not flatten the plot
        hover = {"text": numbers(result[~trusted]), "hovertemplate": "%{x}<br>%{text}"}
        traces.append(
            _markers("Distrusted", target, result.clip(low - spare / 2, high + spare / 2), ~trusted, RED, "x") | hover
        )
    axis: dict[str, Any] = {"range": [low - spare, high + spare], "zeroline": False}
    if grades := target["grades"]:
        axis |= grade_axis(grades["order"])
        traces[0]["marker"] |= {"symbol": "circle-open", "size": 10, "color": INK}
    shapes = [_level(end, RED) for end in ends]
    return figure(traces, "", target["unit"], showlegend=True, yaxis=axis, shapes=shapes)


def control_plot(target: TargetAudit) -> Figure | None:
    """Plot the residuals between their control limits."""
    if not (chart := target["control_chart"]):
        return None
    samples, limit = target["samples"], chart["limit"]
    residuals, scored = np.array(samples["result"]) - np.array(samples["estimate"], float), np.array(samples["scored"])
    beyond = np.abs(residuals) > limit
    traces = [
        _markers("Within the limits", target, residuals, scored & ~beyond, BLUE),
        _markers("Beyond them", target, residuals, scored & beyond, ORANGE, "diamond"),
    ]
    return figure(traces, "", "Lab minus sensor", showlegend=True, shapes=[_level(-limit, INK), _level(limit, INK)])


def sampling_plot(target: TargetAudit) -> Figure | None:
    """Plot the error against samples a day, beside that of the lab alone with every sample."""
    if not (study := target["sampling"]):
        return None
    x = [rate["samples_a_day"] for rate in study["rates"]]
    own = line(x, np.array([rate["error"] for rate in study["rates"]]), BLUE, name="Sensor") | {"mode": "lines+markers"}
    lab = line([0, x[0]], np.full(2, study["lab_error"]), GREY, name="Lab alone, every sample") | {"line": DOTTED}
    title, axis = "Share of wrong grades" if target["grades"] else "Typical error", {"rangemode": "tozero"}
    return figure([own, lab], "Samples a day", title, 300, showlegend=True, xaxis=axis, yaxis=axis)
