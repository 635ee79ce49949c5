"""The plant's steady state at other set points: every tag and duty, and the uncertainty of their changes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.energy.plant import PlantModel, PresentState
from lablag.engine.core import Engine
from lablag.flowsheet.description import Flowsheet

CURVATURE_ERROR = 0.05  # of a constrained tag's change: it curves most near its limit, where the data is thin


@dataclass(frozen=True)
class SteadyPrediction:
    """The predicted steady value of every tag at each of several sets of set points, with its uncertainty."""

    values: Floats  # (rows, tags), in their own units
    errors: Floats  # (draws, rows, tags): draws of the error in each change from the present
    disagreement: Floats  # (rows, tags): half the difference between the two models' changes of a duty

    def deviation(self, weights: Floats) -> Floats:
        """Give the standard deviation (rows, sums) of the change in sums of tags, for `weights` (tags, sums)."""
        return np.sqrt(((self.errors @ weights) ** 2).mean(axis=0) + (self.disagreement @ weights) ** 2)


@dataclass(frozen=True)
class SteadyState:
    """A predictor of the plant's steady state at other set points, anchored to its present state.

    A duty's change is the mean of two estimates that err differently: LOCGNN's at the steady tags, and the response
    model's.
    """

    sheet: Flowsheet
    plant: PlantModel
    engine: Engine
    present: PresentState

    @cached_property
    def tags(self) -> list[str]:
        """List the tags in the order of every array here: drivers, dependent variables and constants."""
        return [*self.plant.drivers, *self.plant.dependents, *self.plant.constants]

    def weights(self, terms: dict[str, float]) -> Floats:
        """Convert weights by tag name into a vector over all tags."""
        return np.array([terms.get(tag, 0.0) for tag in self.tags])

    @cached_property
    def balances(self) -> Floats:
        """Give each mass balance as weights (tags, blocks), scaled to a share of its block's present throughput."""
        terms = np.array([self.weights(one) for one in self.plant.balances.values()]).reshape(-1, len(self.tags))
        return (terms / (np.abs(terms * self.now).sum(axis=1, keepdims=True) / 2 + 1e-300)).T

    @cached_property
    def now(self) -> Floats:
        """Predict every tag's steady value at the present drivers."""
        return self._steady_values(self.present.drivers[None])[0]

    @cached_property
    def _network_now(self) -> Floats:
        """Predict the duties at the present steady state, by LOCGNN."""
        return self._network_duties(self.now[None])

    @cached_property
    def _reconcile(self) -> Callable[[Floats], Floats]:
        """Build the data reconciliation that closes a change's mass balances, moving the least certain flows most."""
        stds = self.in_own_units(self.plant.responses.residual_model[3])
        adjustment = np.linalg.pinv(self.balances.T * stds, rtol=1e-6).T * stds
        return lambda changes: changes - changes @ self.balances @ adjustment

    @cached_property
    def present_stds(self) -> Floats:
        """Give the standard deviation of each tag's present steady value."""
        # Advice sets the manipulated variables, so only the disturbances' uncertainty remains after it.
        disturbances = [at for at, name in enumerate(self.plant.drivers) if name not in self.sheet.handles]
        own = self.in_own_units(self.present.offset_stds)
        return np.hypot(own, np.linalg.norm(self._driver_effects[disturbances], axis=0))

    @cached_property
    def _driver_effects(self) -> Floats:
        """Give the effect (drivers, tags) on each tag of an error of one standard deviation in each driver."""
        return self._steady_values(self.present.drivers + np.diag(self.present.driver_stds)) - self.now

    def present_deviation(self, weights: Floats) -> float:
        """Give the standard deviation of a weighted sum of tags, due to error in the present manipulated variables."""
        manipulated = [at for at, name in enumerate(self.plant.drivers) if name in self.sheet.handles]
        return float(np.linalg.norm(self._driver_effects[manipulated] @ weights))

    def at(self, drivers: Floats) -> SteadyPrediction:
        """Predict the steady state at each row of standardised (rows, drivers)."""
        values = self.now + self._reconcile(self._steady_values(drivers) - self.now)
        errors = self._pad_to_tags(self.plant.responses.change_errors(drivers, self.present.drivers))
        errors, disagreement = self._reconcile(errors * self._slopes(values)), np.zeros(values.shape)
        constrained = self.weights(dict.fromkeys(self.sheet.constraints, CURVATURE_ERROR))
        errors = errors + np.resize([-1, 1], (len(errors), 1, 1)) * constrained * (values - self.now)
        duties = [self.tags.index(name) for name in self.sheet.duties]
        network_changes = self._network_duties(values) - self._network_now
        disagreement[:, duties] = (network_changes - (values - self.now)[:, duties]) / 2
        return SteadyPrediction(values + disagreement, errors, disagreement)

    def transients(self, drivers: Floats) -> Floats:
        """Predict each dependent variable's change (rows, times, tags) on the way to each row of drivers."""
        responses = self.plant.responses
        paths = responses.step_responses(drivers, self.present.drivers, self._past)[:, 1:] + self.present.offsets
        settled = responses.steady(self.present.drivers[None]) + self.present.offsets
        return self._pad_to_tags(responses.inverse_transform(paths) - responses.inverse_transform(settled))

    @cached_property
    def _past(self) -> Floats | float:
        """Give the latest window, less the present drivers, as it ages by each band of lag: moves still under way."""
        if not len(windows := self.present.recent.windows):
            return 0.0
        edges = np.array(self.plant.lag_spec.edges)
        ends = edges[:0:-1, None], edges[-2::-1, None]  # of each band, the oldest first
        aged = [end.T + edges[:, None, None] for end in ends]
        overlaps = (np.minimum(ends[0], aged[0]) - np.maximum(ends[1], aged[1])).clip(0)
        return overlaps / (ends[0] - ends[1]) @ (windows[-1] - self.present.drivers)

    def in_own_units(self, stds: Floats) -> Floats:
        """Convert the dependent variables' standard deviations from the model's scale to an array over all tags."""
        return self._pad_to_tags(stds) * self._slopes(self.now)

    def _pad_to_tags(self, dependents: Floats) -> Floats:
        """Widen an array over the dependent variables to all tags, with zeros for drivers and constants."""
        ends = len(self.plant.drivers), len(self.plant.constants)
        return np.pad(dependents, [(0, 0)] * (dependents.ndim - 1) + [ends])

    def _slopes(self, values: Floats) -> Floats:
        """Give the derivative of each tag, in its own unit, with respect to its value on the response model's scale."""
        return np.where(self._pad_to_tags(1.0 * self.plant.responses.logged), values, 1.0)

    def _steady_values(self, drivers: Floats) -> Floats:
        """Predict every tag's steady value in its own unit by the response model, before reconciliation."""
        plant = self.plant
        dependents = plant.responses.inverse_transform(plant.responses.steady(drivers) + self.present.offsets)
        constants = np.tile(list((plant.constants | self.present.moved_constants).values()), (len(drivers), 1))
        return np.hstack([drivers * plant.scale + plant.centre, dependents, constants])

    def _network_duties(self, values: Floats) -> Floats:
        """Predict the duties by LOCGNN, with the tags held steady at each row of `values`."""
        return self.engine.steady_estimates(values[:, [self.tags.index(tag.name) for tag in self.engine.tags]])
