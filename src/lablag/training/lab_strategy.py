"""Train an engine for targets that a lab measures, and calibrate it on the errors of earlier folds."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, Times
from lablag._utils.errors import InputError, listed
from lablag._utils.second_process import call_where_ready
from lablag._utils.threads import worked_ahead
from lablag._utils.workers import cluster_map, on_cluster
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import SisterState
from lablag.engine.forecasting.batch_end import EndForecaster
from lablag.engine.forecasting.forecaster import Forecaster
from lablag.engine.fusion import calibration
from lablag.engine.fusion.analyzer import Analyzer
from lablag.engine.fusion.refinement import Fusion, catch_up
from lablag.engine.inbox import Inbox
from lablag.engine.target import Target
from lablag.options.settings import Settings, nanoseconds
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.clock import parse_duration
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.splits import count_after, cuts_between_batches, forward_cuts, nearest_cut
from lablag.timeline.steps import Sampling, covered
from lablag.timeline.windows import History
from lablag.training.batches.parallel import with_parallel_batches
from lablag.training.engine_strategy import EngineStrategy, Fold, TrainedEngine
from lablag.training.grades import fit_grading
from lablag.training.knowledge import ProcessKnowledge
from lablag.training.lab.forecaster import EarlierOutlooks, check_horizon, train_forecaster
from lablag.training.lab.head_start import HeadStart
from lablag.training.lab.transform import NONE
from lablag.training.lab_estimator import FEWEST_TO_FIT, gather_examples, train_analyzer, train_estimator
from lablag.training.member_tags import MemberTags
from lablag.training.members import methods_of
from lablag.training.sensitivity import gap_error
from lablag.training.shortlist import Shortlist, is_large, shortlist
from lablag.training.walk_forward import Task

_FEWEST_SCORED = 5  # results
_FOLDS_AHEAD = 3


@dataclass
class EstimatorJob:
    """One estimator to train in every fold, with what its members have so far estimated out of sample."""

    target: str
    events: LabResults
    settings: Settings
    is_baseline: bool = False
    sampled: Times = field(default_factory=lambda: np.empty(0, np.int64))
    answers: list[Floats] = field(default_factory=list)  # for each fold (results, members, 2): mean and variance
    blends: list[tuple[bool, Floats]] = field(default_factory=list)  # whether each had a transform, and its estimates
    forecasts: dict[int, float] = field(default_factory=dict)  # by sample time, as its analyzer would read
    outlooks: EarlierOutlooks = field(default_factory=EarlierOutlooks)  # if the sensor looks ahead

    def record(self, estimator: TargetEstimator, analyzer: Analyzer | None) -> None:
        """Keep what each member estimated for the results that came after its training, in the target's units."""
        feedback, target = estimator.feedback, estimator.target
        live = ~feedback.in_training
        # The shift that a result confirms was not known as it was sampled.
        shifts = feedback.level_shift[feedback.state_before(slice(0, len(feedback)))]
        shifts += feedback.measured - feedback.level_shift - feedback.value  # the effects of new levels
        means = feedback.member_means[live] + (feedback.signed_effect + shifts)[live, None]
        variances = feedback.member_variances[live] * target.slope(means) ** 2
        self.answers.append(np.stack([target.inverse_transform(means), variances], axis=2))
        weights = feedback.weights[feedback.state_before(slice(0, len(feedback)))][live]
        self.blends.append((target.link is not None, target.inverse_transform(np.vecdot(weights, means))))
        self.sampled = np.concatenate([self.sampled, feedback.sampled[live]])
        if analyzer and feedback.analyzer:
            forecasts = analyzer.as_read(feedback.analyzer.forecast[live])
            self.forecasts |= zip(feedback.sampled[live].tolist(), forecasts.tolist(), strict=True)

    def look_up(self, sampled: Times, members: int, target: Target | None = None) -> Floats:
        """Give the recorded answers (samples, members, 2) for these samples, or NaN where there are none.

        A fold on another scale than `target` had other models under the same names. Its blend then answers for every
        member, so that it teaches the interval and not the weights.
        """
        answers = [one.copy() for one in self.answers]
        for one, (was_transformed, blend) in zip(answers, self.blends, strict=True):
            if target and was_transformed != (target.link is not None):
                one[..., 0] = blend[:, None]
        found = np.full((len(sampled), members, 2), np.nan)
        if self.answers:
            _, wanted, have = np.intersect1d(sampled, self.sampled, return_indices=True)
            found[wanted] = np.concatenate(answers)[have]
        return found


class Groundwork(NamedTuple):
    """The part of one fold's training that needs no earlier fold, and is the same for nearly every method."""

    until: int
    final: bool
    inputs: InputPipeline
    history: History
    faults: Ints  # (steps, tags)
    events: dict[str, LabResults]  # by target
    member_tags: list[MemberTags]  # for each job, with its examples


@dataclass
class LabStrategy(EngineStrategy):
    """Trains a blend with lab feedback for each target. In folds, PLS with a bias update runs in the same engine."""

    # Strategies that differ only in their method may share this. Only the first to fill it may have a baseline.
    shared_groundwork: dict[Task, Groundwork] | None = None

    baseline, has_feedback = "pls", True

    def __post_init__(self) -> None:
        baseline_jobs = self._baseline_jobs("pls") if self.with_baseline else []
        self._jobs = self._jobs_with(self.settings) + baseline_jobs
        self._has_begun = False

    def _jobs_with(self, settings: Settings) -> list[EstimatorJob]:
        """Make a job for each target, with results that are never known at the moment of their sampling."""
        return [EstimatorJob(name, one.known_after_sampling(), settings) for name, one in self.results.items()]

    def _baseline_jobs(self, method: str) -> list[EstimatorJob]:
        """Make the jobs of a simple method, without the user's choices for their own."""
        plain = {"method": method, "model": {}, "lab_inputs": False, "signs": {}, "gains": {}, "select": False}
        # The baseline is what a user would build without lablag's searches, and an analyzer is a tag to it.
        plain |= {"max_dead_time": parse_duration("0s"), "analyzer": {}}
        plain |= {"target_transform": dict.fromkeys(self.results, NONE) | self.settings.target_transform}
        return [replace(job, is_baseline=True) for job in self._jobs_with(self.settings.model_copy(update=plain))]

    def cuts(self, until: int) -> list[int]:
        if self.settings.ahead is not None:
            check_horizon(self.settings.ahead.value, self.steps, self.sampling)
        return choose_cuts(self.steps, self.sampling, self.results, until, self.settings)

    def train(self, until: int, *, final: bool) -> TrainedEngine:
        return _engine_on(self._groundwork((until, final)), self._jobs, [HeadStart() for _ in self._jobs])

    def models(self, tasks: Sequence[Task], *, eager: bool) -> Iterator[TrainedEngine]:
        """Lay each fold's groundwork while the fold before is trained, and let its processes start from that one's.

        A cluster then lays only the groundwork. It trains the whole folds of any other method.
        """
        resumes = _resumes_learning(self.settings)
        if self.settings.is_compact or (on_cluster() and not resumes):
            return super().models(tasks, eager=eager)
        most = 0 if on_cluster() or not eager else 1 if is_large(self.steps) else _FOLDS_AHEAD
        head_starts = [HeadStart() for _ in self._jobs]
        laid = worked_ahead(cluster_map(self._groundwork, tasks), most)
        trained = (_engine_on(groundwork, self._jobs, head_starts) for groundwork in laid)
        # A network trains for long, and must stay interruptible. Three folds of a large table would take much memory.
        return worked_ahead(trained, most if resumes and not is_large(self.steps) else 0)

    def _groundwork(self, task: Task) -> Groundwork:
        """Give a fold's groundwork, with an input pipeline and a history that an engine may move on."""
        if self.shared_groundwork is None or task[1]:
            return self._new_groundwork(*task)
        if task not in self.shared_groundwork:
            self.shared_groundwork[task] = self._new_groundwork(*task)
        shared = self.shared_groundwork[task]
        return shared._replace(inputs=deepcopy(shared.inputs), history=deepcopy(shared.history))

    def _new_groundwork(self, until: int, final: bool) -> Groundwork:
        own = [replace(job, events=events) for job, events in zip(self._jobs, self.results.values(), strict=False)]
        steps, jobs = self.steps, own if final else self._jobs
        if self.parallel:
            events = {job.target: job.events for job in jobs}
            steps, events = with_parallel_batches(steps, events, self.parallel, str(self.settings.batch), until)
            jobs = [replace(job, events=events[job.target]) for job in jobs]
        if is_large(steps) or not self._has_begun:  # sending it would take longer, or this process would only wait
            self._has_begun = True
            return _lay_groundwork(steps, self.sampling, jobs, until, final=final)
        return call_where_ready(_lay_groundwork, steps, self.sampling, jobs, until, final=final)

    def calibrate(self, model: TrainedEngine) -> TrainedEngine:
        """Take the errors on the training results from earlier folds, never from the models just fitted to them."""
        engine = model.engine
        for estimator, job, diagnostics in zip(engine.estimators, self._jobs, model.diagnostics, strict=False):
            feedback, target = estimator.feedback, estimator.target
            answers = job.look_up(feedback.sampled[1:], len(estimator.members), target)
            means = target.transform(answers[..., 0])
            estimator.take_backtest_errors(means, answers[..., 1] / target.slope(means) ** 2)
            if target.grades:
                estimator.grading = fit_grading(feedback, target, rounds=job.settings.grade_rule == "round")
            for member, weight in zip(estimator.members, feedback.weights[-1].tolist(), strict=True):
                diagnostics[member.name]["weight"] = weight
            estimator.gap_error = gap_error(estimator)
        for place, analyzer in engine.analyzers.items():
            feedback, forecasts = engine.estimators[place].feedback, self._jobs[place].forecasts
            assert feedback.analyzer is not None
            read = np.array([forecasts.get(time, np.nan) for time in feedback.sampled.tolist()])
            feedback.analyzer.forecast[:] = analyzer.on_internal_scale(read)
        catch_up(engine.fusions, engine.estimators)
        for place, analyzer in engine.analyzers.items():
            analyzer.usual_bias = calibration.present_bias(engine.estimators[place])
        if ahead := nanoseconds(self.settings.ahead):  # only now does the blend have the weights that it will run with
            engine.forecasters = [
                train_forecaster(estimator, engine.history, ahead, engine.clock, job.outlooks)
                for estimator, job in zip(engine.estimators[: len(self.results)], self._jobs, strict=False)
            ]
        if self.settings.batch:
            own = engine.estimators[: len(self.results)]
            engine.forecasters = [EndForecaster.trained(one, engine.history, engine.clock) for one in own]
        return model

    def run(self, model: TrainedEngine, cut: int, end: int, *, scored: bool) -> Fold:
        if is_large(self.steps):  # the next fold needs the memory
            model.engine.forget_steps_beyond_horizon()
        return super().run(model, cut, end, scored=scored)

    def _record(self, trained: TrainedEngine, runs: list[Estimates], ahead: Readings, *, scored: bool) -> list[Floats]:
        for place, (job, estimator) in enumerate(zip(self._jobs, trained.engine.estimators, strict=True)):
            job.record(estimator, trained.engine.analyzers.get(place))
        for job, forecaster, estimator in zip(
            self._jobs, trained.engine.forecasters, trained.engine.estimators, strict=False
        ):
            if isinstance(forecaster, Forecaster):
                job.outlooks.keep(forecaster, estimator)
        return [run.estimate for run in runs[len(self.results) :]]

    def scorable(self, until: int, engine: Engine | None = None) -> list[tuple[LabResults, Flags]]:
        if engine is None:  # one with no model is enough to judge the steps and the results
            jobs = self._baseline_jobs("filtered-lab")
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


def _resumes_learning(settings: Settings) -> bool:
    """Tell whether a sensor has Gaussian processes that a fold can take over from the one before."""
    return not settings.batch and any(one.feedback == "conditioning" for one in methods_of(settings).values())


def choose_cuts(
    steps: Readings, sampling: Sampling, results: dict[str, LabResults], until: int, settings: Settings
) -> list[int]:
    """Choose where the warm-up fold and each scored fold start, by the results' report times."""
    standing = {name: one.known_after_sampling().standing_at(until) for name, one in results.items()}
    usable = [one[covered(one.sampled, steps.times, sampling)] for one in standing.values()]
    cuts = forward_cuts([one.reported for one in usable], settings.folds)
    if settings.batch:
        return _by_whole_batches(cuts, cuts_between_batches(steps, settings.batch), usable)
    if early := [name for name, one in standing.items() if (one.sampled > cuts[:2][-1]).sum() < _FEWEST_SCORED]:
        raise InputError(
            f"Too few results of {listed(early)} were sampled after enough others had been reported, so there is "
            "nothing to backtest on. Check the report times and --lab-delay, or fit each target on its own."
        )
    return cuts


def _by_whole_batches(cuts: list[int], allowed: Times, results: list[LabResults]) -> list[int]:
    """Move each cut to the nearest that is `allowed`. Two batches give one cut, and so no warm-up fold."""
    for one in results:
        can_train = len(one) - count_after(one.reported, allowed) >= FEWEST_TO_FIT
        allowed = allowed[can_train & (count_after(one.sampled, allowed) >= _FEWEST_SCORED)]
    if not len(allowed):
        raise InputError(
            f"No batch begins with {FEWEST_TO_FIT} results reported before it and {_FEWEST_SCORED} sampled from then "
            "on, so there is nothing to backtest on. Export more batches, and check --lab-delay."
        )
    warm_up = nearest_cut(allowed[:-1] if len(allowed) > 1 else allowed, cuts[0])
    later = allowed[allowed > warm_up]
    return sorted({warm_up, *(nearest_cut(later, cut) for cut in cuts[1:] if len(later))})


def train_engine(
    steps: Readings, sampling: Sampling, jobs: Sequence[EstimatorJob], until: int, *, final: bool
) -> TrainedEngine:
    """Learn the input checks and train an estimator for each job, from what was known by `until`."""
    return _engine_on(_lay_groundwork(steps, sampling, jobs, until, final=final), jobs, [HeadStart() for _ in jobs])


def _lay_groundwork(
    steps: Readings, sampling: Sampling, jobs: Sequence[EstimatorJob], until: int, *, final: bool
) -> Groundwork:
    """Learn the input checks and gather each job's examples, from what was known by `until`."""
    large, steps, settings = is_large(steps), steps.between(None, until), jobs[0].settings
    steps = steps if final else steps.with_levels_seen()  # a fold meets new levels as a sensor in service would
    events = {job.target: job.events for job in jobs}
    standing = {name: one.standing_at(until) for name, one in events.items()}
    shortlists: dict[str, Shortlist] = {}
    if large:
        shortlists = {name: shortlist(steps, sampling, results, settings) for name, results in standing.items()}
        steps = steps.only([name for name in steps.names if any(name in one.tags for one in shortlists.values())])
    sampled = np.concatenate([results.sampled for results in standing.values()])
    inputs, history, faults = InputPipeline.learn(steps, sampling, settings, sampled, list(standing.values()))
    member_tags = []
    for job in jobs:
        knowledge = ProcessKnowledge.of(inputs.tags, sampling.period, job.settings, inputs.channels.scale)
        if large and job.settings.select is not False:
            knowledge = knowledge.with_selection(shortlists[job.target].dead_times)
        examples = gather_examples(history, knowledge, job.target, standing[job.target], job.settings)
        member_tags.append(tags := MemberTags(examples, job.settings))
        if not (job.settings.batch or job.settings.is_compact):
            for method in methods_of(job.settings).values():
                tags.of(method)  # it remembers the trials that this takes
    return Groundwork(until, final, inputs, history, faults, events, member_tags)


def _engine_on(groundwork: Groundwork, jobs: Sequence[EstimatorJob], head_starts: list[HeadStart]) -> TrainedEngine:
    """Train an estimator for each job. The engine takes over the groundwork's input pipeline and history."""
    until, final, inputs, history, faults, events, member_tags = groundwork
    estimators, diagnostics, fusions = [], [], []
    # The final fit has no groundwork for the baseline's jobs, which come last.
    for place, (job, tags, head_start) in enumerate(zip(jobs, member_tags, head_starts, strict=False)):
        estimator, learned = train_estimator(
            tags, Inbox.after(events[job.target], until), job.settings, (inputs, faults), head_start, final=final
        )
        analyzer, sisters = None, [] if job.is_baseline else [at for at in range(len(events)) if at != place]
        if job.target in job.settings.analyzer:
            analyzer = train_analyzer(tags.examples, inputs, faults == 0, job.settings, head_start, final=final)
        if sisters:
            estimator.feedback.add_columns(sisters=SisterState.start(len(sisters)))
        if analyzer:
            estimator.feedback.add_columns(analyzer=calibration.first_state(analyzer))
        estimators.append(estimator)
        diagnostics.append(learned)
        fusions += [Fusion(place, sisters, analyzer)] if sisters or analyzer else []
    engine = Engine(inputs, history, estimators, until, fusions=fusions)
    return TrainedEngine(engine, inputs.count_faults(faults), diagnostics)
