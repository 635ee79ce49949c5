"""Build an engine from everything known at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lablag.arrays import Floats, Times
from lablag.engine import blend, intervals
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


def train_engine(
    steps: Readings, pace: Pace, jobs: Sequence[Job], now: int, *, final: bool
) -> tuple[Engine, FaultCounts]:
    """An engine whose clock stands at `now`, with no horizon set; and how often each tag had each fault."""
    steps = steps.between(None, now)
    inputs, values, checked = Inputs.learn(steps, pace, jobs[0].settings)
    history = History.empty(pace, len(inputs.channels))
    history.append(steps.times, values, checked.working)
    trackers = [_train_tracker(history, Knowledge.of(inputs, job.settings), job, now, final=final) for job in jobs]
    return Engine(inputs, history, trackers, now), checked.counts([tag.name for tag in inputs.tags])


def _train_tracker(history: History, knowledge: Knowledge, job: Job, now: int, *, final: bool) -> Tracker:
    results = job.events.standing_at(now)
    results = results[history.covers(results.sampled)]
    if len(results) < _FEWEST_TO_FIT:
        raise InputError(
            f"Most tags were missing or had failed when the first results of {job.target!r} were sampled, so there is "
            "too little to learn from. Leave those tags out with --exclude, or start the files later."
        )
    target = Target.learn(job.target, results, job.settings)
    examples = Examples.gather(history, target, knowledge, results)
    views, members, job.diagnostics = fit_members(examples, job.settings, final=final)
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
    # Errors on these results come from the earlier folds, never from the models just fitted to them.
    answers = np.stack([job.record.look_up(place, results.sampled[kept]) for place in range(len(members))], axis=1)
    tracker.recall(start, target.inward(answers[..., 0]), answers[..., 1] / target.scale**2)
    if target.grades:
        rows = slice(start, len(ledger))
        values, grades = (target.outward(ledger[name][rows] + ledger["signed"][rows]) for name in ("estimate", "value"))
        deviations = ledger["shape"][rows] * ledger["level"][state_before(ledger, rows)] * target.scale
        tracker.grading = Grading.learn(
            len(target.grades), values, deviations, grades, rounds=job.settings.grade_rule == "round"
        )
    tracker.sensitivity = sensitivity(tracker, history.channels)
    for member, weight in zip(members, ledger["weights"][-1].tolist(), strict=True):
        job.diagnostics[member.name]["weight"] = weight
    return tracker


def new_ledger(views: list[View], members: list[Member], coverage: float) -> Ledger:
    row: dict[str, Any] = dict.fromkeys(("sampled", "reported", "newest"), LONG_AGO)
    row |= {"value": 0.0, "signed": 0.0, "trained": True, "wild": False, "recent": np.zeros(RECENT)}
    for place, view in enumerate(views):
        row[f"window {place}"] = np.zeros((len(view.edges) - 1, len(view.channels)), np.float32)
    for member in members:
        row |= member.first_row()
    row |= blend.first_row(len(members)) | intervals.first_row(coverage)
    return Ledger({name: np.array([value]) for name, value in row.items()})
