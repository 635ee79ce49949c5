"""Regress a batch's final result on how it stands at each of several ages.

The forecast is the present estimate, at ages where the lab has followed batches closely, plus what is still to come.
For that there are many Bayesian linear models, which differ in how far they trust the readings, the batch's newest
result and the batches just before. They are averaged by their evidence. Too few batches give its mean.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
lazy from scipy.optimize import isotonic_regression
lazy from scipy.special import softmax, stdtrit

from lablag._utils.arrays import Flags, Floats, Times
from lablag.engine.forecasting.past_batches import NEAR_THE_END, PastBatches
from lablag.storage.stored import Stored

FEWEST_TO_REGRESS = 5  # batches
# Variances over that of the noise: of the effect of all readings, of the newest result, and of a drift across batches.
_PRIORS = np.array([*product((1.0, 4.0, 16.0, 64.0), (0.1, 5.0), (0.0, 0.3))])
_CARRIED = np.array([0.0, 1.0])  # prior means of the share of a result's departure that lasts to the end
_DRIFT_BATCHES = 8
_VAGUE = 100.0  # the prior variance of the mean
_PAST_WEIGHT = 0.5  # the prior variance of the effect of all earlier readings, over that of the present ones
_LEAST_SPREAD, _LEAST_RESULT_SPREAD = 0.05, 0.01  # between batches: of a scaled channel, and of a result
_REACH = 4.0  # deviations between batches, beyond which a reading's effect is not extrapolated
_NEAR_A_SAMPLE = 0.1  # of a batch's length
_COURSE_WIDTH = 0.06  # of the usual length
_PRIOR_DEVIATION = 0.1  # on the internal scale; it counts as much as one batch


@dataclass(frozen=True)
class EndModel(Stored, type_id="end-model", version=2):
    """A linear forecast of the final result for each age. Between those ages, all its terms are interpolated."""

    course: Floats  # (ages,): the usual result
    centre: Floats  # (ages, channels): the usual readings
    reach: Floats  # how far from those a reading still counts
    gains: Floats  # (ages, ages, channels): at each age, those of the readings at that and each earlier one
    result_gain: Floats  # (ages,): of the newest result's departure from the course
    level: Floats  # (ages,): the forecast for a batch that is usual in every way
    half_width: Floats
    estimate_gain: Floats  # (ages,): of the present estimate's departure from the course

    @classmethod
    def fit(cls, ages: Times, batches: PastBatches, estimate_errors: Floats, coverage: float) -> Self:
        """Learn from batches that all have a final result, and from the estimate's errors late in them."""
        count, course, readings = len(batches), _usual_course(ages, batches), batches.readings.astype(float)
        centre, spread = readings.mean(axis=0), np.maximum(readings.std(axis=0), _LEAST_SPREAD)
        scaled = ((readings - centre) / spread).clip(-_REACH, _REACH)
        departures = _departures(ages, course, batches.results)
        true_departures, is_known = _in_hindsight(ages, course, batches)
        of_estimate = np.mean(estimate_errors**2) + 1e-12 if len(estimate_errors) else _PRIOR_DEVIATION**2
        gains = np.zeros((len(ages), *centre.shape))
        result_gain, estimate_gain, level, variances = np.zeros((4, len(ages)))
        telling = max(np.ptp(readings, axis=(0, 1)).astype(bool).sum(), 1)  # channels, without the constant ones
        for age in range(len(ages)):
            weights = np.sqrt(np.append(np.full(age, _PAST_WEIGHT / max(age, 1)), 1.0) / telling)[:, None]
            inputs = (scaled[:, : age + 1] * weights).reshape(count, -1), departures[:, age]
            if is_known[:, age].any():  # the estimate counts less if a regression would tell the present better
                of_regression = _regress(*inputs, true_departures[:, age])[-1]
                estimate_gain[age] = is_known[:, age].mean() * min(of_regression / of_estimate, 1)
            to_come = batches.final - estimate_gain[age] * true_departures[:, age]
            found, result_gain[age], level[age], variances[age] = _regress(*inputs, to_come)
            gains[age, : age + 1] = found.reshape(age + 1, -1) * weights / spread[: age + 1]
        variances += (_PRIOR_DEVIATION if count > 1 else 1.0) ** 2 / count + estimate_gain**2 * of_estimate
        # More is known of an older batch, so any rise with age is chance.
        deviations = np.sqrt(isotonic_regression(variances, increasing=False).x)
        multiple = stdtrit(max(count - 1, 1), (1 + coverage) / 2)
        return cls(course, centre, _REACH * spread, gains, result_gain, level, multiple * deviations, estimate_gain)

    def forecast(
        self, ages: Times, now: Times, estimate: Floats, readings: Floats, trajectory: Floats, results: Floats
    ) -> Floats:
        """Give the forecast and its half-width (2, steps) for one batch at the ages `now`.

        `trajectory` is the batch's readings at all the `ages`. A step uses only those of ages that it has reached.
        """
        place = np.interp(now, ages, np.arange(len(ages)))
        below = np.minimum(place.astype(int), len(ages) - 2)

        def at_each_step(table: Floats) -> Floats:
            return table[below] + (place - below)[:, None] * (table[below + 1] - table[below])

        effects = np.vecdot(self.gains, (trajectory - self.centre).clip(-self.reach, self.reach))
        terms = np.column_stack(
            [self.level + np.tril(effects, -1).sum(axis=1), self.result_gain, self.estimate_gain, self.half_width]
        )
        level, result_gain, estimate_gain, half_width = at_each_step(terms).T
        centre, reach, gains = map(at_each_step, (self.centre, self.reach, self.gains.diagonal().T))
        present = np.vecdot(gains, (readings - centre).clip(-reach, reach))
        from_result = result_gain * _departures(ages, self.course, results)
        from_estimate = estimate_gain * (estimate - np.interp(now, ages, self.course))
        return np.array([level + present + from_result + from_estimate, half_width])


def _in_hindsight(ages: Times, course: Floats, batches: PastBatches) -> tuple[Floats, Flags]:
    """Give how far each batch lay from the usual course at each age, by its results, and whether they pin that down.

    The sensor's own estimates would not do, since its models were fitted to these batches.
    """
    departures, is_known = np.zeros(batches.times.shape), np.zeros(batches.times.shape, bool)
    for row, length in enumerate(batches.ends - batches.starts):
        results, final = batches.results[row], batches.final[row]
        own = np.vstack([np.unique(results[results[:, 0] < length], axis=0), [length, final]])
        between = np.interp(ages, own[:, 0], _departures(ages, course, own))
        departures[row] = np.where(ages < length, between, final - course)
        is_near = np.abs(np.minimum(ages, length)[:, None] - own[:, 0]).min(axis=1) <= _NEAR_A_SAMPLE * length
        # A lone final result shows no change, and would pass for foresight.
        is_known[row] = is_near & (own[0, 0] <= ages) & (own[0, 0] < NEAR_THE_END * length)
    return departures, is_known


def _departures(ages: Times, course: Floats, results: Floats) -> Floats:
    """Give how far each result lay from the usual course at its age, or 0 where there is none."""
    return np.nan_to_num(results[..., 1] - np.interp(results[..., 0], ages, course))


def _usual_course(ages: Times, batches: PastBatches) -> Floats:
    """Smooth the results that were known during these batches against their age, by local linear regression."""
    seen = batches.results.reshape(-1, 2)
    sampled, values = np.unique(seen[~np.isnan(seen[:, 0])], axis=0).T
    lengths = batches.ends - batches.starts
    sampled, values = np.append(sampled, lengths), np.append(values, batches.final)
    distances = (sampled - ages[:, None]) / (_COURSE_WIDTH * np.median(lengths) + 1)
    weights = softmax(-(distances**2) / 2, axis=1)
    middle, mean = np.vecdot(weights, distances), weights @ values
    about = distances - middle[:, None]
    slope = (weights * about) @ values / (np.vecdot(weights, about**2) + 0.05)
    return mean - slope * middle.clip(-1, 1)


def _regress(trajectories: Floats, departures: Floats, outcomes: Floats) -> tuple[Floats, float, float, float]:
    """Average the models of one age.

    Give the gains of the trajectory and of the departure, the next batch's level, and its variance out of sample.
    """
    count, usual, mean = len(outcomes), departures.mean(), float(outcomes.mean())
    outcomes = outcomes - mean
    of_mean = float(np.mean(outcomes**2)) * (count / max(count - 1, 1)) ** 2
    if count < FEWEST_TO_REGRESS:
        return np.zeros(trajectories.shape[1]), 0.0, mean, of_mean
    departures = departures - usual
    relative = departures / (departures.var() + _LEAST_RESULT_SPREAD**2)
    drift = np.exp(-np.abs(np.arange(count + 1)[:, None] - np.arange(count)) / _DRIFT_BATCHES)
    terms = np.array([trajectories @ trajectories.T, np.outer(relative, departures), drift[:-1]])
    covariances = np.tensordot(_PRIORS, terms, 1) + np.eye(count) + _VAGUE
    precisions = np.linalg.inv(covariances)
    left = outcomes[:, None] - departures[:, None] * _CARRIED
    duals = precisions @ left  # (priors, batches, carried shares)
    misfit = (duals * left).sum(axis=1) + 1e-9
    evidence = softmax(-np.linalg.slogdet(covariances)[1][:, None] / 2 - (count - 1) / 2 * np.log(misfit))
    averaged = np.vecdot(duals, evidence[:, None])
    of_readings, of_result, of_drift = _PRIORS.T @ averaged
    result_gain = float(of_result @ relative + evidence.sum(axis=0) @ _CARRIED)
    offset = float(_VAGUE * averaged.sum() + of_drift @ drift[-1] - result_gain * usual)
    errors = (averaged / np.diagonal(precisions, axis1=1, axis2=2)).sum(axis=0)
    # Few batches flatter these leave-one-out errors, so one of the size that the mean makes is added.
    return of_readings @ trajectories, result_gain, mean + offset, float(errors @ errors + of_mean) / count
