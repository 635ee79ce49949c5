"""Plotly figures, as the plain JSON that its JavaScript takes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times, evenly
from lablag.evaluation.backtest import Backtest
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.clock import format_index, to_index

Figure = dict[str, Any]

BLUE, PALE_BLUE, INK, RED, ORANGE, GREY = "#1f66b0", "rgba(31,102,176,0.2)", "#1c2530", "#c0362c", "#d9822b", "#8a94a0"
PALETTE = (BLUE, ORANGE, "#2e8548", RED, "#7a55b3", "#1a9ba1", "#8c6239", GREY)
SMALL_MARGIN = {"l": 50, "r": 12, "t": 8, "b": 44}  # for a plot without a legend
DOTTED = {"color": GREY, "width": 1.2, "dash": "dot"}
_MOST_POINTS = 12_000
_MOST_MARKERS = 4000
_MOST_SHADED = 50  # gaps, and shutdowns
_ROW_HEIGHT = 28  # pixels
_AT_SAMPLE_TIME = "Lab result, at its sample time"


def figure(traces: list[dict[str, Any]], x: str, y: str, height: int = 330, **layout: Any) -> Figure:
    """Make a figure from traces and axis titles, in the style of all pages. It has a legend only if asked.

    Plotly reads its labels as HTML, so the titles are escaped here. Give names whole, through `label`: the page fits
    titles, the names of ticks and nodes, and the legend to the width that it has.
    """
    grid = {"gridcolor": "#e8ebef", "zerolinecolor": GREY, "automargin": True, "ticklabelstandoff": 3}
    axes = {
        name: {"title": {"text": label(title), "standoff": 10}} | grid | layout.pop(name, {})
        for name, title in (("xaxis", x), ("yaxis", y))
    }
    look = {
        "height": height,
        "showlegend": False,
        "margin": SMALL_MARGIN | ({"t": 34} if layout.get("showlegend") else {}),
        "font": {"family": "system-ui, sans-serif", "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.0, "yanchor": "bottom", "traceorder": "normal"},
    }
    return {"data": traces, "layout": look | axes | layout}


def label(name: str) -> str:
    """Escape a user's name, so that Plotly shows it as text."""
    return escape(name, quote=False)


def numbers(values: Floats) -> list[float | None]:
    """Convert an array to a list for JSON, with seven significant digits and None for what is not finite."""
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values.tolist()]


def wall_clock(times: Times, zone: str | None) -> list[str]:
    """Write times as the plant's wall clock shows them, because Plotly has no time zones."""
    return format_index(to_index(times, zone).tz_localize(None))


def line(x: Sequence[Any], y: Floats, colour: str, width: float = 2, name: str = "") -> dict[str, Any]:
    """Make the trace of a line."""
    return {"name": name, "x": x, "y": numbers(y), "mode": "lines", "line": {"color": colour, "width": width}}


def vertical_line(x: Any, colour: str) -> dict[str, Any]:
    """Make a dotted vertical line across a plot."""
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": DOTTED | {"color": colour}}


def ticks(labels: Sequence[str], first: int = 0) -> dict[str, Any]:
    """Label an axis at the whole numbers from `first` on."""
    return {"tickvals": list(range(first, first + len(labels))), "ticktext": labels}


def named_rows(names: Sequence[str]) -> dict[str, Any]:
    """Give the layout of a plot with a row for each name, from the top down. Their heights are 0, 1 and so on."""
    axis = ticks(list(map(label, names))) | {"range": [len(names) - 0.4, -0.6], "zeroline": False}
    return {"height": 80 + _ROW_HEIGHT * len(names), "yaxis": axis}


def grade_axis(grades: Sequence[str]) -> dict[str, Any]:
    """Make an axis that names the grades, of which the first is at 1."""
    return {"range": [0.6, len(grades) + 0.4], "zeroline": False} | ticks(list(map(label, grades)), 1)


def shaded_period(start: str, end: str, colour: str) -> dict[str, Any]:
    """Make a shaded band across a plot, between two times on the wall clock."""
    ends = {"x0": start, "x1": end, "y0": 0, "y1": 1}
    return {"type": "rect", "yref": "paper", "fillcolor": colour, "opacity": 0.25, "line": {"width": 0}} | ends


def _markers(name: str, x: list[Any], y: Floats, colour: str, symbol: str = "circle") -> dict[str, Any]:
    """Make the trace of a scatter of points, which are smaller when there are many."""
    size = 9 if symbol != "circle" else 6 if len(y) < 400 else 3.5
    marker = {"color": colour, "size": size, "symbol": symbol, "opacity": 0.75}
    return {"name": name, "x": x, "y": numbers(y), "mode": "markers", "marker": marker}


def _rows_to_draw(backtest: Backtest) -> tuple[Ints, Ints]:
    """Pick the scored results to draw: an even sample of the trusted ones, and all the outliers."""
    scored = ~np.isnan(backtest.at_samples["estimate"])
    trusted = np.flatnonzero(scored & ~backtest.outlier)
    return trusted[evenly(len(trusted), _MOST_MARKERS)], np.flatnonzero(scored & backtest.outlier)


def _axis_range(*series: Floats) -> tuple[float, float]:
    """Give an axis range that holds all the series, with 5% to spare at each end."""
    low, high = min(values.min() for values in series), max(values.max() for values in series)
    return float(low - 0.05 * (high - low)), float(high + 0.05 * (high - low))


def trend(fitted: FittedSensor, place: int, title: str, points: str = _AT_SAMPLE_TIME) -> Figure:
    """Plot one target's backtest estimate and interval over time, with the lab's results and a break at each gap."""
    return _trend(fitted, fitted.backtests[place], place, ("Estimate", title, points))


def forecast_trend(fitted: FittedSensor, place: int, title: str) -> Figure | None:
    """Plot one target's backtest forecasts as `trend` does, each at the time that it was for, if it has any."""
    backtest = fitted.backtests[place]
    if not (forecasts := backtest.forecasts) or not forecasts.ahead:
        return None
    forecast, lower, upper = forecasts.at_steps.T
    later = replace(backtest, times=backtest.times + forecasts.ahead, estimate=forecast, lower=lower, upper=upper)
    return _trend(fitted, later, place, ("Forecast", title, _AT_SAMPLE_TIME))


def _trend(fitted: FittedSensor, backtest: Backtest, place: int, labels: tuple[str, str, str]) -> Figure:
    """Plot a backtest over time. The `labels` are those of its line, of the axis and of the results."""
    (name, title, points), target, zone = labels, fitted.engine.estimators[place].target, fitted.zone
    shown = evenly(len(backtest.times), _MOST_POINTS)
    gaps_passed = np.concatenate([[0], (np.diff(backtest.times) > fitted.engine.gap).cumsum()])[shown]
    x: list[str | None] = []
    band_x: list[str | None] = []
    estimates: list[Any] = []
    band: list[Any] = []
    for run in np.split(shown, np.flatnonzero(np.diff(gaps_passed)) + 1):
        stamps = wall_clock(backtest.times[run], zone)
        x += [*stamps, None]
        band_x += [*stamps, *stamps[::-1], None]
        estimates += [backtest.estimate[run], [np.nan]]
        band += [backtest.upper[run], backtest.lower[run][::-1], [np.nan]]
    trusted, outliers = _rows_to_draw(backtest)
    sampled, measured = backtest.results.sampled, backtest.results.values
    low, high = _scored_range(backtest, trusted, target.interval, fitted.shutdowns)
    shading = {"fill": "toself", "fillcolor": PALE_BLUE, "mode": "none", "hoverinfo": "skip"}
    traces: list[dict[str, Any]] = [
        {"name": f"{100 * target.coverage:g}% interval", "x": band_x, "y": numbers(np.concatenate(band))} | shading,
        line(x, np.concatenate(estimates), BLUE, 1.2, name),
        _markers(points, wall_clock(sampled[trusted], zone), measured[trusted], INK),
    ]
    if len(outliers):
        # Drawn at the edge, so that one slipped decimal point does not flatten the plot.
        edge = measured[outliers].clip(low + 0.02 * (high - low), high - 0.02 * (high - low))
        hover = {"text": numbers(measured[outliers]), "hovertemplate": "%{x}<br>%{text}"}
        traces.append(_markers("Distrusted result", wall_clock(sampled[outliers], zone), edge, RED, "x") | hover)
    refits = [vertical_line(cut, GREY) for cut in wall_clock(backtest.cuts, zone)]
    axis = grade_axis(target.grades) if target.grades else {"range": [low, high], "zeroline": False}
    return figure(traces, "", title, 400, showlegend=True, yaxis=axis, shapes=refits + _stoppages(fitted, backtest))


def _scored_range(
    backtest: Backtest, scored: Ints, interval: int, shutdowns: Sequence[tuple[int, int]]
) -> tuple[float, float]:
    """Give an axis range for the `scored` results, and for the estimates within one sampling `interval` before them.

    In a shutdown, or where the lab took no samples, an estimate can be far from anything that the product ever was.
    """
    sampled, times = backtest.results.sampled[scored], backtest.times
    is_checked = np.append(sampled, np.iinfo(np.int64).max // 2)[np.searchsorted(sampled, times)] - times <= interval
    for start, end in shutdowns:
        is_checked &= (times < start) | (times > end)
    series = [backtest.results.values[scored], backtest.at_samples["estimate"][scored]]
    if is_checked.any():
        series.append(np.quantile([backtest.lower[is_checked], backtest.upper[is_checked]], [0.01, 0.99]))
    return _axis_range(*series)


def _stoppages(fitted: FittedSensor, backtest: Backtest) -> list[dict[str, Any]]:
    """Shade the longest shutdowns and gaps within a backtest, with one entry in the legend for each kind."""
    times, shapes = backtest.times, []
    before_gaps = np.flatnonzero((np.diff(times) > fitted.engine.gap) & (backtest.batches is None))  # batches pause
    gaps = np.column_stack([times[before_gaps], times[before_gaps + 1]])
    shutdowns = np.array(fitted.shutdowns, np.int64).reshape(-1, 2).clip(times[0], times[-1])
    for name, colour, periods in (("Shutdown", ORANGE, shutdowns), ("Gap", GREY, gaps)):
        lengths = periods[:, 1] - periods[:, 0]
        for rank, row in enumerate(np.argsort(-lengths)[: min(np.count_nonzero(lengths), _MOST_SHADED)]):
            start, end = wall_clock(periods[row], fitted.zone)
            entry = {"name": name, "legendgroup": name, "showlegend": not rank, "layer": "below"}
            shapes.append(shaded_period(start, end, colour) | entry)
    return shapes


def parity(backtest: Backtest, target: str) -> Figure:
    """Plot a backtest's estimates against the lab's results."""
    rows, _ = _rows_to_draw(backtest)
    measured, estimate = backtest.results.values[rows], backtest.at_samples["estimate"][rows]
    ends = list(_axis_range(measured, estimate))
    diagonal = {"x": ends, "y": ends, "mode": "lines", "line": {"color": GREY, "width": 1}, "hoverinfo": "skip"}
    traces: list[dict[str, Any]] = [diagonal, _markers("", numbers(measured), estimate, BLUE)]
    axis = {"range": ends, "zeroline": False}
    return figure(traces, f"Lab result, {target}", "Estimate", xaxis=axis, yaxis=axis)


def residuals(backtest: Backtest, zone: str | None) -> Figure:
    """Plot a backtest's residuals over time."""
    rows, _ = _rows_to_draw(backtest)
    errors = (backtest.results.values - backtest.at_samples["estimate"])[rows]
    points = _markers("", wall_clock(backtest.results.sampled[rows], zone), errors, BLUE)
    return figure([points], "", "Lab result minus estimate")


def training_curves(curves: dict[str, list[float]]) -> Figure:
    """Plot a network's training and validation loss by epoch."""
    traces = [
        line(list(range(1, len(losses) + 1)), np.array(losses, float), colour, name=name.capitalize())
        for (name, losses), colour in zip(curves.items(), (BLUE, ORANGE), strict=False)
    ]
    axis = {"type": "log", "dtick": "D2", "tickformat": ".2~g"}
    return figure(traces, "Epoch", "Loss", showlegend=len(traces) > 1, yaxis=axis)


def split_shares(shares: dict[str, float]) -> Figure:
    """Plot the share of a boosted model's splits that each kind of feature takes."""
    bars = {
        "type": "bar",
        "x": [f"{name.capitalize()} features" for name in shares],
        "y": list(shares.values()),
        "text": [f"{share:.0%}" for share in shares.values()],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": [BLUE, GREY]},
    }
    return figure([bars], "", "Share of the trees' splits", yaxis={"tickformat": ".0%", "range": [0, 1]})
