"""The LOCGNN paper's Eq. 38, with what it leaves out: qualities, balances, step sizes, support and model error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.energy.meters import MeterCheck
from lablag.energy.steady import SteadyState

PRODUCTION_TOLERANCE = 0.005
_MARGIN = 3.3  # deviations between a constrained tag and its limit
_PRODUCTION_MARGIN = 4.2  # more, since each error that makes less product looks like a saving
_CAUTION = 1.0  # deviations taken off a saving, so that the search does not chase model error
_LEAN = 0.7  # deviations added to production, since the search favours errors that make less of it
_EXACT = 1e-4  # of production or of a block's throughput
_NUDGE = 0.01  # of a handle's deviation; single precision in the network needs no less
_TOLERANCE = 2e-3  # of a rule's slack
_BEYOND = 0.1  # of a handle's recorded range, on each side; the joint support is the closer guard
_STARTS = 4


@dataclass(frozen=True)
class Search:
    """Settings are rows of the free handles, standardised. A rule holds where its slack is not negative."""

    steady: SteadyState
    objective: Floats  # (tags,)

    @cached_property
    def free(self) -> list[int]:
        plant = self.steady.plant
        return [at for at, name in enumerate(plant.drivers) if name in self.steady.sheet.handles.keys() - plant.held]

    @cached_property
    def start(self) -> Floats:
        return self.steady.present.drivers[self.free]

    @cached_property
    def ends(self) -> dict[str, Floats]:
        """(2, free): each kind of bound on the handles. None of them excludes the present value but a user's limit."""
        plant, free = self.steady.plant, self.free
        handles = [self.steady.sheet.handles[plant.drivers[at]] for at in free]
        centre, scale, steps = plant.centre[free], plant.scale[free], np.array([one.step for one in handles])
        limits = (np.array([one.limits for one in handles]).reshape(-1, 2).T - centre) / scale
        seen = (np.array([plant.limits.low[free], plant.limits.high[free]]) - centre) / scale
        seen += _BEYOND * np.array([[-1], [1]]) * (seen[1] - seen[0])
        return {
            "limit": limits,
            "step": self.start + np.array([[-1], [1]]) * steps / scale,
            "range of the data": np.array([np.minimum(seen[0], self.start), np.maximum(seen[1], self.start)]),
        }

    @cached_property
    def bounds(self) -> Floats:
        """(2, free). The lower is above the upper where no step can reach a handle's limits."""
        ends = np.array(list(self.ends.values()))
        return np.array([ends[:, 0].max(axis=0), ends[:, 1].min(axis=0)])

    def drivers(self, settings: Floats) -> Floats:
        drivers = np.tile(self.steady.present.drivers, (len(settings), 1))
        drivers[:, self.free] = settings
        return drivers

    @cached_property
    def now(self) -> Floats:
        return self.steady.at(self.drivers(self.start[None])).values[0]

    @cached_property
    def meters(self) -> dict[str, MeterCheck]:
        """Of the constrained tags."""
        steady = self.steady
        return {
            name: MeterCheck.of(steady.plant, steady.present, name, float(self.now[steady.tags.index(name)]))
            for name in steady.sheet.constraints
        }

    def judge(self, settings: Floats) -> tuple[Floats, dict[tuple[str, str], Floats]]:
        """The cautious change in the objective, in percent; and each rule's slack, by its subject and kind."""
        steady, drivers = self.steady, self.drivers(settings)
        outcome, sheet, plant = steady.at(drivers), steady.sheet, steady.plant
        changes, deviations = outcome.values - self.now, outcome.deviation(np.eye(len(steady.tags)))
        unit = abs(float(self.now @ self.objective)) / 100 or 1.0
        # Rounded off at the present, where a deviation has a corner.
        caution = _CAUTION * np.hypot(outcome.deviation(self.objective[:, None])[:, 0] / unit, 1e-3)

        product = steady.tags.index(sheet.product)
        gained, unsure = (series[:, product] / self.now[product] for series in (changes, deviations))
        gained = gained - _LEAN * np.sqrt(unsure**2 + _EXACT**2) + _LEAN * _EXACT
        slacks = {
            (sheet.product, "production"): 100 * gained,
            (sheet.product, "excess production"): 100 * (_EXACT - gained),
            (sheet.product, "certainty of production"): 1 - (_PRODUCTION_MARGIN * unsure / PRODUCTION_TOLERANCE) ** 2,
        }
        for block, imbalance in zip(plant.balances, (changes @ steady.balances).T, strict=True):
            slacks[block, "mass balance"] = 100 * (_EXACT - imbalance)
            slacks[block, "mass balance, outward"] = 100 * (_EXACT + imbalance)
        for name, constraint in sheet.constraints.items():
            at = steady.tags.index(name)
            size = (np.append(plant.limits.high - plant.limits.low, np.ones(len(plant.constants))))[at] / 5
            for kind, sign, limit in zip(("lower limit", "upper limit"), (-1, 1), constraint.limits, strict=True):
                if np.isfinite(limit):
                    meter = self.meters[name]
                    room = meter.room(sign, limit)
                    change, deviation, doubt = meter.cautious(
                        sign, changes[:, at], deviations[:, at], steady.doubts[at]
                    )
                    # A tag that is inside its limit, but not surely so, may stay there and must get no nearer.
                    doubt = min(doubt, room / _MARGIN) if room >= 0 else doubt
                    margin = _MARGIN * np.hypot(deviation, doubt)
                    slacks[name, kind] = (room - sign * change - margin) / size
        depth = plant.support.depth(np.vstack([drivers, steady.present.drivers]))
        slacks["", "edge of the data"] = depth[:-1] - min(depth[-1], 0)
        return changes @ self.objective / unit + caution, slacks

    def best(self) -> tuple[Floats, list[tuple[str, str]]]:
        """The best settings found, and the rules that they break: none, unless no settings can keep them all."""
        low, high = self.bounds
        if (low > high).any():
            names = np.array(self.steady.plant.drivers)[self.free][low > high]
            return self.start, [(str(name), "limit") for name in names]
        random = np.random.default_rng(0)
        starts = [self.start.clip(low, high), *random.uniform(low, high, (_STARTS - 1, len(low)))]
        found = np.array([starts[0], *(self._descend(start) for start in starts if len(start))])
        scores, slacks = self.judge(found)
        if (kept := np.min(list(slacks.values()), axis=0) > -_TOLERANCE).any():
            return found[np.where(kept, scores, np.inf).argmin()], []
        nearest = self._descend(starts[0], relenting=True) if len(low) else starts[0]
        return nearest, [rule for rule, slack in self.judge(nearest[None])[1].items() if slack[0] <= -_TOLERANCE]

    def binding(self, settings: Floats) -> list[tuple[str, str]]:
        """Those that stop the saving from being larger, besides the production and the balances, which always do."""
        names = [self.steady.plant.drivers[at] for at in self.free]
        rules = [
            (name, kind)
            for kind, ends in self.ends.items()
            for name, distance in zip(names, np.abs(ends - settings).min(axis=0), strict=True)
            if distance < _NUDGE
        ]
        slacks = self.judge(settings[None])[1]
        return rules + [rule for rule in slacks if slacks[rule][0] < 5 * _TOLERANCE and not _always_binds(rule)]

    def _descend(self, start: Floats, *, relenting: bool = False) -> Floats:
        """`relenting` minimises how far the tags' limits are broken instead, so as to name those at fault."""
        from scipy.optimize import minimize

        count, tried = len(start), {}

        def evaluated(settings: Floats) -> tuple[Floats, Floats]:
            """The objective and the slacks, and their slopes, from one batch."""
            if (key := settings.tobytes()) not in tried:
                nudges = _NUDGE * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
                score, slacks = self.judge(settings + nudges)
                if relenting:
                    limits = [slacks.pop(rule) for rule in list(slacks) if rule[1].endswith(" limit")]
                    score = sum((np.minimum(slack, 0) ** 2 for slack in limits), 0 * score)
                table = np.array([score, *slacks.values()])
                tried[key] = table[:, 0], (table[:, 1 : count + 1] - table[:, count + 1 :]) / (2 * _NUDGE)
            return tried[key]

        rules = {"type": "ineq", "fun": lambda at: evaluated(at)[0][1:], "jac": lambda at: evaluated(at)[1][1:]}
        found = minimize(
            lambda at: evaluated(at)[0][0],
            start,
            jac=lambda at: evaluated(at)[1][0],
            method="SLSQP",
            bounds=self.bounds.T,
            constraints=rules,
            options={"maxiter": 40, "ftol": 1e-4},
        )
        return np.nan_to_num(found.x).clip(*self.bounds)


def _always_binds(rule: tuple[str, str]) -> bool:
    return rule[1] in ("production", "excess production") or rule[1].startswith("mass balance")
