"""Build an engine from everything known at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lablag.arrays import Floats, Times, evenly, varies
from lablag.engine import blend, intervals
from lablag.engine.checks import FaultCounts
from lablag.engine.core import Engine
from lablag.engine.examples import MOST_LABELLED, Examples
from lablag.engine.inputs import Inputs
from lablag.engine.ledger import RECENT, Ledger
from lablag.engine.members import Member
from lablag.engine.target import Target
from lablag.engine.tracker import Tracker
from lablag.errors import InputError
from lablag.methods import METHODS, find_method
from lablag.settings import Settings
from lablag.timeline.clock import LONG_AGO, format_time
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Pace, covered
from lablag.timeline.windows import History, View

_NO_HORIZON = 2**62
_PROBES = 16  # windows on which a member's sensitivity is measured


@dataclass
class Record:
    """What each member estimated for results that it had not seen, in the target's units."""

    sampled: Times = field(default_factory=lambda: np.empty(0, np.int64))
    answers: dict[str, Floats] = field(default_factory=dict)  # (results, 2): mean and variance

    def extend(self, tracker: Tracker) -> None:
        ledger, target = tracker.ledger, tracker.target
        live = ~ledger["trained"]
        for place, member in enumerate(tracker.members):
            means = target.outward(ledger["member estimates"][live, place])
            variances = ledger["member variances"][live, place] * target.scale**2
            earlier = self.answers.get(member.name, np.full((len(self.sampled), 2), np.nan))
            self.answers[member.name] = np.concatenate([earlier, np.column_stack([means, variances])])
        self.sampled = np.concatenate([self.sampled, ledger["sampled"][live]])

    def look_up(self, name: str, sampled: Times) -> Floats:
        found = np.full((len(sampled), 2), np.nan)
        if name in self.answers:
            _, wanted, have = np.intersect1d(sampled, self.sampled, return_indices=True)
            found[wanted] = self.answers[name][have]
        return found


@dataclass
class Job:
    """One tracker to build, again in each fold."""

    target: str
    events: LabResults
    method: str
    model: Mapping[str, Any]
    lab_inputs: bool | None
    record: Record = field(default_factory=Record)
    diagnostics: dict[str, dict[str, Any]] = field(default_factory=dict)  # of each member, from the latest training


def train_engine(
    steps: Readings, pace: Pace, jobs: Sequence[Job], now: int, settings: Settings
) -> tuple[Engine, FaultCounts]:
    """An engine whose clock stands at `now`, with no horizon set; and how often each tag had each fault."""
    steps = steps.between(None, now)
    varying = [tag.name for tag, column in zip(steps.tags, steps.values.T, strict=True) if varies(column)]
    if not varying:
        raise InputError(
            f"{steps.source}: no tag varies before {format_time(now, steps.zone)}, so there is nothing to learn "
            "from. Export tags that move, or start the files later."
        )
    inputs, values, faults = Inputs.learn(steps.only(varying), pace, settings)
    history = History.empty(pace, len(inputs.channels))
    history.append(steps.times, values)
    trackers = [_train_tracker(history, job, now, settings) for job in jobs]
    return Engine(inputs, history, trackers, now), faults


def _train_tracker(history: History, job: Job, now: int, settings: Settings) -> Tracker:
    results = job.events.standing_at(now)
    results = results[covered(results.sampled, history.times, history.pace)]
    examples = Examples(history, Target.learn(job.target, results, settings), results)
    views: list[View] = []
    members, job.diagnostics = [], {}
    for name in find_method(job.method).members or (job.method,):
        member, job.diagnostics[name] = examples.fit_member(
            name, METHODS[name], views, job.model, job.lab_inputs, settings.seed
        )
        members.append(member)

    ledger = _new_ledger(views, members, settings.coverage)
    pending, withdrawn = job.events[job.events.count_by(now) :], np.empty(0, np.int64)
    tracker = Tracker(examples.target, views, members, ledger, np.empty(0), _NO_HORIZON, pending, withdrawn)
    kept = slice(-3 * MOST_LABELLED, None)
    start = tracker.enter(history, results[kept])
    ledger["trained"][start:], ledger["wild"][start:] = True, examples.wild[kept]
    # Errors on these results come from the earlier folds, never from the models just fitted to them.
    answers = np.stack([job.record.look_up(member.name, results.sampled[kept]) for member in members], axis=1)
    ledger["member estimates"][start:] = examples.target.inward(answers[..., 0])
    ledger["member variances"][start:] = answers[..., 1] / examples.target.scale**2
    tracker.replay(start)
    tracker.sensitivity = _sensitivity(tracker, history.channels)
    for member, weight in zip(members, ledger["weights"][-1].tolist(), strict=True):
        job.diagnostics[member.name]["weight"] = weight
    return tracker


def _new_ledger(views: list[View], members: list[Member], coverage: float) -> Ledger:
    row: dict[str, Any] = dict.fromkeys(("sampled", "reported", "newest"), LONG_AGO)
    row |= {"value": 0.0, "trained": True, "wild": False, "recent": np.zeros(RECENT)}
    for place, view in enumerate(views):
        row[f"window {place}"] = np.zeros((len(view.edges) - 1, len(view.channels)), np.float32)
    for member in members:
        row |= member.first_row()
    row |= blend.first_row(len(members)) | intervals.first_row(coverage)
    return Ledger({name: np.array([value]) for name, value in row.items()})


def _sensitivity(tracker: Tracker, channels: int) -> Floats:
    """(members, channels): the root mean square move of each estimate when a channel settles one unit higher."""
    ledger, last = tracker.ledger, len(tracker.ledger) - 1
    probes = evenly(last, _PROBES) + 1
    sensitivity = np.zeros((len(tracker.members), channels))
    for place, member in enumerate(tracker.members):
        seen = tracker.views[member.view].channels
        shifts = np.eye(len(seen) + 1, len(seen), dtype=np.float32)  # the last row moves nothing
        windows = ledger[f"window {member.view}"][probes] + shifts[:, None, None, :]
        windows = windows.reshape(-1, *windows.shape[2:])
        times, states = np.full(len(windows), ledger["reported"][last]), np.full(len(windows), last)
        means = member.estimate(ledger, windows, times, states)[0].reshape(len(shifts), -1)
        sensitivity[place, list(seen)] = np.sqrt(((means[:-1] - means[-1]) ** 2).mean(axis=1))
    return sensitivity
