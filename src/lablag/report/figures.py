"""Plotly figures, as the plain JSON that its JavaScript takes."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times, evenly
from lablag.evaluation.backtest import Backtest
from lablag.timeline.clock import format_index, to_index

Figure = dict[str, Any]

BLUE, PALE_BLUE, INK, RED, ORANGE, GREY = "#1f66b0", "rgba(31,102,176,0.2)", "#1c2530", "#c0362c", "#d9822b", "#8a94a0"
PALETTE = (BLUE, ORANGE, "#2e8548", RED, "#7a55b3", "#1a9ba1", "#8c6239", GREY)
SMALL_MARGIN = {"l": 50, "r": 12, "t": 8, "b": 44}  # for a plot without a legend
_MOST_POINTS = 12_000
_MOST_MARKERS = 4000


def figure(traces: list[dict[str, Any]], x: str, y: str, height: int = 330, **layout: Any) -> Figure:
    """Plotly reads its labels as HTML, so users' names are escaped here."""
    axes = {
        name: {
            "title": {"text": escape(title, quote=False)},
            "gridcolor": "#e8ebef",
            "zerolinecolor": GREY,
            "automargin": True,
        }
        | layout.pop(name, {})
        for name, title in (("xaxis", x), ("yaxis", y))
    }
    look = {
        "height": height,
        "margin": {"l": 50, "r": 12, "t": 34, "b": 44},
        "font": {"family": "system-ui, sans-serif", "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.0, "yanchor": "bottom", "traceorder": "normal"},
    }
    return {"data": traces, "layout": look | axes | layout}


def numbers(values: Floats) -> list[float | None]:
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values.tolist()]


def clock(times: Times, zone: str | None) -> list[str]:
    """Plotly has no time zones, so it is given the plant's wall clock."""
    return format_index(to_index(times, zone).tz_localize(None))


def upright(x: Any, colour: str) -> dict[str, Any]:
    """A dotted line across a plot."""
    line = {"color": colour, "width": 1.2, "dash": "dot"}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def _markers(name: str, x: list[Any], y: Floats, colour: str, symbol: str = "circle") -> dict[str, Any]:
    size = 9 if symbol != "circle" else 6 if len(y) < 400 else 3.5
    marker = {"color": colour, "size": size, "symbol": symbol, "opacity": 0.75}
    return {"name": name, "x": x, "y": numbers(y), "mode": "markers", "marker": marker}


def _scored(backtest: Backtest) -> tuple[Ints, Ints]:
    """The trusted and the wild results to draw."""
    scored = ~np.isnan(backtest.at_samples["estimate"])
    trusted = np.flatnonzero(scored & ~backtest.outlier)
    return trusted[evenly(len(trusted), _MOST_MARKERS)], np.flatnonzero(scored & backtest.outlier)


def _span(*series: Floats) -> tuple[float, float]:
    low, high = min(values.min() for values in series), max(values.max() for values in series)
    return float(low - 0.05 * (high - low)), float(high + 0.05 * (high - low))


def trend(
    backtest: Backtest,
    target: str,
    zone: str | None,
    gap: int,
    coverage: float,
    grades: Sequence[str],
    points: str = "Lab result, at its sample time",
) -> Figure:
    shown = evenly(len(backtest.times), _MOST_POINTS)
    gaps_passed = np.concatenate([[0], (np.diff(backtest.times) > gap).cumsum()])[shown]
    x: list[str | None] = []
    band_x: list[str | None] = []
    line: list[Any] = []
    band: list[Any] = []
    for run in np.split(shown, np.flatnonzero(np.diff(gaps_passed)) + 1):
        stamps = clock(backtest.times[run], zone)
        x += [*stamps, None]
        band_x += [*stamps, *stamps[::-1], None]
        line += [backtest.estimate[run], [np.nan]]
        band += [backtest.upper[run], backtest.lower[run][::-1], [np.nan]]
    trusted, wild = _scored(backtest)
    low, high = _span(
        backtest.results.values[trusted], backtest.estimate, np.quantile([backtest.lower, backtest.upper], [0.01, 0.99])
    )
    shading = {"fill": "toself", "fillcolor": PALE_BLUE, "mode": "none", "hoverinfo": "skip"}
    traces: list[dict[str, Any]] = [
        {"name": f"{100 * coverage:g}% interval", "x": band_x, "y": numbers(np.concatenate(band))} | shading,
        {
            "name": "Estimate",
            "x": x,
            "y": numbers(np.concatenate(line)),
            "mode": "lines",
            "line": {"color": BLUE, "width": 1.2},
        },
        _markers(points, clock(backtest.results.sampled[trusted], zone), backtest.results.values[trusted], INK),
    ]
    if len(wild):
        # Drawn at the edge, so that one slipped decimal point does not flatten the plot.
        edge = backtest.results.values[wild].clip(low + 0.02 * (high - low), high - 0.02 * (high - low))
        hover = {"text": numbers(backtest.results.values[wild]), "hovertemplate": "%{x}<br>%{text}"}
        traces.append(
            _markers("Distrusted result", clock(backtest.results.sampled[wild], zone), edge, RED, "x") | hover
        )
    axis: dict[str, Any] = {"range": [low, high], "zeroline": False}
    if grades:
        names = [escape(grade, quote=False) for grade in grades]
        axis |= {"range": [0.6, len(names) + 0.4], "tickvals": list(range(1, len(names) + 1)), "ticktext": names}
    return figure(
        traces, "", target, 400, yaxis=axis, shapes=[upright(cut, GREY) for cut in clock(backtest.cuts, zone)]
    )


def parity(backtest: Backtest, target: str) -> Figure:
    rows, _ = _scored(backtest)
    measured, estimate = backtest.results.values[rows], backtest.at_samples["estimate"][rows]
    ends = list(_span(measured, estimate))
    diagonal = {"x": ends, "y": ends, "mode": "lines", "line": {"color": GREY, "width": 1}, "hoverinfo": "skip"}
    traces: list[dict[str, Any]] = [diagonal, _markers("", numbers(measured), estimate, BLUE)]
    axis = {"range": ends, "zeroline": False}
    return figure(traces, f"Lab result, {target}", "Estimate", showlegend=False, xaxis=axis, yaxis=axis)


def residuals(backtest: Backtest, zone: str | None) -> Figure:
    rows, _ = _scored(backtest)
    errors = (backtest.results.values - backtest.at_samples["estimate"])[rows]
    return figure(
        [_markers("", clock(backtest.results.sampled[rows], zone), errors, BLUE)],
        "",
        "Lab result minus estimate",
        showlegend=False,
    )


def training_curves(curves: dict[str, list[float]]) -> Figure:
    traces = [
        {
            "name": name.capitalize(),
            "x0": 1,
            "dx": 1,
            "y": numbers(np.array(losses, float)),
            "mode": "lines",
            "line": {"color": colour},
        }
        for (name, losses), colour in zip(curves.items(), (BLUE, ORANGE), strict=False)
    ]
    return figure(traces, "Epoch", "Loss", yaxis={"type": "log", "dtick": "D2", "tickformat": ".2~g"})


def split_shares(shares: dict[str, float]) -> Figure:
    bars = {
        "type": "bar",
        "x": [f"{name.capitalize()} features" for name in shares],
        "y": list(shares.values()),
        "text": [f"{share:.0%}" for share in shares.values()],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": [BLUE, GREY]},
    }
    return figure(
        [bars], "", "Share of the trees' splits", showlegend=False, yaxis={"tickformat": ".0%", "range": [0, 1]}
    )
