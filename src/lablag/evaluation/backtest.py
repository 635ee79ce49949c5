"""A backtest: what an engine estimated in its forward folds, set beside the results and the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times
from lablag._utils.errors import InputError
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.engine.estimator import NEVER
from lablag.engine.forecasting.past_batches import final_results
from lablag.engine.status import Reason
from lablag.evaluation.baselines import Baselines
from lablag.evaluation.scoresheet import batches_of
from lablag.options.settings import Settings, nanoseconds
from lablag.storage.stored import Stored
from lablag.timeline.batches import batch_starts
from lablag.timeline.clock import LONG_AGO, format_duration
from lablag.timeline.results import LabResults
from lablag.timeline.steps import covered
from lablag.training.engine_strategy import Diagnostics, EngineStrategy, Fold, TrainedEngine

PROGRESS = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)  # the shares of a batch's length at which its forecast is scored
_FEWEST_FORECASTS = 3


@dataclass(frozen=True)
class BacktestForecasts(Stored, type_id="backtest-forecasts"):
    """One target's forecasts out of sample, in its own units.

    For the end of a batch, `ahead` is 0. `at_samples` then has a row for each batch scored, with its `final` result,
    the `usual` one as it began and, at each share of `PROGRESS`, the `forecast` and its `lower` and `upper` bounds.
    """

    ahead: int
    at_steps: Floats  # as in Estimates, made at each of the backtest's steps
    at_samples: dict[str, Floats]  # forecast, lower, upper and present_estimate, as given `ahead` before each sample


@dataclass(frozen=True)
class Backtest(Stored, type_id="backtest", version=3):
    """One target's estimates out of sample, in its own units."""

    cuts: Times  # where each scored fold starts
    times: Times  # every step after the first cut
    estimate: Floats
    lower: Floats
    upper: Floats
    graded: Floats | None  # as in Estimates, for a graded target
    results: LabResults  # every one that the process covers, in order of sampling
    outlier: Flags  # which of them are distrusted
    at_samples: dict[str, Floats]  # estimate, lower, upper, and pls or ridge; NaN before the first cut
    members: dict[str, Floats]  # each member's estimate at the samples
    diagnostics: Diagnostics  # of the final training
    responses: list[dict[str, Any]]  # each tag's gain and response time in the final sensor
    findings: dict[str, Any] = field(default_factory=dict)  # of the lab, the analyzer and so on
    forecasts: BacktestForecasts | None = None  # if the sensor looks ahead
    batches: Times | None = None  # the start of each result's batch, if the process runs in batches

    @cached_property
    def baselines(self) -> dict[str, Floats]:
        """Each baseline's estimate at the samples. A duty has no lab, and so only its ridge regression."""
        if "ridge" in self.at_samples:
            return {"ridge": self.at_samples["ridge"]}
        scored, grades = ~np.isnan(self.at_samples["estimate"]), 0 if self.graded is None else self.graded.shape[1] - 1
        from_lab = Baselines(self.results, self.outlier, scored, grades, self.batches).from_lab()
        return from_lab | {"pls": self.at_samples["pls"]}


def collect_backtests(strategy: EngineStrategy, folds: Sequence[Fold], trained: TrainedEngine) -> list[Backtest]:
    """Set each target's estimates in the scored `folds` beside its results. Its `responses` are left empty."""
    whole, cuts, backtests = Fold.joined(folds), [fold.cut for fold in folds], []
    for place, (results, outlier) in enumerate(strategy.scorable(whole.end, trained.engine)):
        run, name = whole.estimates[place], strategy.settings.target[place]
        at_samples = run_at_samples(name, strategy.settings, results.sampled, run)
        baselines = baselines_of(strategy, name, results, outlier, results.sampled >= run.times[0])
        at_samples[strategy.baseline] = model_baseline(strategy, whole, place, cuts, baselines)
        shown = run.reasons & Reason.NO_BATCH.value == 0  # between batches there is nothing to estimate
        graded = run.graded[shown] if baselines.grades else None
        series = run.times[shown], run.estimate[shown], run.lower[shown], run.upper[shown], graded
        members = strategy.member_estimates(place, trained.engine, results.sampled)
        scored = results, outlier, at_samples, members
        forecasts = _forecasts(strategy, name, run, results) if trained.engine.ahead else None
        if strategy.settings.batch:
            forecasts = _end_forecasts(trained.engine, run, results[~outlier])
            forecasts = replace(forecasts, at_steps=forecasts.at_steps[shown])
        backtest = Backtest(np.array(cuts), *series, *scored, trained.diagnostics[place], [], {}, forecasts)
        backtests.append(replace(backtest, batches=baselines.batches))
    return backtests


def run_at_samples(target: str, settings: Settings, sampled: Times, run: Estimates) -> dict[str, Floats]:
    """Give the `estimate` that was published at each sample, and its `lower` and `upper` bounds."""
    parts = {"estimate": run.estimate, "lower": run.lower, "upper": run.upper}
    return {part: published_at(target, settings, sampled, run.times, series) for part, series in parts.items()}


def _forecasts(strategy: EngineStrategy, target: str, run: Estimates, results: LabResults) -> BacktestForecasts:
    """Find what had been forecast for each sample. It is NaN if the process was off the record at that earlier time."""
    ahead = nanoseconds(strategy.settings.ahead)
    origins = results.sampled - ahead
    if (is_forecast := covered(origins, run.times, strategy.sampling)).sum() < _FEWEST_FORECASTS:
        raise InputError(
            f"Too few results of {target!r} were sampled {format_duration(ahead)} after a step of the backtest, so "
            "the forecast cannot be tested. Give a shorter --ahead, or export a longer record."
        )
    series = zip(("forecast", "lower", "upper", "present_estimate"), (*run.forecast.T, run.estimate), strict=True)
    at_samples = {
        part: np.where(is_forecast, published_at(target, strategy.settings, origins, run.times, one), np.nan)
        for part, one in series
    }
    return BacktestForecasts(ahead, run.forecast, at_samples)


def _end_forecasts(engine: Engine, run: Estimates, results: LabResults) -> BacktestForecasts:
    """Find what had been forecast on the way through each whole batch of the folds that has a final result."""
    history = engine.history
    starts = cast(Times, history.starts)
    ends = history.last_working(starts)
    final = final_results(starts, ends, results.sampled, results.values)
    if history.steps.working[-1] and results.sampled.max(initial=0) < ends[-1]:  # the record stops within a batch
        final[-1] = np.nan
    times = starts[:, None] + (np.outer(ends - starts, PROGRESS)).astype(np.int64)
    times[:, -1] = ends
    is_given = ~np.isnan(run.forecast[:, 0])
    given_at = np.append(LONG_AGO, run.times[is_given])
    steps = given_at.searchsorted(times, "right") - 1
    is_final = ~np.isnan(final)
    reported = results.reported[results.sampled.searchsorted(np.append(starts[1:], NEVER))[is_final] - 1]
    order = reported.argsort()
    means = np.append(np.nan, final[is_final][order].cumsum() / np.arange(1, len(order) + 1))
    usual = means[reported[order].searchsorted(starts, "right")]
    rows = is_final & ~np.isnan(usual) & (given_at[steps[:, 0]] >= starts)
    given = dict(zip(("forecast", "lower", "upper"), run.forecast[is_given].T[:, steps[rows] - 1], strict=True))
    return BacktestForecasts(0, run.forecast, given | {"final": final[rows], "usual": usual[rows]})


def baselines_of(
    strategy: EngineStrategy, target: str, results: LabResults, outlier: Flags, scored: Flags
) -> Baselines:
    """Set up the baselines of one target for the `scored` results."""
    column, grades = strategy.settings.batch, len(strategy.settings.grades.get(target, ()))
    starts = batch_starts(strategy.steps, column, strategy.sampling.period) if column else None
    return Baselines(results, outlier, scored, grades, batches_of(starts, results.sampled))


def model_baseline(strategy: EngineStrategy, fold: Fold, place: int, cuts: list[int], baselines: Baselines) -> Floats:
    """Give the baseline model's estimate at each sample. PLS on every tag competes with the PLS that the engine ran."""
    settings, steps, times = strategy.settings, strategy.steps, fold.estimates[place].times
    in_folds = published_at(settings.target[place], settings, baselines.results.sampled, times, fold.baselines[place])
    if not strategy.has_feedback:
        return in_folds
    names = [name for name in steps.names if not settings.leaves_out(name) or name in settings.analyzer.values()]
    return baselines.pls(steps.only(names), cuts, in_folds)


def published_at(target: str, settings: Settings, sampled: Times, times: Times, series: Floats) -> Floats:
    """Give what was published at each sample, averaged over a composite's window. It is NaN before the first step."""
    window = 0 if target in settings.grades else settings.sample_span
    last = np.searchsorted(times, sampled, "right") - 1
    first = np.minimum(np.searchsorted(times, sampled - window, "right"), last)
    totals = np.concatenate([[0.0], (series - series[0]).cumsum()])
    means = np.where(first == last, series[last], series[0] + (totals[last + 1] - totals[first]) / (last + 1 - first))
    return np.where(last >= 0, means, np.nan)
