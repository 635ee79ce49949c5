"""Run one choice of settings forward through a stretch of data: what a trial of `tune` does, without the search."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag._utils.threads import one_blas_thread
from lablag.engine.estimates import Estimates, Status
from lablag.evaluation.backtest import (
    baseline_estimates,
    baseline_settings,
    fold_jobs,
    published_at,
    scorable,
    walk_forward,
)
from lablag.evaluation.duty_backtest import duty_folds, duty_trainings, ridge_estimates
from lablag.options.settings import Settings
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling
from lablag.training.drafts import draft_engine
from lablag.training.duties import believed_duties

Losses = list[list[float]]
"""For each fold and target, the sum of squared errors, or the count of wrong grades."""


@dataclass(frozen=True)
class TuningData:
    """The data and folds that every trial runs through."""

    steps: Readings
    sampling: Sampling
    results: dict[str, LabResults]
    now: int
    cuts: list[int]  # the first starts the warm-up fold, unless it is alone
    settings: Settings  # the user's, which trials vary

    @cached_property
    def judged(self) -> dict[str, tuple[LabResults, Flags]]:
        """Each target's results that can be scored, and which are wild. Judged once, so all trials share them."""
        no_model = baseline_settings(self.settings).model_copy(update={"method": "filtered-lab"})
        jobs = fold_jobs(self.results, no_model)
        engine = draft_engine(self.steps, self.sampling, jobs, self.now, final=False).engine
        return {job.target: scorable(job, engine, place) for place, job in enumerate(jobs)}


@dataclass(frozen=True)
class Scored:
    """One target's results in one fold, and what was published as each was sampled."""

    measured: Floats
    estimate: Floats
    trusted: Flags
    baselines: dict[str, Floats]  # named as in verdict.BASELINES; empty unless asked for


def fold_estimates(
    tuning_data: TuningData, settings: Settings, *, baselines: bool = False
) -> Iterator[dict[str, Scored]]:
    """Each scored fold in turn, trained only when asked for. All of tuning's estimates come from here."""
    if settings.flowsheet:
        yield from _duty_estimates(tuning_data, settings, baselines=baselines)
        return
    jobs = fold_jobs(tuning_data.results, settings)
    rivals = fold_jobs(tuning_data.results, baseline_settings(settings)) if baselines else []
    walk = walk_forward(tuning_data.steps, tuning_data.sampling, jobs + rivals, tuning_data.cuts, tuning_data.now)
    earlier = [next(walk)] if len(tuning_data.cuts) > 1 else []
    starts = tuning_data.cuts[len(earlier) :]
    for start, end, latest in zip(starts, [*starts[1:], tuning_data.now], walk, strict=True):
        # A sample taken before a fold's first step meets the last estimate of the fold before.
        runs = [Estimates.joined(parts) for parts in zip(*earlier, latest, strict=True)]
        earlier = [runs]
        fold = {}
        for place, job in enumerate(jobs):
            results, wild = tuning_data.judged[job.target]
            rows = (results.sampled > start) & (results.sampled <= end)
            own = published_at(job.target, job.settings, results.sampled[rows], runs[place].times, runs[place].estimate)
            usual = {}
            if baselines:
                usual = baseline_estimates(
                    job, tuning_data.steps, [start], results, wild, rows, runs[len(jobs) + place]
                )
            usual = {name: run[rows] for name, run in usual.items()}
            fold[job.target] = Scored(results.values[rows], own, ~wild[rows], usual)
        yield fold


def _duty_estimates(tuning_data: TuningData, settings: Settings, *, baselines: bool) -> Iterator[dict[str, Scored]]:
    """With no feedback and no interval to score, a warm-up fold would serve nothing."""
    steps, cuts = tuning_data.steps, tuning_data.cuts[1:] or tuning_data.cuts
    measured, trusted = (
        steps.only(settings.target).values,
        ~np.isnan(believed_duties(steps, tuning_data.sampling, settings)),
    )
    trainings = duty_trainings(steps, tuning_data.sampling, settings, cuts)
    for trained, runs, _ in duty_folds(steps, trainings, settings, cuts, tuning_data.now):
        rows, fold = np.searchsorted(steps.times, runs[0].times), {}
        ridges = ridge_estimates(trained, len(rows)) if baselines else np.empty(0)
        for place, (name, run) in enumerate(zip(settings.target, runs, strict=True)):
            kept = ~np.isnan(measured[rows, place]) & (run.status != Status.BAD)
            usual = {"ridge": ridges[place][kept]} if baselines else {}
            fold[name] = Scored(measured[rows[kept], place], run.estimate[kept], trusted[rows[kept], place], usual)
        yield fold


def score_trial(
    tuning_data: TuningData, settings: Settings, carry_on: Callable[[Losses], bool] = lambda _: True
) -> Losses:
    """The losses on trusted results: a mistyped one would swamp every difference. `carry_on` is asked between folds."""
    losses: Losses = []
    with one_blas_thread(with_scipy=True):
        for fold in fold_estimates(tuning_data, settings):
            errors = {name: (one.estimate - one.measured)[one.trusted] for name, one in fold.items()}
            losses.append(
                [float((one != 0 if name in settings.grades else one**2).sum()) for name, one in errors.items()]
            )
            if not np.isfinite(losses[-1]).all():
                raise ArithmeticError("its estimates are not finite")
            if len(losses) < len(tuning_data.cuts) - 1 and not carry_on(losses):
                break
    return losses


def relative_error(losses: Losses, defaults: Losses, settings: Settings) -> float:
    """The geometric mean over targets of the error over that of the defaults, on the folds run so far."""
    graded = np.array([name in settings.grades for name in settings.target])
    own, usual = np.sum(losses, axis=0), np.sum(defaults[: len(losses)], axis=0)
    # With one more wrong grade each, a perfect run on one target does not zero the mean.
    floor = np.where(graded, 1.0, 1e-12 * (own + usual) + 1e-300)
    return float(np.exp(np.mean(np.log((own + floor) / (usual + floor)) * np.where(graded, 1, 0.5))))


def with_choices(options: Mapping[str, Any], choices: Mapping[str, Any]) -> dict[str, Any]:
    """A sensor's options with a trial's choices. Each is an option or else a setting of the model."""
    own = {name: value for name, value in choices.items() if name in Settings.model_fields}
    model = {**options.get("model", {}), **{name: value for name, value in choices.items() if name not in own}}
    return {**options, **own, **({"model": model} if model else {})}


def varied(settings: Settings, choices: Mapping[str, Any]) -> Settings:
    return settings.model_copy(update=with_choices({"model": settings.model}, choices))
