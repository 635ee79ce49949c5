"""Feed new tables to a fitted sensor's engine, and lay its estimates out as a table."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from lablag._utils.arrays import Times
from lablag._utils.threads import one_blas_thread
from lablag.engine.estimates import STATUS_WORDS, Estimates, Status
from lablag.evaluation.backtest import Backtest
from lablag.options.settings import Settings
from lablag.preprocessing.sources import Sources, unknown_target
from lablag.readers.lab.analyzers import column_results
from lablag.readers.timestamps.stamps import check_same_clock
from lablag.sensor.fitted import FittedSensor
from lablag.timeline.clock import to_index
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

_STATUS_WORDS = np.array(STATUS_WORDS, object)


def replay(fitted: FittedSensor, sources: Sources, settings: Settings, until: int | None) -> pd.DataFrame:
    """Move `fitted` on through the sources. Bad input is refused before anything changes."""
    zone = (sources.readings.zone if sources.readings is not None else None) or fitted.zone
    return _table(estimates_through(fitted, sources, settings, until), settings, zone)


def estimates_through(
    fitted: FittedSensor, sources: Sources, settings: Settings, until: int | None = None
) -> list[Estimates]:
    engine, readings = fitted.engine, sources.readings
    check_clock(fitted, sources)
    if readings is None:
        readings = Readings(np.empty(0, np.int64), np.empty((0, len(engine.inputs.measured))), engine.inputs.measured)
    new = readings.between(engine.clock, None)
    values = new.as_tags(engine.inputs.measured)
    results, held = [], dict(fitted.held)
    for name in settings.target:
        if name in sources.results:
            results.append(sources.results[name])
        elif name in held and sources.has_column(name):
            # A sparse result may be filled in on a row that has already passed.
            results.append(column_results(readings if held[name] is None else new, name, held[name], settings))
            if held[name] is not None and len(results[-1]):
                held[name] = float(results[-1].values[-1])
        elif sources.lab_source and not sources.results:
            raise unknown_target(name, Sources(None, lab_columns=sources.lab_columns, lab_source=sources.lab_source))
        else:
            results.append(LabResults.none())

    passed = readings.between(None, engine.clock).times
    if engine.resampler:
        period = engine.resampler.period
        passed = np.unique(-(-passed // period) * period)
        passed = passed[passed <= engine.clock]
    with one_blas_thread():
        estimates = engine.advance(new.times, values, results, until)
    fitted.held = held
    return [
        Estimates.joined([_already_passed(passed, backtest, fitted.trained_until), run]) if len(passed) else run
        for backtest, run in zip(fitted.backtests, estimates, strict=True)
    ]


def check_clock(fitted: FittedSensor, sources: Sources) -> None:
    remedy = "Give --timezone for the new files." if fitted.zone else "Write them without one, or fit with --timezone."
    check_same_clock({"the data that this sensor was fitted on": fitted.zone} | sources.zones, remedy)


def _already_passed(times: Times, backtest: Backtest, trained_until: int) -> Estimates:
    """Steps of the training period get the backtest's estimate, never one from a model that has seen them."""
    step = np.searchsorted(backtest.times, times).clip(max=len(backtest.times) - 1)
    found = backtest.times[step] == times
    estimate, lower, upper = (
        np.where(found, series[step], np.nan) for series in (backtest.estimate, backtest.lower, backtest.upper)
    )
    reasons = np.where(times <= trained_until, "training period", "already estimated").astype(object)
    graded = (
        np.empty((len(times), 0))
        if backtest.graded is None
        else np.where(found[:, None], backtest.graded[step], np.nan)
    )
    return Estimates(times, estimate, lower, upper, np.where(found, Status.UNCERTAIN, Status.BAD), reasons, graded)


def _table(runs: list[Estimates], settings: Settings, zone: str | None) -> pd.DataFrame:
    tables = [
        _one_table(run, settings.grades.get(name, []), zone) for name, run in zip(settings.target, runs, strict=True)
    ]
    if len(tables) == 1:
        return tables[0]
    for name, table in zip(settings.target, tables, strict=True):
        table.insert(5, "target", name)
    return pd.concat(tables).sort_index(kind="stable")


def _one_table(run: Estimates, grades: list[str], zone: str | None) -> pd.DataFrame:
    columns: dict[str, Any] = {"estimate": run.estimate, "lower": run.lower, "upper": run.upper}
    if grades:
        columns = {
            name: _as_given(grades).take(np.nan_to_num(places).astype(int) - 1, allow_fill=True)
            for name, places in columns.items()
        }
    columns |= {"status": pd.array(_STATUS_WORDS[run.status], "str"), "reason": pd.array(run.reasons, "str")}
    columns |= dict(zip(["value", *(f"p_{grade}" for grade in grades)], run.graded.T, strict=False))
    return pd.DataFrame(columns, to_index(run.times, zone))


def _as_given(grades: list[str]) -> ExtensionArray:
    """Numbers if they all are."""
    numbers = pd.to_numeric(pd.Series(grades), errors="coerce")
    return pd.array(grades, "str") if numbers.isna().any() else numbers.convert_dtypes().array
