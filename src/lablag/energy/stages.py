"""A move made in stages: how long each needs, and what the plant's response so far says of the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag.energy.plant import PlantModel, PresentState
from lablag.energy.steady import CURVATURE_ERROR, SteadyState
from lablag.flowsheet.description import Flowsheet

MOST_STAGES = 3
_CHECK_STEPS, _FEWEST_CHECK_STEPS = 24, 16  # settled steps asked for, and those needed, since faults may take some
_SETTLED = 0.1  # of a step response that may be still to come
_NEAR = 0.25  # of the move so far; readings this near to the present set points tell of them
_SURPRISE_STDS = 4.0


def _watched(plant: PlantModel, sheet: Flowsheet) -> list[str]:
    """List the dependent variables that a stage is checked on: the production and the constrained tags."""
    return [name for name in dict.fromkeys((sheet.product, *sheet.constraints)) if name in plant.dependents]


def _settling_bands(plant: PlantModel, sheet: Flowsheet) -> int:
    """Count the bands of lag within which the watched tags settle after a step in any manipulated variable."""
    watched = [plant.dependents.index(name) for name in _watched(plant, sheet)]
    steps = np.eye(len(plant.drivers))[[name in sheet.handles.keys() - plant.held for name in plant.drivers]]
    if not len(steps):
        return 1
    responses = plant.responses.step_responses(steps, np.zeros(len(plant.drivers)))[..., watched]
    to_come = np.abs(responses - responses[:, -1:]).max(axis=0)
    return max(int(np.flatnonzero((to_come > _SETTLED * to_come[0]).any(axis=1)).max(initial=0)) + 1, 1)


@dataclass(frozen=True)
class StagedMove:
    """A move of the set points that may be under way: the plant as it is, and as it would be without the move."""

    steady: SteadyState
    baseline: SteadyState  # at the set points from before the first stage, and the present disturbances
    earlier: Sequence[int] = ()  # the times of the stages advised so far
    predicted: SteadyState | None = None  # the present, as the model would have it with no reading since the move
    surprising: Flags | None = None  # (dependents,): further from that than model error and noise explain
    shift_stds: Floats | None = None  # (dependents,): the uncertainty of the change so far, on the model's scale
    is_settled: bool = True

    @classmethod
    def begin(cls, steady: SteadyState) -> Self:
        """Start a move from the present."""
        return cls(steady, steady)

    @classmethod
    def resume(cls, steady: SteadyState, origin: PresentState, earlier: Sequence[int]) -> Self:
        """Take up a move that began at `origin`, and correct the model by what the plant has done since.

        The change in each dependent variable's bias is shared out by Bayes' rule among the model's error over the move,
        the drift that would have come anyway, and the noise of the new readings.
        """
        plant, sheet, present, responses = steady.plant, steady.sheet, steady.present, steady.plant.responses
        manipulated = np.array([name in sheet.handles for name in plant.drivers])
        unmoved, recent = np.where(manipulated, origin.drivers, present.drivers), present.recent
        away = (recent.windows[:, -_settling_bands(plant, sheet) :] - present.drivers)[..., manipulated]
        near = _NEAR * max(float(np.linalg.norm(present.drivers - unmoved)), 1.0)
        settled = (recent.times > origin.time) & (np.linalg.norm(away, axis=2).max(axis=1) < near)
        seen, seen_stds = responses.offsets(recent.windows[settled], recent.dependents[settled], present.drivers)
        noise = np.where(np.isnan(recent.dependents[settled]).all(axis=0), np.inf, seen_stds**2)

        change = np.diff(responses.steady(np.array([unmoved, present.drivers])), axis=0)[0]
        curvature = CURVATURE_ERROR * change * [name in sheet.constraints for name in plant.dependents]
        of_move = (responses.change_errors(present.drivers[None], unmoved)[:, 0] ** 2).mean(axis=0) + curvature**2
        anyway = origin.offset_stds**2 + responses.drift_variances((present.time - origin.time) / plant.sampling.period)
        total, gap = of_move + anyway + noise, seen - origin.offsets
        surprising = gap**2 > _SURPRISE_STDS**2 * total
        gain = (of_move + anyway) / total

        def with_bias(share: Floats | float, **others: Any) -> SteadyState:
            return replace(steady, present=replace(present, offsets=origin.offsets + share * gap, **others))

        # After a surprise the model's error is not what it was thought to be, so the readings alone count.
        stds = np.where(surprising, seen_stds, np.sqrt((1 - gain) * (of_move + anyway)))
        return cls(
            with_bias(np.where(surprising, 1.0, gain), offset_stds=stds),
            with_bias(np.where(surprising, 0.0, anyway / total), drivers=unmoved),
            earlier,
            with_bias(0.0),
            surprising,
            np.where(surprising, np.sqrt(anyway + seen_stds**2), np.sqrt(of_move * (1 - of_move / total))),
            int((settled & (recent.times > earlier[-1])).sum()) >= _FEWEST_CHECK_STEPS,
        )

    @property
    def wait(self) -> int:
        """Give the time that a stage needs: for the plant to settle, and then for readings to check it by."""
        plant = self.steady.plant
        return (plant.lag_spec.edges[_settling_bands(plant, self.steady.sheet)] + _CHECK_STEPS) * plant.sampling.period

    @property
    def checks(self) -> dict[str, dict[str, Any]]:
        """Compare what each watched tag has done since the move began with what the model predicts of that move."""
        if self.predicted is None or self.surprising is None:
            return {}
        plant, states = self.steady.plant, {"before": self.baseline, "predicted": self.predicted, "found": self.steady}
        return {
            name: {when: float(state.now[state.tags.index(name)]) for when, state in states.items()}
            | {"as_predicted": not self.surprising[plant.dependents.index(name)]}
            for name in _watched(plant, self.steady.sheet)
        }

    def saved_so_far(self, weights: Floats) -> tuple[float, float]:
        """Give the fall in a weighted sum of the tags since the move began, and its standard deviation."""
        if self.shift_stds is None:
            return 0.0, 0.0
        steady = self.steady
        stds = [*steady.in_own_units(self.shift_stds) * weights, steady.present_deviation(weights)]
        return float((self.baseline.now - steady.now) @ weights), float(np.linalg.norm(stds))
