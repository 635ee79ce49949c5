"""Walk forward: refit at each cut on what was known by then, and run the engine on to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times
from lablag._utils.errors import InputError, listed
from lablag._utils.workers import cluster_map
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.engine.modal import ModalModel
from lablag.evaluation.baselines import Baselines
from lablag.inspection.modes import describe_modes
from lablag.options.settings import Settings, nanoseconds
from lablag.preprocessing.checks import FaultCounts
from lablag.storage.stored import Stored
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.splits import forward_cuts
from lablag.timeline.steps import Sampling, covered
from lablag.training.drafts import Draft, Job, draft_engine
from lablag.training.responses import describe_responses

Progress: TypeAlias = Callable[[int, int, str], None]
"""Called with the stages done, the number of stages, and what starts now."""

_FEWEST_SCORED = 5


@dataclass(frozen=True)
class Backtest(Stored, type_id="backtest"):
    """One target's estimates out of sample, in its own units."""

    cuts: Times  # where each scored fold starts
    times: Times  # every step after the first cut
    estimate: Floats
    lower: Floats
    upper: Floats
    sampled: Times  # every result that the process covers, in order of sampling
    measured: Floats
    wild: Flags
    at_samples: dict[str, Floats]  # estimate, lower, upper and each baseline; NaN before the first cut
    members: dict[str, Floats]  # each member's estimate at the samples
    diagnostics: dict[str, dict[str, Any]]  # of each member's final training
    responses: list[dict[str, Any]]  # each tag's gain and response time in the final sensor
    graded: Floats | None = None  # as in Estimates


def backtest_and_train(
    steps: Readings,
    sampling: Sampling,
    results: dict[str, LabResults],
    now: int,
    settings: Settings,
    progress: Progress,
) -> tuple[Engine, list[Backtest], FaultCounts]:
    """The engine trained on everything known by `now`, each target's backtest, and each tag's count of faults."""
    jobs, baselines = fold_jobs(results, settings), fold_jobs(results, baseline_settings(settings))
    cuts = choose_cuts(steps, sampling, results, now, settings.folds)
    last_jobs = [replace(job, events=results[job.target]) for job in jobs]
    drafts = cluster_map(
        partial(_draft, steps, sampling), [*((jobs + baselines, cut, False) for cut in cuts), (last_jobs, now, True)]
    )
    runs = list(_run_folds(steps, jobs + baselines, cuts, now, drafts, progress))
    scored = [Estimates.joined(parts) for parts in zip(*runs[1:] or runs, strict=True)]

    progress(len(cuts), len(cuts) + 1, "Final fit")
    draft = next(drafts)
    engine = draft.finished(last_jobs)
    backtests = [
        _collect(job, engine, place, steps, np.array(cuts[1:] or cuts), scored[place], scored[len(jobs) + place])
        for place, job in enumerate(last_jobs)
    ]
    return engine, backtests, draft.faults


def baseline_settings(settings: Settings) -> Settings:
    """PLS with a bias update."""
    return settings.model_copy(update={"method": "pls", "model": {}, "lab_inputs": False, "signs": {}, "select": False})


def fold_jobs(results: dict[str, LabResults], settings: Settings) -> list[Job]:
    return [Job(name, one.known_after_sampling(), settings) for name, one in results.items()]


def choose_cuts(steps: Readings, sampling: Sampling, results: dict[str, LabResults], now: int, folds: int) -> list[int]:
    """Where the warm-up fold and each scored fold start."""
    standing = {name: one.known_after_sampling().standing_at(now) for name, one in results.items()}
    cuts = forward_cuts([one.reported[covered(one.sampled, steps.times, sampling)] for one in standing.values()], folds)
    if early := [name for name, one in standing.items() if (one.sampled > cuts[:2][-1]).sum() < _FEWEST_SCORED]:
        raise InputError(
            f"Too few results of {listed(early)} were sampled after enough others had been reported, so there is "
            "nothing to backtest on. Check the report times and --lab-delay, or fit each target on its own."
        )
    return cuts


def _draft(steps: Readings, sampling: Sampling, task: tuple[list[Job], int, bool]) -> Draft:
    return draft_engine(steps, sampling, task[0], task[1], final=task[2])


def walk_forward(
    steps: Readings, sampling: Sampling, jobs: list[Job], cuts: Sequence[int], now: int
) -> Iterator[list[Estimates]]:
    """Each job's estimates in one fold after another. A fold is trained only when it is asked for."""
    drafts = (draft_engine(steps, sampling, jobs, cut, final=False) for cut in cuts)
    return _run_folds(steps, jobs, cuts, now, drafts, lambda *_: None)


def _run_folds(
    steps: Readings, jobs: list[Job], cuts: Sequence[int], now: int, drafts: Iterator[Draft], progress: Progress
) -> Iterator[list[Estimates]]:
    for fold, (cut, end) in enumerate(zip(cuts, [*cuts[1:], now], strict=True)):
        progress(fold, len(cuts) + 1, f"Backtest fold {fold} of {len(cuts) - 1}" if fold else "Warm-up fold")
        engine = next(drafts).finished(jobs)
        ahead = steps.between(cut, end)
        nothing_new = [LabResults.none()] * len(engine.estimators)
        run = engine.advance(ahead.times, ahead.as_tags(engine.inputs.measured), nothing_new, until=end)
        for job, estimator in zip(jobs, engine.estimators, strict=True):
            job.record.extend(estimator)
        del engine, estimator  # its history is large, and the next fold brings its own
        yield run


def published_at(target: str, settings: Settings, sampled: Times, times: Times, series: Floats) -> Floats:
    """What was published at each sample, averaged over a composite's window. NaN before the first of `times`."""
    window = 0 if target in settings.grades else nanoseconds(settings.sample_window)
    last = np.searchsorted(times, sampled, "right") - 1
    first = np.minimum(np.searchsorted(times, sampled - window, "right"), last)
    totals = np.concatenate([[0.0], (series - series[0]).cumsum()])
    means = np.where(first == last, series[last], series[0] + (totals[last + 1] - totals[first]) / (last + 1 - first))
    return np.where(last >= 0, means, np.nan)


def scorable(job: Job, engine: Engine, place: int) -> tuple[LabResults, Flags]:
    """The results that the process covers, as last corrected and in order of sampling; and which are wild."""
    final = job.events.standing_at(np.iinfo(np.int64).max)
    final = final[engine.history.covers(final.sampled)]
    final = final[np.argsort(final.sampled)]
    final = final[final.sampled <= engine.clock]
    feedback = engine.estimators[place].feedback
    return final, np.isin(final.sampled, feedback["sampled"][feedback["wild"]])


def baseline_estimates(
    job: Job, steps: Readings, cuts: Sequence[int], results: LabResults, wild: Flags, scored: Flags, pls: Estimates
) -> dict[str, Floats]:
    """Each baseline's estimate of the `scored` results. `pls` is the run of the engine's own PLS through the folds."""
    baselines = Baselines(results, wild, scored, len(job.settings.grades.get(job.target, ())))
    inputs = steps.only([name for name in steps.names if not job.settings.leaves_out(name)])
    on_strongest_tags = published_at(job.target, job.settings, results.sampled, pls.times, pls.estimate)
    return baselines.from_lab() | {"pls": baselines.pls(inputs, cuts, on_strongest_tags)}


def _collect(
    job: Job, engine: Engine, place: int, steps: Readings, cuts: Times, run: Estimates, pls: Estimates
) -> Backtest:
    estimator = engine.estimators[place]
    final, wild = scorable(job, engine, place)
    published = {"estimate": run.estimate, "lower": run.lower, "upper": run.upper}
    at_samples = {
        name: published_at(job.target, job.settings, final.sampled, run.times, series)
        for name, series in published.items()
    }
    at_samples |= baseline_estimates(job, steps, cuts.tolist(), final, wild, final.sampled >= run.times[0], pls)
    for member in estimator.members:
        if isinstance(member, ModalModel):
            job.diagnostics[member.name]["modes"] = describe_modes(engine, estimator, member)
    return Backtest(
        cuts,
        run.times,
        run.estimate,
        run.lower,
        run.upper,
        final.sampled,
        final.values,
        wild,
        at_samples,
        {member.name: job.record.look_up(at, final.sampled)[:, 0] for at, member in enumerate(estimator.members)},
        job.diagnostics,
        describe_responses(estimator, engine.inputs),
        run.graded if estimator.target.grades else None,
    )
