"""Feed new tables to a fitted sensor's engine, and lay its estimates out as a table."""

from typing import Any

import numpy as np
import pandas as pd

from lablag.arrays import Times
from lablag.engine.estimates import Estimates, Status
from lablag.evaluation.backtest import Backtest
from lablag.readers.stamps import check_same_clock
from lablag.sensor.fitted import Fitted
from lablag.sensor.sources import Sources, column_results, unknown_target
from lablag.settings import Settings
from lablag.threads import one_blas_thread
from lablag.timeline.clock import to_index
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults

_STATUS_WORDS = np.array([status.name.lower() for status in Status], object)


def replay(fitted: Fitted, sources: Sources, settings: Settings, until: int | None) -> pd.DataFrame:
    """Move `fitted` on through the sources. Bad input is refused before anything changes."""
    engine, readings = fitted.engine, sources.readings
    remedy = "Give --timezone for the new files." if fitted.zone else "Write them without one, or fit with --timezone."
    check_same_clock({"the data that this sensor was fitted on": fitted.zone} | sources.zones, remedy)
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
    if engine.gatherer:
        period = engine.gatherer.period
        passed = np.unique(-(-passed // period) * period)
        passed = passed[passed <= engine.clock]
    with one_blas_thread():
        estimates = engine.advance(new.times, values, results, until)
    fitted.held = held
    runs = [
        Estimates.joined([_already_passed(passed, backtest, fitted.trained_until), run]) if len(passed) else run
        for backtest, run in zip(fitted.backtests, estimates, strict=True)
    ]
    return _table(runs, settings.target, readings.zone or fitted.zone)


def _already_passed(times: Times, backtest: Backtest, trained_until: int) -> Estimates:
    """Steps of the training period get the backtest's estimate, never one from a model that has seen them."""
    step = np.searchsorted(backtest.times, times).clip(max=len(backtest.times) - 1)
    found = backtest.times[step] == times
    estimate, lower, upper = (
        np.where(found, series[step], np.nan) for series in (backtest.estimate, backtest.lower, backtest.upper)
    )
    reasons = np.where(times <= trained_until, "training period", "already estimated").astype(object)
    return Estimates(times, estimate, lower, upper, np.where(found, Status.UNCERTAIN, Status.BAD), reasons)


def _table(runs: list[Estimates], targets: list[str], zone: str | None) -> pd.DataFrame:
    run = Estimates.joined(runs)
    columns: dict[str, Any] = {
        "estimate": run.estimate,
        "lower": run.lower,
        "upper": run.upper,
        "status": pd.array(_STATUS_WORDS[run.status], "str"),
        "reason": pd.array(run.reasons, "str"),
    }
    if len(targets) == 1:
        return pd.DataFrame(columns, to_index(run.times, zone))
    columns["target"] = pd.array(np.repeat(targets, len(runs[0].times)), "str")
    return pd.DataFrame(columns, to_index(run.times, zone)).sort_index(kind="stable")
