"""Build an engine from everything known at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lablag._utils.arrays import Floats, Times
from lablag._utils.errors import InputError
from lablag.engine import blend, intervals, shifts
from lablag.engine.core import Engine
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import RECENT, FeedbackState, state_before
from lablag.engine.grades import Grading
from lablag.engine.inbox import Inbox
from lablag.engine.members import Member
from lablag.engine.target import Target
from lablag.options.settings import Settings
from lablag.preprocessing.checks import FaultCounts
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History, LagSpec
from lablag.training.examples import MOST_LABELLED, Examples
from lablag.training.knowledge import Knowledge
from lablag.training.members import Diagnostics, fit_members
from lablag.training.responses import sensitivity
from lablag.training.shortlist import Shortlist, is_large, shortlist

NO_HORIZON = 2**62
_FEWEST_TO_FIT = 5  # results


@dataclass
class OutOfSampleRecord:
    """What each member estimated for results that it had not seen, in the target's units."""

    sampled: Times = field(default_factory=lambda: np.empty(0, np.int64))
    answers: dict[int, Floats] = field(default_factory=dict)  # by place in the blend; (results, 2): mean and variance

    def extend(self, estimator: TargetEstimator) -> None:
        feedback, target = estimator.feedback, estimator.target
        live = ~feedback["trained"]
        for place in range(len(estimator.members)):
            means = target.inverse_transform(feedback["member estimates"][live, place] + feedback["signed"][live])
            variances = feedback["member variances"][live, place] * target.scale**2
            earlier = self.answers.get(place, np.empty((0, 2)))
            self.answers[place] = np.concatenate([earlier, np.column_stack([means, variances])])
        self.sampled = np.concatenate([self.sampled, feedback["sampled"][live]])

    def look_up(self, place: int, sampled: Times) -> Floats:
        found = np.full((len(sampled), 2), np.nan)
        if place in self.answers:
            _, wanted, have = np.intersect1d(sampled, self.sampled, return_indices=True)
            found[wanted] = self.answers[place][have]
        return found


@dataclass
class Job:
    """One tracker to build, again in each fold."""

    target: str
    events: LabResults
    settings: Settings
    record: OutOfSampleRecord = field(default_factory=OutOfSampleRecord)
    diagnostics: Diagnostics = field(default_factory=dict)  # from the latest training


@dataclass(frozen=True)
class Draft:
    """An engine whose models are fitted, but which knows nothing yet of their errors. It needs no earlier fold."""

    engine: Engine
    faults: FaultCounts  # how often each tag had each
    diagnostics: list[Diagnostics]

    def finished(self, jobs: Sequence[Job]) -> Engine:
        for estimator, job, diagnostics in zip(self.engine.estimators, jobs, self.diagnostics, strict=True):
            job.diagnostics = diagnostics
            _recall_errors(estimator, job)
        return self.engine


def draft_engine(steps: Readings, sampling: Sampling, jobs: Sequence[Job], now: int, *, final: bool) -> Draft:
    """Its clock stands at `now`, and it has no horizon."""
    large, steps, settings = is_large(steps), steps.between(None, now), jobs[0].settings
    shortlists: dict[str, Shortlist] = {}
    if large:
        events = {job.target: job.events for job in jobs}
        shortlists = {name: shortlist(steps, sampling, one.standing_at(now), settings) for name, one in events.items()}
        steps = steps.only([name for name in steps.names if any(name in one.tags for one in shortlists.values())])
    sampled = np.concatenate([job.events.standing_at(now).sampled for job in jobs])
    inputs, values, checked = InputPipeline.learn(steps, sampling, settings, sampled)
    faults, working = checked.counts([tag.name for tag in inputs.tags]), checked.working
    del checked
    history = History.of(sampling, steps.times, values, working)
    trained = []
    for job in jobs:
        knowledge = Knowledge.of(inputs.tags, sampling.period, job.settings)
        if large and job.settings.select is not False:
            knowledge = knowledge.with_selection(shortlists[job.target].dead_times)
        trained.append(_train_estimator(history, knowledge, job, now, final=final))
    estimators, diagnostics = map(list, zip(*trained, strict=True))
    return Draft(Engine(inputs, history, estimators, now), faults, diagnostics)


def _train_estimator(
    history: History, knowledge: Knowledge, job: Job, now: int, *, final: bool
) -> tuple[TargetEstimator, Diagnostics]:
    results = job.events.standing_at(now)
    results = results[history.covers(results.sampled)]
    if len(results) < _FEWEST_TO_FIT:
        raise InputError(
            f"Most tags were missing or had failed when the first results of {job.target!r} were sampled, so there is "
            "too little to learn from. Leave those tags out with --exclude, or start the files later."
        )
    target = Target.learn(job.target, results, job.settings)
    examples = Examples.gather(history, target, knowledge, results)
    lag_specs, members, diagnostics = fit_members(examples, job.settings, final=final)
    if examples.signed or examples.censored_fit:
        lag_specs.append(examples.shared_lag_spec)

    feedback = new_feedback(lag_specs, members, target.coverage)
    estimator = TargetEstimator(
        target,
        lag_specs,
        members,
        examples.signed,
        feedback,
        np.empty(0),
        NO_HORIZON,
        Inbox.after(job.events, now),
        examples.censored_fit,
    )
    kept = slice(-3 * MOST_LABELLED, None)
    start = estimator.enter(history, results[kept])
    feedback["trained"][start:], feedback["wild"][start:] = True, examples.wild[kept]
    feedback["member estimates"][start:] = np.nan
    estimator.replay(start)
    estimator.sensitivity = sensitivity(estimator, history.channels)
    return estimator, diagnostics


def _recall_errors(estimator: TargetEstimator, job: Job) -> None:
    """Errors on the training results come from the earlier folds, never from the models just fitted to them."""
    feedback, target, members, start = estimator.feedback, estimator.target, estimator.members, 1
    answers = np.stack(
        [job.record.look_up(place, feedback["sampled"][start:]) for place in range(len(members))], axis=1
    )
    estimator.recall(start, target.transform(answers[..., 0]), answers[..., 1] / target.scale**2)
    if target.grades:
        rows = slice(start, len(feedback))
        values, grades = (
            target.inverse_transform(feedback[name][rows] + feedback["signed"][rows]) for name in ("estimate", "value")
        )
        deviations = feedback["shape"][rows] * feedback["level"][state_before(feedback, rows)] * target.scale
        estimator.grading = Grading.learn(
            len(target.grades), values, deviations, grades, rounds=job.settings.grade_rule == "round"
        )
    for member, weight in zip(members, feedback["weights"][-1].tolist(), strict=True):
        job.diagnostics[member.name]["weight"] = weight


def new_feedback(lag_specs: list[LagSpec], members: list[Member], coverage: float) -> FeedbackState:
    row: dict[str, Any] = dict.fromkeys(("sampled", "reported", "newest"), LONG_AGO)
    row |= {"value": 0.0, "signed": 0.0, "trained": True, "wild": False, "recent": np.zeros(RECENT)}
    for place, lag_spec in enumerate(lag_specs):
        row[f"window {place}"] = np.zeros((len(lag_spec.edges) - 1, len(lag_spec.channels)), np.float32)
    for member in members:
        row |= member.first_row()
    row |= blend.first_row(len(members)) | intervals.first_row(coverage) | shifts.first_row()
    return FeedbackState({name: np.array([value]) for name, value in row.items()})
