"""Train an engine for targets that a lab measures, and calibrate it on the errors of earlier folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lablag._utils.arrays import Flags, Floats, Times, robust_std
from lablag._utils.errors import InputError, listed
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import FeedbackState
from lablag.engine.inbox import Inbox
from lablag.engine.intervals import normal_multiple
from lablag.engine.target import Target
from lablag.options.settings import Settings, nanoseconds
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.splits import forward_cuts
from lablag.timeline.steps import Sampling, covered
from lablag.timeline.windows import History
from lablag.training.engine_strategy import Diagnostics, EngineStrategy, TrainedEngine
from lablag.training.examples import MOST_LABELLED, Examples
from lablag.training.grades import fit_grading
from lablag.training.knowledge import ProcessKnowledge
from lablag.training.members import fit_members
from lablag.training.sensitivity import gap_error, sensitivity
from lablag.training.shortlist import Shortlist, is_large, shortlist

_FEWEST_TO_FIT = _FEWEST_SCORED = 5  # results


@dataclass
class EstimatorJob:
    """One estimator to train in every fold, with what its members have so far estimated out of sample."""

    target: str
    events: LabResults
    settings: Settings
    sampled: Times = field(default_factory=lambda: np.empty(0, np.int64))
    answers: list[Floats] = field(default_factory=list)  # for each fold (results, members, 2): mean and variance

    def record(self, estimator: TargetEstimator) -> None:
        """Keep what each member estimated for the results that came after its training, in the target's units."""
        feedback, target = estimator.feedback, estimator.target
        live = ~feedback.in_training
        # The shift that a result confirms was not known as it was sampled.
        shifts = feedback.level_shift[feedback.state_before(slice(0, len(feedback)))]
        means = target.inverse_transform(feedback.member_means[live] + (feedback.signed_effect + shifts)[live, None])
        self.answers.append(np.stack([means, feedback.member_variances[live] * target.scale**2], axis=2))
        self.sampled = np.concatenate([self.sampled, feedback.sampled[live]])

    def look_up(self, sampled: Times, members: int) -> Floats:
        """Give the recorded answers (samples, members, 2) for these samples, or NaN where there are none."""
        found = np.full((len(sampled), members, 2), np.nan)
        if self.answers:
            _, wanted, have = np.intersect1d(sampled, self.sampled, return_indices=True)
            found[wanted] = np.concatenate(self.answers)[have]
        return found


@dataclass
class LabStrategy(EngineStrategy):
    """Trains a blend with lab feedback for each target. In folds, PLS with a bias update runs in the same engine."""

    baseline, has_feedback = "pls", True

    def __post_init__(self) -> None:
        baseline_jobs = self._jobs_with(self._plain("pls")) if self.with_baseline else []
        self._jobs = self._jobs_with(self.settings) + baseline_jobs

    def _jobs_with(self, settings: Settings) -> list[EstimatorJob]:
        """Make a job for each target, with results that are never known at the moment of their sampling."""
        return [EstimatorJob(name, one.known_after_sampling(), settings) for name, one in self.results.items()]

    def _plain(self, method: str) -> Settings:
        """Give the settings of a simple method, without the user's choices for their own."""
        plain = {"method": method, "model": {}, "lab_inputs": False, "signs": {}, "select": False}
        return self.settings.model_copy(update=plain)

    def cuts(self, until: int) -> list[int]:
        return choose_cuts(self.steps, self.sampling, self.results, until, self.settings.folds)

    def train(self, until: int, *, final: bool) -> TrainedEngine:
        own = [replace(job, events=events) for job, events in zip(self._jobs, self.results.values(), strict=False)]
        return train_engine(self.steps, self.sampling, own if final else self._jobs, until, final=final)

    def calibrate(self, model: TrainedEngine) -> TrainedEngine:
        """Take the errors on the training results from earlier folds, never from the models just fitted to them."""
        for estimator, job, diagnostics in zip(model.engine.estimators, self._jobs, model.diagnostics, strict=False):
            feedback, target = estimator.feedback, estimator.target
            answers = job.look_up(feedback.sampled[1:], len(estimator.members))
            estimator.take_backtest_errors(target.transform(answers[..., 0]), answers[..., 1] / target.scale**2)
            if target.grades:
                estimator.grading = fit_grading(feedback, target, rounds=job.settings.grade_rule == "round")
            for member, weight in zip(estimator.members, feedback.weights[-1].tolist(), strict=True):
                diagnostics[member.name]["weight"] = weight
            estimator.gap_error = gap_error(estimator)
        return model

    def _record(self, trained: TrainedEngine, runs: list[Estimates], ahead: Readings, *, scored: bool) -> list[Floats]:
        for job, estimator in zip(self._jobs, trained.engine.estimators, strict=True):
            job.record(estimator)
        return [run.estimate for run in runs[len(self.results) :]]

    def scorable(self, until: int, engine: Engine | None = None) -> list[tuple[LabResults, Flags]]:
        if engine is None:  # one with no model is enough to judge the steps and the results
            jobs = self._jobs_with(self._plain("filtered-lab"))
            engine = train_engine(self.steps, self.sampling, jobs, until, final=False).engine
        found = []
        for estimator, events in zip(engine.estimators, self.results.values(), strict=True):
            results = events.standing_at(np.iinfo(np.int64).max)
            results = results[engine.covers(results.sampled) & (results.sampled <= until)].in_sample_order()
            found.append((results, np.isin(results.sampled, estimator.feedback.outlier_samples)))
        return found

    def member_estimates(self, place: int, engine: Engine, sampled: Times) -> dict[str, Floats]:
        members = engine.estimators[place].members
        means = self._jobs[place].look_up(sampled, len(members))[..., 0]
        return {member.name: means[:, member.place] for member in members}


def choose_cuts(
    steps: Readings, sampling: Sampling, results: dict[str, LabResults], until: int, folds: int
) -> list[int]:
    """Choose where the warm-up fold and each scored fold start, by the results' report times."""
    standing = {name: one.known_after_sampling().standing_at(until) for name, one in results.items()}
    cuts = forward_cuts([one.reported[covered(one.sampled, steps.times, sampling)] for one in standing.values()], folds)
    if early := [name for name, one in standing.items() if (one.sampled > cuts[:2][-1]).sum() < _FEWEST_SCORED]:
        raise InputError(
            f"Too few results of {listed(early)} were sampled after enough others had been reported, so there is "
            "nothing to backtest on. Check the report times and --lab-delay, or fit each target on its own."
        )
    return cuts


def train_engine(
    steps: Readings, sampling: Sampling, jobs: Sequence[EstimatorJob], until: int, *, final: bool
) -> TrainedEngine:
    """Learn the input checks and train an estimator for each job, from what was known by `until`."""
    large, steps, settings = is_large(steps), steps.between(None, until), jobs[0].settings
    standing = {job.target: job.events.standing_at(until) for job in jobs}
    shortlists: dict[str, Shortlist] = {}
    if large:
        shortlists = {name: shortlist(steps, sampling, results, settings) for name, results in standing.items()}
        steps = steps.only([name for name in steps.names if any(name in one.tags for one in shortlists.values())])
    sampled = np.concatenate([results.sampled for results in standing.values()])
    inputs, history, faults = InputPipeline.learn(steps, sampling, settings, sampled, list(standing.values()))
    trained = []
    for job in jobs:
        knowledge = ProcessKnowledge.of(inputs.tags, sampling.period, job.settings)
        if large and job.settings.select is not False:
            knowledge = knowledge.with_selection(shortlists[job.target].dead_times)
        trained.append(_train_estimator(history, knowledge, job, until, final=final))
    estimators, diagnostics = map(list, zip(*trained, strict=True))
    return TrainedEngine(Engine(inputs, history, estimators, until), inputs.count_faults(faults), diagnostics)


def _train_estimator(
    history: History, knowledge: ProcessKnowledge, job: EstimatorJob, until: int, *, final: bool
) -> tuple[TargetEstimator, Diagnostics]:
    """Fit one target's members, and run its training results through the feedback."""
    results = job.events.standing_at(until)
    results = results[history.covers(results.sampled)]
    if len(results) < _FEWEST_TO_FIT:
        raise InputError(
            f"Most tags were missing or had failed when the first results of {job.target!r} were sampled, so there is "
            "too little to learn from. Leave those tags out with --exclude, or start the files later."
        )
    target = _learn_target(job.target, results, job.settings)
    examples = Examples.gather(history, target, knowledge, results)
    lag_specs, members, diagnostics = fit_members(examples, job.settings, final=final)
    if examples.signed or examples.censored_fit:
        lag_specs.append(examples.shared_lag_spec)

    states = [one.first_state() for one in members]
    feedback = FeedbackState.start(lag_specs, states, normal_multiple(target.coverage), history.channels)
    inbox = Inbox.after(job.events, until)
    estimator = TargetEstimator(
        target, lag_specs, members, feedback, inbox, np.empty(0), examples.signed, examples.censored_fit
    )
    kept = slice(-3 * MOST_LABELLED, None)
    rows = estimator.enter(history, results[kept])
    feedback.in_training[rows] = True
    feedback.outlier[rows] = examples.outlier[kept]
    feedback.member_means[rows] = np.nan
    estimator.recompute(rows.start)
    estimator.sensitivity = sensitivity(estimator, history.channels)
    return estimator, diagnostics


def _learn_target(name: str, results: LabResults, settings: Settings) -> Target:
    """Learn a target's internal scale, and how often and how late its lab reports."""
    interval, long_pause = np.quantile(np.diff(np.sort(results.sampled)), [0.5, 0.95], method="lower").tolist()
    delay = int(np.quantile(results.reported - results.sampled, 0.95, method="lower"))
    return Target(
        name,
        float(np.median(results.values)),
        robust_std(results.values),
        settings.limits.get(name, (-np.inf, np.inf)),
        settings.coverage,
        nanoseconds(settings.sample_window),
        interval,
        delay,
        delay + max(5 * interval, 2 * long_pause),
        tuple(settings.grades.get(name, ())),
    )
