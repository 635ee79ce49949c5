"""Train an engine for a flowsheet's duties. Their meters' readings are targets only, and never feedback."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lablag._utils.arrays import Flags, Floats, Ints, evenly, robust_std
from lablag._utils.errors import InputError
from lablag.engine.core import Engine
from lablag.engine.estimates import Estimates
from lablag.engine.estimator import TargetEstimator
from lablag.engine.feedback import FeedbackState
from lablag.engine.inbox import Inbox
from lablag.engine.members import OpenLoopModel
from lablag.engine.target import Target, normal_multiple
from lablag.engine.trust.familiarity import process_states
from lablag.models.predictors import flat
from lablag.models.registry import METHODS
from lablag.preprocessing.checks import InputChecks
from lablag.preprocessing.inputs import InputPipeline
from lablag.timeline.clock import format_time
from lablag.timeline.readings import Readings
from lablag.timeline.results import LabResults
from lablag.timeline.splits import forward_cuts
from lablag.timeline.windows import History, LagSpec
from lablag.training.engine_strategy import EngineStrategy, TrainedEngine
from lablag.training.members import blaming_model_settings

if TYPE_CHECKING:
    from lablag.models.locgnn.predictor import PlantPredictor

MOST_ROWS = 4096
_FEWEST_ROWS = 5
_ROWS_AT_ONCE = 20_000
_OPERATING_POINTS = 64  # kept for explanations and sensitivities
_NEVER = np.iinfo(np.int64).max
# A window has as many bands whatever it reaches back to, so that one compiled network serves all.
_LONGER_EDGES = ((0, 1, 2, 4, 8, 14, 26, 48), (0, 1, 2, 5, 12, 32, 80, 200), (0, 1, 3, 9, 30, 90, 280, 900))
_LONGER_MUST_REACH = 0.8  # of the mean square error


@dataclass
class DutyStrategy(EngineStrategy):
    """Trains one network for all of a plant's duties. Its baseline is ridge regression on the same windows."""

    baseline, has_feedback = "ridge", False

    def __post_init__(self) -> None:
        self._errors: list[Floats] = []  # for each fold so far, (duties, steps)
        self._deviations = np.full(len(self.results), np.nan)

    def cuts(self, until: int) -> list[int]:
        return forward_cuts([one.sampled for one in self.results.values()], self.settings.folds)

    def train(self, until: int, *, final: bool) -> TrainedEngine:
        settings, steps, method = self.settings, self.steps.between(None, until), METHODS[self.settings.method]
        assert settings.flowsheet is not None
        inputs, history, faults = InputPipeline.learn(
            steps.only(settings.flowsheet.inputs), self.sampling, settings, steps.times, stepped=True
        )
        rows, duties = self._training_rows(steps, history, faults)
        lag_spec = _choose_lag_spec(history, rows, duties, method.edges)
        windows = history.windows(rows, lag_spec)
        own: dict[str, Any] = {"flowsheet": settings.flowsheet, "tags": [tag.name for tag in inputs.tags]}
        model: Any = method.build(settings.model | own, settings.seed)
        with blaming_model_settings(settings):
            plant = model.fit(windows, duties).predictor_

        points = windows[evenly(len(windows), _OPERATING_POINTS)]
        moved = np.array([plant.predict(points + 0.5 * one) for one in np.eye(history.channels, dtype=np.float32)])
        gains = np.sqrt((((moved - plant.predict(points)) / 0.5) ** 2).mean(axis=1))
        familiar = np.quantile(process_states(history, rows), [0, 1], axis=0)
        estimators = [
            self._estimator(plant, place, lag_spec, column[~np.isnan(column)], gains[None, :, place], familiar)
            for place, column in enumerate(duties.T)
        ]
        diagnostics = [
            {settings.method: {"weight": 1.0, "shares": shares} | ({} if place else model.diagnostics_)}
            for place, shares in enumerate(_direct_shares(plant, points, windows[:, -1].std(axis=0)) if final else [])
        ]
        engine = Engine(inputs, history, estimators, until)
        return TrainedEngine(engine, inputs.count_faults(faults), diagnostics, points, (windows, duties))

    def _training_rows(self, steps: Readings, history: History, faults: Ints) -> tuple[Ints, Floats]:
        """Choose the steps to train on, and give the duties at them."""
        duties = self._believed_duties(steps)
        rows = np.flatnonzero(history.steps.working & ~np.isnan(duties).all(axis=1))
        # A stand-in for a failed tag is too rough to learn a balance from, if there are enough rows without one.
        sound = rows[~faults[rows].any(axis=1)]
        rows = sound if len(sound) > len(rows) / 2 else rows
        rows = rows[evenly(len(rows), MOST_ROWS)]
        for name, column in zip(self.results, duties[rows].T, strict=True):
            if (~np.isnan(column)).sum() < _FEWEST_ROWS:
                raise InputError(
                    f"{steps.source}: the duty {name!r} has too few good readings before "
                    f"{format_time(steps.times[-1], steps.zone)} to learn from. Start the files when it is on record."
                )
        return rows, duties[rows]

    def _believed_duties(self, steps: Readings) -> Floats:
        """Give the duties (steps, duties), with NaN where a meter fails the input checks."""
        duties = steps.only(self.settings.target)
        if np.isnan(duties.values).all(axis=0).any():  # there are no limits to learn, and training will refuse it
            return duties.values
        checks = InputChecks.learn(duties, self.sampling, self.settings, stepped=True)
        return np.where(checks.push(duties.times, duties.values).faults > 0, np.nan, duties.values)

    def _estimator(
        self, plant: "PlantPredictor", place: int, lag_spec: LagSpec, measured: Floats, gains: Floats, familiar: Floats
    ) -> TargetEstimator:
        """Make one duty's estimator. It never gets a result, so its feedback stays in its first state."""
        from lablag.models.locgnn.predictor import DutyPredictor

        settings, name = self.settings, self.settings.target[place]
        centre, scale, limits = float(np.median(measured)), robust_std(measured), (-np.inf, np.inf)
        limits = settings.limits.get(name, limits)
        target = Target(name, centre, scale, limits, settings.coverage, 0, self.sampling.period, 0, _NEVER)
        member = OpenLoopModel(settings.method, 0, 0, DutyPredictor(plant, place, centre, scale), 1.0)
        feedback = FeedbackState.start(
            [lag_spec], [member.first_state()], normal_multiple(target.coverage), gains.shape[1]
        )
        feedback.familiar_low[0], feedback.familiar_high[0] = familiar
        return TargetEstimator(target, [lag_spec], [member], feedback, Inbox.after(LabResults.none(), 0), gains / scale)

    def calibrate(self, model: TrainedEngine) -> TrainedEngine:
        """Set each duty's variance from its errors in the last two folds."""
        for estimator, deviation in zip(model.engine.estimators, self._deviations, strict=True):
            [member] = estimator.members
            assert isinstance(member, OpenLoopModel)
            member.variance = np.nan_to_num(deviation / estimator.target.scale, nan=1.0) ** 2 + 1e-12
        return model

    def _record(self, trained: TrainedEngine, runs: list[Estimates], ahead: Readings, *, scored: bool) -> list[Floats]:
        coverage = self.settings.coverage
        self._errors.append(np.abs(ahead.only(self.settings.target).values.T - [run.estimate for run in runs]))
        # The deviation is the one whose normal interval would have held the wanted share of these errors.
        for place, sizes in enumerate(np.hstack(self._errors[-2:])):
            if not np.isnan(sizes).all():
                self._deviations[place] = np.nanquantile(sizes, coverage) / normal_multiple(coverage)
        return list(_ridge_estimates(trained, len(ahead))) if scored and self.with_baseline else []

    def scorable(self, until: int, engine: Engine | None = None) -> list[tuple[LabResults, Flags]]:
        found = []
        for metered, believed in zip(self.results.values(), self._believed_duties(self.steps).T, strict=True):
            usable = metered[engine.covers(metered.sampled)] if engine else metered
            found.append((usable, np.isnan(believed[np.searchsorted(self.steps.times, usable.sampled)])))
        return found


def _choose_lag_spec(history: History, rows: Ints, duties: Floats, edges: tuple[int, ...]) -> LagSpec:
    """Take the shortest window, unless a longer one clearly helps a quick fit, as when readings are very frequent."""
    from sklearn.linear_model import RidgeCV

    whole = ~np.isnan(duties).any(axis=1)
    rows, duties, cut = rows[whole], duties[whole], int(0.75 * whole.sum())
    candidates = [LagSpec(one, tuple(range(history.channels))) for one in (edges, *_LONGER_EDGES)]
    best, lowest = candidates[0], np.inf
    for lag_spec in candidates:
        if cut < 4 * lag_spec.reach:
            break
        x = flat(history.windows(rows, lag_spec)).astype(float)
        ridge = RidgeCV(np.geomspace(1e-3, 1e3, 7), alpha_per_target=True).fit(x[:cut], duties[:cut])
        errors = duties[cut:] - ridge.predict(x[cut:]).reshape(len(x) - cut, -1)
        if (loss := np.exp(np.log(errors.var(axis=0) + 1e-300).mean())) >= _LONGER_MUST_REACH * lowest:
            break
        best, lowest = lag_spec, loss
    return best


def _ridge_estimates(trained: TrainedEngine, count: int) -> Floats:
    """Fit ridge regression to the network's examples, and estimate (duties, steps) the last `count` steps with it."""
    from lablag.models import Ridge

    assert trained.examples is not None
    history, lag_spec = trained.engine.history, trained.engine.estimators[0].lag_specs[0]
    ridges = [Ridge().fit(trained.examples[0], column).predictor_ for column in trained.examples[1].T]
    parts = np.array_split(np.arange(len(history) - count, len(history)), count // _ROWS_AT_ONCE + 1)
    windows = (history.windows(part, lag_spec) for part in parts)
    return np.hstack([[ridge.predict(part) for ridge in ridges] for part in windows])


def _direct_shares(plant: "PlantPredictor", windows: Floats, deviations: Floats) -> list[dict[str, Any]]:
    """Give, for each duty, the share of each tag and linked duty in what moves it directly."""
    wiring, effects = plant.wiring, plant.direct_effects(windows)
    # The network's scale for a tag is over all bands, whose means vary less than the readings' own `deviations`.
    effects[:, : len(deviations)] *= deviations / plant.scale
    names, shares = [*wiring.tags, *wiring.duties], {}
    for block in wiring.blocks:
        own = sorted({place % len(wiring.tags) for place in block.inputs})
        own += [len(wiring.tags) + duty for duty in block.upstream]
        for duty in block.duties:
            shares[duty] = {
                names[place]: float(effects[duty, place] / (effects[duty, own].sum() or 1)) for place in own
            }
    return [shares[duty] for duty in range(len(wiring.duties))]
