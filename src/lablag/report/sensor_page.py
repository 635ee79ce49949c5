"""The report that `lablag fit` writes beside a sensor."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lablag._utils.files import write_bytes
from lablag._utils.threads import one_blas_thread
from lablag.evaluation.backtest import Backtest
from lablag.evaluation.batch_ends import summarise_end_forecast
from lablag.evaluation.findings_in_words import findings_in_words
from lablag.evaluation.verdict import ROW_TITLES
from lablag.inspection.influence import influences
from lablag.models.registry import BATCH_METHODS, METHODS, Method, find_method
from lablag.options.settings import Settings
from lablag.preprocessing.health import stand_ins
from lablag.report import figures, graph_figures, influence_figures, mixture_figures
from lablag.report.batches.end_forecast import error_by_progress
from lablag.report.batches.overlay import batch_overlay
from lablag.report.page import render
from lablag.report.plant.plant_page import render_plant
from lablag.report.spectrum_figures import spectrum_figures
from lablag.sensor import SoftSensor
from lablag.sensor.fitted import FittedSensor
from lablag.sensor.parameters import OPTIONS
from lablag.timeline.batches import RunningTotal, names_batches
from lablag.timeline.clock import format_duration, format_time

_MOST_LISTED = 12
_LEAST_WEIGHT = 0.005  # of a member in a blend; the report shows less as 0%
_MOST_SOUND_TAGS = 100  # past so many, only those with a fault are listed


def write_report(sensor: SoftSensor, path: str | os.PathLike[str]) -> None:
    """Write a fitted sensor's report: its verdict, backtest, trends, and each tag's influence and health.

    The page is one HTML file that works offline.

    Parameters
    ----------
    sensor : SoftSensor
        A sensor that has been fitted or loaded.
    path : str or path-like
        The file to write. One that exists is replaced only once the new one is whole.

    Raises
    ------
    InputError
        If the file cannot be written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import lablag
    >>> from lablag.plants import simulate_column
    >>> plant = simulate_column(days=10)
    >>> sensor = lablag.SoftSensor(target="C4", lab_delay="2h", method="pls").fit(plant.process, plant.lab)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "c4.html")
    ...     lablag.write_report(sensor, page)
    ...     print("Soft sensor for C4" in page.read_text(encoding="utf-8"))
    True
    """
    write_bytes(path, render_report(sensor))


def render_report(sensor: SoftSensor) -> bytes:
    """Render a fitted sensor's report as HTML, in UTF-8."""
    if sensor.settings.flowsheet:
        return render_plant(sensor)
    summary = sensor.summary()
    targets = [
        {**found, **_target_section(sensor, place), "findings": findings_in_words(name, found)}
        for place, (name, found) in enumerate(summary["targets"].items())
    ]
    method = find_method(sensor.settings.method)
    engine, health = sensor.fitted.engine, sensor.input_health().values()
    of_batches = [names_batches(tag) for tag in engine.inputs.measured]
    of_batches += [isinstance(one, RunningTotal) for one in engine.inputs.formulas]
    shown = [
        (place, one)
        for place, one in enumerate(health)
        if len(health) <= _MOST_SOUND_TAGS or one["health"] != "sound" or one["tag"] in summary["faults"]
        if not of_batches[place]
    ]
    return render(
        "sensor.html",
        summary=summary,
        targets=targets,
        method=method,
        row_titles=ROW_TITLES,
        files=sensor.fitted.files,
        options=_options(sensor.settings),
        inputs=[{**one, "stand_ins": stand_ins(engine.inputs, place)} for place, one in shown],
        unlisted=len(health) - len(shown) - sum(of_batches),
        last_step=format_time(engine.last_step, sensor.fitted.zone),
    )


def _options(settings: Settings) -> list[tuple[str, str]]:
    """List the options that were given, each with its flag and its value much as they would be typed."""

    def as_typed(value: Any) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{name}={as_typed(one)}" for name, one in value.items())
        if isinstance(value, list | tuple):
            return (", " if isinstance(value, list) else ":").join(map(as_typed, value))
        return format_duration(value.value) if isinstance(value, pd.Timedelta) else str(value)

    given = settings.model_dump(exclude_defaults=True)
    return [
        (one.flag.partition("/")[0], as_typed(getattr(settings, name)))
        for name, one in OPTIONS.items()
        if name in given
    ]


def _target_section(sensor: SoftSensor, place: int) -> dict[str, Any]:
    """Gather the figures and facts that the report shows for one target."""
    fitted = sensor.fitted
    backtest, target, zone = fitted.backtests[place], fitted.engine.estimators[place].target, fitted.zone
    outliers = np.flatnonzero(backtest.outlier)
    unit = sensor.units.get(target.name, "")
    title = target.name if unit in target.name else f"{target.name} [{unit}]"
    plots = {
        "trend": figures.trend(fitted, place, title),
        "forecast": figures.forecast_trend(fitted, place, title),
        "end_forecast": error_by_progress(summarise_end_forecast(backtest), title),
        "parity": figures.parity(backtest, title),
        "residuals": figures.residuals(backtest, zone),
    }
    spectrum = fitted.engine.estimators[place].spectrum
    return {
        **(spectrum_figures(spectrum, fitted.engine.inputs, backtest.responses) if spectrum else {"loadings": None}),
        "name": target.name,
        "nominal_coverage": f"{100 * target.coverage:g}%",
        "results": len(backtest.results.sampled),
        "folds": len(backtest.cuts),
        "scored_from": format_time(backtest.cuts[0], zone),
        "interval": format_duration(target.interval),
        "delay": format_duration(target.delay),
        "outlier_count": len(outliers),
        "outliers": [
            (
                format_time(backtest.results.sampled[row], zone),
                _as_reported(backtest.results.values[row], target.grades),
            )
            for row in outliers[:_MOST_LISTED]
        ],
        "plots": plots,
        "overlay": batch_overlay(fitted.envelopes[place], sensor.units) if fitted.envelopes else None,
        "influence": _influence(fitted, place),
        "parts": _members(backtest, find_method(sensor.settings.method), zone),
    }


def _as_reported(value: float, grades: Sequence[str]) -> str:
    """Write a lab result as the lab did: a number, or the name of a grade."""
    return grades[int(value) - 1] if grades else f"{value:g}"


def _influence(fitted: FittedSensor, place: int) -> dict[str, Any] | None:
    """Make the figures of each tag's influence on a target, or give None if there is none to show."""
    with one_blas_thread():
        found = influences(fitted.reference(place), fitted.trained_until)
    if not found:
        return None
    grades = fitted.engine.estimators[place].target.grades
    return {
        "importance": influence_figures.importance(found),
        "beeswarm": influence_figures.beeswarm(found),
        "curves": [influence_figures.partial_dependence(one, grades) for one in found if len(one.levels)],
    }


def _members(backtest: Backtest, method: Method, zone: str | None) -> list[dict[str, Any]]:
    """Gather each member's diagnostics, such as its training curves, modes or learned graph, as figures."""
    members = METHODS if backtest.batches is None else BATCH_METHODS
    return [
        {
            "name": name,
            "summary": (members[name] if method.members else method).summary,
            "has_weight": not method.members or learned["weight"] >= _LEAST_WEIGHT,
            "lab_inputs": learned.get("lab_inputs"),
            "curves": "curves" in learned and figures.training_curves(learned["curves"]),
            "modes": learned.get("modes"),
            "mode_history": "modes" in learned and mixture_figures.mode_history(learned["modes"], zone),
            "chain": learned.get("chain"),
            "acceptance": learned.get("chain") and mixture_figures.acceptance(learned["chain"]),
            "graph": learned.get("graph"),
            "stages": learned.get("stages"),
            "adjacency": "graph" in learned and graph_figures.adjacency(learned["graph"], learned["inputs"]),
            "structure": "graph" in learned and graph_figures.structure(learned["graph"], learned["inputs"]),
            "splits": "split_shares" in learned and figures.split_shares(learned["split_shares"]),
        }
        for name, learned in backtest.diagnostics.items()
    ]
