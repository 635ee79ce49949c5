"""Build an engine for a flowsheet's duties. Their readings are targets only, and never feedback."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lablag.arrays import Floats, Ints, Times, evenly, spread
from lablag.engine.checks import Checks, FaultCounts
from lablag.engine.core import Engine
from lablag.engine.fitting import blaming_model_settings
from lablag.engine.inbox import Inbox
from lablag.engine.inputs import Inputs
from lablag.engine.ledger import Ledger
from lablag.engine.members import Member
from lablag.engine.target import Target
from lablag.engine.tracker import Tracker
from lablag.engine.training import NO_HORIZON, new_ledger
from lablag.errors import InputError
from lablag.methods import METHODS
from lablag.models.predictors import Predictor, flat
from lablag.settings import Settings
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Pace
from lablag.timeline.windows import History, View

if TYPE_CHECKING:
    from lablag.models.locgnn.predictor import PlantPredictor

MOST_ROWS = 4096
_FEWEST_ROWS = 5
_PROBES = 64  # operating points, kept for explanations and sensitivities
_NEVER = 2**62
# A window has as many bands whatever it reaches back to, so that one compiled network serves all.
_LONGER_EDGES = ((0, 1, 2, 4, 8, 14, 26, 48), (0, 1, 2, 5, 12, 32, 80, 200), (0, 1, 3, 9, 30, 90, 280, 900))
_LONGER_MUST_REACH = 0.8  # of the mean square error


@dataclass
class UnaidedModel(Member):
    """A fixed model with no feedback, whose errors in the backtest set its interval."""

    predictor: Predictor
    variance: float

    def first_row(self) -> dict[str, Any]:
        return {}

    def absorb(self, ledger: Ledger, rows: slice) -> None:
        """It learns nothing after its fit."""

    def estimate(self, ledger: Ledger, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
        return self.predictor.predict(windows), np.full(len(times), self.variance)


@dataclass(frozen=True)
class DutyTraining:
    engine: Engine
    predictor: "PlantPredictor"
    windows: Floats  # that it was fitted to
    duties: Floats
    faults: FaultCounts
    diagnostics: dict[str, Any]

    def set_intervals(self, deviations: Floats) -> None:
        """`deviations` are those of each duty's error, or NaN if not yet known."""
        for tracker, deviation in zip(self.engine.trackers, deviations, strict=True):
            [member] = tracker.members
            assert isinstance(member, UnaidedModel)
            member.variance = np.nan_to_num(deviation / tracker.target.scale, nan=1.0) ** 2 + 1e-12


def train_duty_engine(steps: Readings, pace: Pace, settings: Settings, now: int) -> DutyTraining:
    """An engine whose clock stands at `now`. It needs no earlier fold, and its intervals are yet to be set."""
    from lablag.models.locgnn.predictor import DutyPredictor

    assert settings.flowsheet is not None
    steps, method = steps.between(None, now), METHODS[settings.method]
    inputs, values, checked = Inputs.learn(steps.only(settings.flowsheet.inputs), pace, settings, steps.times)
    history = History.of(pace, steps.times, values, checked.working)
    duties = believed_duties(steps, pace, settings)
    rows = np.flatnonzero(checked.working & ~np.isnan(duties).all(axis=1))
    # A stand-in for a failed tag is too rough to learn a balance from, if there are enough rows without one.
    sound = rows[~checked.faults[rows].any(axis=1)]
    rows = sound if len(sound) > len(rows) / 2 else rows
    rows = rows[evenly(len(rows), MOST_ROWS)]
    duties = duties[rows]
    for name, column in zip(settings.target, duties.T, strict=True):
        if (~np.isnan(column)).sum() < _FEWEST_ROWS:
            raise InputError(
                f"{steps.source}: the duty {name!r} has too few good readings before {format_time(now, steps.zone)} "
                "to learn from. Start the files when it is on record."
            )
    view = _view(history, rows, duties, method.edges)
    windows = history.windows(rows, view)
    own: dict[str, Any] = {"flowsheet": settings.flowsheet, "tags": [tag.name for tag in inputs.tags]}
    estimator: Any = method.build(settings.model | own, settings.seed)
    with blaming_model_settings(settings):
        plant = estimator.fit(windows, duties).predictor_

    probes = rows[evenly(len(rows), _PROBES)]
    probed = history.windows(probes, view)
    moved = np.array([plant.predict(probed + 0.5 * one) for one in np.eye(history.channels, dtype=np.float32)])
    gains, trackers = np.sqrt((((moved - plant.predict(probed)) / 0.5) ** 2).mean(axis=1)), []
    for place, (name, column) in enumerate(zip(settings.target, duties.T, strict=True)):
        column, limits = column[~np.isnan(column)], settings.limits.get(name, (-np.inf, np.inf))
        target = Target(
            name, float(np.median(column)), spread(column), limits, settings.coverage, 0, pace.period, 0, _NEVER
        )
        members: list[Member] = [
            UnaidedModel(settings.method, 0, DutyPredictor(plant, place, target.centre, target.scale), 1.0)
        ]
        ledger, inbox = new_ledger([view], members, target.coverage), Inbox.after(LabResults.none(), now)
        tracker = Tracker(
            target, [view], members, None, ledger, gains[None, :, place] / target.scale, NO_HORIZON, inbox
        )
        # The ledger holds operating points and no errors, so the interval's level stays where it starts.
        times = history.times[probes]
        start = tracker.enter(history, LabResults(times, times, np.full(len(times), target.centre)))
        ledger["trained"][start:], ledger["member estimates"][start:] = True, np.nan
        tracker.replay(start)
        trackers.append(tracker)
    return DutyTraining(
        Engine(inputs, history, trackers, now),
        plant,
        windows,
        duties,
        checked.counts(own["tags"]),
        estimator.diagnostics_,
    )


def believed_duties(steps: Readings, pace: Pace, settings: Settings) -> Floats:
    """(steps, duties), NaN where a duty's meter fails the input checks."""
    duties = steps.only(settings.target)
    if np.isnan(duties.values).all(axis=0).any():  # there are no limits to learn, and training will refuse it
        return duties.values
    faults = Checks.learn(duties, pace, settings).push(duties.times, duties.values).faults
    return np.where(faults > 0, np.nan, duties.values)


def _view(history: History, rows: Ints, duties: Floats, edges: tuple[int, ...]) -> View:
    """The shortest window, unless a longer one clearly helps a quick fit: readings may be far faster than the plant."""
    from sklearn.linear_model import RidgeCV

    whole = ~np.isnan(duties).any(axis=1)
    rows, duties, cut = rows[whole], duties[whole], int(0.75 * whole.sum())
    views = [View(one, tuple(range(history.channels))) for one in (edges, *_LONGER_EDGES)]
    best, lowest = views[0], np.inf
    for view in views:
        if cut < 4 * view.reach:
            break
        x = flat(history.windows(rows, view)).astype(float)
        ridge = RidgeCV(np.geomspace(1e-3, 1e3, 7), alpha_per_target=True).fit(x[:cut], duties[:cut])
        errors = duties[cut:] - ridge.predict(x[cut:]).reshape(len(x) - cut, -1)
        if (loss := np.exp(np.log(errors.var(axis=0) + 1e-300).mean())) >= _LONGER_MUST_REACH * lowest:
            break
        best, lowest = view, loss
    return best
