"""Feed new tables to a fitted sensor's engine."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lablag._utils.arrays import Times
from lablag._utils.threads import one_blas_thread
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.engine.inbox import Inbox
from lablag.engine.status import Reason, Status
from lablag.evaluation.backtest import Backtest
from lablag.options.settings import Settings
from lablag.preprocessing.batches.columns import batches_in
from lablag.preprocessing.exclusions import without_rejected
from lablag.preprocessing.sources import Sources, unknown_target
from lablag.readers.lab.analyzers import column_results
from lablag.readers.timestamps.stamps import check_same_clock
from lablag.sensor.estimates_table import estimates_table
from lablag.sensor.fitted import FittedSensor, shown_after, shown_faults
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults


def replay(fitted: FittedSensor, sources: Sources, settings: Settings, until: int | None) -> pd.DataFrame:
    """Move `fitted` on through the sources, and give its estimates. Bad input is refused before anything changes."""
    if not sources.parallel:
        runs = estimates_through(fitted, sources, settings, until)
        return estimates_table(runs, fitted.engine, zone_of(fitted, sources), settings.specification)
    others = [(lane, _through_other_lane(fitted.moving_copy(), lane, settings)) for lane in sources.parallel]
    tables = []
    for lane, runs in [(sources, estimates_through(fitted, sources, settings, until)), *others]:
        runs = [run[run.reasons & Reason.NO_BATCH.value == 0] for run in runs]
        tables.append(table := estimates_table(runs, fitted.engine, zone_of(fitted, sources), settings.specification))
        if lane.readings:
            names = lane.readings.only([str(settings.batch)])
            rows = names.times.searchsorted(np.sort(np.concatenate([run.times for run in runs])), "right") - 1
            table["batch"] = pd.array(names.tags[0].levels, "str").take(names.values[rows, 0].astype(int))
    return pd.concat(tables).sort_index(kind="stable")


def _through_other_lane(fitted: FittedSensor, lane: Sources, settings: Settings) -> list[Estimates]:
    """Estimate a lane of batches that the sensor has not followed.

    Its batch may have begun before the engine's clock. The lane is then run late, so that the engine sees it whole.
    """
    engine, readings, clock = fitted.engine, lane.readings, fitted.engine.clock
    assert readings is not None
    numbers = batches_in(readings, settings).is_first.cumsum()
    is_run = numbers >= numbers[readings.times > clock].min(initial=numbers[-1] + 1)
    runs = engine.blank(readings.times[:0], Reason(0))
    if is_run.any():
        start = int(readings.times[is_run][0])
        late = ((clock - start) // engine.period + 2) * engine.period * (start <= clock)
        for estimator in engine.estimators:  # what it was waiting for is of the first lane
            estimator.inbox = Inbox.after(LabResults.none(), clock)
        results = {name: without_rejected(one, name, settings, fitted.zone) for name, one in lane.results.items()}
        own = readings.rows(is_run)
        moved = replace(
            lane,
            readings=replace(own, times=own.times + late),
            results={name: one[one.sampled >= start].shifted(late) for name, one in results.items()},
        )
        runs = estimates_through(fitted, moved, settings.model_copy(update={"skip": []}))
        runs = [replace(run, times=run.times - late)[run.times - late >= max(start, clock + 1)] for run in runs]
    passed = _passed_steps(engine, readings, clock)
    blanks = engine.blank(passed, Reason.ALREADY_ESTIMATED)
    for blank in blanks:
        blank.reasons[passed <= fitted.trained_until] = Reason.TRAINING_PERIOD
    return [Estimates.joined(parts) for parts in zip(blanks, runs, strict=True)]


def _passed_steps(engine: Engine, readings: Readings, clock: int) -> Times:
    """Give the times of the steps that these readings would have made by `clock`."""
    passed = readings.times[: readings.times.searchsorted(clock, "right")]
    if engine.resampler:
        passed = np.unique(-(-passed // engine.period) * engine.period)
        return passed[passed <= clock]
    return passed


def zone_of(fitted: FittedSensor, sources: Sources) -> str | None:
    """Give the time zone of the output: that of the new readings, or else that of the fit."""
    return (sources.readings.zone if sources.readings is not None else None) or fitted.zone


def estimates_through(
    fitted: FittedSensor, sources: Sources, settings: Settings, until: int | None = None
) -> list[Estimates]:
    """Move `fitted` on through the sources, and give each target's estimates as the engine has them."""
    engine, readings = fitted.engine, sources.readings
    check_clock(fitted, sources)
    if readings is None:
        readings = Readings(np.empty(0, np.int64), np.empty((0, len(engine.tags))), engine.tags)
    new = readings.between(engine.clock, None)
    values = new.as_tags(engine.tags)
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
    pairs = zip(results, settings.target, strict=True)
    results = [without_rejected(one, name, settings, fitted.zone) for one, name in pairs]

    passed = _passed_steps(engine, readings, engine.clock)
    shown = shown_faults(engine, fitted.shown)
    with one_blas_thread():
        estimates = engine.advance(new.times, values, results, until)
    fitted.held, fitted.shown = held, shown_after(shown, estimates)
    if batches := sources.conventions.batches:
        fitted.conventions = fitted.conventions | {"batches": batches}
    if not len(passed):
        return estimates
    blanks = engine.blank(passed, Reason.ALREADY_ESTIMATED)
    for blank, backtest in zip(blanks, fitted.backtests, strict=True):
        _fill_from_backtest(blank, backtest, fitted.trained_until)
    return [Estimates.joined(parts) for parts in zip(blanks, estimates, strict=True)]


def check_clock(fitted: FittedSensor, sources: Sources) -> None:
    """Refuse tables that have a time zone if the fit had none, and the other way round."""
    remedy = "Give --timezone for the new files." if fitted.zone else "Write them without one, or fit with --timezone."
    check_same_clock({"the data that this sensor was fitted on": fitted.zone} | sources.zones, remedy)


def _fill_from_backtest(blank: Estimates, backtest: Backtest, trained_until: int) -> None:
    """Give steps of the training period the backtest's estimate, and never one from a model that has seen them."""
    _, rows, steps = np.intersect1d(blank.times, backtest.times, assume_unique=True, return_indices=True)
    blank.estimate[rows], blank.lower[rows] = backtest.estimate[steps], backtest.lower[steps]
    blank.upper[rows], blank.status[rows] = backtest.upper[steps], Status.UNCERTAIN
    blank.reasons[blank.times <= trained_until] = Reason.TRAINING_PERIOD
    if backtest.graded is not None:
        blank.graded[rows] = backtest.graded[steps]
    if backtest.forecasts:
        blank.forecast[rows] = backtest.forecasts.at_steps[steps]
