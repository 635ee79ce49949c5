"""Build an engine for a flowsheet's duties. Their readings are targets only, and never feedback."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lablag._utils.arrays import Floats, Ints, Times, evenly, robust_std
from lablag._utils.errors import InputError
from lablag.engine.core import Engine
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import FeedbackState
from lablag.engine.inbox import Inbox
from lablag.engine.members import Member
from lablag.engine.target import Target
from lablag.models.predictors import Predictor, flat
from lablag.models.registry import METHODS
from lablag.options.settings import Settings
from lablag.preprocessing.checks import FaultCounts, InputChecks
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.steps import Sampling
from lablag.timeline.windows import History, LagSpec
from lablag.training.drafts import NO_HORIZON, new_feedback
from lablag.training.members import blaming_model_settings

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
class OpenLoopModel(Member, type_id="open-loop-model"):
    """A fixed model with no feedback, whose errors in the backtest set its interval."""

    predictor: Predictor
    variance: float

    def first_row(self) -> dict[str, Any]:
        return {}

    def absorb(self, feedback: FeedbackState, rows: slice) -> None:
        """It learns nothing after its fit."""

    def estimate(self, feedback: FeedbackState, windows: Floats, times: Times, states: Ints) -> tuple[Floats, Floats]:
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
        for estimator, deviation in zip(self.engine.estimators, deviations, strict=True):
            [member] = estimator.members
            assert isinstance(member, OpenLoopModel)
            member.variance = np.nan_to_num(deviation / estimator.target.scale, nan=1.0) ** 2 + 1e-12


def train_duty_engine(steps: Readings, sampling: Sampling, settings: Settings, now: int) -> DutyTraining:
    """An engine whose clock stands at `now`. It needs no earlier fold, and its intervals are yet to be set."""
    from lablag.models.locgnn.predictor import DutyPredictor

    assert settings.flowsheet is not None
    steps, method = steps.between(None, now), METHODS[settings.method]
    inputs, values, checked = InputPipeline.learn(
        steps.only(settings.flowsheet.inputs), sampling, settings, steps.times
    )
    history = History.of(sampling, steps.times, values, checked.working)
    duties = believed_duties(steps, sampling, settings)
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
    lag_spec = _lag_spec(history, rows, duties, method.edges)
    windows = history.windows(rows, lag_spec)
    own: dict[str, Any] = {"flowsheet": settings.flowsheet, "tags": [tag.name for tag in inputs.tags]}
    model: Any = method.build(settings.model | own, settings.seed)
    with blaming_model_settings(settings):
        plant = model.fit(windows, duties).predictor_

    probes = rows[evenly(len(rows), _PROBES)]
    probed = history.windows(probes, lag_spec)
    moved = np.array([plant.predict(probed + 0.5 * one) for one in np.eye(history.channels, dtype=np.float32)])
    gains, estimators = np.sqrt((((moved - plant.predict(probed)) / 0.5) ** 2).mean(axis=1)), []
    for place, (name, column) in enumerate(zip(settings.target, duties.T, strict=True)):
        column, limits = column[~np.isnan(column)], settings.limits.get(name, (-np.inf, np.inf))
        target = Target(
            name, float(np.median(column)), robust_std(column), limits, settings.coverage, 0, sampling.period, 0, _NEVER
        )
        members: list[Member] = [
            OpenLoopModel(settings.method, 0, DutyPredictor(plant, place, target.centre, target.scale), 1.0)
        ]
        feedback, inbox = new_feedback([lag_spec], members, target.coverage), Inbox.after(LabResults.none(), now)
        estimator = TargetEstimator(
            target, [lag_spec], members, None, feedback, gains[None, :, place] / target.scale, NO_HORIZON, inbox
        )
        # The ledger holds operating points and no errors, so the interval's level stays where it starts.
        times = history.times[probes]
        start = estimator.enter(history, LabResults(times, times, np.full(len(times), target.centre)))
        feedback["trained"][start:], feedback["member estimates"][start:] = True, np.nan
        estimator.replay(start)
        estimators.append(estimator)
    return DutyTraining(
        Engine(inputs, history, estimators, now),
        plant,
        windows,
        duties,
        checked.counts(own["tags"]),
        model.diagnostics_,
    )


def believed_duties(steps: Readings, sampling: Sampling, settings: Settings) -> Floats:
    """(steps, duties), NaN where a duty's meter fails the input checks."""
    duties = steps.only(settings.target)
    if np.isnan(duties.values).all(axis=0).any():  # there are no limits to learn, and training will refuse it
        return duties.values
    faults = InputChecks.learn(duties, sampling, settings).push(duties.times, duties.values).faults
    return np.where(faults > 0, np.nan, duties.values)


def _lag_spec(history: History, rows: Ints, duties: Floats, edges: tuple[int, ...]) -> LagSpec:
    """The shortest window, unless a longer one clearly helps a quick fit: readings may be far faster than the plant."""
    from sklearn.linear_model import RidgeCV

    whole = ~np.isnan(duties).any(axis=1)
    rows, duties, cut = rows[whole], duties[whole], int(0.75 * whole.sum())
    lag_specs = [LagSpec(one, tuple(range(history.channels))) for one in (edges, *_LONGER_EDGES)]
    best, lowest = lag_specs[0], np.inf
    for lag_spec in lag_specs:
        if cut < 4 * lag_spec.reach:
            break
        x = flat(history.windows(rows, lag_spec)).astype(float)
        ridge = RidgeCV(np.geomspace(1e-3, 1e3, 7), alpha_per_target=True).fit(x[:cut], duties[:cut])
        errors = duties[cut:] - ridge.predict(x[cut:]).reshape(len(x) - cut, -1)
        if (loss := np.exp(np.log(errors.var(axis=0) + 1e-300).mean())) >= _LONGER_MUST_REACH * lowest:
            break
        best, lowest = lag_spec, loss
    return best
