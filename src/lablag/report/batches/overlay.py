"""Batches overlaid by age on the envelope of the good ones, for a sensor's report and for an explanation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, runs_of
from lablag.inspection.envelope import BatchEnvelope
from lablag.report.figures import BLUE, GREY, INK, ORANGE, PALE_BLUE, Figure, figure, label, line, numbers
from lablag.sensor.explaining.explanation import BatchExplanation
from lablag.timeline.clock import SECOND

_MOST_PLOTS, _MOST_BATCHES, _MOST_DEPARTURES = 18, 12, 3
_HOUR = 3600 * SECOND


def batch_overlay(
    envelope: BatchEnvelope, units: Mapping[str, str], present: BatchExplanation | None = None
) -> dict[str, Any]:
    """Gather what `batches.html` shows. The batch that is marked is the `present` one, or else the latest."""
    marked = np.array(list(present.course.values()), float) if present else envelope.courses[-1]
    title = "This batch" if present else f"The latest batch, {envelope.names[-1]}"
    departures, earlier = envelope.departures(marked), range(len(envelope.names) - (not present))
    others = [(envelope.names[at], envelope.kinds[at], envelope.departures(envelope.courses[at])) for at in earlier]
    strayed = sorted((one for one in others if one[2] and not present), key=lambda one: -abs(one[2][0]["deviations"]))
    strayed = [(name, kind, found[:_MOST_DEPARTURES]) for name, kind, found in strayed[:_MOST_BATCHES]]
    named = [one["tag"] for one in (*departures, *(one for *_, found in strayed for one in found))]
    tags = [name for name in dict.fromkeys([*named, *envelope.series]) if name != envelope.series[0]]
    plots = [
        _overlay(envelope, envelope.series.index(name), earlier, (title, marked), units.get(name, ""))
        for name in (envelope.series[0], *tags[:_MOST_PLOTS])
    ]
    if present:
        estimate = {"x": [present.age_s * SECOND / _age_unit(envelope)[0]], "y": [present.estimate], "mode": "markers"}
        plots[0]["data"].append(estimate | {"name": "This estimate", "marker": {"color": INK, "size": 10}})
    return {
        "title": title,
        "age_unit": (_age_unit(envelope)[0] / SECOND, _age_unit(envelope)[1]),
        "counts": envelope.counts,
        "has_envelope": bool(np.isfinite(envelope.spread).any()),
        "departures": departures,
        "strayed": strayed,
        "target": plots[0],
        "tags": plots[1:],
        "unplotted": len(tags[_MOST_PLOTS:]),
    }


def _age_unit(envelope: BatchEnvelope) -> tuple[int, str]:
    """Choose the unit of age that suits the batches' length."""
    return (_HOUR, "h") if envelope.width * envelope.grid.spans > 3 * _HOUR else (60 * SECOND, "min")


def _overlay(envelope: BatchEnvelope, row: int, earlier: range, marked: tuple[str, Floats], unit: str) -> Figure:
    """Plot one series by age: the envelope, the `earlier` batches, and the marked one with its title."""
    (size, age_unit), name, is_target = _age_unit(envelope), envelope.series[row], row == 0
    ages = (np.arange(envelope.grid.spans) + 0.5) * envelope.width / size
    middle, reach = envelope.middle[row], envelope.reach[row] * envelope.spread[row]
    lower = middle - reach
    if not ((envelope.courses[:, row] < -1e-3 * reach).any() or (marked[1][row] < -1e-3 * reach).any()):
        lower = lower.clip(0)  # an amount cannot be negative
    shading = {"name": "Envelope", "fill": "toself", "fillcolor": PALE_BLUE, "mode": "none", "hoverinfo": "skip"}
    traces: list[dict[str, Any]] = [
        shading
        | {"x": numbers(np.append(ages[run], ages[run][::-1])), "legendgroup": "envelope", "showlegend": not place}
        | {"y": numbers(np.append((middle + reach)[run], lower[run][::-1]))}
        for place, run in enumerate(runs_of(np.isfinite(reach)))
    ]

    def drawn(courses: Floats, colour: str, width: float, title: str) -> dict[str, Any]:
        """Make one trace of some batches, since hundreds draw slowly. Lone results need markers."""
        broken = np.pad(courses, [(0, 0), (0, 1)], constant_values=np.nan).ravel()
        is_sparse = np.median(np.isfinite(courses).sum(axis=1)) < 3
        dots = {"mode": "lines+markers", "marker": {"size": 4 + 2 * width}} if is_sparse else {}
        return line([*numbers(ages), None] * len(courses), broken, colour, width, title) | dots

    if good := [at for at in earlier if envelope.kinds[at] in ("good", "latest")]:
        traces.append(drawn(envelope.courses[good, row], GREY, 0.8, "Other batches") | {"hoverinfo": "skip"})
    if poor := [at for at in earlier if at not in good]:
        names = [label(envelope.names[at]) for at in poor for _ in range(len(ages) + 1)]
        hover = {"text": names, "hoverinfo": "text+y"} if is_target or len(poor) <= _MOST_BATCHES else {}
        traces.append(drawn(envelope.courses[poor, row], ORANGE, 1, "Outlier or off specification") | hover)
    traces.append(drawn(marked[1][[row]], BLUE, 3, label(marked[0])))
    axis = name if unit in name else f"{name} [{unit}]"
    look: dict[str, Any] = {"showlegend": is_target, "yaxis": {"zeroline": False}, "hovermode": "closest"}
    return figure(traces, f"Age of the batch, {age_unit}", axis, 400 if is_target else 260, **look)
