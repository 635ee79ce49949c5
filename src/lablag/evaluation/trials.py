"""Run one choice of settings forward through a stretch of data: what a trial of `tune` does, without the search."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lablag._utils.arrays import Flags
from lablag._utils.threads import one_blas_thread
from lablag.engine.status import Status
from lablag.evaluation.backtest import baselines_of, model_baseline, published_at
from lablag.evaluation.scoresheet import Scoresheet
from lablag.evaluation.strategies import strategy_for
from lablag.options.settings import Settings
from lablag.preprocessing.preparation import TrainingData
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.training.engine_strategy import EngineStrategy, Fold
from lablag.training.walk_forward import WalkForward

Losses = list[list[float]]
"""For each fold and target, the sum of squared errors, or the count of wrong grades."""


@dataclass(frozen=True)
class TuningData:
    """The data and folds that every trial runs through."""

    steps: Readings
    results: dict[str, LabResults]
    now: int
    cuts: list[int]  # the first starts the warm-up fold, unless it is alone
    settings: Settings  # the user's, which trials vary
    parallel: list[TrainingData] = field(default_factory=list)

    @cached_property
    def scorable(self) -> list[tuple[LabResults, Flags]]:
        """Each target's results that can be scored, and which are outliers. All trials share this one judgement."""
        return self.strategy(self.settings, with_baseline=False).scorable(self.now)

    def strategy(self, settings: Settings, *, with_baseline: bool) -> EngineStrategy:
        """Set up the training of one trial's settings on this data."""
        settings = settings.model_copy(update={"ahead": None})  # trials are ranked by the present estimate alone
        data = TrainingData(self.steps, self.now, self.results, parallel=self.parallel)
        return strategy_for(data, settings, with_baseline=with_baseline)


def fold_scoresheets(data: TuningData, settings: Settings, *, baselines: bool = False) -> Iterator[list[Scoresheet]]:
    """Give each target's scoresheet, whose first run is `trial`, for one scored fold after another."""
    strategy = data.strategy(settings, with_baseline=baselines)
    # Without feedback, and with no interval to score, a warm-up fold would serve nothing.
    cuts = data.cuts if strategy.has_feedback else data.cuts[1:] or data.cuts
    folds = []
    for fold in WalkForward(strategy, cuts, data.now, warm_up=strategy.has_feedback, with_final_fit=False).folds():
        folds.append(fold)  # a sample taken before a fold's first step meets the last estimate of the fold before
        if fold.scored:
            whole = Fold.joined(folds)
            yield [_scoresheet(strategy, whole, fold.cut, place, *one) for place, one in enumerate(data.scorable)]


def _scoresheet(
    strategy: EngineStrategy, whole: Fold, cut: int, place: int, results: LabResults, outlier: Flags
) -> Scoresheet:
    """Set one target's results after `cut` beside what was published as each was sampled."""
    run, name = whole.estimates[place], strategy.settings.target[place]
    rows = (results.sampled > cut) & (results.sampled <= whole.end)
    rows &= ~np.isin(results.sampled, run.times[run.status == Status.BAD])
    runs = {"trial": published_at(name, strategy.settings, results.sampled, run.times, run.estimate)}
    baselines = baselines_of(strategy, name, results, outlier, rows)
    if strategy.with_baseline:
        runs |= baselines.from_lab() if strategy.has_feedback else {}
        runs[strategy.baseline] = model_baseline(strategy, whole, place, [cut], baselines)
    runs = {name: estimates[rows] for name, estimates in runs.items()}
    batches = None if baselines.batches is None else baselines.batches[rows]
    return Scoresheet(results.values[rows], outlier[rows], runs, bool(baselines.grades), batches)


def score_trial(
    tuning_data: TuningData, settings: Settings, carry_on: Callable[[Losses], bool] = lambda _: True
) -> Losses:
    """Give a trial's losses on the trusted results of each fold. `carry_on` is asked between folds."""
    losses: Losses = []
    with one_blas_thread(with_scipy=True):
        for sheets in fold_scoresheets(tuning_data, settings):
            errors = [(sheet.graded, (sheet.runs["trial"] - sheet.measured)[~sheet.distrusted]) for sheet in sheets]
            losses.append([float((one != 0 if graded else one**2).sum()) for graded, one in errors])
            if not np.isfinite(losses[-1]).all():
                raise ArithmeticError("its estimates are not finite")
            if len(losses) < len(tuning_data.cuts) - 1 and not carry_on(losses):
                break
    return losses


def relative_error(losses: Losses, defaults: Losses, settings: Settings) -> float:
    """Give a trial's error over that of the defaults on the folds run so far, as a geometric mean over targets."""
    graded = np.array([name in settings.grades for name in settings.target])
    own, usual = np.sum(losses, axis=0), np.sum(defaults[: len(losses)], axis=0)
    # With one more wrong grade each, a perfect run on one target does not zero the mean.
    floor = np.where(graded, 1.0, 1e-12 * (own + usual) + 1e-300)
    return float(np.exp(np.mean(np.log((own + floor) / (usual + floor)) * np.where(graded, 1, 0.5))))


def with_choices(options: Mapping[str, Any], choices: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a trial's choices over a sensor's options. Each is an option or else a setting of the model."""
    own = {name: value for name, value in choices.items() if name in Settings.model_fields}
    model = {**options.get("model", {}), **{name: value for name, value in choices.items() if name not in own}}
    return {**options, **own, **({"model": model} if model else {})}


def varied(settings: Settings, choices: Mapping[str, Any]) -> Settings:
    """Give the user's settings with a trial's choices."""
    return settings.model_copy(update=with_choices({"model": settings.model}, choices))
