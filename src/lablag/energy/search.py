"""The LOCGNN paper's Eq. 38, with what it leaves out: qualities, balances, step sizes, support and model error."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lablag._utils.arrays import Floats
from lablag.energy.meters import MeterCheck
from lablag.energy.steady import SteadyState

PRODUCTION_TOLERANCE = 0.005
# Standard deviations between a constrained tag and its limit. A first stage rests on the model alone, and the search
# favours the moves whose effect it underrates. A later one starts from what the plant did, and is short.
_FIRST_MARGIN, _LATER_MARGIN = 6.0, 5.0
_TRANSIENT_MARGIN = 4.0  # and between the limit and the tag's furthest swing on the way
_PRODUCTION_MARGIN = 4.2  # more, since each error that makes less product looks like a saving
_CAUTION = 1.0  # standard deviations taken off a saving, so that the search does not chase model error
_PRODUCTION_BIAS = 0.7  # standard deviations added to production, since the search favours errors that make less of it
_EQUALITY_TOLERANCE = 1e-4  # of production or of a block's throughput
_DIFFERENCE_STEP = 0.01  # of a variable's standard deviation; single precision in the network needs no less
_SLACK_TOLERANCE = 2e-3  # of a constraint's slack
_EXTRAPOLATION = 0.1  # of a variable's recorded range, on each side; the joint support is the closer guard
_STARTS = 4

type ConstraintKey = tuple[str, str]
"""The tag or block that a constraint is on, and its kind, such as "upper limit"."""


@dataclass(frozen=True)
class SetPointSearch:
    """A constrained search for the set points that minimise a weighted sum of the plant's steady tags.

    Set points are rows of the free manipulated variables, standardised. A constraint holds where its slack is not
    negative.
    """

    steady: SteadyState
    objective: Floats  # (tags,)
    baseline: SteadyState  # before the move's first stage: steps count from it, and its production is kept
    is_heading: bool = False  # leave out the margins for the error of the move, which later stages will measure

    @property
    def is_first(self) -> bool:
        """Tell whether this is the first stage of a move."""
        return self.baseline is self.steady

    @cached_property
    def free(self) -> list[int]:
        """List the indices, among the drivers, of the manipulated variables that advice may move."""
        plant = self.steady.plant
        return [at for at, name in enumerate(plant.drivers) if name in self.steady.sheet.handles.keys() - plant.held]

    @cached_property
    def start(self) -> Floats:
        """Give the present set points."""
        return self.steady.present.drivers[self.free]

    @cached_property
    def bounds_by_kind(self) -> dict[str, Floats]:
        """Give each kind of bound on the set points, as (2, free). Only a user's limit can exclude the present."""
        plant, free = self.steady.plant, self.free
        variables = [self.steady.sheet.handles[plant.drivers[at]] for at in free]
        centre, scale, steps = plant.centre[free], plant.scale[free], np.array([one.step for one in variables])
        limits = (np.array([one.limits for one in variables]).reshape(-1, 2).T - centre) / scale
        seen = (np.array([plant.limits.low[free], plant.limits.high[free]]) - centre) / scale
        seen += _EXTRAPOLATION * np.array([[-1], [1]]) * (seen[1] - seen[0])
        reach = self.baseline.present.drivers[free] + np.array([[-1], [1]]) * steps / scale
        return {"limit": limits} | {
            kind: np.array([np.minimum(low, self.start), np.maximum(high, self.start)])
            for kind, (low, high) in (("step", reach), ("range of the data", seen))
        }

    @cached_property
    def bounds(self) -> Floats:
        """Give the tightest bounds (2, free). The lower is above the upper where no step can reach the limits."""
        ends = np.array(list(self.bounds_by_kind.values()))
        return np.array([ends[:, 0].max(axis=0), ends[:, 1].min(axis=0)])

    def drivers(self, set_points: Floats) -> Floats:
        """Complete each row of set points with the present values of the other drivers."""
        drivers = np.tile(self.steady.present.drivers, (len(set_points), 1))
        drivers[:, self.free] = set_points
        return drivers

    @cached_property
    def now(self) -> Floats:
        """Predict every tag's steady value at the present set points."""
        return self.steady.at(self.drivers(self.start[None])).values[0]

    @cached_property
    def turnover(self) -> float:
        """Give the size of the objective: the sum of its terms, whatever their signs."""
        return float(np.abs(self.now * self.objective).sum())

    @cached_property
    def meters(self) -> dict[str, MeterCheck]:
        """Compare each constrained tag's meter with the model."""
        steady = self.steady
        return {
            name: MeterCheck.of(steady.plant, steady.present, name, float(self.now[steady.tags.index(name)]))
            for name in steady.sheet.constraints
        }

    def evaluate(self, set_points: Floats) -> tuple[Floats, dict[ConstraintKey, Floats]]:
        """Give each row's change in the objective, in percent and penalised for uncertainty, and its slacks."""
        steady, drivers = self.steady, self.drivers(set_points)
        outcome, sheet, plant = steady.at(drivers), steady.sheet, steady.plant
        changes, deviations = outcome.values - self.now, outcome.deviation(np.eye(len(steady.tags)))
        deviations *= not self.is_heading
        unit = self.turnover / 100 or 1.0
        # Rounded off at the present, where a deviation has a corner.
        caution = _CAUTION * np.hypot(outcome.deviation(self.objective[:, None])[:, 0] / unit, 1e-3)

        product = steady.tags.index(sheet.product)
        wanted = self.baseline.now[product]
        gained, product_std = outcome.values[:, product] / wanted - 1, deviations[:, product] / wanted
        smooth_std = np.sqrt(product_std**2 + _EQUALITY_TOLERANCE**2)
        gained = gained - _PRODUCTION_BIAS * smooth_std + _PRODUCTION_BIAS * _EQUALITY_TOLERANCE
        slacks = {
            (sheet.product, "production"): 100 * gained,
            (sheet.product, "excess production"): 100 * (_EQUALITY_TOLERANCE - gained),
            (sheet.product, "certainty of production"): 1
            - (_PRODUCTION_MARGIN * product_std / PRODUCTION_TOLERANCE) ** 2,
        }
        for block, imbalance in zip(plant.balances, (changes @ steady.balances).T, strict=True):
            slacks[block, "mass balance"] = 100 * (_EQUALITY_TOLERANCE - imbalance)
            slacks[block, "mass balance, outward"] = 100 * (_EQUALITY_TOLERANCE + imbalance)
        multiple = _FIRST_MARGIN if self.is_first and not self.is_heading else _LATER_MARGIN
        with_present = np.vstack([drivers, steady.present.drivers])
        transients = steady.transients(with_present)
        for name, constraint in sheet.constraints.items():
            at, meter = steady.tags.index(name), self.meters[name]
            size = (np.append(plant.limits.high - plant.limits.low, np.ones(len(plant.constants))))[at] / 5
            for kind, sign, limit in zip(("lower limit", "upper limit"), (-1, 1), constraint.limits, strict=True):
                if np.isfinite(limit):
                    doubts = np.array([steady.present_stds[at], steady.present_deviation(steady.weights({name: 1.0}))])
                    slack = _limit_slack(meter, sign, limit, changes[:, at], deviations[:, at], doubts, multiple)
                    slacks[name, kind] = slack / size
                    if not self.is_heading and meter.headroom(sign, limit) >= 0:
                        slack = _transient_slack(meter, sign, limit, transients[..., at], deviations[:, at], doubts[0])
                        slacks[name, "overshoot" if sign > 0 else "undershoot"] = slack / size
        margin = plant.support.margin(with_present)
        slacks["", "edge of the data"] = margin[:-1] - min(margin[-1], 0)
        return changes @ self.objective / unit + caution, slacks

    def best(self) -> tuple[Floats, list[ConstraintKey]]:
        """Find the best set points, and list the constraints that they break: none, unless no set points keep all."""
        low, high = self.bounds
        if (low > high).any():
            names = np.array(self.steady.plant.drivers)[self.free][low > high]
            return self.start, [(str(name), "limit") for name in names]
        random = np.random.default_rng(0)
        others = _STARTS - 1 if self.is_first else 0  # a later stage goes on the way that was chosen
        starts = [self.start.clip(low, high), *random.uniform(low, high, (others, len(low)))]
        found = np.array([starts[0], *(self._minimise(start) for start in starts if len(start))])
        scores, slacks = self.evaluate(found)
        if (kept := np.min(list(slacks.values()), axis=0) > -_SLACK_TOLERANCE).any():
            return found[np.where(kept, scores, np.inf).argmin()], []
        nearest = self._minimise(starts[0], elastic=True) if len(low) else starts[0]
        return nearest, [key for key, slack in self.evaluate(nearest[None])[1].items() if slack[0] <= -_SLACK_TOLERANCE]

    def heading(self, set_points: Floats) -> Floats:
        """Find where later stages will lead from this one's `set_points`, if the plant does as the model predicts."""
        onward = replace(self, is_heading=True)
        found = onward._minimise(set_points)
        slacks = onward.evaluate(found[None])[1]
        return found if np.min(list(slacks.values())) > -_SLACK_TOLERANCE else set_points

    def binding(self, set_points: Floats) -> list[ConstraintKey]:
        """List the active constraints that limit the saving, other than production and balances, which always do."""
        names = [self.steady.plant.drivers[at] for at in self.free]
        on_bounds = [
            (name, kind)
            for kind, ends in self.bounds_by_kind.items()
            for name, distance in zip(names, np.abs(ends - set_points).min(axis=0), strict=True)
            if distance < _DIFFERENCE_STEP
        ]
        slacks = self.evaluate(set_points[None])[1]
        return on_bounds + [key for key in slacks if slacks[key][0] < 5 * _SLACK_TOLERANCE and not _always_binds(key)]

    def _minimise(self, start: Floats, *, elastic: bool = False) -> Floats:
        """Minimise the objective by SLSQP from `start`.

        With `elastic`, minimise the violation of the tags' limits instead, so as to name those that cannot be kept.
        """
        from scipy.optimize import minimize

        count, tried = len(start), {}

        def evaluated(set_points: Floats) -> tuple[Floats, Floats]:
            """Give the objective and the slacks, and their gradients by central differences, from one batch."""
            if (point := set_points.tobytes()) not in tried:
                offsets = _DIFFERENCE_STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
                score, slacks = self.evaluate(set_points + offsets)
                if elastic:
                    limits = [slacks.pop(key) for key in list(slacks) if key[1].endswith(" limit")]
                    score = sum((np.minimum(slack, 0) ** 2 for slack in limits), 0 * score)
                table = np.array([score, *slacks.values()])
                tried[point] = table[:, 0], (table[:, 1 : count + 1] - table[:, count + 1 :]) / (2 * _DIFFERENCE_STEP)
            return tried[point]

        inequalities = {"type": "ineq", "fun": lambda at: evaluated(at)[0][1:], "jac": lambda at: evaluated(at)[1][1:]}
        found = minimize(
            lambda at: evaluated(at)[0][0],
            start,
            jac=lambda at: evaluated(at)[1][0],
            method="SLSQP",
            bounds=self.bounds.T,
            constraints=inequalities,
            options={"maxiter": 40, "ftol": 1e-4},
        )
        return np.nan_to_num(found.x).clip(*self.bounds)


def _limit_slack(
    meter: MeterCheck, sign: int, limit: float, changes: Floats, stds: Floats, doubts: Floats, multiple: float
) -> Floats:
    """Give how far a tag stays inside an upper (`sign` 1) or lower (-1) limit, after a margin for its uncertainty.

    `stds` are those of the `changes`. `doubts` are two more: that of the tag's present value, and what the noise of
    the present set points adds to a change. The margin is `multiple` standard deviations.
    """
    headroom, (now_std, set_point_std) = meter.headroom(sign, limit), doubts
    # The meter or the model, whichever puts the tag nearer to the limit, decides.
    if (nearer := sign * (meter.modelled - meter.metered)) > 0:
        changes, stds = meter.gain * changes, meter.gain * stds
        now_std = float(np.hypot(now_std, min(nearer, meter.model_deviation)))
    inside = headroom - sign * changes - multiple * np.hypot(stds, now_std)
    # A tag that is inside its limit, but not surely so, may stay there if it surely gets no nearer.
    no_nearer = -sign * changes - multiple * np.hypot(stds, set_point_std)
    return np.maximum(inside, no_nearer) if headroom >= 0 else inside


def _transient_slack(
    meter: MeterCheck, sign: int, limit: float, transients: Floats, stds: Floats, now_std: float
) -> Floats:
    """Give how far a tag stays inside a limit at its furthest swing, as when a recycle answers later than a feed.

    `transients` (rows + 1, times) are its changes, the last with no move. `stds` are those of the settled changes.
    """
    swings, doubts = (sign * transients).max(axis=1).clip(0) * max(meter.gain, 1.0), np.hypot([*stds, 0], now_std)
    # The margin fades with the swing, so that a tag near its limit can always be moved away from it.
    reaches = swings * (1 + _TRANSIENT_MARGIN * doubts / (np.hypot(swings, doubts) + 1e-300))
    return max(meter.headroom(sign, limit), reaches[-1] + now_std) - reaches[:-1]


def _always_binds(key: ConstraintKey) -> bool:
    """Tell whether a constraint is one side of an equality: the production or a mass balance."""
    return key[1] in ("production", "excess production") or key[1].startswith("mass balance")
