"""Walk forward through a plant's duties, beside ridge regression on the same windows. Neither gets any feedback."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, evenly
from lablag._utils.workers import cluster_map
from lablag.engine.estimates import Estimates
from lablag.engine.intervals import normal_multiple
from lablag.evaluation.backtest import Backtest, Progress
from lablag.options.settings import Settings
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.splits import forward_cuts
from lablag.timeline.steps import Sampling
from lablag.training.duties import DutyTraining, believed_duties, train_duty_engine

_ROWS_AT_ONCE = 20_000
_PROBES = 64


def duty_trainings(steps: Readings, sampling: Sampling, settings: Settings, cuts: list[int]) -> Iterator[DutyTraining]:
    return cluster_map(partial(train_duty_engine, steps, sampling, settings), cuts)


def duty_folds(
    steps: Readings, trainings: Iterator[DutyTraining], settings: Settings, cuts: list[int], until: int
) -> Iterator[tuple[DutyTraining, list[Estimates], Floats]]:
    """For each cut: what was trained there, its estimates up to the next, and the deviation of each duty's errors.

    That deviation is the one whose normal interval would have held the wanted share of the errors in the last two
    folds. The next fold's interval rests on it.
    """
    errors, deviations = [], np.full(len(settings.target), np.nan)
    for cut, end in zip(cuts, [*cuts[1:], until], strict=True):
        trained, ahead = next(trainings), steps.between(cut, end)
        trained.set_intervals(deviations)
        readings, nothing = ahead.as_tags(trained.engine.inputs.measured), [LabResults.none()] * len(settings.target)
        runs = trained.engine.advance(ahead.times, readings, nothing, until=end)
        errors.append(np.abs(ahead.only(settings.target).values.T - [run.estimate for run in runs]))
        for place, sizes in enumerate(np.hstack(errors[-2:])):
            if not np.isnan(sizes).all():
                deviations[place] = np.nanquantile(sizes, settings.coverage) / normal_multiple(settings.coverage)
        yield trained, runs, deviations


def ridge_estimates(trained: DutyTraining, count: int) -> Floats:
    """(duties, steps), for the last `count` steps that its engine has seen."""
    from lablag.models import Ridge

    history, lag_spec = trained.engine.history, trained.engine.estimators[0].lag_specs[0]
    ridges = [Ridge().fit(trained.windows, column).predictor_ for column in trained.duties.T]
    parts = np.array_split(np.arange(len(history) - count, len(history)), count // _ROWS_AT_ONCE + 1)
    windows = (history.windows(part, lag_spec) for part in parts)
    return np.hstack([[ridge.predict(part) for ridge in ridges] for part in windows])


def backtest_duties(
    steps: Readings, sampling: Sampling, now: int, settings: Settings, progress: Progress
) -> tuple[DutyTraining, list[Backtest]]:
    """What was trained on everything, and each duty's backtest."""
    measured = steps.only(settings.target).values
    cuts = forward_cuts([steps.times[~np.isnan(column)] for column in measured.T], settings.folds)
    runs, ridges, trainings = [], [], duty_trainings(steps, sampling, settings, [*cuts, now])
    progress(0, len(cuts) + 1, "Warm-up fold")
    for fold, (trained, estimates, deviations) in enumerate(duty_folds(steps, trainings, settings, cuts, now), 1):  # noqa: B007
        if fold > 1 or len(cuts) == 1:
            runs.append(estimates)
            ridges.append(ridge_estimates(trained, len(estimates[0].times)))
        progress(fold, len(cuts) + 1, f"Backtest fold {fold} of {len(cuts) - 1}" if fold < len(cuts) else "Final fit")
    [final] = trainings
    final.set_intervals(deviations)
    wild, working = np.isnan(believed_duties(steps, sampling, settings)), final.engine.history.steps["working"]
    shares, backtests = _shares(final), []
    for place, (parts, ridge) in enumerate(zip(zip(*runs, strict=True), np.hstack(ridges), strict=True)):
        run, rows = Estimates.joined(parts), working & ~np.isnan(measured[:, place])
        published = {"estimate": run.estimate, "lower": run.lower, "upper": run.upper, "ridge": ridge}
        before = np.full(len(steps) - len(run.times), np.nan)
        at_samples = {name: np.concatenate([before, series])[rows] for name, series in published.items()}
        learned = {"weight": 1.0, "shares": shares[place]} | ({} if place else final.diagnostics)
        backtests.append(
            Backtest(
                np.array(cuts[1:] or cuts),
                run.times,
                run.estimate,
                run.lower,
                run.upper,
                steps.times[rows],
                measured[rows, place],
                wild[rows, place],
                at_samples,
                {},
                {settings.method: learned},
                [],
            )
        )
    return final, backtests


def _shares(trained: DutyTraining) -> list[dict[str, Any]]:
    """For each duty: the share of each tag and linked duty in what moves it directly."""
    wiring = trained.predictor.wiring
    effects = trained.predictor.direct_effects(trained.windows[evenly(len(trained.windows), _PROBES)])
    names, shares = [*wiring.tags, *wiring.duties], {}
    for block in wiring.blocks:
        own = sorted({place % len(wiring.tags) for place in block.inputs})
        own += [len(wiring.tags) + duty for duty in block.upstream]
        for duty in block.duties:
            shares[duty] = {
                names[place]: float(effects[duty, place] / (effects[duty, own].sum() or 1)) for place in own
            }
    return [shares[duty] for duty in range(len(wiring.duties))]
