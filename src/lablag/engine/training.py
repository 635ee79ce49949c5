"""Build an engine from everything known at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lablag.arrays import Floats, Times
from lablag.engine import blend, intervals, shifts
from lablag.engine.checks import FaultCounts
from lablag.engine.core import Engine
from lablag.engine.examples import MOST_LABELLED, Examples
from lablag.engine.fitting import Diagnostics, fit_members
from lablag.engine.grades import Grading
from lablag.engine.inbox import Inbox
from lablag.engine.inputs import Inputs
from lablag.engine.knowledge import Knowledge
from lablag.engine.ledger import RECENT, Ledger, state_before
from lablag.engine.members import Member
from lablag.engine.responses import sensitivity
from lablag.engine.shortlist import Shortlist, is_large, shortlist
from lablag.engine.target import Target
from lablag.engine.tracker import Tracker
from lablag.errors import InputError
from lablag.settings import Settings
from lablag.timeline.clock import LONG_AGO
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Pace
from lablag.timeline.windows import History, View

NO_HORIZON = 2**62
_FEWEST_TO_FIT = 5  # results


@dataclass
class Record:
    """What each member estimated for results that it had not seen, in the target's units."""

    sampled: Times = field(default_factory=lambda: np.empty(0, np.int64))
    answers: dict[int, Floats] = field(default_factory=dict)  # by place in the blend; (results, 2): mean and variance

    def extend(self, tracker: Tracker) -> None:
        ledger, target = tracker.ledger, tracker.target
        live = ~ledger["trained"]
        for place in range(len(tracker.members)):
            means = target.outward(ledger["member estimates"][live, place] + ledger["signed"][live])
            variances = ledger["member variances"][live, place] * target.scale**2
            earlier = self.answers.get(place, np.empty((0, 2)))
            self.answers[place] = np.concatenate([earlier, np.column_stack([means, variances])])
        self.sampled = np.concatenate([self.sampled, ledger["sampled"][live]])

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
    record: Record = field(default_factory=Record)
    diagnostics: Diagnostics = field(default_factory=dict)  # from the latest training


@dataclass(frozen=True)
class Draft:
    """An engine whose models are fitted, but which knows nothing yet of their errors. It needs no earlier fold."""

    engine: Engine
    faults: FaultCounts  # how often each tag had each
    diagnostics: list[Diagnostics]

    def finished(self, jobs: Sequence[Job]) -> Engine:
        for tracker, job, diagnostics in zip(self.engine.trackers, jobs, self.diagnostics, strict=True):
            job.diagnostics = diagnostics
            _recall_errors(tracker, job)
        return self.engine


def draft_engine(steps: Readings, pace: Pace, jobs: Sequence[Job], now: int, *, final: bool) -> Draft:
    """Its clock stands at `now`, and it has no horizon."""
    large, steps, settings = is_large(steps), steps.between(None, now), jobs[0].settings
    shortlists: dict[str, Shortlist] = {}
    if large:
        events = {job.target: job.events for job in jobs}
        shortlists = {name: shortlist(steps, pace, one.standing_at(now), settings) for name, one in events.items()}
        steps = steps.only([name for name in steps.names if any(name in one.tags for one in shortlists.values())])
    sampled = np.concatenate([job.events.standing_at(now).sampled for job in jobs])
    inputs, values, checked = Inputs.learn(steps, pace, settings, sampled)
    faults, working = checked.counts([tag.name for tag in inputs.tags]), checked.working
    del checked
    history = History.of(pace, steps.times, values, working)
    trained = []
    for job in jobs:
        knowledge = Knowledge.of(inputs.tags, pace.period, job.settings)
        if large and job.settings.select is not False:
            knowledge = knowledge.with_selection(shortlists[job.target].dead_times)
        trained.append(_train_tracker(history, knowledge, job, now, final=final))
    trackers, diagnostics = map(list, zip(*trained, strict=True))
    return Draft(Engine(inputs, history, trackers, now), faults, diagnostics)


def _train_tracker(
    history: History, knowledge: Knowledge, job: Job, now: int, *, final: bool
) -> tuple[Tracker, Diagnostics]:
    results = job.events.standing_at(now)
    results = results[history.covers(results.sampled)]
    if len(results) < _FEWEST_TO_FIT:
        raise InputError(
            f"Most tags were missing or had failed when the first results of {job.target!r} were sampled, so there is "
            "too little to learn from. Leave those tags out with --exclude, or start the files later."
        )
    target = Target.learn(job.target, results, job.settings)
    examples = Examples.gather(history, target, knowledge, results)
    views, members, diagnostics = fit_members(examples, job.settings, final=final)
    if examples.signed or examples.ungrading:
        views.append(examples.shared_view)

    ledger = new_ledger(views, members, target.coverage)
    tracker = Tracker(
        target,
        views,
        members,
        examples.signed,
        ledger,
        np.empty(0),
        NO_HORIZON,
        Inbox.after(job.events, now),
        examples.ungrading,
    )
    kept = slice(-3 * MOST_LABELLED, None)
    start = tracker.enter(history, results[kept])
    ledger["trained"][start:], ledger["wild"][start:] = True, examples.wild[kept]
    ledger["member estimates"][start:] = np.nan
    tracker.replay(start)
    tracker.sensitivity = sensitivity(tracker, history.channels)
    return tracker, diagnostics


def _recall_errors(tracker: Tracker, job: Job) -> None:
    """Errors on the training results come from the earlier folds, never from the models just fitted to them."""
    ledger, target, members, start = tracker.ledger, tracker.target, tracker.members, 1
    answers = np.stack([job.record.look_up(place, ledger["sampled"][start:]) for place in range(len(members))], axis=1)
    tracker.recall(start, target.inward(answers[..., 0]), answers[..., 1] / target.scale**2)
    if target.grades:
        rows = slice(start, len(ledger))
        values, grades = (target.outward(ledger[name][rows] + ledger["signed"][rows]) for name in ("estimate", "value"))
        deviations = ledger["shape"][rows] * ledger["level"][state_before(ledger, rows)] * target.scale
        tracker.grading = Grading.learn(
            len(target.grades), values, deviations, grades, rounds=job.settings.grade_rule == "round"
        )
    for member, weight in zip(members, ledger["weights"][-1].tolist(), strict=True):
        job.diagnostics[member.name]["weight"] = weight


def new_ledger(views: list[View], members: list[Member], coverage: float) -> Ledger:
    row: dict[str, Any] = dict.fromkeys(("sampled", "reported", "newest"), LONG_AGO)
    row |= {"value": 0.0, "signed": 0.0, "trained": True, "wild": False, "recent": np.zeros(RECENT)}
    for place, view in enumerate(views):
        row[f"window {place}"] = np.zeros((len(view.edges) - 1, len(view.channels)), np.float32)
    for member in members:
        row |= member.first_row()
    row |= blend.first_row(len(members)) | intervals.first_row(coverage) | shifts.first_row()
    return Ledger({name: np.array([value]) for name, value in row.items()})
