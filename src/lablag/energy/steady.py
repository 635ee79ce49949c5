"""The plant once it has settled at other set points: every tag, each duty, and how unsure their changes are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.energy.plant import PlantModel, Present
from lablag.engine.core import Engine
from lablag.flowsheet.description import Flowsheet

_BEND = 0.05  # of a constrained tag's change: it curves most near its limit, where the data is thin


@dataclass(frozen=True)
class Outcome:
    """At several settings."""

    values: Floats  # (rows, tags), in their own units
    errors: Floats  # (draws, rows, tags): how far each change from the present may be off
    disagreement: Floats  # (rows, tags): half of what the two models' changes of a duty differ by

    def deviation(self, weights: Floats) -> Floats:
        """(rows, sums): of the change in weighted sums of the tags. `weights` is (tags, sums)."""
        return np.sqrt(((self.errors @ weights) ** 2).mean(axis=0) + (self.disagreement @ weights) ** 2)


@dataclass(frozen=True)
class SteadyState:
    """A duty's change is the mean of two that err differently: LOCGNN's at the settled tags, and its own response."""

    sheet: Flowsheet
    plant: PlantModel
    engine: Engine
    present: Present

    @cached_property
    def tags(self) -> list[str]:
        return [*self.plant.drivers, *self.plant.dependents, *self.plant.constants]

    def weights(self, terms: dict[str, float]) -> Floats:
        return np.array([terms.get(tag, 0.0) for tag in self.tags])

    @cached_property
    def balances(self) -> Floats:
        """(tags, blocks): each mass balance, as a share of its block's present throughput."""
        terms = np.array([self.weights(one) for one in self.plant.balances.values()]).reshape(-1, len(self.tags))
        return (terms / (np.abs(terms * self._now).sum(axis=1, keepdims=True) / 2 + 1e-300)).T

    @cached_property
    def _now(self) -> Floats:
        return self._followed(self.present.drivers[None])[0]

    @cached_property
    def _network_now(self) -> Floats:
        return self._network(self._now[None])

    @cached_property
    def _reconciling(self) -> Callable[[Floats], Floats]:
        """Close the mass balances of a change, moving most those flows that the responses know least."""
        responses = self.plant.responses
        doubts = self._among_tags(responses.drift[3]) * self._slopes(self._now)
        spreading = np.linalg.pinv(self.balances.T * doubts, rtol=1e-6).T * doubts
        return lambda changes: changes - changes @ self.balances @ spreading

    @cached_property
    def doubts(self) -> Floats:
        """(tags,): the deviation of each one's present settled value."""
        # Advice sets the handles, so only the disturbances' doubt outlives it.
        outside = [at for at, name in enumerate(self.plant.drivers) if name not in self.sheet.handles]
        own = self._among_tags(self.present.doubts) * self._slopes(self._now)
        return np.hypot(own, np.linalg.norm(self._unsure[outside], axis=0))

    @cached_property
    def _unsure(self) -> Floats:
        """(drivers, tags): what the doubt in each driver's present value does to each tag."""
        return self._followed(self.present.drivers + np.diag(self.present.unsure)) - self._now

    def present_deviation(self, weights: Floats) -> float:
        """Of a weighted sum of the tags now, from not knowing the handles exactly."""
        handles = [at for at, name in enumerate(self.plant.drivers) if name in self.sheet.handles]
        return float(np.linalg.norm(self._unsure[handles] @ weights))

    def at(self, drivers: Floats) -> Outcome:
        """`drivers` is (rows, drivers), standardised."""
        values = self._now + self._reconciling(self._followed(drivers) - self._now)
        errors = self._among_tags(self.plant.responses.change_errors(drivers, self.present.drivers))
        errors, disagreement = self._reconciling(errors * self._slopes(values)), np.zeros(values.shape)
        constrained = self.weights(dict.fromkeys(self.sheet.constraints, _BEND))
        errors = errors + np.resize([-1, 1], (len(errors), 1, 1)) * constrained * (values - self._now)
        duties = [self.tags.index(name) for name in self.sheet.duties]
        disagreement[:, duties] = (self._network(values) - self._network_now - (values - self._now)[:, duties]) / 2
        return Outcome(values + disagreement, errors, disagreement)

    def _among_tags(self, dependents: Floats) -> Floats:
        ends = len(self.plant.drivers), len(self.plant.constants)
        return np.pad(dependents, [(0, 0)] * (dependents.ndim - 1) + [ends])

    def _slopes(self, values: Floats) -> Floats:
        """From inward to a tag's own units."""
        return np.where(self._among_tags(1.0 * self.plant.responses.logged), values, 1.0)

    def _followed(self, drivers: Floats) -> Floats:
        plant = self.plant
        dependents = plant.responses.inverse_transform(plant.responses.steady(drivers) + self.present.offsets)
        constants = np.tile(list((plant.constants | self.present.departed).values()), (len(drivers), 1))
        return np.hstack([drivers * plant.scale + plant.centre, dependents, constants])

    def _network(self, values: Floats) -> Floats:
        return self.engine.steady_estimates(values[:, [self.tags.index(tag.name) for tag in self.engine.tags]])
